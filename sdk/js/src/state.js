// What a handler remembers between messages, and what it looks up.

/** @import * as api from "wasmill" */
/** @import { Data, Schema } from "wasmill" */
import { kindOf, toData, toJsonData, toMilliseconds, toText } from "./data.js";
import { Reject } from "./failure.js";
import { parseStored, stringifyStored } from "./json.js";
import { check, Mismatch } from "./schema.js";

/** @typedef {"wall" | "message"} ClockName */

/**
 * The interface `state` of `plugin.wit`.
 * @typedef {object} StateHost
 * @property {(store: string, name: string) => Uint8Array | undefined} get
 * @property {(store: string, name: string, value: Data) => void} put
 * @property {(store: string, name: string) => void} delete
 * @property {(name: string, clock: ClockName, at: bigint) => void} setTimer
 * @property {(name: string) => void} cancelTimer
 * @property {(clock: ClockName) => number} now
 * @property {(table: string, key: Data) => Uint8Array | undefined} lookup
 */

/**
 * A module's top level runs during the build, when there is no engine to call.
 * @type {() => StateHost | undefined}
 */
let findHost = () => undefined;

/** @param {typeof findHost} find */
export function connectState(find) {
  findHost = find;
}

function host() {
  const found = findHost();
  if (!found) throw new Error("stores, tables and clocks work only while `handle` or `onTimer` runs");
  return found;
}

/** @implements {api.Store} */
export class Store {
  /** @param {string} name */
  constructor(name) {
    this.name = toName(name, "a store");
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== undefined;
  }

  /** @param {string} name */
  get(name) {
    return host().get(this.name, toName(name, "a value"));
  }

  /** @param {string} name */
  getText(name) {
    return readText(this.get(name), "the stored value");
  }

  /** @type {(name: string, schema?: Schema) => never} */
  getJson(name, schema) {
    return /** @type {never} */ (readJson(this.get(name), schema, "the stored value"));
  }

  /** @type {(name: string, value: Data) => void} */
  set(name, value) {
    host().put(this.name, toName(name, "a value"), toPresentData(value, "a stored value"));
  }

  /** @type {(name: string, value: unknown) => void} */
  setJson(name, value) {
    this.set(name, toJsonData(stringifyStored(value), value));
  }

  /** @param {string} name */
  delete(name) {
    host().delete(this.name, toName(name, "a value"));
  }
}

/** @implements {api.Table} */
export class Table {
  /** @param {string} name */
  constructor(name) {
    this.name = toName(name, "a table");
  }

  /** @param {Data} key */
  has(key) {
    return this.get(key) !== undefined;
  }

  /** @param {Data} key */
  get(key) {
    return host().lookup(this.name, toPresentData(key, "a table's key"));
  }

  /** @param {Data} key */
  getText(key) {
    return readText(this.get(key), "the table's value");
  }

  /** @type {(key: Data, schema?: Schema) => never} */
  getJson(key, schema) {
    return /** @type {never} */ (readJson(this.get(key), schema, "the table's value"));
  }
}

/** @type {(clock: ClockName) => api.Clock} */
const clockOf = (clock) => ({
  now: () => host().now(clock),
  setTimer(name, at) {
    host().setTimer(toName(name, "a timer"), clock, toMilliseconds(at, "a timer's time"));
  },
});

export const wallClock = Object.freeze(clockOf("wall"));
export const messageClock = Object.freeze(clockOf("message"));

/** @param {string} name */
export function cancelTimer(name) {
  host().cancelTimer(toName(name, "a timer"));
}

/** @implements {api.Timer} */
export class Timer {
  /**
   * @param {string} name
   * @param {Uint8Array} key
   * @param {number} at
   */
  constructor(name, key, at) {
    this.name = name;
    this.key = key;
    this.at = at;
  }

  keyText() {
    return toText(this.key, "the key");
  }

  /** @param {api.Output} fields */
  toOutput(fields) {
    return { key: this.key, ...fields };
  }
}

/** @type {(name: unknown, what: string) => string} */
function toName(name, what) {
  if (typeof name !== "string") throw new TypeError(`the name of ${what} must be a string, not ${kindOf(name)}`);
  return name;
}

/** @type {(data: unknown, what: string) => Data} */
function toPresentData(data, what) {
  if (typeof data !== "string" && Object(data)[Symbol.toStringTag] !== "Uint8Array") {
    throw new TypeError(`${what} must be a string or a Uint8Array, not ${kindOf(data)}`);
  }
  return /** @type {Data} */ (toData(data, what));
}

/** @type {(bytes: Uint8Array | undefined, what: string) => string | undefined} */
function readText(bytes, what) {
  return bytes && toText(bytes, what);
}

/** @type {(bytes: Uint8Array | undefined, schema: Schema | undefined, what: string) => unknown} */
function readJson(bytes, schema, what) {
  if (bytes === undefined) return undefined;
  const text = toText(bytes, what);
  let value;
  try {
    value = parseStored(bytes, text);
  } catch (cause) {
    throw new Reject(`${what} is not JSON`, { cause });
  }
  try {
    return schema === undefined ? value : check(schema, value, false);
  } catch (cause) {
    throw cause instanceof Mismatch ? new Reject(`${what} is not the expected JSON`, { cause }) : cause;
  }
}
