/** @import { BatchHandler, Handler } from "wasmill" */
import assert from "node:assert/strict";
import { test } from "node:test";
import { defineBatchHandler, Reject, Retry, Unavailable } from "wasmill";
import { run, runBatch } from "wasmill/testing";
import { bind } from "../src/glue.js";
import { forOneMessage } from "../src/handler.js";
import { networkError } from "../src/http.js";
import { openPack, readPack } from "../src/pack.js";
import { ABSENT, bytesOf, NO_PARTITION, NO_TIMESTAMP, packedViews, viewsOf } from "./layout.js";

const ALL = -1;
const NO_OUTPUTS = bytesOf(0, 0);
const SCOPE = { enter() {}, async leave() {} };

/** @param {string} value */
const done = (value) => bytesOf(0, 1, ...NO_TIMESTAMP, NO_PARTITION, ABSENT, ABSENT, value.length, 0, value);
/** @type {(kind: number, reason: string) => Buffer} */
const failed = (kind, reason) => bytesOf(kind, ABSENT, reason.length, reason);

/** @type {(error: unknown) => never} */
const raise = (error) => {
  throw error;
};

/**
 * Binds a handler to an engine that keeps its answers, and wants `wanted` of them.
 * @param {Handler | BatchHandler} handler
 */
function engineFor(handler, wanted = 0) {
  /** @type {[number, Buffer][]} */
  const answers = [];
  const buffer = { ...viewsOf(new Uint8Array(1000)), start: 12, end: 1000, reserve: () => assert.fail("no room") };
  /** @type {(index: number, start: number, length: number) => boolean} */
  const finish = (index, start, length) => answers.push([index, Buffer.from(buffer.bytes.slice(start, start + length))]) < wanted;
  const describeCrash = (/** @type {unknown} */ error) => `a crash: ${error}`;
  return { answers, single: forOneMessage(handler), bound: bind(handler, { host: { log() {}, count() {} }, buffer, finish, describeCrash }) };
}

/** @type {(handleBatch: BatchHandler["handleBatch"], values: string[]) => Promise<[number, Buffer][]>} */
async function asyncAnswersTo(handleBatch, values) {
  const { answers, bound } = engineFor({ handleBatch });
  await bound.handleBatchAsync(readPack(packedViews(values), 0), SCOPE);
  return answers;
}

/** Both ways of calling must give the same. @type {typeof asyncAnswersTo} */
async function answersTo(handleBatch, values) {
  const { answers, bound } = engineFor({ handleBatch });
  bound.handleBatch(readPack(packedViews(values), 0));
  assert.deepEqual(await asyncAnswersTo(handleBatch, values), answers);
  return answers;
}

test("only a batch handler takes batches", () => {
  assert.equal(engineFor({ handleBatch() {} }).bound.takesBatches(), true);
  assert.equal(engineFor({ handle() {} }).bound.takesBatches(), false);
  assert.throws(() => defineBatchHandler(/** @type {never} */ ({ handle() {} })), /handleBatch/);
});

test("each message of a batch gets its own outcome", async () => {
  const answers = await answersTo(
    (messages) => [{ value: messages.map((message) => message.text()).join("") }, new Reject("no"), null, [{ value: "d" }]],
    ["a", "bc", "", "d"],
  );
  assert.deepEqual(answers, [...[done("abcd"), failed(2, "no"), NO_OUTPUTS, done("d")].entries()]);
});

test("nothing, or a thrown failure, is one answer for all", async () => {
  assert.deepEqual(await answersTo(() => {}, ["a", "b"]), [[ALL, NO_OUTPUTS]]);
  assert.deepEqual(await answersTo(() => raise(new Unavailable("down")), ["a", "b"]), [[ALL, failed(3, "down")]]);
  assert.deepEqual(await asyncAnswersTo(async () => raise(new Retry("again")), ["a", "b"]), [[ALL, failed(1, "again")]]);
});

