// Lag in tables and tiles. What is not known never shows as 0, and an old figure shows its age.

import { now } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { UNKNOWN, age, count } from "../lib/format.js";
import { cutOffSince, lacksAges, lagSeconds, staleSince } from "../lib/lag.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Lag } from "../lib/lag.js" */
/** @import { Column } from "./table.js" */

/** @param {number | null} since */
const asOf = (since) => since != null && `as of ${age(now() - since)} ago`;

/** Adds the age of the last known state, while there is no newer. @param {string} text */
export const dated = (text) => [text, asOf(cutOffSince())].filter(Boolean).join(", ");

/** @param {number | null} value @param {boolean} isPartial @param {(value: number) => string} format */
function figure(value, isPartial, format) {
  if (value == null || (isPartial && value === 0)) return UNKNOWN;
  return isPartial ? `≥ ${format(value)}` : format(value);
}

/** @param {number} seconds */
const span = (seconds) => (seconds > 0 && seconds < 1 ? "< 1 s" : age(seconds * 1000));

/** @param {Lag} figures */
const lagTime = (figures) => figure(lagSeconds(figures), lacksAges(figures), span);

/** @param {Lag} figures */
function catchUp(figures) {
  if (!figures.lag || figures.unknown || staleSince(figures) != null) return false;
  return figures.catch_up_seconds == null ? "not catching up" : `catches up in ${span(figures.catch_up_seconds)}`;
}

/** @param {string} value @param {string | false} detail */
const cell = (value, detail) => [value, detail && h("small", null, detail)];

/** @type {Column<Lag>[]} */
export const LAG_COLUMNS = [
  {
    name: "Lag",
    kind: "number",
    cell: (row) => cell(figure(row.lag, Boolean(row.unknown), count), row.lag != null && asOf(staleSince(row))),
    sort: (row) => row.lag,
  },
  { name: "Lag time", kind: "number", cell: (row) => cell(lagTime(row), catchUp(row)), sort: lagSeconds },
];

/**
 * @param {Lag} figures @param {string} detail @param {(value: number) => string} format
 * @returns {[string, Child, Child][]}
 */
export function lagTiles(figures, detail, format) {
  const since = asOf(staleSince(figures));
  return [
    ["Consumer lag", figure(figures.lag, Boolean(figures.unknown), format), [detail, since].filter(Boolean).join(", ")],
    ["Lag time", lagTime(figures), since || catchUp(figures) || "of the oldest waiting message"],
  ];
}
