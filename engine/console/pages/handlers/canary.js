// A running canary, and its traffic against the old version's.

import { promote, rollback } from "../../dialogs/versions.js";
import { mayCommand } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { NONE, capital, compact, count, percent } from "../../lib/format.js";
import { table } from "../../parts/table.js";
import { versionName } from "../../parts/version.js";
import { ago, button, card, facts, muted } from "../../parts/widgets.js";

/** @import { Column } from "../../parts/table.js" */
/** @import { Traffic, Versions } from "wasmill-openapi" */
/** @typedef {Traffic & { name: string }} Row */

/** @param {Traffic} traffic */
const fuelPerByte = ({ fuel, bytes }) => (fuel && bytes ? fuel / bytes : null);

/** @param {"faults" | "rejects" | "retries"} field @returns {Column<Row>} */
const shareOfCalls = (field) => ({
  name: capital(field),
  kind: "number",
  cell: (row) => (row.calls ? [percent(row[field] / row.calls), " ", muted(`(${count(row[field])})`)] : NONE),
});

/** @param {Versions} history */
export function canaryCard({ subscription, canary, versions }) {
  if (!canary) return null;
  const { version, since, finding, traffic } = canary;
  const { label, hash } = versions.find((each) => each.id === version) ?? {};
  const tools = mayCommand() && [
    button("Promote", () => promote(subscription, version)),
    button("Roll back", () => rollback(subscription), { class: "risky" }),
  ];
  const about = facts({
    Version: versionName({ version, label, hash }),
    Started: ago(since),
    Finding: finding ? capital(finding) : "None yet",
  });
  /** @type {Row[]} */
  const rows = [
    { name: "Canary", ...traffic.new },
    { name: "Old version", ...traffic.old },
  ];
  if (traffic.old_before.calls) rows.push({ name: "Old version, before the canary", ...traffic.old_before });
  const comparison = table({
    id: "c",
    rows,
    key: (row) => row.name,
    none: null,
    columns: [
      { name: "Traffic", kind: "wide", cell: (row) => h("strong", null, row.name) },
      { name: "Calls", kind: "number", cell: (row) => count(row.calls) },
      shareOfCalls("faults"),
      shareOfCalls("rejects"),
      shareOfCalls("retries"),
      { name: "Fuel/byte", kind: "number", cell: (row) => compact(fuelPerByte(row)) },
    ],
  });
  return card("Canary", tools, h("div.inset", null, about), comparison);
}
