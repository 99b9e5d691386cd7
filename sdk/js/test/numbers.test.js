import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { parse } from "@bytecodealliance/jco";
import { run } from "wasmill/testing";
import { seeded } from "./random.js";

/** @type {(value: string, change: (json: ReturnType<typeof JSON.parse>) => unknown) => Promise<string>} */
async function changed(value, change) {
  const [output] = await run({ handle: (message) => ({ json: change(message.json()) }) }, { value });
  return output.text();
}

test("numbers that a handler leaves alone are written as they were read", async () => {
  const fields = String.raw`"iccid":89490200001234567890,"price":19.90,"l":[1E5,-0,0.0000001,1e999,1.0,1],"s":"1.0 \"2.0"`;
  assert.equal(await changed(`{${fields}}`, (json) => ({ ...json, n: 19.9 })), `{${fields},"n":19.9}`);
});

test("a number that was changed is written anew, and one that was moved keeps its digits", async () => {
  const value = '{"id":12345678901234567.89,"price":19.90,"tax":1.50}';
  const moved = await changed(value, ({ id, price, tax }) => ({ order: { price, ref: id }, tax: tax * 2 }));
  assert.equal(moved, '{"order":{"price":19.90,"ref":12345678901234567.89},"tax":3}');
});

test("long ids that round to one double stay apart when they change places", async () => {
  const ids = ["9007199254740992", "9007199254740993", "89490200001234567890", "89490200001234567891"];
  assert.equal(await changed(`[${ids}]`, (list) => list.reverse()), `[${ids.toReversed()}]`);
  assert.equal(await changed(`[${ids}]`, structuredClone), `[${ids}]`);
});

test("a handler's own number takes no spelling from the message", async () => {
  const value = '{"a":{"n":2.0},"b":{"n":1},"rate":0.10000000000000001}';
  const own = await changed(value, (json) => ({ ...json, b: { n: json.b.n + 1 }, fee: 0.1 }));
  assert.equal(own, '{"a":{"n":2.0},"b":{"n":2},"rate":0.10000000000000001,"fee":0.1}');
});

test("deep nesting in a field that nobody reads fails nothing", async () => {
  assert.equal(await changed(`{"p":1.0,"d":${"[".repeat(5000)}${"]".repeat(5000)}}`, ({ p }) => ({ p })), '{"p":1.0}');
});

function randomNumbers() {
  const random = seeded(1);
  const digits = () => Array.from({ length: 1 + random(20) }, () => "0001234567899"[random(13)]).join("");
  return Array.from({ length: 3000 }, () => {
    const exponent = ["", "", `e${random(400)}`, `E-${random(400)}`][random(4)];
    return `${["", "-"][random(2)]}${random(3) ? BigInt(digits()) : 0}${random(2) ? `.${digits()}` : ""}${exponent}`;
  });
}

test("any number passes through", async () => {
  for (const number of randomNumbers()) assert.equal(await changed(`{"n": ${number}}`, (json) => json), `{"n":${number}}`);
});

test("the search in WebAssembly finds each number that a double would spell otherwise", async () => {
  const wasm = await parse(readFileSync(new URL("../src/numbers.wat", import.meta.url), "utf8"));
  const { Instance, Memory, Module } = Reflect.get(globalThis, "WebAssembly");
  const memory = new Memory({ initial: 1 });
  const { exports } = new Instance(new Module(wasm), { env: { memory } });
  /** @param {string} json */
  const isFound = (json) => exports["has-odd-number"](8, Buffer.from(memory.buffer).write(json, 8)) === 1;

  for (const number of randomNumbers().filter((number) => String(+number) !== number)) {
    assert.ok(isFound(number) && isFound(String.raw`{"s":"\"\\","n":[1,${number}]}`), number);
  }
  for (let indent = 0; indent < 32; indent++) {
    for (const number of ["-0", "1.0", "1E5", "9007199254740993"]) {
      assert.ok(!isFound(`${" ".repeat(indent)}111`) && isFound(" ".repeat(indent) + number), `${number} at ${indent}`);
    }
  }
  assert.ok(!isFound(String.raw`{"s":"\" 1.0","n":[0,-1,0.5,100,123456789012345,true,false]}`));
});
