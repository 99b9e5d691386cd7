import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Message, Reject } from "wasmill";

test("a value that can never be read is rejected", () => {
  for (const value of [null, new Uint8Array([0xff]), "{", '"seven"', "7.5", "9007199254740993"]) {
    assert.throws(() => new Message({ value }).json("integer"), Reject);
  }
  assert.equal(new Message({ value: "7" }).json("integer"), 7);
});

test("a value that is not JSON is rejected for the first thing wrong with it", () => {
  assert.throws(() => new Message({ value: null }).json(), /a tombstone/);
  assert.throws(() => new Message({ value: Uint8Array.of(0xff) }).json(), /not UTF-8/);
  assert.throws(() => new Message({ value: "" }).json(), /not JSON/);
});

test("absent, null and empty all differ, and the last header wins", () => {
  const headers = [
    { key: "h", value: "1" },
    { key: "h", value: "" },
    { key: "n", value: null },
  ];
  const message = new Message({ key: "", value: "", headers });
  assert.deepEqual(["h", "n", "x"].map((key) => message.headerText(key)), ["", null, undefined]);
  assert.deepEqual([message.keyText(), message.isTombstone], ["", false]);
  assert.deepEqual([new Message().keyText(), new Message().isTombstone], [null, true]);
});

test("a shape names the place that does not fit, and keeps other keys", () => {
  const read = (/** @type {unknown} */ json) => new Message({ json }).json({ items: [{ sku: "string" }], note: "string?" });
  assert.deepEqual(read({ items: [{ sku: "a" }], more: 1 }), { items: [{ sku: "a" }], more: 1 });
  assert.throws(
    () => read({ items: [{ sku: "a" }, { sku: 1 }] }),
    (error) => error instanceof Reject && /`items\[1\].sku` must be a string/.test(String(error.cause)),
  );
});

test("functions and Standard Schemas give the value to use", () => {
  const validate = (/** @type {unknown} */ value) => (value === 1 ? { value: "one" } : { issues: [{ message: "not 1" }] });
  const schema = { a: { "~standard": { validate } }, b: (value = 5) => value };
  assert.deepEqual(new Message({ json: { a: 1 } }).json(schema), { a: "one", b: 5 });
  assert.throws(() => new Message({ json: { a: 2 } }).json(schema), Reject);
});

test("a wrong schema is the handler's fault, not the message's", () => {
  for (const schema of ["text", String, [], null, async () => 1]) {
    assert.throws(() => new Message({ json: [] }).json(/** @type {never} */ (schema)), TypeError);
  }
});

test("bytes from another realm, as the bindings give them, become this one's", () => {
  assert.deepEqual(new Message({ value: runInNewContext("Uint8Array.of(1, 2)") }).value, Uint8Array.of(1, 2));
});
