// Checked by tsc and never run.
import type * as declared from "wasmill";
import { defineBatchHandler, defineHandler, type Message, Reject, Store, Table } from "wasmill";
import * as written from "../src/index.js";

// The declarations are written by hand, so hold the code to them.
written satisfies Omit<typeof declared, "defineHandler" | "defineBatchHandler">;

defineHandler({
  settings: { limit: "integer", label: "string?", pattern: (text: string) => new RegExp(text) },
  handle(message, settings) {
    settings satisfies { limit: number; label: string | null | undefined; pattern: RegExp };
    message.json({ items: [{ sku: "string" }] }).items[0].sku satisfies string;
    // @ts-expect-error: no such setting
    return { json: settings.limt };
  },
});

// @ts-expect-error: an output needs `value` or `json`
defineHandler({ handle: (message: Message) => ({ key: message.key }) });

defineBatchHandler({
  settings: { limit: "integer" },
  handleBatch(messages, settings) {
    settings satisfies { limit: number };
    if (messages.length > settings.limit) return;
    return [messages[0].toOutput(), [{ value: "v" }], null, new Reject("no"), Promise.resolve({ json: 1 })];
  },
});

defineHandler({
  settings: { limit: "integer" },
  handle(message) {
    new Table("t").getJson("k", { name: "string" }) satisfies { name: string } | undefined;
    // @ts-expect-error: it may be absent
    new Store("s").getJson("n", "integer") satisfies number;
    // @ts-expect-error: a store holds no tombstones
    new Store("s").set("n", message.value);
  },
  onTimer: (timer, settings) => timer.toOutput({ json: timer.at + settings.limit }),
});

// @ts-expect-error: a batch needs an array, with an outcome for each message
defineBatchHandler({ handleBatch: (messages) => messages[0].toOutput() });
