/** @import { Handler } from "wasmill" */
import assert from "node:assert/strict";
import { test } from "node:test";
import { Reject, Retry, Unavailable } from "wasmill";
import { bind } from "../src/glue.js";
import { openPack } from "../src/pack.js";
import { ABSENT, bytesOf, NO_PARTITION, NO_TIMESTAMP, packedViews, viewsOf } from "./layout.js";

/** @param {string[]} values */
const packOf = (values) => openPack(packedViews(values), 0);

/**
 * The answers to a pack, of which the engine wants `wanted`. Both loops must give the same.
 * @param {Handler["handle"]} handle
 * @param {string[]} values
 */
async function answersTo(handle, values, wanted = values.length) {
  /** @type {Buffer[]} */
  const answers = [];
  const buffer = { ...viewsOf(new Uint8Array(1000)), start: 12, end: 1000, reserve: () => assert.fail("no room") };
  /** @type {(index: number, start: number, length: number) => boolean} */
  const finish = (index, start, length) => {
    assert.equal(index, answers.length);
    return answers.push(Buffer.from(buffer.bytes.slice(start, start + length))) < wanted;
  };
  const bound = bind({ handle }, { host: { log() {}, count() {} }, buffer, finish, describeCrash: () => "a crash" });
  bound.handle(packOf(values), { handle });
  const synchronous = answers.splice(0);
  await bound.handleAsync(packOf(values), { enter() {}, async leave() {} }, { handle });
  assert.deepEqual(answers, synchronous);
  return answers;
}

/** @param {unknown} error */
const answerTo = (error) =>
  answersTo(() => {
    throw error;
  }, [""]);

test("each message of a pack has its own fields, and the topic of the first", async () => {
  /** @type {unknown[]} */
  const seen = [];
  await answersTo((message) => void seen.push({ ...message, value: message.text() }), ["é", ""]);
  const shared = { topic: "t", partition: 3, timestamp: 7, attempt: 2, key: null, headers: [{ key: "h", value: null }] };
  assert.deepEqual(seen.slice(0, 2), [
    { ...shared, offset: 0n, value: "é" },
    { ...shared, offset: 1n, value: "" },
  ]);
});

test("an answer is laid out as the contract says", async () => {
  const placed = { topic: "o", partition: 5, timestamp: 9, key: "", value: "é", headers: [{ key: "h", value: null }] };
  const [answer] = await answersTo(() => [placed, { value: null }], [""]);
  const first = [9, 0, 5, 1, 0, 2, 1, "o", 1, ABSENT, "h", "é"];
  const second = [...NO_TIMESTAMP, NO_PARTITION, ABSENT, ABSENT, ABSENT, 0];
  assert.deepEqual(answer, bytesOf(0, 2, ...first, ...second));
});

test("a head is read at any alignment, with all 64 bits of its numbers", () => {
  const timestamps = [[-1, -1], [-1, 416], NO_TIMESTAMP, [1, -(2 ** 31)], [0, 0]];
  const messages = timestamps.flatMap((timestamp) => [-1, 2 ** 31 - 1, ...timestamp, 3, -1, ABSENT, ABSENT, 1, 0, "v"]);
  const readMessage = openPack(viewsOf(bytesOf(timestamps.length, ...messages)), 0);
  for (const timestamp of [-1, 417 * 2 ** 32 - 1, null, -(2 ** 63), 0]) {
    const fields = { topic: "", partition: 3, offset: 2n ** 63n - 1n, timestamp, attempt: 2 ** 32 - 1 };
    assert.deepEqual({ ...readMessage() }, { ...fields, key: null, value: Uint8Array.of(0x76), headers: [] });
  }
});

test("a sole output gets the same answer as an array of it", async () => {
  const keys = [null, "k", new Uint8Array(0), Uint8Array.of(1, 2, 3)];
  const values = [{ value: null }, { value: "" }, { value: "é" }, { value: Uint8Array.of(0xff) }, { json: [1] }];
  const extras = [{}, { headers: [{ key: "h", value: "1" }] }, { topic: "o" }, { partition: 0 }, { timestamp: 0 }];
  const outputs = keys.flatMap((key) => values.flatMap((value) => extras.map((extra) => ({ key, ...value, ...extra }))));
  const indices = Object.keys(outputs);
  assert.deepEqual(
    await answersTo((message) => outputs[+message.text()], indices),
    await answersTo((message) => [outputs[+message.text()]], indices),
  );
});

test("no message is handled once the engine has said to stop", async () => {
  const seen = new Set();
  await answersTo((message) => void seen.add(message.text()), ["a", "b", "c"], 2);
  assert.deepEqual([...seen], ["a", "b"]);
});

test("each failure reaches the engine as its own kind", async () => {
  assert.deepEqual(await answerTo(new Retry("again")), [bytesOf(1, ABSENT, 5, "again")]);
  assert.deepEqual(await answerTo(new Reject("no", { cause: new Error("why") })), [bytesOf(2, ABSENT, 7, "no: why")]);
  assert.deepEqual(await answerTo(new Unavailable("down", { afterMs: Infinity })), [bytesOf(3, 2 ** 32 - 2, 4, "down")]);
});

test("anything else that is thrown is a crash, even if it looks like a failure", async () => {
  for (const error of ["text", null, { tag: "reject", val: "x" }, Object.assign(new Error(), { payload: 1 })]) {
    await assert.rejects(answerTo(error), { message: "a crash" });
  }
});
