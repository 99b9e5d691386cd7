// Builds a handler into a component. In the project's folder: node build.js handler.js|handler.ts OUT

import { existsSync, writeFileSync } from "node:fs";
import { reasonOf } from "../src/failure.js";
import { locate } from "../src/trace.js";

/** @param {unknown} cause */
function notInstalled(cause) {
  return Promise.reject(new Error("a build tool did not load, so run `npm install`", { cause }));
}

/**
 * @param {string} handler
 * @param {string} out
 */
async function build(handler, out) {
  if (!existsSync(handler)) throw new Error(`${handler} does not exist`);
  const { bundle } = await import("./bundle.js").catch(notInstalled);
  const { code, origins } = await bundle(handler);
  const { toComponent } = await import("./component.js").catch(notInstalled);
  try {
    writeFileSync(out, await toComponent(code));
  } catch (error) {
    throw new Error(locate(reasonOf(error), origins));
  }
}

const [handler, out, ...extra] = process.argv.slice(2);
if (!handler || !out || extra.length > 0) {
  console.error("usage: node build.js HANDLER OUT");
  process.exit(2);
}
try {
  await build(handler, out);
} catch (error) {
  console.error(`error: ${reasonOf(error)}`);
  process.exitCode = 1;
}
