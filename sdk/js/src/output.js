/** @import { Data, Header, Output, Outputs } from "wasmill" */
import { kindOf, MAX_UNENCODED, toData, toHeaders, toJsonData, toMilliseconds, VALUE_AND_JSON } from "./data.js";
import { writers } from "./json.js";
import { Message } from "./message.js";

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

/**
 * Takes the fields of a `WireOutput` one by one, since making an object of them is slow.
 * @template T
 * @callback OutputSink
 * @param {WireOutput["key"]} key
 * @param {WireOutput["value"]} value
 * @param {WireOutput["headers"]} headers
 * @param {WireOutput["topic"]} topic
 * @param {WireOutput["partition"]} partition
 * @param {WireOutput["timestamp"]} timestamp
 * @returns {T}
 */

const FIELDS = { __proto__: null, key: 1, value: 1, headers: 1, json: 1, topic: 1, partition: 1, timestamp: 1 };
const MAX_PARTITION = 2 ** 31 - 1;
/** @type {Header<Data>[]} */
const NO_HEADERS = [];

// A global takes several times as long to look up as a name of the module.
const { Object, Uint8Array } = globalThis;
const { isArray } = Array;

/** @type {OutputSink<WireOutput>} */
const collect = (key, value, headers, topic, partition, timestamp) => ({ topic, partition, timestamp, key, value, headers });

/**
 * @param {Outputs} outputs
 * @param {Message} message The one that they were made from.
 * @returns {WireOutput[]}
 */
export function toWire(outputs, message) {
  if (outputs === undefined || outputs === null) return [];
  if (!isArray(outputs)) return [checkOutput(/** @type {Output} */ (outputs), message, collect)];
  const checked = [];
  for (let index = 0; index < outputs.length; index++) checked[index] = checkOutput(outputs[index], message, collect);
  return checked;
}

/**
 * This is strict because the likely slips would do harm in silence. Bare data would become a
 * tombstone, a message would go back to its own topic, and a bad number would be written as 0.
 * @template T
 * @param {Output} output
 * @param {Message} message
 * @param {OutputSink<T>} sink
 */
export function checkOutput(output, message, sink) {
  if (output?.constructor !== Object) checkKind(output);
  for (const field in output) {
    if (!(field in FIELDS)) throw new TypeError(`an output has no field \`${field}\`: data goes in \`value\` or \`json\``);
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
  const time = output.timestamp ?? undefined;
  const timestamp = time === undefined ? undefined : toMilliseconds(time, "`timestamp`");
  const keyData = key?.constructor === Uint8Array || key === null ? key : toData(key, "`key`");

  let valueData;
  if (json === undefined) {
    valueData = toData(value, "`value`");
  } else {
    if (value !== undefined) throw new TypeError(VALUE_AND_JSON);
    const text = (writers?.get(message) ?? JSON).stringify(json);
    valueData = text !== undefined && text.length <= MAX_UNENCODED ? text : toJsonData(text, json);
  }

  const hasNoHeaders = headers === undefined || (isArray(headers) && headers.length === 0);
  return sink(keyData, valueData, hasNoHeaders ? NO_HEADERS : toHeaders(headers), topic, partition, timestamp);
}

/** @param {unknown} output */
function checkKind(output) {
  if (output instanceof Message) throw new TypeError("a message is not an output: return `message.toOutput()`");
  if (kindOf(output) !== "an object" || output instanceof Uint8Array || output instanceof Promise) {
    throw new TypeError("an output must be a plain object, such as { value } or { json }");
  }
}
