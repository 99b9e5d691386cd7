// Adding, changing and removing a workload constraint.

import { path, request } from "../lib/api.js";
import { constraints, status } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { changeDialog } from "./change.js";
import { field, row } from "./fields.js";
import { forecastOf } from "./forecast.js";

/** @import { Constraint } from "wasmill-openapi" */
/** @typedef {Partial<Constraint> & { topic: string, subscription: string }} Draft A topic's has no subscription. */

const RESULTS_PAGE = "Constraints";
const MAX_NODES = 2 ** 32 - 1;

/** @param {string} id @param {string[]} values */
const suggestions = (id, values) =>
  h(
    "datalist",
    { id },
    [...new Set(values)].map((value) => h("option", { value })),
  );

/** @param {Draft} draft It exists already if it has a number. */
export function editConstraint(draft) {
  const exists = draft.consumersNumber != null;
  const [topic, subscription] = [field("Topic", draft.topic), field("Subscription", draft.subscription)];
  const [nodes, reason] = [field("Nodes", String(draft.consumersNumber ?? 1)), field("Reason", draft.reason ?? "")];
  changeDialog(exists ? "Change a constraint" : "Add a constraint", RESULTS_PAGE, () => {
    const [topicName, name, all] = [topic.value.trim(), subscription.value.trim(), status().data?.subscriptions ?? []];
    const [subscriptionName, present] = [`${topicName}$${name}`, constraints().data];
    const replaces =
      !exists &&
      present &&
      (name ? subscriptionName in present.subscriptionConstraints : Object.hasOwn(present.topicConstraints, topicName));
    const wanted = { consumersNumber: Number(nodes.value), reason: reason.value.trim() || undefined };
    const amount = wanted.consumersNumber;
    const isComplete = topicName !== "" && Number.isInteger(amount) && amount >= 1 && amount <= MAX_NODES;
    const change = { constraints: [{ name: name ? subscriptionName : topicName, nodes: amount }] };
    const subject = name || `each subscription of ${topicName}`;
    return {
      fields: [
        row(
          topic.input({ required: true, disabled: exists, list: "topics" }, "It need not exist yet."),
          subscription.input({ disabled: exists, list: "subscriptions" }, "Empty for all that read the topic."),
        ),
        suggestions(
          "topics",
          all.flatMap((each) => each.topics),
        ),
        suggestions(
          "subscriptions",
          all.filter((each) => each.topics.includes(topicName)).map((each) => each.name),
        ),
        nodes.input({ type: "number", min: 1, max: MAX_NODES, required: true }),
        reason.input({ maxlength: 1024, placeholder: "Optional" }),
      ],
      effect: isComplete
        ? `This asks for ${plural(amount, "node")} for ${subject}.${replaces ? " It replaces the constraint that is there." : ""}`
        : "Enter a topic and a number of nodes to see where its subscriptions will run.",
      details: isComplete && forecastOf(change).view,
      confirm: "Save",
      write: () =>
        name
          ? request("PUT", "workload-constraints/subscription", { body: { subscriptionName, constraints: wanted } })
          : request("PUT", "workload-constraints/topic", { body: { topicName, constraints: wanted } }),
    };
  });
}

/** @param {Draft} draft */
export function removeConstraint({ topic, subscription }) {
  const address = subscription ? path`subscription/${topic}/${subscription}` : path`topic/${topic}`;
  const name = subscription ? `${topic}$${subscription}` : topic;
  changeDialog("Remove a constraint", RESULTS_PAGE, () => {
    const forecast = forecastOf({ constraints: [{ name }] });
    return {
      effect: `The constraint on ${subscription || `topic ${topic}`} is removed.`,
      details: forecast.view,
      confirm: "Remove",
      dangerous: true,
      blocked: forecast.isPending,
      write: () => request("DELETE", `workload-constraints/${address}`),
    };
  });
}
