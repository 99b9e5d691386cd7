import { reasonOf } from "./failure.js";

/** The name under which the runtime knows the bundled code. */
export const BUNDLE = "bundle.js";

/**
 * Where each line of the bundle came from, as `file:line`. It is empty for the SDK's own lines.
 * @typedef {readonly string[]} Origins
 */

/**
 * What is known only once the code is bundled. The build appends it, so it cannot be read as modules load.
 * @returns {{ origins: Origins, mayDefer: boolean }}
 */
export function buildFacts() {
  return Reflect.get(globalThis, "wasmillBuild");
}

// The engine keeps the last 2 KiB of stderr, which must still hold the start of the report.
const MAX_REASON = 600;
const MAX_FRAMES = 8;
const POSITION = /[^\s@(]*bundle\.js:(\d+)(?::\d+)?/g;

/**
 * Rewrites positions in the bundle as positions in the author's files.
 * @param {string} text
 * @param {Origins} origins
 */
export function locate(text, origins) {
  return text.replace(POSITION, (position, line) => origins[line - 1] || position);
}

/**
 * An unexpected exception, with the frames that are in the author's code.
 * @param {unknown} error
 * @param {Origins} origins
 */
export function describeCrash(error, origins) {
  const reason = reasonOf(error).slice(0, MAX_REASON);
  if (!(error instanceof Error)) return `uncaught ${reason}`;
  const frames = String(error.stack)
    .split("\n")
    .flatMap((frame) => {
      const located = locate(frame, origins);
      return located === frame ? [] : [`\n    at ${located.replace(/^@/, "").replace(/^([^@]+)@(.*)/, "$1 ($2)")}`];
    });
  return `${error.name}: ${reason}${frames.slice(0, MAX_FRAMES).join("")}`;
}
