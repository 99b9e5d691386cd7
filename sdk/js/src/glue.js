// Runs a handler over the messages of a pack. `entry.js` connects it to the engine.

/** @import { BatchHandler, Handler, Message, Output, Outputs } from "wasmill" */
/** @import { AnswerBuffer } from "./answer.js" */
/** @import { Answer, BatchAnswer } from "./batch.js" */
/** @import { Host } from "./host.js" */
/** @import { PackReader } from "./pack.js" */
import { soleOutputWriter, writeFailure, writeOutputs } from "./answer.js";
import { answerBatch, answerBatchAsync } from "./batch.js";
import { reasonOf } from "./failure.js";
import { readSettings, takesBatches } from "./handler.js";
import { connect } from "./host.js";
import { failureOf } from "./http.js";
import { call, forgetCall } from "./json.js";
import { checkOutput, toWire } from "./output.js";

/** The index of an answer for all messages of a batch: 0xFFFFFFFF, as a signed number. */
const ALL = -1;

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
 * @property {() => Promise<void>} leave Resolves when nothing of the call is left to run.
 */

/**
 * @param {Handler | BatchHandler} authored
 * @param {Runtime} runtime
 */
export function bind(authored, { host, buffer, finish, describeCrash }) {
  const batchHandler = /** @type {BatchHandler} */ (authored);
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

  /** @type {(index: number, answer: Answer) => void} */
  function send(index, answer) {
    const length = isArray(answer) ? writeOutputs(buffer, answer) : writeFailure(buffer, answer);
    finish(index, buffer.start, length);
  }

  /** @param {BatchAnswer} answer */
  function sendBatch(answer) {
    if (call) forgetCall();
    if ("all" in answer) return send(ALL, answer.all);
    for (let index = 0; index < answer.each.length; index++) send(index, answer.each[index]);
  }

  return {
    /**
     * Throws text, which the bindings take as the `err` of the result.
     * @param {string} json
     */
    init(json) {
      connect(host);
      try {
        settings = readSettings(authored, json);
      } catch (error) {
        throw reasonOf(error);
      }
    },

    /**
     * For a handler that is done when it returns.
     * @param {PackReader} readMessage
     * @param {Handler} handler
     */
    handle(readMessage, handler) {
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
        if (call) forgetCall();
        if (!finish(index, buffer.start, length)) return;
      }
    },

    /**
     * For a handler that may return a promise, or start work that it does not wait for.
     * @param {PackReader} readMessage
     * @param {Scope} scope
     * @param {Handler} handler
     */
    async handleAsync(readMessage, scope, handler) {
      for (let index = 0; ; index++) {
        const message = readMessage();
        /** @type {Answer} */
        let result;
        scope.enter();
        try {
          result = toWire(await handler.handle(message, settings), message);
        } catch (error) {
          result = declined(error);
        }
        await scope.leave();
        if (call) forgetCall();
        const length = isArray(result) ? writeOutputs(buffer, result) : writeFailure(buffer, result);
        if (!finish(index, buffer.start, length)) return;
      }
    },

    takesBatches: () => takesBatches(authored),

    /**
     * For a batch handler that is done when it returns.
     * @param {Message[]} messages
     */
    handleBatch(messages) {
      sendBatch(answerBatch(batchHandler, messages, settings, declined));
    },

    /**
     * For a batch handler that may return promises, or start work that it does not wait for.
     * @param {Message[]} messages
     * @param {Scope} scope
     */
    async handleBatchAsync(messages, scope) {
      scope.enter();
      const answer = await answerBatchAsync(batchHandler, messages, settings, declined);
      await scope.leave();
      sendBatch(answer);
    },
  };
}
