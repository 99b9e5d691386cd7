// The root of the bundle.

/** @import { BatchHandler, Handler } from "wasmill" */
/** @import { Scope } from "./glue.js" */
import { finish, releaseArguments } from "wasmill:abi";
// Ahead of the handler, whose libraries may keep the `fetch` that they find as they load.
import { allowRequests, endRequests } from "./fetch.js";
import { buffer, hasOddNumber, host, prepareBuffer, stateHost } from "./memory.js";
import authored from "wasmill:handler";
import { bind } from "./glue.js";
import { forOneMessage, forTimers } from "./handler.js";
import { searchWith } from "./numbers.js";
import { openPack, readPack } from "./pack.js";
import { connectState } from "./state.js";
import { buildFacts, describeCrash } from "./trace.js";

const DONE = Promise.resolve();

const definition = /** @type {Handler | BatchHandler} */ (authored);
const forMessage = forOneMessage(definition);
const forTimer = forTimers(definition);

const bound = bind(definition, {
  host,
  buffer,
  finish,
  describeCrash: (error) => describeCrash(error, buildFacts().origins),
});

/** @type {Scope} */
const scope = {
  enter: allowRequests,
  leave() {
    endRequests();
    // Only a timer runs after all promise jobs, however many more they start.
    return new Promise((resolve) => setTimeout(() => resolve(releaseArguments()), 0));
  },
};

let mayDefer = true;

export const handler = {
  /** @param {string} settings */
  init(settings) {
    mayDefer = buildFacts().mayDefer;
    // Not sooner, since the search is linked in after the modules have loaded.
    searchWith(hasOddNumber);
    connectState(() => stateHost);
    bound.init(settings);
  },

  /**
   * The runtime needs a promise, and traps if that is rejected.
   * @param {number} pointer
   * @param {number} length
   */
  handle(pointer, length) {
    prepareBuffer(pointer, length);
    const pack = openPack(buffer, pointer);
    if (mayDefer) return bound.handleAsync(pack, scope, forMessage);
    try {
      bound.handle(pack, forMessage);
      return DONE;
    } catch (report) {
      return Promise.reject(report);
    }
  },
};

export const timerHandler = {
  /**
   * @param {number} pointer
   * @param {number} length
   */
  async handleTimer(pointer, length) {
    prepareBuffer(pointer, length);
    const pack = openPack(buffer, pointer);
    if (mayDefer) await bound.handleAsync(pack, scope, forTimer);
    else bound.handle(pack, forTimer);
  },
};

export const batchHandler = {
  takesBatches: bound.takesBatches,

  /**
   * @param {number} pointer
   * @param {number} length
   */
  async handleBatch(pointer, length) {
    prepareBuffer(pointer, length);
    const messages = readPack(buffer, pointer);
    if (mayDefer) await bound.handleBatchAsync(messages, scope);
    else bound.handleBatch(messages);
  },
};
