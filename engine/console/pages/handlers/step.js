// One step of a subscription: its versions, and what its calls cost.

import { compact, duration } from "../../lib/format.js";
import { handlersOf, subscriptionOf, usageOf } from "../../lib/steps.js";
import { logCard } from "../../parts/log.js";
import { USAGE_COLUMNS, failureKinds } from "../../parts/steps.js";
import { tableCard } from "../../parts/table.js";
import { refusal, runningVersions } from "../../parts/version.js";
import { heading, link, missing, tiles } from "../../parts/widgets.js";
import { changesCard } from "./changes.js";
import { NODE_COLUMN, SINCE_COLUMN, locations, nodeRows, rollbackButton, versionCards } from "./shared.js";

/** @import { Parent } from "../../parts/widgets.js" */
/** @import { Status } from "wasmill-openapi" */

/** @param {Status} status @param {string} name `SUBSCRIPTION@STEP` */
export function stepPage(status, name) {
  const subscription = status.subscriptions.find((each) => each.name === subscriptionOf(name));
  if (!subscription) return missing("subscription", subscriptionOf(name), ["handlers", "Handlers"]);
  /** @type {Parent} */
  const parent = ["handlers", subscription.name, subscription.name];
  const step = handlersOf(subscription).find((each) => each.name === name);
  if (!step) return missing("step", name, parent);
  const usage = usageOf(step);
  const about = [
    locations(step.nodes),
    "Figures count from when each node began to run it · ",
    link("health", subscription.name, "Partitions"),
  ];
  return [
    heading(name, about, rollbackButton(name), parent),
    tiles(
      ["Calls", compact(usage.calls)],
      ["Failed calls", compact(usage.failed), failureKinds(usage)],
      ["Time per call", duration(usage.msPerCall), "running and waiting"],
      ["Fuel per call", compact(usage.fuelPerCall)],
    ),
    versionCards(name),
    tableCard("On each node", {
      id: "h",
      rows: nodeRows(step.nodes),
      key: (row) => row.name,
      detail: refusal,
      none: null,
      columns: [NODE_COLUMN, { name: "Version", kind: "wide", cell: runningVersions }, SINCE_COLUMN, ...USAGE_COLUMNS],
    }),
    changesCard([step]),
    logCard(status.nodes, name),
  ];
}
