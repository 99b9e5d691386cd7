import assert from "node:assert/strict";
import { test } from "node:test";
import { count, defineHandler, log, Message } from "wasmill";
import { run, takeCounters, takeLogs } from "wasmill/testing";
import { describeCrash } from "../src/trace.js";

test("a handler runs under Node, with its settings, logs and counters", async () => {
  const handler = defineHandler({
    settings: { greeting: "string" },
    handle(message, { greeting }) {
      log.warn("greeting");
      count("greeted");
      return message.toOutput({ json: [greeting, message.text()] });
    },
  });
  const [output] = await run(handler, { key: "k", value: "Ada", headers: [{ key: "h", value: "1" }] }, { greeting: "Hi" });
  assert.deepEqual([output.keyText(), output.json(), output.headerText("h")], ["k", ["Hi", "Ada"], "1"]);
  assert.deepEqual(takeLogs(), [{ level: "warn", text: "greeting" }]);
  assert.deepEqual(takeCounters(), { greeted: 1 });
  await assert.rejects(run(handler, {}), /`greeting` is missing/);
  await assert.rejects(run(handler, {}, { greeting: "Hi", limt: 1 }), /`limt` is not a known key/);
});

test("a slip in an output is a fault rather than a wrong record", async () => {
  const message = new Message({ value: "v" });
  const slips = [
    ...[message, { ...message }, { id: 1 }, {}, "text", [undefined], message.toOutput({ json: undefined })],
    ...[{ json: 1 }, { key: 1 }, { partition: NaN }, { timestamp: 0.5 }, { headers: { h: "1" } }].map((slip) => ({
      value: "v",
      ...slip,
    })),
  ];
  for (const slip of slips) await assert.rejects(run({ handle: () => /** @type {never} */ (slip) }, {}), TypeError);
});

test("a counter takes only whole amounts that fit", () => {
  for (const amount of [-1, 0.5, NaN, 2n ** 64n]) assert.throws(() => count("things", amount), RangeError);
});

test("a crash shows only the author's frames", () => {
  const stack = "total@bundle.js:2:9\nhandle@bundle.js:1:3\n@bundle.js:3:1\n";
  assert.equal(
    describeCrash(Object.assign(new TypeError("broke"), { stack }), ["", "money.ts:7", "handler.ts:4"]),
    "TypeError: broke\n    at total (money.ts:7)\n    at handler.ts:4",
  );
});
