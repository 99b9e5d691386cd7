// Writes the answer to one message, whose layout is in docs/reference/contract.md.

/** @import { Data } from "wasmill" */
/** @import { Failure } from "./failure.js" */
/** @import { OutputSink, WireOutput } from "./output.js" */
import { reasonOf, Reject, Unavailable } from "./failure.js";
import { ABSENT, HEADER_HEAD } from "./pack.js";

/**
 * Where an answer is written: from `start` up to, at most, `end`.
 * @typedef {object} AnswerBuffer
 * @property {Uint8Array} bytes
 * @property {DataView} view Of the same bytes.
 * @property {Int32Array} words Of the same bytes.
 * @property {number} start A multiple of 4.
 * @property {number} end
 * @property {(size: number) => void} reserve Makes room for `size` bytes. It may change the other fields, and need not keep the bytes.
 */

const DONE = 0;
const RETRY = 1;
const REJECT = 2;
const UNAVAILABLE = 3;

const DONE_HEAD = 8;
const FAILURE_HEAD = 12;
const OUTPUT_HEAD = 28;
const SOLE_HEAD = DONE_HEAD + OUTPUT_HEAD;

const NO_TIMESTAMP = -(2n ** 63n);
const NO_PARTITION = -(2 ** 31);
/** One more would read as absent. */
const MAX_WAIT_MS = 2 ** 32 - 2;
/** The most UTF-8 that one unit of a string can become. */
export const MAX_BYTES_PER_UNIT = 3;

const encoder = new TextEncoder();

/** Copying the head of an output that has nothing is quicker than writing each of its fields. */
const BLANK_OUTPUT = new Uint8Array(OUTPUT_HEAD);
const blank = new DataView(BLANK_OUTPUT.buffer);
blank.setBigInt64(0, NO_TIMESTAMP, true);
blank.setInt32(8, NO_PARTITION, true);
BLANK_OUTPUT.fill(ABSENT, 12, 24);

/** The start of an answer that has one output. */
const BLANK_ANSWER = new Uint8Array(SOLE_HEAD);
new DataView(BLANK_ANSWER.buffer).setInt32(4, 1, true);
BLANK_ANSWER.set(BLANK_OUTPUT, DONE_HEAD);

/**
 * Does what `writeOutputs` does for a single output, more cheaply if that leaves its topic,
 * partition and timestamp to the engine, as most do. The sink returns the answer's length.
 * @param {AnswerBuffer} buffer
 * @returns {OutputSink<number>}
 */
export function soleOutputWriter(buffer) {
  // The room for a value is slow to make, and is the same for as long as keys and headers keep their length.
  let room = buffer.bytes;
  let roomStart = 0;
  let roomEnd = 0;

  return (key, value, headers, topic, partition, timestamp) => {
    if ((topic ?? partition ?? timestamp) !== undefined || typeof key === "string" || value === null) {
      return writeOutputs(buffer, [{ topic, partition, timestamp, key, value, headers }]);
    }
    const { bytes, words, start, end } = buffer;
    const keyLength = key === null ? 0 : key.length;
    const isText = typeof value === "string";
    const hasHeaders = headers.length > 0;
    let valueLength = value.length;
    let at = start + SOLE_HEAD;
    const size = keyLength + (isText ? valueLength * MAX_BYTES_PER_UNIT : valueLength) + (hasHeaders ? maxSizeOf(headers) : 0);
    if (size > end - at) return writeOutputs(buffer, [{ topic, partition, timestamp, key, value, headers }]);

    // The key's length is 24 bytes into the answer, the value's 28, and the count of headers 32.
    bytes.set(BLANK_ANSWER, start);
    if (key !== null) {
      words[(start + 24) >>> 2] = keyLength;
      bytes.set(key, at);
      at += keyLength;
    }
    if (hasHeaders) at = putHeaders(buffer, start + 32, at, headers);
    if (isText) {
      if (at !== roomStart || end !== roomEnd) room = bytes.subarray((roomStart = at), (roomEnd = end));
      valueLength = encoder.encodeInto(value, room).written;
    } else {
      bytes.set(value, at);
    }
    words[(start + 28) >>> 2] = valueLength;
    return at + valueLength - start;
  };
}

