// The last few changes of version on each node.

import { h } from "../../lib/dom.js";
import { NONE, some } from "../../lib/format.js";
import { tableCard } from "../../parts/table.js";
import { versionName } from "../../parts/version.js";
import { ago, badge, empty, link } from "../../parts/widgets.js";

/** @import { Handler } from "../../lib/steps.js" */
/** @import { HandlerEvent } from "wasmill-openapi" */

/** The same change on several nodes is one row. @param {Handler[]} handlers */
export function changesCard(handlers) {
  /** @type {Map<string, HandlerEvent & { key: string, name: string, nodes: string[] }>} */
  const changes = new Map();
  for (const { name, nodes } of handlers) {
    for (const { node, handler } of nodes) {
      handler.events.forEach((event, index) => {
        const what = (/** @type {HandlerEvent} */ { kind, version, hash, reason }) =>
          `${name} ${kind} ${version ?? ""} ${hash} ${reason}`;
        const key = `${what(event)} ${handler.events.slice(index).filter((later) => what(later) === what(event)).length}`;
        changes.set(key, { ...event, key, name, nodes: [...(changes.get(key)?.nodes ?? []), node] });
      });
    }
  }
  return tableCard("Reloads and rollbacks", {
    id: "e",
    rows: [...changes.values()],
    key: (row) => row.key,
    text: (row) => `${row.key} ${row.nodes.join(" ")}`,
    none: empty("No changes", "Each node still runs the version that it started with."),
    sort: "-When",
    pageSize: 10,
    columns: [
      { name: "When", cell: (row) => ago(row.at * 1000), sort: (row) => row.at },
      handlers.length > 1 && {
        name: "Handler",
        cell: (row) => link("handlers", row.name),
        sort: (row) => row.name,
      },
      { name: "Change", cell: (row) => badge(row.kind), sort: (row) => row.kind },
      { name: "Version", cell: versionName },
      { name: "Nodes", cell: (row) => some(row.nodes) },
      { name: "Reason", kind: "wide", cell: (row) => (row.reason ? h("pre", null, row.reason) : NONE) },
    ],
  });
}
