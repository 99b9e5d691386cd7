// The log lines that nodes put in their reports.

import { h } from "../lib/dom.js";
import { NONE, dateAndTime, timeOfDay } from "../lib/format.js";
import { subscriptionOf } from "../lib/steps.js";
import { tableCard } from "./table.js";
import { badge, empty, link } from "./widgets.js";

/** @import { Node } from "wasmill-openapi" */

/** @param {Node[]} nodes @param {string} [subscription] Only its lines and those of its steps, or those of one `SUBSCRIPTION@STEP`. */
export function logCard(nodes, subscription) {
  const isWanted = (/** @type {string} */ name) => name === subscription || subscriptionOf(name) === subscription;
  // Nodes in one process, as in the demo, share a log. Such a line is shown once, for no node.
  const lines = new Map();
  for (const node of nodes) {
    for (const line of node.log.filter((line) => !subscription || isWanted(line.subscription ?? ""))) {
      const key = `${line.at} ${line.subscription} ${line.text}`;
      lines.set(key, { ...line, key, node: (lines.get(key)?.node ?? node.id) === node.id ? node.id : "" });
    }
  }
  /** @type {(Node["log"][number] & { key: string, node: string })[]} */
  const rows = [...lines.values()];
  return tableCard("Recent errors and log lines", {
    id: "log",
    rows,
    key: (line) => line.key,
    text: (line) => `${line.level} ${line.node} ${line.subscription ?? ""} ${line.text}`,
    none: empty("Nothing was logged", "Warnings, errors and whatever a handler logs appear here."),
    sort: "-Time",
    pageSize: 10,
    columns: [
      { name: "Time", cell: ({ at }) => h("time", { title: dateAndTime(at) }, timeOfDay(at)), sort: (line) => line.at },
      { name: "Level", cell: (line) => badge(line.level), sort: (line) => line.level },
      nodes.length > 1 && {
        name: "Node",
        cell: ({ node }) => (node ? link("controls", node) : NONE),
        sort: (line) => line.node,
      },
      (!subscription || rows.some((line) => line.subscription !== subscription)) && {
        name: "Subscription",
        cell: ({ subscription: name }) => (name ? link("handlers", name) : NONE),
      },
      { name: "From", cell: (line) => (line.from_handler ? "handler" : "engine") },
      { name: "Text", kind: "wide", cell: (line) => h("pre", null, line.text) },
    ],
  });
}
