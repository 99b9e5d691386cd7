// Keys and values that have a schema, in messages and dead letters. Each test goes on from the one before.

import assert from "node:assert/strict";
import { MARKUP, assertNoMarkup, button, card, consoleTests, field, rowOf, see } from "./browser.js";
import { Cluster } from "./cluster.js";

const fields = [
  { name: "id", type: "long" },
  { name: "note", type: "string" },
];
const files = {
  "key.avsc": `"long"`,
  "order.avsc": JSON.stringify({ type: "record", name: "Order", namespace: "shop", fields }),
};
const schemas = { key: "key.avsc", value: "order.avsc" };
const cluster = new Cluster();
const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: { decode: schemas, encode: schemas } }, files });

/** No double holds it. */
const BIG = 9007199254740993n;

/** In Avro, for a number that is not negative. */
function long(number) {
  const bytes = [];
  let rest = BigInt(number) << 1n;
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const order = (id, note) => Buffer.concat([long(id), long(Buffer.byteLength(note)), Buffer.from(note)]);
const fact = (scope, name) => scope.locator(".facts > div", { hasText: new RegExp(`^${name}`) }).locator("dd");

test("a message is shown decoded, with all its digits, and as its bytes", "#/messages/s", async (page) => {
  await cluster.send("s", 0, { key: long(BIG), value: order(BIG, MARKUP) });
  const message = card(page, "Message");
  await see(message, /Schema: Avro shop\.Order/);
  assert.equal(await field(page, "Value").innerText(), `{\n  "id": ${BIG},\n  "note": ${JSON.stringify(MARKUP)}\n}`);
  await see(card(page, "Oldest first"), `{"id":${BIG},`);
  await see(fact(message, "Key"), String(BIG));
  await assertNoMarkup(page);

  await fact(message, "Key").getByText("Raw bytes").click();
  await see(fact(message, "Key"), "82 80 80 80 80 80 80 20");
  await button(message, "Hex").click();
  await see(field(page, "Value"), "0000  82 80 80 80 80 80 80 20");
  await button(message, "Decoded").click();
  await see(field(page, "Value"), `"id": ${BIG}`);

  await cluster.untilOutputs("s", 1);
  await field(page, "Topic").selectOption(`${cluster.topic("s", "out")} (output)`);
  await see(message, `${cluster.topic("s", "out")}/0 at offset 0`);
  await see(field(page, "Value"), `"id": ${BIG}`);
});

test("JSON that is cut within a string keeps that string as it is", "#/messages/s?from=1", async (page) => {
  const note = "a, {b}: [c] ".repeat(10_000);
  await cluster.send("s", 0, { value: order(1, note) });
  await see(card(page, "Message"), "the first 64 KiB of 117 KiB as JSON");
  const kept = note.slice(0, 65_536 - `{"id":1,"note":"`.length);
  assert.equal(await field(page, "Value").textContent(), `{\n  "id": 1,\n  "note": "${kept}`);
});

test("what cannot be decoded shows why, in its message and its letter", "#/messages/s?from=2", async (page) => {
  const broken = Buffer.from([0xff]);
  await cluster.send("s", 0, { key: long(7), value: broken }, { key: broken, value: order(2, MARKUP) });
  await see(card(page, "Oldest first"), "not decoded");
  await see(card(page, "Message"), "Not decoded: the value");
  await see(field(page, "Value"), "0000  ff");
  assert.equal(await button(page, "Decoded").count(), 0);

  await page.goto(`${cluster.origin}/#/dead-letters/s`);
  const letter = card(page, "Letter");
  await page.getByRole("button", { name: /\/0 at 3/ }).click();
  await see(fact(letter, "Key"), "Not decoded: the key");
  await see(field(page, "Value"), `"note": ${JSON.stringify(MARKUP)}`);
  await see(fact(letter, "Step"), "decode");
  assert.equal(await fact(letter, "Step").getByRole("link").count(), 0);
  await assertNoMarkup(page);
  await page.getByRole("button", { name: /\/0 at 2/ }).click();
  await see(letter, "Not decoded: the value");
});

test(
  "a lone handler is listed between its schemas, and keeps the subscription's name",
  "#/handlers/s",
  async (page) => {
    const steps = card(page, "Steps");
    const { wanted } = await cluster.versions("s");
    await see(rowOf(steps, "decode"), "2 rejects");
    await see(rowOf(steps, "decode"), "value: Avro shop.Order");
    await see(rowOf(steps, "encode"), "value: Avro shop.Order");
    await see(rowOf(steps, "handler"), wanted);
    assert.deepEqual(await steps.locator("[data-label=Step]").allInnerTexts(), ["decode", "handler", "encode"]);
    await see(card(page, "Versions"), wanted);
  },
);
