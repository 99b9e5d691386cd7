/** @import { Data, Header } from "wasmill" */
import { Reject } from "./failure.js";

/** @typedef {{ stringify(value: unknown): string | undefined }} JsonWriter */

/** Shorter text is encoded straight into an answer, which must have room for three times its length. */
export const MAX_UNENCODED = 16_384;

export const VALUE_AND_JSON = "a record has either `value` or `json`, not both";
const BAD_HEADERS = "`headers` must be an array of { key, value }, each key a string";

const encoder = new TextEncoder();
export const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * @param {unknown} data
 * @param {string} what
 * @returns {Data | null}
 */
export function toData(data, what) {
  if (typeof data === "string") return data.length > MAX_UNENCODED ? encoder.encode(data) : data;
  if (data === null || data === undefined) return null;
  if (data instanceof Uint8Array) return data;
  // Bytes from another realm, such as a test runner's, are not of this one's `Uint8Array`.
  if (Object(data)[Symbol.toStringTag] === "Uint8Array") return new Uint8Array(/** @type {Uint8Array} */ (data));
  throw new TypeError(`${what} must be a string, a Uint8Array or null, not ${kindOf(data)}`);
}

/** @param {Data | null} data */
export function toBytes(data) {
  return typeof data === "string" ? encoder.encode(data) : data;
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
 * @param {unknown} value
 * @param {unknown} json
 */
export function toValue(value, json) {
  if (json === undefined) return toData(value, "`value`");
  if (value !== undefined) throw new TypeError(VALUE_AND_JSON);
  return toJsonData(JSON.stringify(json), json);
}

/**
 * @param {string | undefined} text What `json` was written as.
 * @param {unknown} json
 */
export function toJsonData(text, json) {
  if (text === undefined) throw new TypeError(`\`json\` is ${kindOf(json)}, which has no JSON form`);
  return text.length > MAX_UNENCODED ? encoder.encode(text) : text;
}

/**
 * @param {unknown} headers
 * @returns {Header<Data>[]}
 */
export function toHeaders(headers = []) {
  if (!Array.isArray(headers)) throw new TypeError(BAD_HEADERS);
  const checked = [];
  for (let index = 0; index < headers.length; index++) {
    const key = headers[index]?.key;
    if (typeof key !== "string") throw new TypeError(BAD_HEADERS);
    checked[index] = { key, value: toData(headers[index].value, "a header's value") };
  }
  return checked;
}

/**
 * @param {Date | number} time
 * @param {string} what
 */
export function toMilliseconds(time, what) {
  const milliseconds = time instanceof Date ? time.getTime() : time;
  if (!Number.isSafeInteger(milliseconds)) throw new TypeError(`${what} must be a valid Date, or a whole number of milliseconds`);
  return BigInt(milliseconds);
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
