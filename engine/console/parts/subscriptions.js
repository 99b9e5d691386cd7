// The table of subscriptions.

import { STATES, partitionState, stateOf } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { count, rate, some } from "../lib/format.js";
import { href, route } from "../lib/route.js";
import { LAG_COLUMNS } from "./lag.js";
import { subscriptionActions } from "./partitions.js";
import { tableCard } from "./table.js";
import { badge, empty, link, select } from "./widgets.js";

/** @import { Subscription } from "wasmill-openapi" */

/** With how many partitions are in that state, if not all are. @param {Subscription} subscription */
export function subscriptionBadge(subscription) {
  const [state, { partitions }] = [stateOf(subscription), subscription];
  const amount = partitions.filter((partition) => partitionState(partition) === state).length;
  return badge(state, amount > 0 && amount < partitions.length ? `${amount} ${state}` : undefined);
}

/** @param {Subscription} subscription */
export const runners = ({ nodes }) => nodes.filter((node) => node.work).map((node) => node.node);

/** Opens the present page for another subscription. @param {Subscription[]} subscriptions @param {string} chosen */
export function subscriptionChoice(subscriptions, chosen) {
  return select(
    subscriptions.map(({ name }) => [name, name]),
    chosen,
    (name) => location.assign(href(route.page, name)),
    { "aria-label": "Subscription" },
  );
}

/** @param {Subscription} subscription */
const topicsCell = ({ topics, missing_topics: absent }) => [
  some(topics),
  absent.length > 0 && h("small.failure", null, `Missing: ${some(absent)}`),
];

/** @param {Subscription[]} rows @param {{ withActions?: boolean, onOneNode?: boolean }} [options] */
export function subscriptionsCard(rows, { withActions = false, onOneNode = false } = {}) {
  return tableCard(onOneNode ? "Its share of each subscription" : "Subscriptions", {
    id: "s",
    rows,
    key: (row) => row.name,
    text: (row) => `${row.name} ${row.topics.join(" ")} ${stateOf(row).replace("_", " ")} ${runners(row).join(" ")}`,
    none: empty("No subscriptions", "They appear as soon as a node reports them."),
    sort: "State",
    pageSize: 10,
    columns: [
      {
        name: "Subscription",
        kind: "wide",
        cell: (row) => h("strong", null, link("health", row.name)),
        sort: (row) => row.name,
      },
      { name: "State", cell: subscriptionBadge, sort: (row) => STATES.indexOf(stateOf(row)) },
      { name: "Topics", cell: topicsCell, sort: (row) => row.topics[0] },
      !onOneNode && {
        name: "Nodes",
        kind: "number",
        cell: (row) => runners(row).length,
        sort: (row) => runners(row).length,
      },
      {
        name: "Partitions",
        kind: "number",
        cell: (row) => count(row.partitions.length),
        sort: (row) => row.partitions.length,
      },
      ...LAG_COLUMNS,
      { name: "Rate", kind: "number", cell: (row) => rate(row.rate), sort: (row) => row.rate },
      { name: "Failures", kind: "number", cell: (row) => rate(row.failure_rate), sort: (row) => row.failure_rate },
      withActions && { name: "Actions", kind: "tools", cell: (row) => subscriptionActions(row, "small") },
    ],
  });
}
