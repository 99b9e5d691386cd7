// Reads the messages of a pack, whose layout is in docs/reference/contract.md. The engine is trusted.
//
// This runs for each message in an interpreter, where a call costs as much as reading dozens of bytes
// of JSON. So it is written flat, as are `answer.js` and `output.js`.

/** @import { Header } from "wasmill" */
import { Message } from "./message.js";

/**
 * Three views of the same memory, each from its first byte.
 * @typedef {object} Views
 * @property {Uint8Array} bytes
 * @property {DataView} view
 * @property {Int32Array} words Three times as quick as `view`, but only for aligned numbers.
 */

/**
 * Reads a pack's next message. Its bytes are copies, so a handler may keep or change them.
 * @typedef {() => Message} PackReader
 */

/** As a signed number, which the runtime holds without making a double of it. */
export const ABSENT = -1;
/** The upper half of the least `s64`, which stands for no timestamp. */
const LEAST_WORD = -(2 ** 31);

const COUNT_SIZE = 4;
const MESSAGE_HEAD = 40;
export const HEADER_HEAD = 8;

const MESSAGE = Message.prototype;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Reads all messages of a pack, which overwrites it.
 * @param {Views} views
 * @param {number} start
 */
export function readPack(views, start) {
  const count = views.view.getUint32(start, true);
  const readMessage = openPack(views, start);
  const messages = [];
  for (let index = 0; index < count; index++) messages[index] = readMessage();
  return messages;
}

/**
 * The count is skipped, since `finish` says when the pack has ended. Reading overwrites the pack.
 * @param {Views} views
 * @param {number} start
 * @returns {PackReader}
 */
export function openPack({ bytes, view, words }, start) {
  let position = start + COUNT_SIZE;
  let topic = "";

  return () => {
    // The head is aligned by moving it back, over at most three bytes that are no longer needed.
    const word = position >>> 2;
    const head = word * 4;
    let at = position + MESSAGE_HEAD;
    if (head !== position) bytes.copyWithin(head, position, at);
    const timeLow = words[word + 2];
    const timeHigh = words[word + 3];
    const topicLength = words[word + 6];
    const keyLength = words[word + 7];
    const valueLength = words[word + 8];

    if (topicLength !== ABSENT) topic = decoder.decode(bytes.slice(at, (at += topicLength)));
    const key = keyLength === ABSENT ? null : bytes.slice(at, (at += keyLength));
    /** @type {Header[]} */
    const headers = [];
    for (let index = 0, count = words[word + 9]; index < count; index++) {
      const nameLength = view.getInt32(at, true);
      const length = view.getInt32(at + 4, true);
      at += HEADER_HEAD;
      const name = decoder.decode(bytes.slice(at, (at += nameLength)));
      headers[index] = { key: name, value: length === ABSENT ? null : bytes.slice(at, (at += length)) };
    }
    const value = valueLength === ABSENT ? null : bytes.slice(at, (at += valueLength));
    position = at;

    // Not through the constructor, whose checks and conversions are for the messages of tests.
    const message = {
      __proto__: MESSAGE,
      topic,
      partition: words[word + 4],
      offset: view.getBigInt64(head, true),
      timestamp: timeHigh === LEAST_WORD && timeLow === 0 ? null : timeHigh * 2 ** 32 + (timeLow >>> 0),
      key,
      value,
      headers,
      attempt: words[word + 5] >>> 0,
    };
    return /** @type {never} */ (message);
  };
}
