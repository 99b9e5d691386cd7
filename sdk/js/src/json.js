// Keeps the spellings of the JSON that a call has read, for the JSON that it writes. Numbers go
// between a message, stores, tables and outputs, so each of those may need the others' digits.

/** @import { JsonWriter } from "./data.js" */
/** @import { OtherSpellings } from "./numbers.js" */
import { hasOddNumber, LongNumber, lostDigitsOf, Spellings } from "./numbers.js";

/** Stands for the digits of a double that several messages of a batch disagree on. It equals none. */
const MIXED = "mixed";
const NO_SPELLINGS = new Spellings("null");

/** @type {WeakMap<object, Spellings> | undefined} */
let byMessage;

/**
 * Gives what puts back the digits in a message's outputs. Made when first needed, which spares most handlers the look-up.
 * @type {{ get(message: object): JsonWriter | undefined } | undefined}
 */
export let writers;

/**
 * What the present call has read, if any of that has a spelling to keep. `forgetCall` must then follow the call.
 * @type {{ messages: Spellings[], stored?: StoredSpellings } | undefined}
 */
export let call;

export function forgetCall() {
  call = undefined;
  writers = byMessage;
}

/**
 * Notes the spellings of a message's value, and returns the value to use.
 * @param {object} message
 * @param {string} text
 * @param {unknown} parsed What `JSON.parse` has made of `text`.
 */
export function noteMessage(message, text, parsed) {
  const spellings = new Spellings(text);
  (byMessage ??= new WeakMap()).set(message, spellings);
  writers ??= byMessage;
  (call ??= { messages: [] }).messages.push(spellings);
  const value = spellings.protect(parsed);
  return call.stored ? call.stored.protectMessage(spellings, value) : value;
}

/**
 * Like `JSON.parse`, for a value of a store or a table.
 * @param {Uint8Array} bytes
 * @param {string} text The same, decoded.
 */
export function parseStored(bytes, text) {
  const parsed = JSON.parse(text);
  if (!hasOddNumber(bytes, text)) return parsed;
  call ??= { messages: [] };
  const stored = (call.stored ??= new StoredSpellings(call.messages));
  writers = { get: (message) => ({ stringify: (value) => (byMessage?.get(message) ?? NO_SPELLINGS).stringify(value, stored) }) };
  const spellings = new Spellings(text);
  return stored.add(spellings, spellings.protect(parsed));
}

/**
 * Like `JSON.stringify`, for a value of a store. A call that has stores has only one message.
 * @param {unknown} value
 * @returns {string | undefined}
 */
export function stringifyStored(value) {
  return call ? (call.messages.at(-1) ?? NO_SPELLINGS).stringify(value, call.stored) : JSON.stringify(value);
}

/**
 * How the numbers were written in all that one call has read from stores and tables.
 *
 * Of two different numbers that round to one double, the one that is read later becomes a `LongNumber`.
 * @implements {OtherSpellings}
 */
class StoredSpellings {
  /** @type {Set<number>} */
  odd = new Set();
  /** @type {Map<object, Map<string, string>>} */
  #byHolder = new Map();
  /** @type {Map<number, Map<string, string>>} */
  #byKey = new Map();
  /** The first spelling of each value. @type {Map<number, string>} */
  #first = new Map();

  /** Those of the call's messages, which grows as they are read. */
  #messages;
  #messagesIndexed = 0;
  /** The digits that each double of the messages has lost. @type {Map<number, string>} */
  #lostInMessages = new Map();

  /** @param {Spellings[]} messages */
  constructor(messages) {
    this.#messages = messages;
  }

  /**
   * Notes a value that was read, and returns the one to use.
   * @param {Spellings} spellings
   * @param {unknown} root
   */
  add(spellings, root) {
    this.#indexMessages();
    return spellings.mapNumbers(root, (text, holder, key) => {
      const value = +text;
      const inMessages = this.#lostInMessages.get(value);
      if (this.#differs(text) || (inMessages !== undefined && inMessages !== lostDigitsOf(text))) return new LongNumber(text);
      if (`${value}` !== text) this.odd.add(value);
      if (!this.#first.has(value)) this.#first.set(value, text);
      this.#byHolder.set(holder, (this.#byHolder.get(holder) ?? new Map()).set(key, text));
      this.#byKey.set(value, (this.#byKey.get(value) ?? new Map()).set(key, text));
      return value;
    });
  }

  /**
   * For a message that is read after a stored value. Returns the value to use.
   * @param {Spellings} spellings
   * @param {unknown} root
   */
  protectMessage(spellings, root) {
    return spellings.mapNumbers(root, (text) => (this.#differs(text) ? new LongNumber(text) : +text));
  }

  /** @type {OtherSpellings["certain"]} */
  certain(value, holder, key) {
    const inPlace = this.#byHolder.get(holder)?.get(key);
    if (inPlace !== undefined && Object.is(+inPlace, value)) return inPlace;
    const first = this.#first.get(value);
    return first !== undefined && lostDigitsOf(first) !== "" ? first : undefined;
  }

  /** @type {OtherSpellings["likely"]} */
  likely(value, key) {
    const byKey = this.#byKey.get(value);
    // A value that was just a number has no key of its own, so it fits any. An integer must not gain a fraction that way.
    const text = byKey?.get(key) ?? (Number.isSafeInteger(value) ? undefined : byKey?.get(""));
    return text !== undefined && Object.is(+text, value) ? text : undefined;
  }

  /** Whether its double already stands for another number. @param {string} text */
  #differs(text) {
    const first = this.#first.get(+text);
    return first !== undefined && first !== text && lostDigitsOf(first) !== lostDigitsOf(text);
  }

  #indexMessages() {
    while (this.#messagesIndexed < this.#messages.length) {
      for (const text of this.#messages[this.#messagesIndexed++].texts) {
        const lost = lostDigitsOf(text);
        const earlier = this.#lostInMessages.get(+text) ?? lost;
        this.#lostInMessages.set(+text, earlier === lost ? lost : MIXED);
      }
    }
  }
}
