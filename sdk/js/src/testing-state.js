// Stores, timers and tables in memory. One clock stands for both, and nothing expires.

/** @import { Data } from "wasmill" */
/** @import { StateHost } from "./state.js" */
import { AsyncLocalStorage } from "node:async_hooks";
import { Buffer } from "node:buffer";
import { Reject } from "./failure.js";
import { forgetCall } from "./json.js";
import { connectState, Timer } from "./state.js";

/**
 * @typedef {object} KeyState
 * @property {Map<string, Uint8Array>} values By `placeOf` their store and name.
 * @property {Map<string, number>} timers
 */

/** Tests may run side by side, and a handler may wait. @type {AsyncLocalStorage<StateHost>} */
const present = new AsyncLocalStorage();
connectState(() => present.getStore());

/** Hex sorts as the bytes do. @type {(data: Data) => string} */
const hexOf = (data) => Buffer.from(data).toString("hex");
/** @type {(data: Data) => Uint8Array} */
const copyOf = (data) => new Uint8Array(Buffer.from(data));
/** @type {(owner: string, name: Data) => string} */
const placeOf = (owner, name) => `${hexOf(name)} ${owner}`;

export class MemoryState {
  /** By `hexOf` the key. @type {Map<string, KeyState>} */
  #keys = new Map();
  /** @type {Map<string, Uint8Array>} */
  #tables = new Map();
  #now = 0;

  /** @type {(table: string, key: Data, value: Data | null) => void} */
  fillTable(table, key, value) {
    if (value === null) this.#tables.delete(placeOf(table, key));
    else this.#tables.set(placeOf(table, key), copyOf(value));
  }

  /** It never goes back. @param {number} time */
  moveClock(time) {
    this.#now = Math.max(this.#now, time);
  }

  /** The earliest timer that is due. */
  nextDue() {
    const timers = [...this.#keys].flatMap(([key, { timers }]) => [...timers].map(([name, at]) => ({ key, name, at })));
    const [first] = timers
      .filter(({ at }) => at <= this.#now)
      .sort((a, b) => a.at - b.at || compare(a.key, b.key) || compare(a.name, b.name));
    return first && new Timer(first.name, copyOf(Buffer.from(first.key, "hex")), first.at);
  }

  /**
   * Runs `call` with a copy of the key's state, and keeps that if the call succeeds.
   * @template T
   * @param {Uint8Array | null} key
   * @param {() => Promise<T>} call
   * @param {() => Error} withoutKey What a store or a timer throws if there is no key.
   */
  async underKey(key, call, withoutKey = () => new Reject("the message has no key")) {
    const id = key && hexOf(key);
    const stored = id === null ? undefined : this.#keys.get(id);
    const changed = { values: new Map(stored?.values), timers: new Map(stored?.timers) };
    const keyState = () => {
      if (id === null) throw withoutKey();
      return changed;
    };
    try {
      const result = await present.run(this.#hostFor(keyState), call);
      if (id !== null) this.#keys.set(id, changed);
      return result;
    } finally {
      forgetCall();
    }
  }

  /** @type {(keyState: () => KeyState) => StateHost} */
  #hostFor(keyState) {
    return {
      get: (store, name) => keyState().values.get(placeOf(store, name))?.slice(),
      put: (store, name, value) => keyState().values.set(placeOf(store, name), copyOf(value)),
      delete: (store, name) => keyState().values.delete(placeOf(store, name)),
      setTimer: (name, _, at) => keyState().timers.set(name, Number(at)),
      cancelTimer: (name) => keyState().timers.delete(name),
      now: () => this.#now,
      lookup: (table, key) => this.#tables.get(placeOf(table, key))?.slice(),
    };
  }
}

/** @type {(a: string, b: string) => number} */
function compare(a, b) {
  return Number(a > b) - Number(a < b);
}
