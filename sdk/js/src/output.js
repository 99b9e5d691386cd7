/** @import { Header, Output, Outputs } from "wasmill" */
import { kindOf, toBytes, toHeaders, toValue } from "./data.js";
import { Message, spellingsOf } from "./message.js";

/**
 * An `output` of `plugin.wit`.
 * @typedef {object} WireOutput
 * @property {string | undefined} topic
 * @property {number | undefined} partition
 * @property {bigint | undefined} timestamp
 * @property {Uint8Array | null} key
 * @property {Uint8Array | null} value
 * @property {Header[]} headers
 */

const FIELDS = new Set(["topic", "partition", "timestamp", "key", "value", "json", "headers"]);
const MAX_PARTITION = 2 ** 31 - 1;

/**
 * @param {Outputs} outputs
 * @param {Message} message The one that they were made from.
 * @returns {WireOutput[]}
 */
export function toWire(outputs, message) {
  if (outputs === undefined || outputs === null) return [];
  const list = Array.isArray(outputs) ? outputs : [outputs];
  return list.map((output) => checkOutput(output, message));
}

/**
 * This is strict because the likely slips would do harm in silence. Bare data would become a
 * tombstone, a message would go back to its own topic, and the bindings turn a bad number into 0.
 * @param {Output} output
 * @param {Message} message
 * @returns {WireOutput}
 */
function checkOutput(output, message) {
  if (output instanceof Message) throw new TypeError("a message is not an output: return `message.toOutput()`");
  if (kindOf(output) !== "an object" || output instanceof Uint8Array || output instanceof Promise) {
    throw new TypeError("an output must be a plain object, such as { value } or { json }");
  }
  for (const field in output) {
    if (!FIELDS.has(field)) throw new TypeError(`an output has no field \`${field}\`: data goes in \`value\` or \`json\``);
  }
  if (output.value === undefined && output.json === undefined) {
    throw new TypeError("an output needs `value` or `json`; a tombstone has `value: null`");
  }

  const topic = output.topic ?? undefined;
  if (topic !== undefined && typeof topic !== "string") throw new TypeError("`topic` must be a string");
  const partition = output.partition ?? undefined;
  if (partition !== undefined && !(Number.isInteger(partition) && partition >= 0 && partition <= MAX_PARTITION)) {
    throw new TypeError(`\`partition\` must be a whole number from 0 to ${MAX_PARTITION}`);
  }
  const timestamp = output.timestamp instanceof Date ? output.timestamp.getTime() : (output.timestamp ?? undefined);
  if (timestamp !== undefined && !Number.isSafeInteger(timestamp)) {
    throw new TypeError("`timestamp` must be a valid Date, or a whole number of milliseconds");
  }
  return {
    topic,
    partition,
    timestamp: timestamp === undefined ? undefined : BigInt(timestamp),
    key: toBytes(output.key, "`key`"),
    value: toValue(output, spellingsOf.get(message)),
    headers: toHeaders(output.headers),
  };
}
