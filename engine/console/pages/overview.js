// What needs attention, then the cluster's totals.

import { allPartitions, isAlive, mayCommand, samples } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { UNKNOWN, compact, count, plural, rate, sum } from "../lib/format.js";
import { cutOffSince, totalLag } from "../lib/lag.js";
import { numberParam, param, setParams } from "../lib/route.js";
import { chart } from "../parts/chart.js";
import { concerns } from "../parts/concerns.js";
import { outageLines } from "../parts/destinations.js";
import { dated, lagTiles } from "../parts/lag.js";
import { partitionActions, troubleLine } from "../parts/partitions.js";
import { subscriptionsCard } from "../parts/subscriptions.js";
import { pager } from "../parts/table.js";
import { card, empty, heading, loaded, segments, tiles } from "../parts/widgets.js";

/** @import { Concern } from "../parts/concerns.js" */
/** @import { Sample, Status } from "wasmill-openapi" */

const PAGE_SIZE = 6;
const SPANS = new Map([
  ["5 min", 300_000],
  ["15 min", 900_000],
  ["1 h", 3_600_000],
]);

/** @param {Concern} concern */
function concernRow({ tone, label, title, href, text, partition, outages }) {
  return h(
    "li",
    { key: `${partition ? "" : label} ${title}` },
    h("span.badge", { class: tone }, label),
    h(
      "div",
      null,
      h("a", { href }, title),
      " · ",
      h("span.muted", null, text),
      partition?.trouble && troubleLine(partition.trouble, partition),
      outages && outageLines(outages),
    ),
    partition && mayCommand() && partitionActions(partition),
  );
}

/** @param {Status} status */
function attention(status) {
  const all = concerns(status);
  if (!all.length && cutOffSince() != null) return null;
  if (!all.length) {
    return h(
      "section.card.calm",
      null,
      h("strong", null, "Nothing needs attention."),
      " No partition is stuck, paused or without an owner.",
    );
  }
  const page = Math.min(numberParam("page"), Math.ceil(all.length / PAGE_SIZE) - 1);
  const [from, to] = [page * PAGE_SIZE, Math.min(all.length, (page + 1) * PAGE_SIZE)];
  const turn = (/** @type {number} */ by) => () => setParams({ page: page + by });
  return card(
    "Needs attention",
    null,
    h("ul.concerns", null, all.slice(from, to).map(concernRow)),
    pager(`${from + 1}–${to} of ${count(all.length)}`, page > 0 && turn(-1), to < all.length && turn(1)),
  );
}

/** @param {Sample[]} all @param {number} from */
function charts(all, from) {
  const shown = all.filter((sample) => sample.at >= from);
  if (shown.length < 2) return empty("Too early for charts", "The node takes a sample every 5 seconds.");
  return h(
    "div.charts",
    null,
    chart("Throughput", "rate", "messages/s", shown),
    chart("Consumer lag", "lag", "messages", shown),
    chart("Failures", "failure_rate", "calls/s", shown),
  );
}

/** @param {Status} status */
function totals({ subscriptions, nodes, leader, stale }) {
  if (stale && !nodes.length) {
    const labels = ["Throughput", "Consumer lag", "Lag time", "Failures", "Nodes"];
    return tiles(...labels.map((label) => /** @type {[string, string]} */ ([label, UNKNOWN])));
  }
  const lag = totalLag(subscriptions);
  const lagDetail = lag.unknown ? `not known for ${plural(lag.unknown, "subscription")}` : "messages waiting";
  return tiles(
    ["Throughput", rate(sum(subscriptions, (each) => each.rate)), dated("messages finished")],
    ...lagTiles(lag, lagDetail, compact),
    ["Failures", rate(sum(subscriptions, (each) => each.failure_rate)), dated("calls that failed")],
    [
      "Nodes",
      `${nodes.filter(isAlive).length} of ${nodes.length}`,
      dated(leader ? `up, led by ${leader}` : "up, without a leader"),
    ],
  );
}

/** @param {Status} status */
export function overviewPage(status) {
  const { subscriptions } = status;
  const span = SPANS.has(param("span")) ? param("span") : "15 min";
  const spans = segments("Time span", [...SPANS.keys()], span, (span) => setParams({ span }));
  return [
    heading(
      "Overview",
      `${plural(subscriptions.length, "subscription")} and ${plural(allPartitions(status).length, "partition")} in cluster ${status.cluster}.`,
    ),
    attention(status),
    totals(status),
    card(
      "Over time",
      spans,
      loaded(samples(), "the charts", (all) => charts(all, status.at - (SPANS.get(span) ?? 0))),
    ),
    subscriptionsCard(subscriptions),
  ];
}
