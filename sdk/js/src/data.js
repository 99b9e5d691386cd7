/** @import { Header } from "wasmill" */
/** @import { Spellings } from "./numbers.js" */
import { Reject } from "./failure.js";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * @param {unknown} data
 * @param {string} what
 * @returns {Uint8Array | null}
 */
export function toBytes(data, what) {
  if (data === null || data === undefined) return null;
  if (data instanceof Uint8Array) return data;
  if (typeof data === "string") return encoder.encode(data);
  // The bindings run in a realm of their own, so their bytes are not of this one's `Uint8Array`.
  if (Object(data)[Symbol.toStringTag] === "Uint8Array") return new Uint8Array(/** @type {Uint8Array} */ (data));
  throw new TypeError(`${what} must be a string, a Uint8Array or null, not ${kindOf(data)}`);
}

/**
 * @param {Uint8Array} bytes
 * @param {string} what
 */
export function toText(bytes, what) {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new Reject(`${what} is not UTF-8`);
  }
}

/**
 * @param {{ value?: unknown, json?: unknown }} record
 * @param {Spellings} [spellings] Those of the message that it was made from.
 */
export function toValue({ value, json }, spellings) {
  if (json === undefined) return toBytes(value, "`value`");
  if (value !== undefined) throw new TypeError("a record has either `value` or `json`, not both");
  const text = (spellings ?? JSON).stringify(json);
  if (text === undefined) throw new TypeError(`\`json\` is ${kindOf(json)}, which has no JSON form`);
  return encoder.encode(text);
}

/**
 * @param {unknown} headers
 * @returns {Header[]}
 */
export function toHeaders(headers = []) {
  if (!Array.isArray(headers) || !headers.every((header) => typeof header?.key === "string")) {
    throw new TypeError("`headers` must be an array of { key, value }, each key a string");
  }
  return headers.map(({ key, value }) => ({ key, value: toBytes(value, "a header's value") }));
}

/**
 * For error messages. They leave the value itself out, since it may be private.
 * @param {unknown} value
 */
export function kindOf(value) {
  if (value === null || value === undefined) return String(value);
  if (value instanceof Number) return "a number";
  if (typeof value === "object") return Array.isArray(value) ? "an array" : "an object";
  return `a ${typeof value}`;
}
