/** @import { Data, Header, Output, Outputs } from "wasmill" */
import { kindOf, toData, toHeaders, toValue } from "./data.js";
import { Message, writerFor } from "./message.js";

/**
 * An output that has been checked.
 * @typedef {object} WireOutput
 * @property {string | undefined} topic
 * @property {number | undefined} partition
 * @property {bigint | undefined} timestamp
 * @property {Data | null} key
 * @property {Data | null} value
 * @property {Header<Data>[]} headers
 */

const MAX_PARTITION = 2 ** 31 - 1;
/** @type {Header<Data>[]} */
const NO_HEADERS = [];

const { isArray } = Array;

/**
 * @param {Outputs} outputs
 * @param {Message} message The one that they were made from.
 * @returns {WireOutput[]}
 */
export function toWire(outputs, message) {
  if (outputs === undefined || outputs === null) return [];
  if (!isArray(outputs)) return [checkOutput(/** @type {Output} */ (outputs), message)];
  const checked = [];
  for (let index = 0; index < outputs.length; index++) checked[index] = checkOutput(outputs[index], message);
  return checked;
}

/**
 * This is strict because the likely slips would do harm in silence. Bare data would become a
 * tombstone, a message would go back to its own topic, and a bad number would be written as 0.
 * @param {Output} output
 * @param {Message} message
 * @returns {WireOutput}
 */
function checkOutput(output, message) {
  if (output?.constructor !== Object) checkKind(output);
  for (const field in output) {
    switch (field) {
      case "key":
      case "value":
      case "headers":
      case "json":
      case "topic":
      case "partition":
      case "timestamp":
        continue;
    }
    throw new TypeError(`an output has no field \`${field}\`: data goes in \`value\` or \`json\``);
  }
  const { key, value, json, headers } = output;
  if (value === undefined && json === undefined) {
    throw new TypeError("an output needs `value` or `json`; a tombstone has `value: null`");
  }

  const topic = output.topic ?? undefined;
  if (topic !== undefined && typeof topic !== "string") throw new TypeError("`topic` must be a string");
  const partition = output.partition ?? undefined;
  if (partition !== undefined && !(Number.isInteger(partition) && partition >= 0 && partition <= MAX_PARTITION)) {
    throw new TypeError(`\`partition\` must be a whole number from 0 to ${MAX_PARTITION}`);
  }
  const timestamp = output.timestamp ?? undefined;
  return {
    topic,
    partition,
    timestamp: timestamp === undefined ? undefined : toMilliseconds(timestamp),
    key: key === null ? null : toData(key, "`key`"),
    value: json === undefined ? toData(value, "`value`") : toValue(value, json, writerFor(message)),
    headers: headers === undefined || (isArray(headers) && headers.length === 0) ? NO_HEADERS : toHeaders(headers),
  };
}

/** @param {unknown} output */
function checkKind(output) {
  if (output instanceof Message) throw new TypeError("a message is not an output: return `message.toOutput()`");
  if (kindOf(output) !== "an object" || output instanceof Uint8Array || output instanceof Promise) {
    throw new TypeError("an output must be a plain object, such as { value } or { json }");
  }
}

/** @param {Date | number} timestamp */
function toMilliseconds(timestamp) {
  const milliseconds = timestamp instanceof Date ? timestamp.getTime() : timestamp;
  if (!Number.isSafeInteger(milliseconds)) throw new TypeError("`timestamp` must be a valid Date, or a whole number of milliseconds");
  return BigInt(milliseconds);
}
