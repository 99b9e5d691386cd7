// The table of a subscription's steps, with what each costs.

import { h } from "../lib/dom.js";
import { NONE, compact, count, duration, percent, sum } from "../lib/format.js";
import { stagesOf, usageOf } from "../lib/steps.js";
import { tableCard } from "./table.js";
import { refusal, runningVersions } from "./version.js";
import { link } from "./widgets.js";

/** @import { Column } from "./table.js" */
/** @import { Stage, StepOnNode } from "../lib/steps.js" */
/** @import { Subscription } from "wasmill-openapi" */

/** Such as `2 rejects, 1 fault`. @param {ReturnType<typeof usageOf>} usage */
export function failureKinds({ retries, rejects, faults }) {
  /** @type {(amount: number, one: string, several: string) => string | false} */
  const kind = (amount, one, several) => amount > 0 && `${count(amount)} ${amount === 1 ? one : several}`;
  const kinds = [
    kind(retries, "retry", "retries"),
    kind(rejects, "reject", "rejects"),
    kind(faults, "fault", "faults"),
  ];
  return kinds.filter(Boolean).join(", ");
}

/** @type {Column<{ nodes: StepOnNode[] }>[]} */
export const USAGE_COLUMNS = [
  { name: "Calls", kind: "number", cell: (row) => compact(usageOf(row).calls), sort: (row) => usageOf(row).calls },
  {
    name: "Failed",
    kind: "number",
    cell: (row) => [compact(usageOf(row).failed), h("small", null, failureKinds(usageOf(row)))],
    sort: (row) => usageOf(row).failed,
  },
  {
    name: "Fuel/call",
    kind: "number",
    cell: (row) => compact(usageOf(row).fuelPerCall),
    sort: (row) => usageOf(row).fuelPerCall,
  },
  {
    name: "Time/call",
    kind: "number",
    cell: (row) => duration(usageOf(row).msPerCall),
    sort: (row) => usageOf(row).msPerCall,
  },
];

/** Null for a handler alone. @param {Subscription} subscription */
export function stepsCard(subscription) {
  const stages = stagesOf(subscription);
  if (!stages.length) return null;
  const seconds = (/** @type {Stage} */ stage) => usageOf(stage).seconds;
  const allSeconds = sum(stages, seconds);
  return tableCard("Steps", {
    id: "t",
    rows: stages,
    key: (row) => `${row.name} ${row.handlerName}`,
    detail: (row) => row.handlerName && refusal(row),
    none: null,
    sort: "Step",
    columns: [
      {
        name: "Step",
        kind: "wide",
        cell: ({ name, handlerName }) => h("strong", null, handlerName ? link("handlers", handlerName, name) : name),
        sort: (row) => stages.indexOf(row),
      },
      {
        name: "Version or schemas",
        kind: "wide",
        cell: (row) => (row.handlerName ? runningVersions(row) : row.schemas.map((each) => h("div", null, each))),
      },
      ...USAGE_COLUMNS,
      {
        name: "Share of time",
        kind: "number",
        cell: (row) => (allSeconds ? percent(seconds(row) / allSeconds) : NONE),
        sort: seconds,
      },
    ],
  });
}
