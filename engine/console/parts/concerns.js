// What needs an operator's attention, the most urgent first.

import { allPartitions, isAlive, partitionState } from "../lib/cluster.js";
import { downDestinations } from "../lib/destinations.js";
import { age, count, place, plural, some } from "../lib/format.js";
import { href } from "../lib/route.js";
import { handlersOf } from "../lib/steps.js";
import { tableCopies } from "./state.js";
import { versionsDiffer } from "./version.js";

/** @import { PartitionRow } from "../lib/cluster.js" */
/** @import { Outages } from "../lib/destinations.js" */
/** @import { Handler } from "../lib/steps.js" */
/** @import { Node, Status, Subscription } from "wasmill-openapi" */
/** @typedef {{ tone: "bad" | "warn" | "info", label: string, title: string, href: string, text?: string, partition?: PartitionRow, outages?: Outages }} Concern */

const URGENCY = ["bad", "warn", "info"];

/** @type {Concern} */
const NO_REPORTS = {
  tone: "bad",
  label: "no reports",
  title: "The cluster",
  href: href("controls"),
  text: "No node is reporting.",
};

/** @type {Concern} */
const NO_KAFKA = {
  tone: "bad",
  label: "no Kafka",
  title: "The cluster",
  href: href("controls"),
  text: "Kafka cannot be reached, so its current state is not known.",
};

/** @param {PartitionRow} partition @returns {Concern} */
function ofPartition(partition) {
  const { state, subscription, owner, lag, paused } = partition;
  const lagText = lag == null ? "an unknown lag" : `a lag of ${count(lag)}`;
  return {
    tone: state === "stuck" ? "bad" : "warn",
    label: state,
    title: `${place(partition)} of ${subscription}`,
    href: href("health", subscription),
    text: `On ${owner}, with ${lagText}.${paused ? ` It is paused, and still ${state}.` : ""}`,
    partition,
  };
}

/** @param {Node} node @param {number} now @returns {Generator<Concern>} */
function* ofNode(node, now) {
  const about = { title: node.id, href: href("controls", node.id) };
  if (node.state === "vanished") {
    yield {
      ...about,
      tone: "bad",
      label: "vanished",
      text: `Its last report came ${age(now - node.last_seen)} ago, and it did not announce a shutdown.`,
    };
  }
  if (node.state === "quiet")
    yield {
      ...about,
      tone: "info",
      label: "quiet",
      text: "It keeps its partitions, but takes no work until it is woken.",
    };
  if (node.config_refusal && isAlive(node))
    yield { ...about, tone: "warn", label: "config refused", text: node.config_refusal };
}

/** A sentence for each reason that nodes have no version to run. @param {Subscription} subscription */
function whyWaiting({ nodes }) {
  const reasons = new Set(nodes.flatMap((node) => node.handler.waiting ?? []));
  return [...reasons].map((reason) => {
    const waiting = nodes.filter((node) => node.handler.waiting === reason).map(({ node }) => node);
    return `It takes no partitions on ${some(waiting)}: ${reason}.`;
  });
}

/** @param {Subscription} subscription */
const waitsEverywhere = ({ nodes }) => nodes.length > 0 && nodes.every((node) => node.handler.waiting);

/** @param {Subscription} subscription */
export function whyNotRunning(subscription) {
  const { nodes } = subscription;
  if (waitsEverywhere(subscription)) return whyWaiting(subscription).join(" ");
  return nodes.length
    ? `It is in the config of ${some(nodes.map(({ node }) => node))}, but is not assigned or has not started.`
    : "No running node has it in its config.";
}

/** @param {Handler} handler @returns {Generator<Concern>} */
function* ofHandler({ name, nodes }) {
  const about = { title: name, href: href("handlers", name) };
  const refusing = nodes.filter((node) => node.handler.refusal && !node.handler.waiting);
  if (refusing.length) {
    yield {
      ...about,
      tone: "warn",
      label: "handler refused",
      text: `On ${some(refusing.map((node) => node.node))}: ${refusing[0].handler.refusal?.[1]}`,
    };
  }
  if (versionsDiffer(nodes)) {
    yield {
      ...about,
      tone: "warn",
      label: "versions differ",
      text: "Its nodes run different versions of the handler.",
    };
  }
}

