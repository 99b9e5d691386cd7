/** @import * as api from "wasmill" */
import { decoder, toBytes, toData, toHeaders, toText, toValue } from "./data.js";
import { Reject } from "./failure.js";
import { noteMessage } from "./json.js";
import { hasOddNumber } from "./numbers.js";
import { check, Mismatch } from "./schema.js";

const { assign } = Object;

/** @implements {api.Message} */
export class Message {
  /** @param {api.MessageFields} fields */
  constructor(fields = {}) {
    const timestamp = fields.timestamp ?? null;
    this.topic = fields.topic ?? "test";
    this.partition = fields.partition ?? 0;
    this.offset = BigInt(fields.offset ?? 0);
    this.timestamp = timestamp === null ? null : Number(timestamp);
    this.key = toBytes(toData(fields.key, "`key`"));
    this.value = toBytes(toValue(fields.value, fields.json));
    this.headers = toHeaders(fields.headers).map(({ key, value }) => ({ key, value: toBytes(value) }));
    this.attempt = fields.attempt ?? 1;
  }

  get isTombstone() {
    return this.value === null;
  }

  text() {
    if (this.value === null) throw new Reject("the message is a tombstone, with no value");
    return toText(this.value, "the value");
  }

  /** @param {api.Schema} [schema] */
  json(schema) {
    const bytes = /** @type {Uint8Array} */ (this.value);
    let value;
    try {
      const text = decoder.decode(bytes);
      value = JSON.parse(text);
      if (hasOddNumber(bytes, text)) value = noteMessage(this, text, value);
    } catch (cause) {
      // A tombstone, or a value that is not UTF-8, is rejected for that reason.
      this.text();
      throw new Reject("the value is not JSON", { cause });
    }
    try {
      return schema === undefined ? value : check(schema, value, false);
    } catch (cause) {
      throw cause instanceof Mismatch ? new Reject("the value is not the expected JSON", { cause }) : cause;
    }
  }

  keyText() {
    return this.key && toText(this.key, "the key");
  }

  /** @param {string} key */
  header(key) {
    return this.headers.findLast((header) => header.key === key)?.value;
  }

  /** @param {string} key */
  headerText(key) {
    const value = this.header(key);
    return value && toText(value, `the header ${key}`);
  }

  /** @param {Partial<api.Output>} changes */
  toOutput(changes = {}) {
    const value = "json" in changes ? undefined : this.value;
    const headers = this.headers;
    return /** @type {api.Output} */ (assign({ key: this.key, value, headers: headers.length === 0 ? [] : headers.slice() }, changes));
  }
}
