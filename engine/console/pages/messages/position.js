// The form that says which partition to show, and from where.

import { field } from "../../dialogs/fields.js";
import { h } from "../../lib/dom.js";
import { isoTime, localTime } from "../../lib/format.js";
import { hrefWith, param, route } from "../../lib/route.js";
import { button, select } from "../../parts/widgets.js";

/** @import { ReadableTopic } from "wasmill-openapi" */

const [offset, time] = [field("Offset"), field("Time")];
/** The address that the fields were last filled from. */
let filledFrom = "";

/** @param {string} label @param {[string, string][]} options @param {string} value @param {(value: string) => void} choose */
function choice(label, options, value, choose) {
  const id = `choice-${label}`;
  return h("div.field", null, h("label", { for: id }, label), select(options, value, choose, { id }));
}

/** @param {ReadableTopic[]} topics @param {string} topic @param {number} partition */
export function positionForm(topics, topic, partition) {
  const from = param("from");
  const source = JSON.stringify([route.item, topic, partition, from]);
  if (filledFrom !== source) {
    filledFrom = source;
    offset.value = /^\d+$/.test(from) ? from : "";
    time.value = offset.value ? "" : localTime(Date.parse(from));
  }
  /** @param {Record<string, string | null>} changes */
  const go = (changes) =>
    location.assign(hrefWith({ topic, partition: String(partition), from: null, message: null, ...changes }));
  /** @param {import("../../lib/dom.js").Child} input @param {string} name @param {() => string | null} read */
  const goForm = (input, name, read) => {
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      go({ from: read() });
    };
    return h("form", { onsubmit }, input, h("button", { "aria-label": name }, "Go"));
  };
  const length = topics.find(({ name }) => name === topic)?.partitions ?? 0;
  return h(
    "div.card.toolbar",
    null,
    choice(
      "Topic",
      topics.map(({ name, role }) => [name, `${name} (${role})`]),
      topic,
      (topic) => go({ topic, partition: "0" }),
    ),
    choice(
      "Partition",
      Array.from({ length }, (_, index) => [String(index), String(index)]),
      String(partition),
      (partition) => go({ partition }),
    ),
    goForm(
      offset.input({ type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, required: true }),
      "Go to the offset",
      () => String(Number(offset.value)),
    ),
    goForm(time.input({ type: "datetime-local", step: 1, required: true }), "Go to the time", () =>
      isoTime(time.value),
    ),
    h(
      "div.actions",
      null,
      button("Oldest", () => go({ from: "earliest" })),
      button("Newest", () => go({})),
    ),
  );
}
