// Packs and stored values are read, and answers, log lines and values written, straight in the instance's memory.

/** @import { Data } from "wasmill" */
/** @import { AnswerBuffer } from "./answer.js" */
/** @import { Host } from "./host.js" */
/** @import { StateHost } from "./state.js" */
import { count, free, hasOddNumber as searchMemory, log, memory, reallocate, state } from "wasmill:abi";
import { MAX_BYTES_PER_UNIT } from "./answer.js";

const LEVELS = { debug: 0, info: 1, warn: 2, error: 3 };
const CLOCKS = { wall: 0, message: 1 };
/** An `option<list<u8>>` is a byte that says whether there is a list, and that list's pointer and length at 4 and 8. */
const OPTION_SIZE = 12;
const MIN_BUFFER = 16_384;
const ALIGNMENT = Int32Array.BYTES_PER_ELEMENT;
/** The search in `numbers.wat` overwrites this many bytes after the text. */
const SEARCH_PADDING = 16;

const encoder = new TextEncoder();

/** How much of the memory the buffer's views reach. Memory never moves, so they stay valid as it grows. */
let reach = 0;

/** @type {AnswerBuffer} */
export const buffer = {
  bytes: new Uint8Array(0),
  view: new DataView(new ArrayBuffer(0)),
  words: new Int32Array(0),
  start: 0,
  end: 0,

  reserve(size) {
    if (this.end > this.start) free(this.start, this.end - this.start, ALIGNMENT);
    if (size < MIN_BUFFER) size = MIN_BUFFER;
    this.start = reallocate(0, 0, ALIGNMENT, size);
    this.end = this.start + size;
    if (this.end > reach) extendReach();
  },
};

/**
 * Makes the buffer ready for an export's call, with views that reach the pack that it was given.
 * @param {number} pointer
 * @param {number} length
 */
export function prepareBuffer(pointer, length) {
  // The runtime has freed the last buffer, with all else that was allocated during an export.
  const start = (buffer.start = reallocate(0, 0, ALIGNMENT, MIN_BUFFER));
  buffer.end = start + MIN_BUFFER;
  if (pointer + length > reach || start + MIN_BUFFER > reach) extendReach();
}

/** @param {Uint8Array} bytes */
export function hasOddNumber(bytes) {
  const length = bytes.length;
  const size = length + SEARCH_PADDING;
  // The buffer is never smaller than `MIN_BUFFER`.
  if (size > MIN_BUFFER && size > buffer.end - buffer.start) buffer.reserve(size);
  const start = buffer.start;
  buffer.bytes.set(bytes, start);
  return searchMemory(start, length);
}

/** @type {Host} */
export const host = {
  log(level, text) {
    const length = putText(text);
    log(LEVELS[level], buffer.start, length);
  },
  count(name, amount) {
    const length = putText(name);
    count(buffer.start, length, amount);
  },
};

/**
 * The runtime takes and gives each 64-bit number as unsigned, and aborts on a negative one.
 * @type {StateHost}
 */
export const stateHost = {
  get: (store, name) => takeOption(state.get(...putAll(store, name))),
  put: (store, name, value) => state.put(...putAll(store, name, value)),
  delete: (store, name) => state.delete(...putAll(store, name)),
  setTimer: (name, clock, at) => state.setTimer(...putAll(name), CLOCKS[clock], BigInt.asUintN(64, at)),
  cancelTimer: (name) => state.cancelTimer(...putAll(name)),
  now: (clock) => Number(BigInt.asIntN(64, state.now(CLOCKS[clock]))),
  lookup: (table, key) => takeOption(state.lookup(...putAll(table, key))),
};

/**
 * Writes an import's arguments to the buffer, and returns the pointer and the length of each.
 * @param {Data[]} values
 */
function putAll(...values) {
  let size = 0;
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    size += typeof value === "string" ? value.length * MAX_BYTES_PER_UNIT : value.length;
  }
  if (size >= buffer.end - buffer.start) buffer.reserve(size);

  const { bytes, start, end } = buffer;
  const lowered = [];
  for (let index = 0, at = start; index < values.length; index++) {
    const value = values[index];
    let length = value.length;
    if (typeof value === "string") length = encoder.encodeInto(value, bytes.subarray(at, end)).written;
    else bytes.set(value, at);
    lowered.push(at, length);
    at += length;
  }
  return lowered;
}

/**
 * Copies an import's result, and frees it. The runtime would keep it until the whole pack is done.
 * @param {number} option
 */
function takeOption(option) {
  if (option + OPTION_SIZE > reach) extendReach();
  let value;
  if (buffer.bytes[option] !== 0) {
    const pointer = buffer.view.getUint32(option + 4, true);
    const length = buffer.view.getUint32(option + 8, true);
    if (pointer + length > reach) extendReach();
    value = buffer.bytes.slice(pointer, pointer + length);
    if (length > 0) free(pointer, length, 1);
  }
  free(option, OPTION_SIZE, ALIGNMENT);
  return value;
}

/**
 * The buffer is free for this, since no code of the handler's runs between writing an answer and sending it.
 * @param {string} text
 */
function putText(text) {
  const size = text.length * MAX_BYTES_PER_UNIT;
  if (size >= buffer.end - buffer.start) buffer.reserve(size);
  return encoder.encodeInto(text, buffer.bytes.subarray(buffer.start, buffer.end)).written;
}

function extendReach() {
  const whole = memory.buffer;
  buffer.bytes = new Uint8Array(whole);
  buffer.view = new DataView(whole);
  buffer.words = new Int32Array(whole);
  reach = whole.byteLength;
}
