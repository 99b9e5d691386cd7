// Packs are read, and answers and log lines written, straight in the instance's memory.

/** @import { AnswerBuffer } from "./answer.js" */
/** @import { Host } from "./host.js" */
import * as abi from "wasmill:abi";
import { MAX_BYTES_PER_UNIT } from "./answer.js";
import { openPack } from "./pack.js";

const LEVELS = { debug: 0, info: 1, warn: 2, error: 3 };
const MIN_BUFFER = 16_384;

const encoder = new TextEncoder();

/** How much of the memory the buffer's `bytes` and `view` reach. Memory never moves, so they stay valid as it grows. */
let reach = 0;

/** @type {AnswerBuffer} */
export const buffer = {
  bytes: new Uint8Array(0),
  view: new DataView(new ArrayBuffer(0)),
  start: 0,
  end: 0,

  reserve(size) {
    if (this.end > this.start) abi.free(this.start, this.end - this.start, 1);
    if (size < MIN_BUFFER) size = MIN_BUFFER;
    this.start = abi.reallocate(0, 0, 1, size);
    this.end = this.start + size;
    if (this.end > reach) extendReach();
  },
};

/**
 * Starts on the pack that `handle` was given.
 * @param {number} pointer
 * @param {number} length
 */
export function packAt(pointer, length) {
  // The runtime has freed the last buffer, with all else that was allocated during an export.
  const start = (buffer.start = abi.reallocate(0, 0, 1, MIN_BUFFER));
  buffer.end = start + MIN_BUFFER;
  if (pointer + length > reach || start + MIN_BUFFER > reach) extendReach();
  return openPack(buffer.bytes, buffer.view, pointer);
}

/** @param {Uint8Array} bytes */
export function hasOddNumber(bytes) {
  const { length } = bytes;
  if (length > buffer.end - buffer.start) buffer.reserve(length);
  buffer.bytes.set(bytes, buffer.start);
  return abi.hasOddNumber(buffer.start, length);
}

/** @type {Host} */
export const host = {
  log(level, text) {
    const length = putText(text);
    abi.log(LEVELS[level], buffer.start, length);
  },
  count(name, amount) {
    const length = putText(name);
    abi.count(buffer.start, length, amount);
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
  const whole = abi.memory.buffer;
  buffer.bytes = new Uint8Array(whole);
  buffer.view = new DataView(whole);
  reach = whole.byteLength;
}
