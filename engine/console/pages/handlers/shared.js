// What the pages of a subscription's handler and of a step have in common.

import { rollback } from "../../dialogs/versions.js";
import { mayCommand, versions } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { NONE } from "../../lib/format.js";
import { ago, badge, button, code, link, loaded } from "../../parts/widgets.js";
import { canaryCard } from "./canary.js";
import { historyCard } from "./history.js";

/** @import { Column } from "../../parts/table.js" */
/** @import { OnNode } from "wasmill-openapi" */
/** @typedef {{ name: string, nodes: OnNode[] }} Group A subscription's nodes, or one of them. */

/** @param {OnNode[]} nodes @returns {Group[]} */
export const nodeRows = (nodes) => nodes.map((node) => ({ name: node.node, nodes: [node] }));

/** @type {Column<Group>} */
export const NODE_COLUMN = {
  name: "Node",
  kind: "wide",
  cell: (row) => [h("strong", null, link("controls", row.name)), " ", !row.nodes[0].work && badge("not assigned")],
  sort: (row) => row.name,
};

/** @type {Column<Group>} */
export const SINCE_COLUMN = {
  name: "Since",
  cell: ({ nodes: [{ handler }] }) => (handler.hash ? ago(handler.since * 1000) : NONE),
};

/** Where the code is from, to begin a subtitle. @param {OnNode[]} nodes */
export function locations(nodes) {
  const all = new Set(nodes.map((node) => node.handler.location).filter(Boolean));
  return [...all].map((location) => [code(location), " · "]);
}

/** @param {string} name What the versions go by. */
export const rollbackButton = (name) => mayCommand() && button("Roll back", () => rollback(name), { class: "risky" });

/** @param {string} name What the versions go by. */
export const versionCards = (name) =>
  loaded(versions(name), "the versions", (history) => [canaryCard(history), historyCard(history)]);
