// Packs are read, and answers and log lines written, straight in the instance's memory.

/** @import { AnswerBuffer } from "./answer.js" */
/** @import { Host } from "./host.js" */
import { count, free, hasOddNumber as searchMemory, log, memory, reallocate } from "wasmill:abi";
import { MAX_BYTES_PER_UNIT } from "./answer.js";

const LEVELS = { debug: 0, info: 1, warn: 2, error: 3 };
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
