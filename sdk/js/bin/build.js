// Builds a handler into a component: node build.js handler.js|handler.ts OUT

/** @import { Origins } from "../src/trace.js" */
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { reasonOf } from "../src/failure.js";
import { BUNDLE, locate } from "../src/trace.js";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));
const WIT = ["../../wit/plugin.wit", "../../wit/wasi/http.wit"].map((path) => new URL(path, import.meta.url));
const WORLD = "world js { include plugin; import wasi:http/outgoing-handler@0.2.0; }";

/** @param {unknown} cause */
function notInstalled(cause) {
  return Promise.reject(new Error("a build tool did not load, so run `npm install`", { cause }));
}

/**
 * One module holding the handler, all that it imports, and the SDK.
 * @param {string} handler
 * @returns {Promise<{ code: string, origins: Origins }>}
 */
async function bundle(handler) {
  const esbuild = await import("esbuild").catch(notInstalled);
  const { outputFiles } = await esbuild
    .build({
      entryPoints: [join(SOURCE, "entry.js")],
      // A second copy of the SDK, under some dependency, would throw failures that this one does not know.
      alias: { "wasmill:handler": resolve(handler), wasmill: join(SOURCE, "index.js") },
      external: ["wasmill:plugin/*", "wasi:*"],
      bundle: true,
      format: "esm",
      target: "es2023",
      platform: "neutral",
      conditions: ["worker", "browser"],
      mainFields: ["browser", "module", "main"],
      outfile: BUNDLE,
      sourcemap: "external",
      sourcesContent: false,
      write: false,
      logLevel: "warning",
    })
    .catch((error) => {
      // esbuild has already printed the errors that it lists.
      throw error.errors?.length ? new Error(`cannot bundle ${handler}`) : error;
    });
  const [map, code] = [".map", ".js"].map((end) => outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "");
  const sourceMap = new SourceMap(JSON.parse(map));
  const origins = code.split("\n").map((text, line) => {
    const entry = sourceMap.findEntry(line, text.length);
    if (!("originalSource" in entry) || entry.generatedLine !== line) return "";
    return resolve(entry.originalSource).startsWith(SOURCE + sep) ? "" : `${entry.originalSource}:${entry.originalLine + 1}`;
  });
  return { code: `${code}globalThis.wasmillOrigins = ${JSON.stringify(origins)};\n`, origins };
}

/**
 * @param {string} handler
 * @param {string} out
 */
async function build(handler, out) {
  if (!existsSync(handler)) throw new Error(`${handler} does not exist`);
  const { code, origins } = await bundle(handler);
  const { componentize } = await import("@bytecodealliance/componentize-js").catch(notInstalled);
  const folder = mkdtempSync(join(tmpdir(), "wasmill-"));
  try {
    const sourcePath = join(folder, BUNDLE);
    writeFileSync(sourcePath, code);
    // The WIT goes in as text, since jco 1.42 gives ComponentizeJS no folder in which to find a
    // `witPath`. The option is missing from its type declarations.
    const world = { witWorld: [...WIT.map((file) => readFileSync(file, "utf8")), WORLD].join("\n"), worldName: "js" };
    // `src/fetch.js` replaces the runtime's `fetch`, but disabling "http" would stub its imports too.
    const { component } = await componentize({ sourcePath, ...world, disableFeatures: ["fetch-event"] });
    writeFileSync(out, component);
  } catch (error) {
    throw new Error(locate(reasonOf(error), origins));
  } finally {
    rmSync(folder, { recursive: true, force: true });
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