/**
 * @param {AnswerBuffer} buffer
 * @param {WireOutput[]} outputs
 * @returns {number} The answer's length.
 */
export function writeOutputs(buffer, outputs) {
  const count = outputs.length;
  let size = DONE_HEAD;
  for (let index = 0; index < count; index++) {
    const { topic, key, value, headers } = outputs[index];
    size += OUTPUT_HEAD + ((topic?.length ?? 0) + (key?.length ?? 0)) * MAX_BYTES_PER_UNIT;
    size += typeof value === "string" ? value.length * MAX_BYTES_PER_UNIT : (value?.length ?? 0);
    if (headers.length > 0) size += maxSizeOf(headers);
  }
  if (size > buffer.end - buffer.start) buffer.reserve(size);

  const { view, start } = buffer;
  view.setInt32(start, DONE, true);
  view.setInt32(start + 4, count, true);
  let at = start + DONE_HEAD;
  for (let index = 0; index < count; index++) {
    const { topic, partition, timestamp, key, value, headers } = outputs[index];
    const head = at;
    at += OUTPUT_HEAD;
    buffer.bytes.set(BLANK_OUTPUT, head);
    if (timestamp !== undefined) view.setBigInt64(head, timestamp, true);
    if (partition !== undefined) view.setInt32(head + 8, partition, true);
    if (topic !== undefined) at = putField(buffer, head + 12, at, topic);
    if (key !== null) at = putField(buffer, head + 16, at, key);
    if (headers.length > 0) at = putHeaders(buffer, head + 24, at, headers);
    if (value !== null) at = putField(buffer, head + 20, at, value);
  }
  return at - start;
}

/**
 * @param {AnswerBuffer} buffer
 * @param {Failure & { afterMs?: number }} failure
 * @returns {number} The answer's length.
 */
export function writeFailure(buffer, failure) {
  const reason = encoder.encode(reasonOf(failure));
  const size = FAILURE_HEAD + reason.length;
  if (size > buffer.end - buffer.start) buffer.reserve(size);

  const { view, start } = buffer;
  const wait = failure.afterMs;
  view.setInt32(start, kindOf(failure), true);
  view.setInt32(start + 4, wait === undefined ? ABSENT : Math.min(Math.max(Math.ceil(wait), 0), MAX_WAIT_MS), true);
  return putField(buffer, start + 8, start + FAILURE_HEAD, reason) - start;
}

/** @param {Failure} failure */
function kindOf(failure) {
  if (failure instanceof Reject) return REJECT;
  return failure instanceof Unavailable ? UNAVAILABLE : RETRY;
}

/** @param {WireOutput["headers"]} headers */
function maxSizeOf(headers) {
  let size = 0;
  for (let index = 0; index < headers.length; index++) {
    const header = headers[index];
    size += HEADER_HEAD + (header.key.length + (header.value?.length ?? 0)) * MAX_BYTES_PER_UNIT;
  }
  return size;
}

/**
 * @param {AnswerBuffer} buffer
 * @param {number} countAt
 * @param {number} at
 * @param {WireOutput["headers"]} headers
 */
function putHeaders(buffer, countAt, at, headers) {
  buffer.view.setInt32(countAt, headers.length, true);
  for (let index = 0; index < headers.length; index++) {
    const { key, value } = headers[index];
    const afterKey = putField(buffer, at, at + HEADER_HEAD, key);
    at = putField(buffer, at + 4, afterKey, value);
  }
  return at;
}

/**
 * Writes `data` at `at` and its length at `lengthAt`, and returns where the data ends.
 * @param {AnswerBuffer} buffer
 * @param {number} lengthAt
 * @param {number} at
 * @param {Data | null} data
 */
function putField(buffer, lengthAt, at, data) {
  let length = 0;
  if (typeof data === "string") {
    length = encoder.encodeInto(data, buffer.bytes.subarray(at, buffer.end)).written;
  } else if (data !== null) {
    buffer.bytes.set(data, at);
    length = data.length;
  }
  buffer.view.setInt32(lengthAt, data === null ? ABSENT : length, true);
  return at + length;
}
