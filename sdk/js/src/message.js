/** @import * as api from "wasmill" */
import { toBytes, toHeaders, toText, toValue } from "./data.js";
import { Reject } from "./failure.js";
import { Spellings } from "./numbers.js";
import { check, Mismatch } from "./schema.js";

/** Of each message whose JSON was read. @type {WeakMap<Message, Spellings>} */
export const spellingsOf = new WeakMap();

/** @implements {api.Message} */
export class Message {
  /** @param {api.MessageFields} fields */
  constructor(fields = {}) {
    const timestamp = fields.timestamp ?? null;
    this.topic = fields.topic ?? "test";
    this.partition = fields.partition ?? 0;
    this.offset = BigInt(fields.offset ?? 0);
    this.timestamp = timestamp === null ? null : Number(timestamp);
    this.key = toBytes(fields.key, "`key`");
    this.value = toValue(fields);
    this.headers = toHeaders(fields.headers);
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
    const text = this.text();
    let value;
    try {
      value = JSON.parse(text);
      const spellings = Spellings.of(text);
      if (spellings) {
        spellingsOf.set(this, spellings);
        value = spellings.protect(value);
      }
    } catch (cause) {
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
    return /** @type {api.Output} */ ({ key: this.key, value, headers: [...this.headers], ...changes });
  }
}
