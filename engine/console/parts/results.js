// What became of each of a command's partitions, as its owner saw it.

import { h } from "../lib/dom.js";
import { NONE, UNKNOWN, count, place } from "../lib/format.js";
import { badge, code } from "./widgets.js";

/** @import { Command, PartitionResult } from "wasmill-openapi" */

const MAX_ROWS = 1000;

/** @param {PartitionResult} result */
const urgency = ({ effect, skipped }) => (effect === "done" ? (skipped ?? 0) : Number.MAX_SAFE_INTEGER);

/** Those that were not done come first, and then those that skip the most. @param {Command} command */
export function partitionResults({ partitions, request: { action } }) {
  if (!partitions.length) return null;
  const isSeek = action.kind === "seek";
  const isPreview = isSeek && action.dry_run;
  const shown = partitions.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, MAX_ROWS);

  /** @param {PartitionResult} result @param {"skipped" | "repeated"} field */
  const amount = (result, field) => {
    if (result[field] != null) return count(result[field]);
    const hasNotMoved = !isPreview && result.effect === "unowned";
    return hasNotMoved || result.effect === "pending" ? NONE : UNKNOWN;
  };
  /** @param {PartitionResult} result */
  const row = (result) =>
    h(
      "tbody",
      { key: place(result) },
      h(
        "tr",
        null,
        h(
          "td.wide",
          null,
          code(place(result)),
          " ",
          !(isPreview && result.effect === "done") && badge(result.effect),
          h("small", null, result.node && `${result.node}: `, result.message),
        ),
        isSeek && [
          h("td.number", { "data-label": "Skipped", class: result.skipped && "failure" }, amount(result, "skipped")),
          h("td.number", { "data-label": "Handled again" }, amount(result, "repeated")),
        ],
      ),
    );
  const counted = isSeek ? ["Skipped", "Handled again"] : [];
  const headers = [
    h("th", { scope: "col" }, "Partition"),
    counted.map((name) => h("th.number", { scope: "col" }, name)),
  ];
  return h(
    "div.results",
    { role: "group", "aria-label": "Result by partition", tabindex: 0 },
    h("table", null, h("thead", null, h("tr", null, headers)), shown.map(row)),
    partitions.length > shown.length && h("p.pager.muted", null, `and ${count(partitions.length - shown.length)} more`),
  );
}
