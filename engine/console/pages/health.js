// Every subscription and partition, or one subscription's.

import { allPartitions, mayCommand } from "../lib/cluster.js";
import { count, plural, rate, some } from "../lib/format.js";
import { whyNotRunning } from "../parts/concerns.js";
import { destinationsCard } from "../parts/destinations.js";
import { dated, lagTiles } from "../parts/lag.js";
import { lookupCards } from "../parts/lookup.js";
import { partitionsCard, subscriptionActions } from "../parts/partitions.js";
import { storesCard, tablesCard } from "../parts/state.js";
import { stepsCard } from "../parts/steps.js";
import { runners, subscriptionBadge, subscriptionsCard } from "../parts/subscriptions.js";
import { heading, link, missing, notice, tiles } from "../parts/widgets.js";

/** @import { Status } from "wasmill-openapi" */

/** @param {Status} status @param {string} name */
function subscriptionPage(status, name) {
  const subscription = status.subscriptions.find((each) => each.name === name);
  if (!subscription) return missing("subscription", name, ["health", "Health"]);
  const rows = allPartitions(status).filter((row) => row.subscription === name);
  const nodes = runners(subscription);
  const absent = subscription.missing_topics;
  const about = [
    `Reads ${some(subscription.topics)} as group ${subscription.group} · `,
    subscription.exactly_once && "Exactly-once · ",
    link("handlers", name, "Handler"),
    " · ",
    link("messages", name, "Messages"),
    subscription.dead_letter && [" · ", link("dead-letters", name, "Dead letters")],
  ];
  return [
    heading([name, " ", subscriptionBadge(subscription)], about, mayCommand() && subscriptionActions(subscription), [
      "health",
      "Health",
    ]),
    !subscription.running &&
      notice(
        "warn",
        "No node runs this subscription.",
        whyNotRunning(subscription),
        " Its offsets can still be changed.",
      ),
    absent.length > 0 &&
      notice("warn", `Kafka has no topic ${some(absent)}.`, "Create it, or fix the name in the config."),
    tiles(
      ["Throughput", rate(subscription.rate), dated("messages finished")],
      ...lagTiles(
        subscription,
        rows.length ? `in ${plural(rows.length, "partition")}` : "no partition is known",
        count,
      ),
      ["Failures", rate(subscription.failure_rate), dated("calls that failed")],
      ["Nodes", nodes.length, dated(some(nodes))],
    ),
    destinationsCard(subscription),
    partitionsCard(rows, {
      without: "Subscription",
      none: "Its topics may not exist yet, or its nodes are still joining the group.",
    }),
    stepsCard(subscription),
    tablesCard(subscription),
    storesCard(subscription),
    lookupCards(subscription),
  ];
}

/** @param {Status} status @param {string} name */
export function healthPage(status, name) {
  if (name) return subscriptionPage(status, name);
  return [
    heading("Health", "Every subscription and partition, the worst first."),
    subscriptionsCard(status.subscriptions, { withActions: mayCommand() }),
    partitionsCard(allPartitions(status), { none: "Neither a node nor the brokers have reported any." }),
  ];
}
