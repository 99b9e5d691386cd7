// Between `plugin.wit` and the SDK's own types. The bindings take a thrown value, or its `payload`
// if it has one, as the `err` of a result.

/** @import { Handler, MessageFields } from "wasmill" */
/** @import { Host } from "./host.js" */
/** @import { Origins } from "./trace.js" */
/** @import { Failure } from "./failure.js" */
import { reasonOf, Reject, Unavailable } from "./failure.js";
import { defineHandler, readSettings } from "./handler.js";
import { connect } from "./host.js";
import { failureOf } from "./http.js";
import { Message } from "./message.js";
import { toWire } from "./output.js";
import { describeCrash } from "./trace.js";

const MAX_WAIT_MS = 2 ** 32 - 1;

/**
 * The exports of the interface `handler`.
 * @param {Handler} handler
 * @param {Host} host
 * @param {() => Origins} origins
 * @param {<T>(work: () => T | Promise<T>) => T | Promise<T>} around Wraps each call of the handler.
 */
export function bind(handler, host, origins, around = (work) => work()) {
  defineHandler(handler);
  /** @type {unknown} */
  let settings;
  return {
    /** @param {string} json */
    init(json) {
      connect(host);
      try {
        settings = readSettings(handler, json);
      } catch (error) {
        throw reasonOf(error);
      }
    },

    /** @param {MessageFields} fields */
    async handle(fields) {
      try {
        const message = new Message(fields);
        return toWire(await around(() => handler.handle(message, settings)), message);
      } catch (error) {
        const failure = failureOf(error);
        if (failure) throw toWireFailure(failure);
        throw trap(describeCrash(error, origins()));
      }
    },
  };
}

/**
 * The bindings mean to trap on an `Error`, but know only those of their own realm, and would bury
 * this one's report in a complaint of theirs. An error thrown as they read `payload` gets through.
 * @param {string} report
 */
function trap(report) {
  return Object.defineProperty(new Error(report), "payload", {
    get() {
      throw new Error(report);
    },
  });
}

/** @param {Failure & { afterMs?: number }} failure */
function toWireFailure(failure) {
  const reason = reasonOf(failure);
  if (failure instanceof Reject) return { tag: "reject", val: reason };
  const wait = failure.afterMs;
  const afterMs = wait === undefined ? undefined : Math.min(Math.max(Math.ceil(wait), 0), MAX_WAIT_MS);
  return { tag: failure instanceof Unavailable ? "unavailable" : "retry", val: { reason, afterMs } };
}
