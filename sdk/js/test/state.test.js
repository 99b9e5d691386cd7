/** @import { Handler } from "wasmill" */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { cancelTimer, defineBatchHandler, defineHandler, messageClock, Reject, Retry, Store, Table, wallClock } from "wasmill";
import { run, State } from "wasmill/testing";

const store = new Store("s");
const table = new Table("t");

/** Runs `handle` on a message of the key `k`. @type {(state: State, handle: Handler["handle"]) => Promise<unknown>} */
const within = (state, handle) => state.run({ handle }, { key: "k" });

test("each key has its own values, which only a call that succeeds changes", async () => {
  const counter = defineHandler({
    async handle(message) {
      const count = (store.getJson("count", "integer") ?? 0) + 1;
      await setImmediate();
      store.setJson("count", count);
      if (message.isTombstone) throw new Retry("as asked");
      return { json: store.getJson("count") };
    },
  });
  const state = new State();
  const visit = async (/** @type {string} */ key) => (await state.run(counter, { key, value: "" }))[0].json();
  assert.equal(await visit("a"), 1);
  await assert.rejects(state.run(counter, { key: "a" }), Retry);
  assert.deepEqual(await Promise.all([visit("a"), visit("b"), visit("")]), [2, 1, 1]);
  assert.equal(await visit(""), 2);
  assert.equal((await run(counter, { key: "a", value: "" }))[0].json(), 1);
  await assert.rejects(state.run(counter, { value: "" }), new Reject("the message has no key"));
});

test("absent, empty and null differ", async () => {
  await within(new State(), () => {
    store.set("empty", "");
    store.setJson("null", null);
    assert.deepEqual([store.has("empty"), store.get("empty"), store.getText("empty")], [true, new Uint8Array(0), ""]);
    assert.equal(store.getJson("null"), null);
    assert.equal(new Store("other").has("empty"), false);
    store.delete("empty");
    assert.deepEqual([store.get("empty"), store.getText("empty"), store.getJson("empty", "string")], [undefined, undefined, undefined]);
  });
});

test("a value that cannot be read is rejected, and a slip is a fault", async () => {
  await within(new State(), () => {
    store.set("bytes", Uint8Array.of(255));
    store.set("text", "{");
    store.setJson("json", { id: 1 });
    assert.throws(() => store.getText("bytes"), new Reject("the stored value is not UTF-8"));
    assert.throws(() => store.getJson("text"), new Reject("the stored value is not JSON"));
    assert.throws(() => store.getJson("json", { id: "string" }), new Reject("the stored value is not the expected JSON"));
    for (const slip of /** @type {never[]} */ ([null, undefined, 1.5, {}])) {
      assert.throws(() => store.set("n", slip), TypeError);
      assert.throws(() => store.get(slip), TypeError);
      assert.throws(() => table.get(slip), TypeError);
      assert.throws(() => wallClock.setTimer("n", slip), TypeError);
    }
    assert.throws(() => store.setJson("n", undefined), TypeError);
  });
  assert.throws(() => store.get("n"), /only while `handle` or `onTimer` runs/);
});

test("a table needs no key, and works in a batch, which a store does not", async () => {
  const state = new State();
  state.fillTable("t", "é", "found");
  state.fillTable("t", "gone", "x");
  state.fillTable("t", "gone", null);
  const handler = defineBatchHandler({
    handleBatch: (messages) => messages.map(({ value }) => ({ value: (value && table.getText(value)) ?? "none" })),
  });
  assert.equal((await state.run(handler, { value: "é" }))[0].text(), "found");
  const outcomes = await state.runBatch(handler, [{ value: "é" }, { value: "gone" }]);
  assert.deepEqual(
    outcomes.map((outcome) => Array.isArray(outcome) && outcome[0].text()),
    ["found", "none"],
  );
  await assert.rejects(state.runBatch({ handleBatch: () => store.delete("n") }, [{ key: "k" }]), /neither stores nor timers/);
});