test("a promise, or an error of fetch, among the outcomes is for its own message", async () => {
  const refused = networkError("http://a", "connection-refused");
  const late = new Promise((resolve) => setTimeout(resolve, 5, { value: "late" }));
  const answers = await asyncAnswersTo(
    async () => [late, Promise.reject(new Reject("no")), Promise.resolve(new Retry("again")), refused],
    ["a", "b", "c", "d"],
  );
  assert.deepEqual(answers, [...[done("late"), failed(2, "no"), failed(1, "again"), failed(3, refused.message)].entries()]);
});

test("a wrong number of results, or what is no outcome, is a crash", async () => {
  const emptying = (/** @type {unknown} */ messages) => /** @type {never[]} */ (messages).splice(0).slice(2);
  for (const answer of [answersTo, asyncAnswersTo]) {
    await assert.rejects(answer(emptying, ["a", "b"]), /a crash: .* 0 results for 2 messages/);
    await assert.rejects(answer(() => [null, null], ["a"]), /a crash: .* 2 results for 1 messages/);
    for (const slip of [{ value: "v" }, new Reject("no"), "a", ["a"], [new TypeError("a bug")], [[new Retry("")]]]) {
      await assert.rejects(answer(() => /** @type {never} */ (slip), ["a"]), { message: /^a crash: TypeError/ });
    }
  }
  await assert.rejects(asyncAnswersTo(() => [Promise.reject({ value: "v" })], ["a"]), /a crash/);
});

test("each output has the digits of its own message", async () => {
  const values = ['{"id":9007199254740993,"sum":19.90}', '{"id":9007199254740992,"sum":19.9}', '{"id":1,"sum":1.99e1}'];
  const answers = await answersTo((messages) => messages.map((message) => ({ json: message.json() })), values);
  assert.deepEqual(answers, [...values.map(done).entries()]);
});

test("work that a batch leaves behind ends before its answers are sent", async () => {
  /** @type {string[]} */
  const steps = [];
  const { answers, bound } = engineFor({ handleBatch: () => [Promise.resolve().then(() => void steps.push("handle")), null] });
  const scope = { enter: () => steps.push("enter"), leave: async () => void steps.push(`leave after ${answers.length} answers`) };
  await bound.handleBatchAsync(readPack(packedViews(["a", "b"]), 0), scope);
  assert.deepEqual(steps, ["enter", "handle", "leave after 0 answers"]);
});

test("without batches, each message is a batch of its own", async () => {
  const results = [[{ value: "v" }], [new Reject("no")], undefined];
  const expected = [...[done("v"), failed(2, "no"), NO_OUTPUTS].entries()];
  const pack = () => openPack(packedViews(["0", "1", "2", "3"]), 0);

  const plain = engineFor({ handleBatch: ([message]) => results[+message.text()] }, 3);
  plain.bound.handle(pack(), plain.single);
  assert.deepEqual(plain.answers, expected);

  const deferred = engineFor({ handleBatch: async ([message]) => results[+message.text()]?.map(async (outcome) => outcome) }, 3);
  await deferred.bound.handleAsync(pack(), SCOPE, deferred.single);
  assert.deepEqual(deferred.answers, expected);

  const short = engineFor({ handleBatch: () => [] });
  assert.throws(() => short.bound.handle(pack(), short.single), /0 results for 1 messages/);
});

test("a batch handler runs under Node", async () => {
  const handler = defineBatchHandler({
    settings: { most: "integer" },
    handleBatch(messages, { most }) {
      if (messages.length > most) throw new Retry("too many");
      return messages.map(async (message) => ({ value: `${message.text()} of ${messages.length}` }));
    },
  });
  const [first, second] = await runBatch(handler, [{ value: "a" }, {}], { most: 2 });
  assert.deepEqual(Array.isArray(first) && first.map((output) => output.text()), ["a of 2"]);
  assert.ok(second instanceof Reject);
  assert.deepEqual((await runBatch(handler, [{}, {}], { most: 1 })).map(String), ["Retry: too many", "Retry: too many"]);
  assert.equal((await run(handler, { value: "a" }, { most: 1 }))[0].text(), "a of 1");
  assert.deepEqual(await runBatch({ handleBatch() {} }, [{}, {}]), [[], []]);
  await assert.rejects(runBatch({ handleBatch: () => [] }, [{}]), /0 results for 1 messages/);
});
