// The cluster's history of a subscription's versions.

import { rollbackTo } from "../../dialogs/versions.js";
import { mayCommand } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { NONE, some } from "../../lib/format.js";
import { cut, tableCard } from "../../parts/table.js";
import { versionName } from "../../parts/version.js";
import { actions, ago, badge, button, code, empty, muted } from "../../parts/widgets.js";

/** @import { Version, Versions } from "wasmill-openapi" */

/** Why it is in its state. @param {Version} version */
function reasonLine({ state, reason }) {
  const isTrouble = state === "refused" || state === "rolled_back";
  return reason && (isTrouble ? h("div.trouble", null, h("pre", null, reason)) : muted(`Good: ${reason}`));
}

/** @param {Versions} history */
export function historyCard({ subscription, wanted, versions }) {
  /** @param {Version} row */
  const goBack = (row) => button("Roll back to this", () => rollbackTo(subscription, row), { class: "small" });
  return tableCard("Versions", {
    id: "v",
    rows: versions,
    key: (row) => row.id,
    text: (row) => [row.id, row.label, row.hash, row.state.replace("_", " "), row.who, row.why, row.reason].join(" "),
    detail: reasonLine,
    none: empty("No versions", "No code is deployed yet, or the nodes are of the first release."),
    pageSize: 10,
    columns: [
      { name: "Version", kind: "wide", cell: ({ id, label }) => versionName({ version: id, label }) },
      { name: "Code", cell: (row) => code(row.hash) },
      { name: "State", cell: (row) => h("div.chips", null, badge(row.state), row.id === wanted && badge("wanted")) },
      { name: "Nodes", cell: (row) => some(row.nodes) || NONE },
      { name: "When", cell: (row) => (row.at ? ago(row.at) : NONE) },
      { name: "Who", cell: (row) => cut(row.who || NONE) },
      { name: "Why", kind: "wide", cell: (row) => row.why && cut(row.why) },
      mayCommand() && { name: "Actions", kind: "tools", cell: (row) => row.id !== wanted && actions(goBack(row)) },
    ],
  });
}
