/** @import { BatchHandler, Handler } from "wasmill" */
import { oneAtATime } from "./batch.js";
import { check } from "./schema.js";
import { Timer } from "./state.js";

/**
 * @template {Handler<never>} H
 * @param {H} handler
 */
export function defineHandler(handler) {
  if (typeof handler?.handle !== "function") {
    throw new TypeError(
      "a handler module must have `export default defineHandler({ handle(message) { ... } })`, or use `defineBatchHandler`",
    );
  }
  return handler;
}

/**
 * @template {BatchHandler<never>} H
 * @param {H} handler
 */
export function defineBatchHandler(handler) {
  if (!takesBatches(handler)) {
    throw new TypeError("a batch handler module must have `export default defineBatchHandler({ handleBatch(messages) { ... } })`");
  }
  return handler;
}

/** @type {(handler: unknown) => handler is BatchHandler} */
export function takesBatches(handler) {
  return typeof Object(handler).handleBatch === "function";
}

/**
 * What to call with one message: the handler itself, unless it has only a batch function.
 * @param {Handler | BatchHandler} handler
 */
export function forOneMessage(handler) {
  return takesBatches(handler) && !("handle" in handler) ? oneAtATime(handler) : defineHandler(/** @type {Handler} */ (handler));
}

/**
 * @param {Pick<Handler, "onTimer">} handler
 * @param {Timer} timer
 * @param {unknown} settings
 */
export function fire(handler, timer, settings) {
  if (typeof handler.onTimer !== "function") {
    throw new TypeError("a timer is due, and the handler has no function for it: write `defineHandler({ handle, onTimer(timer) { ... } })`");
  }
  return handler.onTimer(timer, settings);
}

/**
 * What to call with a message that stands for a timer.
 * @param {Pick<Handler, "onTimer">} handler
 * @returns {Handler}
 */
export function forTimers(handler) {
  return {
    handle(message, settings) {
      const timer = new Timer(message.text(), message.key ?? new Uint8Array(0), message.timestamp ?? 0);
      return fire(handler, timer, settings);
    },
  };
}

/**
 * @param {Pick<Handler, "settings">} handler
 * @param {string} json The subscription's `settings` table.
 */
export function readSettings(handler, json) {
  const table = JSON.parse(json);
  return handler.settings === undefined ? table : check(handler.settings, table, true);
}
