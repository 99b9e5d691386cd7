// Runs a handler over the messages of a pack. `entry.js` connects it to the engine.

/** @import { Handler, Output, Outputs } from "wasmill" */
/** @import { AnswerBuffer } from "./answer.js" */
/** @import { Failure } from "./failure.js" */
/** @import { Host } from "./host.js" */
/** @import { WireOutput } from "./output.js" */
/** @import { PackReader } from "./pack.js" */
import { soleOutputWriter, writeFailure, writeOutputs } from "./answer.js";
import { reasonOf } from "./failure.js";
import { defineHandler, readSettings } from "./handler.js";
import { connect } from "./host.js";
import { failureOf } from "./http.js";
import { checkOutput, toWire } from "./output.js";

const { isArray } = Array;

/**
 * @typedef {object} Runtime
 * @property {Host} host
 * @property {AnswerBuffer} buffer
 * @property {(index: number, start: number, length: number) => unknown} finish Sends an answer that is in `buffer`. Truthy if another message follows.
 * @property {(error: unknown) => string} describeCrash
 */

/**
 * Surrounds each call of a handler that may leave work behind.
 * @typedef {object} Scope
 * @property {() => void} enter
 * @property {() => Promise<void>} leave Resolves when nothing of the message is left to run.
 */

/**
 * @param {Handler} handler
 * @param {Runtime} runtime
 */
export function bind(handler, { host, buffer, finish, describeCrash }) {
  defineHandler(handler);
  const writeSoleOutput = soleOutputWriter(buffer);
  /** @type {unknown} */
  let settings;

  /**
   * Throws the report of a crash, which ends the instance, unless `error` stands for a failure.
   * @param {unknown} error
   */
  function declined(error) {
    const failure = failureOf(error);
    if (!failure) throw new Error(describeCrash(error));
    return failure;
  }

  return {
    /**
     * Throws text, which the bindings take as the `err` of the result.
     * @param {string} json
     */
    init(json) {
      connect(host);
      try {
        settings = readSettings(handler, json);
      } catch (error) {
        throw reasonOf(error);
      }
    },

    /**
     * For a handler that is done when it returns.
     * @param {PackReader} readMessage
     */
    handle(readMessage) {
      for (let index = 0; ; index++) {
        const message = readMessage();
        let length;
        try {
          const outputs = /** @type {Outputs} */ (handler.handle(message, settings));
          if (outputs && !isArray(outputs)) length = checkOutput(/** @type {Output} */ (outputs), message, writeSoleOutput);
          else length = writeOutputs(buffer, toWire(outputs, message));
        } catch (error) {
          length = writeFailure(buffer, declined(error));
        }
        if (!finish(index, buffer.start, length)) return;
      }
    },

    /**
     * For a handler that may return a promise, or start work that it does not wait for.
     * @param {PackReader} readMessage
     * @param {Scope} scope
     */
    async handleAsync(readMessage, scope) {
      for (let index = 0; ; index++) {
        const message = readMessage();
        /** @type {WireOutput[] | Failure} */
        let result;
        scope.enter();
        try {
          result = toWire(await handler.handle(message, settings), message);
        } catch (error) {
          result = declined(error);
        }
        await scope.leave();
        const length = isArray(result) ? writeOutputs(buffer, result) : writeFailure(buffer, result);
        if (!finish(index, buffer.start, length)) return;
      }
    },
  };
}
