// Makes one module of the handler, all that it imports, and the SDK.

/** @import { Origins } from "../src/trace.js" */
import { SourceMap } from "node:module";
import { join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";
import { BUNDLE } from "../src/trace.js";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));

/**
 * Code with none of these words has no way to run anything after it returns, so the SDK need not
 * wait for that after each message. A word that means something else costs only that wait.
 */
const DEFERRING = [
  /async|await|promise|\bthen\b|\.catch|\.finally|microtask|timeout|interval|fetch|stream|\beval\b/i,
  /\b(?:Request|Response|Blob|File|Function|subtle)\b/,
];

/**
 * @param {string} handler
 * @returns {Promise<{ code: string, origins: Origins }>}
 */
export async function bundle(handler) {
  const { outputFiles } = await esbuild
    .build({
      entryPoints: [join(SOURCE, "entry.js")],
      // A second copy of the SDK, under some dependency, would throw failures that this one does not know.
      alias: { "wasmill:handler": resolve(handler), wasmill: join(SOURCE, "index.js") },
      external: ["wasmill:abi", "wasi:*"],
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
  const lines = code.split("\n");
  const origins = lines.map((text, line) => {
    const entry = sourceMap.findEntry(line, text.length);
    if (!("originalSource" in entry) || entry.generatedLine !== line) return "";
    return resolve(entry.originalSource).startsWith(SOURCE + sep) ? "" : `${entry.originalSource}:${entry.originalLine + 1}`;
  });
  const mayDefer = lines.some((text, line) => origins[line] !== "" && DEFERRING.some((words) => words.test(text)));
  return { code: `${code}globalThis.wasmillBuild = ${JSON.stringify({ origins, mayDefer })};\n`, origins };
}
