// The workload constraints, beside the placement that they lead to.

import { editConstraint, removeConstraint } from "../dialogs/constraint.js";
import { constraints, isAlive, mayWrite, session } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { NONE, some } from "../lib/format.js";
import { href } from "../lib/route.js";
import { runners } from "../parts/subscriptions.js";
import { tableCard } from "../parts/table.js";
import { actions, badge, button, code, empty, heading, link, loaded, notice } from "../parts/widgets.js";

/** @import { Constraints, Status, Subscription } from "wasmill-openapi" */

/** @param {Constraints} all @param {Status} status */
function constraintsCard({ topicConstraints, subscriptionConstraints }, status) {
  const rows = Object.entries({ ...topicConstraints, ...subscriptionConstraints }).map(([name, constraint]) => {
    // A topic pattern may hold a `$` of its own.
    const [, topic = name, subscription = ""] = /^(.*)\$(.*)$/.exec(name) ?? [];
    const governed = status.subscriptions
      .filter((each) => each.placement?.constraint === name)
      .map((each) => each.name);
    return { ...constraint, name, topic, subscription, governed };
  });
  return tableCard("Constraints", {
    id: "c",
    rows,
    key: (row) => row.name,
    text: (row) => `${row.name} ${row.reason ?? ""}`,
    none: empty("No constraints", [
      "Each subscription runs on as many nodes as ",
      code("consumers_per_subscription"),
      " says.",
    ]),
    pageSize: 20,
    columns: [
      {
        name: "For",
        kind: "wide",
        cell: (row) => [
          h("strong", null, row.subscription || `Topic ${row.topic}`),
          row.subscription && ` on ${row.topic}`,
          h("small", null, row.reason),
          h(
            "small",
            null,
            row.governed.length
              ? !row.subscription && `Applies to ${some(row.governed)}`
              : "Applies to no subscription now",
          ),
        ],
        sort: (row) => row.name,
      },
      { name: "Nodes", kind: "number", cell: (row) => row.consumersNumber, sort: (row) => row.consumersNumber },
      mayWrite() && {
        name: "Actions",
        kind: "tools",
        cell: (row) =>
          actions(
            button("Change", () => editConstraint(row), { class: "small" }),
            button("Remove", () => removeConstraint(row), { class: "small risky" }),
          ),
      },
    ],
  });
}

/** The plan, and where the nodes have not caught up with it. @param {Subscription} subscription */
function placedOn(subscription) {
  const running = runners(subscription);
  const planned = subscription.placement?.nodes ?? running;
  const chips = [...new Set([...planned, ...running])].sort().map((node) => {
    const note = running.includes(node) ? !planned.includes(node) && " (unplanned)" : " (starting)";
    return h("a.chip", { key: node, href: href("controls", node), class: note && "pending" }, node, note);
  });
  return h("div.chips", null, chips.length ? chips : NONE);
}

/** @param {Status} status */
function placementCard({ subscriptions, nodes }) {
  const load = nodes.filter(isAlive).map((node) => `${node.id}: ${node.subscriptions.length}`);
  return tableCard(
    "Placement",
    {
      id: "s",
      rows: subscriptions,
      key: (row) => row.name,
      text: (row) => `${row.name} ${row.topics.join(" ")} ${runners(row).join(" ")}`,
      none: empty("No subscriptions"),
      pageSize: 20,
      columns: [
        {
          name: "Subscription",
          kind: "wide",
          cell: (row) => [
            h("strong", null, link("health", row.name)),
            h("small", null, row.placement?.why.replaceAll("`", "") ?? "There is no plan for it."),
          ],
          sort: (row) => row.name,
        },
        { name: "Runs on", cell: placedOn },
        {
          name: "Assigned",
          kind: "number",
          cell: ({ placement: plan }) =>
            plan ? badge(plan.missing ? "warn" : "", `${plan.nodes.length} of ${plan.wanted}`) : NONE,
          sort: (row) => row.placement?.missing,
        },
      ],
    },
    null,
    h("footer.pager.muted", null, `Subscriptions per node · ${load.join(" · ")}`),
  );
}

/** @param {Status} status */
export function constraintsPage(status) {
  const isOn = session().data?.workload;
  const add = button("Add a constraint", () => editConstraint({ topic: "", subscription: "" }), { class: "primary" });
  return [
    heading(
      "Constraints",
      "How many nodes run a subscription. Its own constraint comes before its topic's.",
      isOn && mayWrite() && add,
    ),
    !isOn &&
      notice(
        "info",
        "Workload assignment is off.",
        "This node has ",
        code("workload.active = false"),
        ", so it runs every subscription in its file.",
      ),
    isOn &&
      !status.leader &&
      notice("warn", "There is no leader.", "Changes are stored, and take effect once a node leads."),
    isOn
      ? h(
          "div.split",
          null,
          h(
            "div",
            null,
            loaded(constraints(), "the constraints", (all) => constraintsCard(all, status)),
          ),
          placementCard(status),
        )
      : placementCard(status),
  ];
}
