// A subscription's stores, and the copies of its state that each node keeps.

import { h } from "../lib/dom.js";
import { UNKNOWN, count } from "../lib/format.js";
import { table, tableCard } from "./table.js";
import { badge, card, link } from "./widgets.js";

/** @import { Subscription, TableStatus } from "wasmill-openapi" */

/** One for each table and node. @param {Subscription} subscription */
export const tableCopies = ({ nodes }) =>
  nodes.flatMap(({ node, work }) => work?.tables?.map((table) => ({ ...table, node })) ?? []);

/** A table that has caught up still answers lookups while its topic cannot be read. @param {TableStatus} table */
const tableBadges = ({ ready, error }) =>
  h("div.chips", null, badge(ready ? "ready" : "loading"), error != null && badge("error"));

/** @param {Subscription} subscription */
export function tablesCard(subscription) {
  const rows = tableCopies(subscription);
  if (!rows.length) return null;
  return tableCard("Tables", {
    id: "tables",
    rows,
    key: (row) => `${row.name} ${row.node}`,
    detail: (row) => row.error && h("div.trouble", null, h("pre", null, row.error)),
    none: null,
    sort: "Table",
    pageSize: 20,
    columns: [
      { name: "Table", kind: "wide", cell: (row) => h("strong", null, row.name), sort: (row) => row.name },
      { name: "Topic", cell: (row) => row.topic },
      { name: "Node", cell: (row) => link("controls", row.node), sort: (row) => row.node },
      { name: "State", cell: tableBadges, sort: (row) => Number(row.ready && row.error == null) },
      {
        name: "Lag",
        kind: "number",
        cell: (row) => (row.lag == null ? UNKNOWN : count(row.lag)),
        sort: (row) => row.lag,
      },
    ],
  });
}

/** @param {Subscription} subscription */
export function storesCard({ stores, nodes }) {
  if (!stores.length) return null;
  const names = stores.map((name) => h("span.badge.plain", null, name));
  return card(
    "Stores",
    null,
    h("div.inset", null, h("div.chips", null, names)),
    table({
      id: "standby",
      rows: nodes.flatMap(({ node, work }) => (work?.standby ? { ...work.standby, node } : [])),
      key: (row) => row.node,
      none: null,
      sort: "Standby on",
      pageSize: 20,
      columns: [
        { name: "Standby on", kind: "wide", cell: (row) => link("controls", row.node), sort: (row) => row.node },
        { name: "Partitions", kind: "number", cell: (row) => count(row.partitions), sort: (row) => row.partitions },
        { name: "Lag", kind: "number", cell: (row) => count(row.lag), sort: (row) => row.lag },
      ],
    }),
  );
}
