// Which versions run, what their calls cost, and what became of other versions.

import { rollback } from "../../dialogs/versions.js";
import { mayCommand, versions } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { NONE, compact, count, duration, sum } from "../../lib/format.js";
import { logCard } from "../../parts/log.js";
import { tableCard } from "../../parts/table.js";
import { runningVersions } from "../../parts/version.js";
import { ago, badge, button, code, empty, heading, link, loaded } from "../../parts/widgets.js";
import { missing, muted, notice, tiles } from "../../parts/widgets.js";
import { canaryCard } from "./canary.js";
import { changesCard } from "./changes.js";
import { historyCard } from "./history.js";

/** @import { Column } from "../../parts/table.js" */
/** @import { OnNode, Status, Work } from "wasmill-openapi" */
/** @typedef {{ name: string, nodes: OnNode[] }} Group A subscription's nodes, or one of them. */

/** @param {Group} group @param {Exclude<keyof Work, "ready" | "probing" | "down_destinations">} field */
const total = ({ nodes }, field) => sum(nodes, (node) => node.work?.[field] ?? 0);
/** @param {number} part @param {number} whole */
const ratio = (part, whole) => (whole ? part / whole : null);
/** @param {Group} group */
const fuelPerCall = (group) => ratio(total(group, "fuel"), total(group, "calls"));
/** @param {Group} group */
const msPerCall = (group) => ratio(total(group, "call_seconds") * 1000, total(group, "calls"));
/** @param {Group} group */
const prediction = (group) => ratio(total(group, "predicted_seconds"), total(group, "actual_seconds"));
/** @param {Group} group */
const predictionText = (group) => (prediction(group) == null ? NONE : `${prediction(group)?.toFixed(2)}×`);

/** @type {Column<Group>[]} */
const COSTS = [
  { name: "Calls", kind: "number", cell: (row) => compact(total(row, "calls")), sort: (row) => total(row, "calls") },
  {
    name: "Failed",
    kind: "number",
    cell: (row) => compact(total(row, "failed_calls")),
    sort: (row) => total(row, "failed_calls"),
  },
  { name: "Fuel/call", kind: "number", cell: (row) => compact(fuelPerCall(row)), sort: fuelPerCall },
  { name: "Time/call", kind: "number", cell: (row) => duration(msPerCall(row)), sort: msPerCall },
  { name: "Predicted/actual", kind: "number", cell: predictionText, sort: prediction },
  {
    name: "Iterator stops",
    kind: "number",
    cell: (row) => count(total(row, "iterator_stops")),
    sort: (row) => total(row, "iterator_stops"),
  },
];

/** Why nothing runs, or else why the configured version does not. @param {Group} group */
function refusal({ nodes }) {
  const waiting = nodes.find((node) => node.handler.waiting)?.handler.waiting;
  if (waiting) return h("div.trouble", null, muted("It waits, and takes no partitions"), h("pre", null, waiting));
  const [hash, why] = nodes.find((node) => node.handler.refusal)?.handler.refusal ?? [];
  const title = `The configured version${hash ? `, with code ${hash},` : ""} does not run`;
  return why && h("div.trouble", null, muted(title), h("pre", null, why));
}

/** @param {OnNode} node */
const searchText = ({ handler: { version, label, hash, canary } }) => [version, label, hash, canary?.version].join(" ");

/** @param {Status} status @param {string} name */
function handlerPage(status, name) {
  const subscription = status.subscriptions.find((each) => each.name === name);
  if (!subscription) return missing("subscription", name, ["handlers", "Handlers"]);
  const seconds = (/** @type {"predicted_seconds" | "actual_seconds"} */ field) =>
    duration(total(subscription, field) * 1000);
  const locations = new Set(subscription.nodes.map((node) => node.handler.location).filter(Boolean));
  const about = [
    [...locations].map((location) => [code(location), " · "]),
    "Figures count from when each node began to run it · ",
    link("health", name, "Partitions"),
  ];
  return [
    heading(name, about, mayCommand() && button("Roll back", () => rollback(name), { class: "risky" }), [
      "handlers",
      "Handlers",
    ]),
    subscription.definitions_differ &&
      notice("warn", "Its nodes define it differently.", "Compare their config files."),
    tiles(
      [
        "Messages done",
        compact(total(subscription, "done")),
        `${count(total(subscription, "dead_lettered"))} dead-lettered, ${count(total(subscription, "skipped"))} skipped`,
      ],
      ["Time per call", duration(msPerCall(subscription)), "running and waiting"],
      ["Fuel per call", compact(fuelPerCall(subscription)), `${compact(total(subscription, "fuel_rate"))} a second`],
      [
        "Predicted/actual cost",
        predictionText(subscription),
        `${seconds("predicted_seconds")} against ${seconds("actual_seconds")}`,
      ],
    ),
    loaded(versions(name), "the versions", (history) => [canaryCard(history), historyCard(history)]),
    tableCard("On each node", {
      id: "h",
      rows: subscription.nodes.map((node) => ({ name: node.node, nodes: [node] })),
      key: (row) => row.name,
      detail: refusal,
      none: empty("No living node has this subscription"),
      columns: [
        {
          name: "Node",
          kind: "wide",
          cell: (row) => [
            h("strong", null, link("controls", row.name)),
            " ",
            !row.nodes[0].work && badge("not assigned"),
          ],
          sort: (row) => row.name,
        },
        { name: "Version", kind: "wide", cell: runningVersions },
        { name: "Since", cell: ({ nodes: [{ handler }] }) => (handler.hash ? ago(handler.since * 1000) : NONE) },
        subscription.definitions_differ && {
          name: "Config",
          cell: (row) => code(row.nodes[0].definition.slice(0, 12)),
        },
        ...COSTS,
      ],
    }),
    changesCard([subscription]),
    logCard(status.nodes, name),
  ];
}

/** @param {Status} status @param {string} name */
export function handlersPage(status, name) {
  if (name) return handlerPage(status, name);
  return [
    heading("Handlers", "The version that runs, and what a call costs. Open one for its history and its nodes."),
    tableCard("Versions and costs", {
      id: "h",
      rows: /** @type {Group[]} */ (status.subscriptions),
      key: (row) => row.name,
      text: (row) => `${row.name} ${row.nodes.map(searchText).join(" ")}`,
      detail: refusal,
      none: empty("No subscriptions"),
      pageSize: 20,
      columns: [
        {
          name: "Subscription",
          kind: "wide",
          cell: (row) => h("strong", null, link("handlers", row.name)),
          sort: (row) => row.name,
        },
        { name: "Version", kind: "wide", cell: runningVersions },
        ...COSTS,
      ],
    }),
    changesCard(status.subscriptions),
    logCard(status.nodes),
  ];
}