test("timers fire once, the earliest first, with their key's state and the settings", async () => {
  const handler = defineHandler({
    settings: { label: "string" },
    handle(message) {
      store.set("n", message.text());
      messageClock.setTimer("moved", 1);
      messageClock.setTimer("moved", messageClock.now() + Number(message.text()));
      wallClock.setTimer("cancelled", new Date(2));
      cancelTimer("cancelled");
    },
    onTimer: (timer, { label }) => timer.toOutput({ value: `${label} ${timer.name}@${timer.at} ${store.getText("n")}` }),
  });
  const state = new State();
  const settings = { label: "due" };
  const fired = async (/** @type {number} */ time) =>
    (await state.advanceTo(handler, time, settings)).map((output) => `${output.keyText()}: ${output.text()}`);
  await state.run(handler, { key: "a", value: "50", timestamp: 100 }, settings);
  await state.run(handler, { key: "b", value: "20", timestamp: 0 }, settings);
  assert.deepEqual(await fired(119), []);
  assert.deepEqual(await fired(150), ["b: due moved@120 20", "a: due moved@150 50"]);
  assert.deepEqual(await fired(1000), []);
});

test("a timer that fails stays set and changes nothing, and one without a function says what to write", async () => {
  const state = new State();
  const handle = () => wallClock.setTimer("t", 5);
  await within(state, handle);
  await assert.rejects(state.advanceTo({ handle }, 5), /no function for it: write .*onTimer/);
  const fail = () => {
    store.set("n", "");
    throw new Retry("as asked");
  };
  await assert.rejects(state.advanceTo({ handle, onTimer: fail }, 5), Retry);
  const [output] = await state.advanceTo({ handle, onTimer: () => ({ json: store.has("n") }) }, 5);
  assert.equal(output.json(), false);
});

test("numbers keep their digits between messages, stores, tables and outputs", async () => {
  const order = '{"id":89490200001234567890,"total":20.00,"items":[{"price":1.0},{"price":1},{"price":-0}]}';
  const customer = '{"limit":1E5,"rate":0.50}';
  const state = new State();
  state.fillTable("t", "c", customer);
  state.fillTable("t", "bare", "19.90");
  const handler = defineHandler({
    handle(message) {
      store.setJson("order", { ...message.json({}), customer: table.getJson("c") });
      wallClock.setTimer("t", 0);
    },
    onTimer() {
      const stored = store.getJson("order", { id: "number", total: "number" });
      assert.ok(stored);
      return [{ json: stored }, { json: { moved: stored.id, total: stored.total, count: 20, fee: table.getJson("bare") } }];
    },
  });
  await state.run(handler, { key: "k", value: order });
  const outputs = await state.advanceTo(handler, 0);
  assert.deepEqual(
    outputs.map((output) => output.text()),
    [`${order.slice(0, -1)},"customer":${customer}}`, '{"moved":89490200001234567890,"total":20.00,"count":20,"fee":19.90}'],
  );
  const [later] = await state.run({ handle: () => ({ json: { total: 20 } }) }, {});
  assert.equal(later.text(), '{"total":20}');
});

test("ids that round to one double are not mixed up, whichever is read first", async () => {
  const ids = ["9007199254740992", "9007199254740993", "89490200001234567890", "89490200001234567891"];
  for (const [sent, kept, isMessageFirst] of ids.flatMap((a) => ids.flatMap((b) => [true, false].map((first) => [a, b, first])))) {
    const state = new State();
    state.fillTable("t", "k", `{"id":${kept}}`);
    const handler = defineHandler({
      handle(message) {
        const early = isMessageFirst ? message.json({ id: "number" }) : undefined;
        const old = table.getJson("k", { id: "number" })?.id;
        const { id } = early ?? message.json({ id: "number" });
        return { json: { id: old, sent: id, same: id === old } };
      },
    });
    const [output] = await state.run(handler, { value: `{"id":${sent}}` });
    assert.equal(output.text(), `{"id":${kept},"sent":${sent},"same":${sent === kept}}`);
  }
});