/** @param {Subscription} subscription @returns {Generator<Concern>} */
function* ofState(subscription) {
  const { name, partitions } = subscription;
  const about = { title: name, href: href("health", name) };
  const failing = tableCopies(subscription).filter((copy) => copy.error != null);
  if (failing.length) {
    const which = some(failing.map((copy) => `${copy.name} on ${copy.node}`));
    yield { ...about, tone: "warn", label: "table error", text: `Cannot read ${which}: ${failing[0].error}` };
  }
  const restoring = partitions.filter((partition) => partitionState(partition) === "restoring");
  if (restoring.length) {
    const text = `Work on ${some(restoring.map(place))} waits for its stores or tables.`;
    yield { ...about, tone: "info", label: "restoring", text };
  }
}

/** @param {Subscription} subscription @returns {Generator<Concern>} */
function* ofSubscription(subscription) {
  const { name, nodes, partitions, placement, missing_topics: absent } = subscription;
  const on = (/** @type {string} */ page) => ({ title: name, href: href(page, name) });
  const [unowned, paused] = [partitions.filter((each) => !each.owner), partitions.filter((each) => each.paused)];
  const outages = downDestinations(subscription);
  const joining = nodes.filter((node) => node.work && !node.work.ready).map((node) => node.node);

  for (const text of whyWaiting(subscription))
    yield { ...on("handlers"), tone: subscription.running ? "warn" : "bad", label: "waiting", text };
  if (!subscription.running && !waitsEverywhere(subscription))
    yield { ...on("health"), tone: "bad", label: "not running", text: whyNotRunning(subscription) };
  if (subscription.running && unowned.length)
    yield {
      ...on("health"),
      tone: "bad",
      label: "unowned",
      text: `No running node reports on ${some(unowned.map(place))}.`,
    };
  if (absent.length)
    yield { ...on("health"), tone: "warn", label: "missing topic", text: `Kafka has no topic ${some(absent)}.` };
  if (nodes.some((node) => node.work?.probing)) {
    yield {
      ...on("health"),
      tone: "warn",
      label: "probing",
      text: "The handler says that what it depends on is unavailable, so calls are slowed.",
    };
  }
  if (outages.total) {
    yield {
      ...on("health"),
      tone: "warn",
      label: "destination down",
      text: `Only probes are sent to ${outages.isExact ? "" : "at least "}${plural(outages.total, "destination")}.`,
      outages,
    };
  }
  yield* ofState(subscription);
  for (const handler of handlersOf(subscription)) yield* ofHandler(handler);
  if (subscription.definitions_differ)
    yield { ...on("handlers"), tone: "warn", label: "configs differ", text: "Its nodes define it differently." };
  if (placement?.missing)
    yield { title: name, href: href("constraints"), tone: "warn", label: "too few nodes", text: placement.why };
  if (joining.length)
    yield { ...on("health"), tone: "info", label: "joining", text: `Not in its consumer group on ${some(joining)}.` };
  if (paused.length)
    yield {
      ...on("health"),
      tone: "info",
      label: "paused",
      text: `Consumption is paused on ${some(paused.map(place))}.`,
    };
}

/** @type {WeakMap<Status, Concern[]>} */
const known = new WeakMap();

/** @param {Status} status */
export function concerns(status) {
  const all =
    known.get(status) ??
    [
      ...(status.stale ? [NO_KAFKA] : []),
      ...(status.stale || status.nodes.some(isAlive) ? [] : [NO_REPORTS]),
      ...allPartitions(status)
        .filter(({ state }) => state === "stuck" || state === "retrying")
        .map(ofPartition),
      ...status.nodes.flatMap((node) => [...ofNode(node, status.at)]),
      ...status.subscriptions.flatMap((subscription) => [...ofSubscription(subscription)]),
    ].sort((a, b) => URGENCY.indexOf(a.tone) - URGENCY.indexOf(b.tone));
  known.set(status, all);
  return all;
}
