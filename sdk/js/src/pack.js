// Reads the messages of a pack, whose layout is in docs/contract.md. The engine is trusted.
//
// This runs for each message in an interpreter, where a call costs as much as reading dozens of bytes
// of JSON. So it is written flat, as are `answer.js` and `output.js`.

/** @import { Header } from "wasmill" */
import { Message } from "./message.js";

/**
 * A pack, and how far it has been read.
 * @typedef {object} Pack
 * @property {Uint8Array} bytes They may hold more than the pack.
 * @property {DataView} view Of the same bytes.
 * @property {number} position Where the next message starts.
 * @property {string} topic That of the message before.
 */

/** As a signed number, which the runtime holds without making a double of it. */
export const ABSENT = -1;
export const NO_TIMESTAMP = -(2n ** 63n);

const COUNT_SIZE = 4;
const MESSAGE_HEAD = 40;
export const HEADER_HEAD = 8;

const MESSAGE = Message.prototype;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * The count is skipped, since `finish` says when the pack has ended.
 * @param {Uint8Array} bytes
 * @param {DataView} view
 * @param {number} start
 * @returns {Pack}
 */
export function openPack(bytes, view, start) {
  return { bytes, view, position: start + COUNT_SIZE, topic: "" };
}

/**
 * The message's bytes are copies, so a handler may keep or change them.
 * @param {Pack} pack
 * @returns {Message}
 */
export function readMessage(pack) {
  const { bytes, view, position: head } = pack;
  const timestamp = view.getBigInt64(head + 8, true);
  const topicLength = view.getInt32(head + 24, true);
  const keyLength = view.getInt32(head + 28, true);
  const valueLength = view.getInt32(head + 32, true);
  let at = head + MESSAGE_HEAD;

  if (topicLength !== ABSENT) pack.topic = decoder.decode(bytes.slice(at, (at += topicLength)));
  const key = keyLength === ABSENT ? null : bytes.slice(at, (at += keyLength));
  /** @type {Header[]} */
  const headers = [];
  for (let index = 0, count = view.getInt32(head + 36, true); index < count; index++) {
    const nameLength = view.getInt32(at, true);
    const length = view.getInt32(at + 4, true);
    at += HEADER_HEAD;
    const name = decoder.decode(bytes.slice(at, (at += nameLength)));
    headers[index] = { key: name, value: length === ABSENT ? null : bytes.slice(at, (at += length)) };
  }
  const value = valueLength === ABSENT ? null : bytes.slice(at, (at += valueLength));
  pack.position = at;

  // Not through the constructor, whose checks and conversions are for the messages of tests.
  const message = {
    __proto__: MESSAGE,
    topic: pack.topic,
    partition: view.getInt32(head + 16, true),
    offset: view.getBigInt64(head, true),
    timestamp: timestamp === NO_TIMESTAMP ? null : Number(timestamp),
    key,
    value,
    headers,
    attempt: view.getUint32(head + 20, true),
  };
  return /** @type {never} */ (message);
}
