// Makes a component with ComponentizeJS.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { componentize } from "@bytecodealliance/componentize-js";
import { componentNew, parse, preview1AdapterReactorPath } from "@bytecodealliance/jco";
import { BUNDLE } from "../src/trace.js";

const WIT = ["../../wit/v2/plugin.wit", "../../wit/wasi/http.wit"].map((path) => new URL(path, import.meta.url));
const NUMBERS = new URL("../src/numbers.wat", import.meta.url);
const WORLD = `
interface numbers { has-odd-number: func(pointer: u32, length: u32) -> bool; }
world js { include full-plugin; import wasi:http/outgoing-handler@0.2.0; import numbers; }`;

/**
 * Runs after the generated bindings, in their scope. Those copy each list twice, measure each string
 * in a loop and wrap each call in promises, so this gives the SDK the bare imports and the bare exports.
 * They also keep the arguments of an import until the export returns, which is now a whole pack later.
 */
const BARE_BINDINGS = `
function export_handler_2_0_0$handle(pointer, length) {
  return handler200Handle(pointer, length);
}
function export_batchHandler_2_0_0$handleBatch(pointer, length) {
  return batchHandler200HandleBatch(pointer, length);
}
function export_timerHandler_2_0_0$handleTimer(pointer, length) {
  return timerHandler200HandleTimer(pointer, length);
}
{
  const reallocate = $realloc;
  const lent = [];
  $realloc = (...request) => (lent[lent.length] = reallocate(...request));
  defineBuiltinModule("wasmill:abi", {
    memory: $memory,
    reallocate,
    free: $dealloc,
    finish: $import_wasmill_plugin_host_2_0_0$finish,
    log: $import_wasmill_plugin_host_2_0_0$log,
    count: $import_wasmill_plugin_host_2_0_0$count,
    state: {
      get: $import_wasmill_plugin_state_2_0_0$get,
      put: $import_wasmill_plugin_state_2_0_0$put,
      delete: $import_wasmill_plugin_state_2_0_0$delete,
      setTimer: $import_wasmill_plugin_state_2_0_0$setTimer,
      cancelTimer: $import_wasmill_plugin_state_2_0_0$cancelTimer,
      now: $import_wasmill_plugin_state_2_0_0$now,
      lookup: $import_wasmill_plugin_state_2_0_0$lookup,
    },
    hasOddNumber: $import_wasmill_plugin_numbers_2_0_0$hasOddNumber,
    releaseArguments() {
      while (lent.length > 0) $dealloc(lent.pop(), 0, 1);
    },
  });
}
`;

/**
 * The runtime as a core module, with `code` loaded into it.
 *
 * ComponentizeJS has no option to change its bindings or to stop short of a component, so this wraps
 * two of its inner steps. That is why `package.json` names its exact version.
 * @param {string} code
 */
async function toModule(code) {
  const main = import.meta.resolve("@bytecodealliance/componentize-js");
  const { splicer } = await import(new URL("../lib/spidermonkey-embedding-splicer.js", main).href);
  const { spliceBindings, stubWasi } = splicer;
  const empty = await parse("(module)");
  let module = empty;
  splicer.spliceBindings = (/** @type {unknown[]} */ ...options) => {
    const spliced = spliceBindings(...options);
    return { ...spliced, jsBindings: spliced.jsBindings + BARE_BINDINGS };
  };
  splicer.stubWasi = (/** @type {unknown[]} */ ...options) => {
    module = stubWasi(...options);
    return empty;
  };

  const folder = mkdtempSync(join(tmpdir(), "wasmill-"));
  try {
    const sourcePath = join(folder, BUNDLE);
    writeFileSync(sourcePath, code);
    // The WIT goes in as text, since jco 1.42 gives ComponentizeJS no folder in which to find a
    // `witPath`. The option is missing from its type declarations.
    const world = { witWorld: [...WIT.map((file) => readFileSync(file, "utf8")), WORLD].join("\n"), worldName: "js" };
    // The SDK replaces the runtime's `fetch`, but disabling "http" would stub its imports too.
    await componentize({ sourcePath, ...world, disableFeatures: ["fetch-event"] });
    return module;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/**
 * @param {string} code
 * @returns {Promise<Uint8Array>}
 */
export async function toComponent(code) {
  // An adapter is a module that shares the runtime's memory, and stands in for one of its imports.
  return componentNew(await toModule(code), [
    ["wasi_snapshot_preview1", readFileSync(preview1AdapterReactorPath())],
    ["wasmill:plugin/numbers@2.0.0", await parse(readFileSync(NUMBERS, "utf8"))],
  ]);
}
