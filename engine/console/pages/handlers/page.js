// Which versions run, what their calls cost, and what became of other versions.

import { h } from "../../lib/dom.js";
import { NONE, compact, count, duration, sum } from "../../lib/format.js";
import { handlersOf, subscriptionOf } from "../../lib/steps.js";
import { logCard } from "../../parts/log.js";
import { stepsCard } from "../../parts/steps.js";
import { tableCard } from "../../parts/table.js";
import { refusal, runningVersions } from "../../parts/version.js";
import { code, empty, heading, link, missing, notice, tiles } from "../../parts/widgets.js";
import { changesCard } from "./changes.js";
import { NODE_COLUMN, SINCE_COLUMN, locations, nodeRows, rollbackButton, versionCards } from "./shared.js";
import { stepPage } from "./step.js";

/** @import { Column } from "../../parts/table.js" */
/** @import { Handler } from "../../lib/steps.js" */
/** @import { Group } from "./shared.js" */
/** @import { Status, Work } from "wasmill-openapi" */

/** @param {Group} group @param {Exclude<keyof Work, "ready" | "probing" | "down_destinations" | "tables" | "standby">} field */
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

/** @param {Handler[]} handlers */
function versionsCell(handlers) {
  if (handlers.length < 2 && !handlers[0]?.step) return runningVersions({ nodes: handlers[0]?.nodes ?? [] });
  return handlers.map((each) =>
    h("div.step", { key: each.name }, link("handlers", each.name, each.step ?? "handler"), runningVersions(each)),
  );
}

/** @param {Handler[]} handlers */
function refusals(handlers) {
  const all = handlers.map((each) => refusal(each, each.step)).filter(Boolean);
  return all.length > 0 && all;
}

/** @param {Handler} handler */
function searchText({ step, nodes }) {
  const versions = nodes.flatMap(({ handler }) => [
    handler.version,
    handler.label,
    handler.hash,
    handler.canary?.version,
  ]);
  return [step, ...versions].join(" ");
}

/** @param {Status} status @param {string} name */
function handlerPage(status, name) {
  const subscription = status.subscriptions.find((each) => each.name === name);
  if (!subscription) return missing("subscription", name, ["handlers", "Handlers"]);
  const seconds = (/** @type {"predicted_seconds" | "actual_seconds"} */ field) =>
    duration(total(subscription, field) * 1000);
  const handlers = handlersOf(subscription);
  const lone = handlers.find((each) => !each.step);
  // With steps, the versions are on each step's page, and the API refuses the subscription's own name.
  const hasVersions = lone != null || !handlers.length;
  const handlersOn = (/** @type {Group} */ { nodes }) => handlersOf({ name, nodes });
  const about = [
    hasVersions ? locations(lone?.nodes ?? []) : "Open a step for its versions · ",
    "Figures count from when each node began to run it · ",
    link("health", name, "Partitions"),
  ];
  return [
    heading(name, about, hasVersions && rollbackButton(name), ["handlers", "Handlers"]),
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
    stepsCard(subscription),
    hasVersions && versionCards(name),
    tableCard("On each node", {
      id: "h",
      rows: nodeRows(subscription.nodes),
      key: (row) => row.name,
      detail: (row) => refusals(handlersOn(row)),
      none: empty("No running node has this subscription"),
      columns: [
        NODE_COLUMN,
        { name: "Version", kind: "wide", cell: (row) => versionsCell(handlersOn(row)) },
        handlers.every((each) => !each.step) && SINCE_COLUMN,
        subscription.definitions_differ && {
          name: "Config",
          cell: (row) => code(row.nodes[0].definition.slice(0, 12)),
        },
        ...COSTS,
      ],
    }),
    changesCard(handlers),
    logCard(status.nodes, name),
  ];
}

/** @param {Status} status @param {string} name */
export function handlersPage(status, name) {
  if (name !== subscriptionOf(name)) return stepPage(status, name);
  if (name) return handlerPage(status, name);
  return [
    heading("Handlers", "The version that runs, and what a call costs. Open one for its history and its nodes."),
    tableCard("Versions and costs", {
      id: "h",
      rows: /** @type {Group[]} */ (status.subscriptions),
      key: (row) => row.name,
      text: (row) => `${row.name} ${handlersOf(row).map(searchText).join(" ")}`,
      detail: (row) => refusals(handlersOf(row)),
      none: empty("No subscriptions"),
      pageSize: 20,
      columns: [
        {
          name: "Subscription",
          kind: "wide",
          cell: (row) => h("strong", null, link("handlers", row.name)),
          sort: (row) => row.name,
        },
        { name: "Version", kind: "wide", cell: (row) => versionsCell(handlersOf(row)) },
        ...COSTS,
      ],
    }),
    changesCard(status.subscriptions.flatMap(handlersOf)),
    logCard(status.nodes),
  ];
}
