// Adding, changing and removing a workload constraint.

import { path, request } from "../lib/api.js";
import { constraints, status } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/feeds.js";
import { plural } from "../lib/format.js";
import { confirmation, explain } from "./confirmation.js";
import { closeDialog, openDialog } from "./dialog.js";
import { field, row } from "./fields.js";

/** @import { Form } from "./confirmation.js" */
/** @import { Constraint } from "wasmill-openapi" */
/** @typedef {Partial<Constraint> & { topic: string, subscription: string }} Draft A topic's has no subscription. */
/** @typedef {Form & { write: () => Promise<unknown> }} Change */

const RESULTS_PAGE = "Constraints";

/** @param {string} title @param {() => Change} propose */
function changeDialog(title, propose) {
  let isDone = false;
  async function send() {
    try {
      await propose().write();
      isDone = true;
    } catch (error) {
      return explain(error, RESULTS_PAGE);
    } finally {
      refresh();
    }
  }
  const form = confirmation({ noun: "change", page: RESULTS_PAGE, send });
  openDialog(() => {
    // Closing from here cannot hit a dialog that was opened while the request was under way.
    if (isDone) queueMicrotask(closeDialog);
    return form(title, propose());
  });
}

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
  changeDialog(exists ? "Change a constraint" : "Add a constraint", () => {
    const [topicName, name, all] = [topic.value.trim(), subscription.value.trim(), status().data?.subscriptions ?? []];
    const [subscriptionName, present] = [`${topicName}$${name}`, constraints().data];
    const replaces =
      !exists &&
      present &&
      (name ? subscriptionName in present.subscriptionConstraints : Object.hasOwn(present.topicConstraints, topicName));
    const wanted = { consumersNumber: Number(nodes.value), reason: reason.value.trim() || undefined };
    const subject = name || `Each subscription of ${topicName || "the topic"} without a constraint of its own`;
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
        nodes.input({ type: "number", min: 1, max: 2 ** 32 - 1, required: true }),
        reason.input({ maxlength: 1024, placeholder: "Optional" }),
      ],
      effect: `${subject} will run on ${plural(wanted.consumersNumber, "node")}, as far as that many can run it.${replaces ? " This replaces the constraint that it has." : ""}`,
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
  changeDialog("Remove a constraint", () => ({
    effect: subscription
      ? `${subscription} will follow its topic's constraint, or else consumers_per_subscription.`
      : `The subscriptions of ${topic} will follow their other constraints, or else consumers_per_subscription.`,
    confirm: "Remove",
    dangerous: true,
    write: () => request("DELETE", `workload-constraints/${address}`),
  }));
}
