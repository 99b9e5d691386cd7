// Calls a batch handler, and checks what it gives for each of its messages or for all of them.

/** @import { BatchHandler, Handler, Message, Outputs } from "wasmill" */
/** @import { Failure } from "./failure.js" */
/** @import { WireOutput } from "./output.js" */
import { kindOf } from "./data.js";
import { toWire } from "./output.js";

/** @typedef {WireOutput[] | Failure} Answer */
/** @typedef {{ all: Answer } | { each: Answer[] }} BatchAnswer */

/**
 * Gives the failure that a thrown value stands for, and throws if it stands for none.
 * @typedef {(error: unknown) => Failure} Decline
 */

const { isArray } = Array;

/**
 * For a handler that is done when it returns.
 * @param {BatchHandler} handler
 * @param {Message[]} messages
 * @param {unknown} settings
 * @param {Decline} declined
 * @returns {BatchAnswer}
 */
export function answerBatch(handler, messages, settings, declined) {
  let outcomes;
  try {
    // A copy, since each outcome must still find its message if the handler sorts or empties the array.
    outcomes = checkOutcomes(handler.handleBatch(messages.slice(), settings), messages.length);
  } catch (error) {
    return { all: declined(error) };
  }
  return outcomes ? answerEach(outcomes, messages, declined) : { all: [] };
}

/**
 * For a handler that may return a promise, or an array with promises in it.
 * @param {BatchHandler} handler
 * @param {Message[]} messages
 * @param {unknown} settings
 * @param {Decline} declined
 * @returns {Promise<BatchAnswer>}
 */
export async function answerBatchAsync(handler, messages, settings, declined) {
  let outcomes;
  try {
    outcomes = checkOutcomes(await handler.handleBatch(messages.slice(), settings), messages.length);
  } catch (error) {
    return { all: declined(error) };
  }
  if (!outcomes) return { all: [] };
  if (outcomes.some(isPromise)) outcomes = await Promise.all(outcomes.map((outcome) => Promise.resolve(outcome).catch(declined)));
  return answerEach(outcomes, messages, declined);
}

/**
 * Makes a handler that gives `handler` each message as a batch of its own.
 * @param {BatchHandler} handler
 * @returns {Handler}
 */
export function oneAtATime(handler) {
  /** @param {unknown} outcomes */
  const soleOutputs = (outcomes) => whenReady(checkOutcomes(outcomes, 1)?.[0], outputsOf);
  return { handle: (message, settings) => whenReady(handler.handleBatch([message], settings), soleOutputs) };
}

/**
 * @param {unknown} outcomes
 * @param {number} count How many messages there were.
 * @returns {unknown[] | undefined} Nothing if all are done.
 */
function checkOutcomes(outcomes, count) {
  if (outcomes === undefined || outcomes === null) return undefined;
  if (outcomes instanceof Error) throw new TypeError("`handleBatch` must throw a failure that is for all messages, not return it");
  if (!isArray(outcomes)) {
    throw new TypeError(`\`handleBatch\` must return an array with an outcome for each message, or nothing, not ${kindOf(outcomes)}`);
  }
  if (outcomes.length !== count) throw new RangeError(`the batch handler returned ${outcomes.length} results for ${count} messages`);
  return outcomes;
}

/** @type {(outcomes: unknown[], messages: Message[], declined: Decline) => BatchAnswer} */
function answerEach(outcomes, messages, declined) {
  const each = [];
  for (let index = 0; index < messages.length; index++) {
    try {
      each[index] = toWire(outputsOf(outcomes[index]), messages[index]);
    } catch (error) {
      each[index] = declined(error);
    }
  }
  return { each };
}

/**
 * An error among the outcomes means what it would if it were thrown for that message alone.
 * @param {unknown} outcome
 */
function outputsOf(outcome) {
  if (outcome instanceof Error) throw outcome;
  return /** @type {Outputs} */ (outcome);
}

/** @type {(value: unknown, use: (ready: unknown) => Outputs | Promise<Outputs>) => Outputs | Promise<Outputs>} */
function whenReady(value, use) {
  return isPromise(value) ? Promise.resolve(value).then(use) : use(value);
}

/** A library's own kind of promise counts too, as it does for `await`. @param {unknown} value */
function isPromise(value) {
  return typeof (/** @type {Partial<PromiseLike<unknown>> | undefined} */ (value)?.then) === "function";
}
