// The nodes, or one node with its subscriptions.

import { processActions, takesCommands } from "../dialogs/process.js";
import { allPartitions, isAlive, mayCommand } from "../lib/cluster.js";
import { h, inputOf, redraw } from "../lib/dom.js";
import { NONE, age, bytes, count, plural, rate } from "../lib/format.js";
import { totalLag } from "../lib/lag.js";
import { dated } from "../parts/lag.js";
import { logCard } from "../parts/log.js";
import { partitionsCard } from "../parts/partitions.js";
import { subscriptionsCard } from "../parts/subscriptions.js";
import { matching, tableCard } from "../parts/table.js";
import { ago, badge, code, empty, heading, link, missing, muted, notice, tiles } from "../parts/widgets.js";

/** @import { Node, Status } from "wasmill-openapi" */

/** @type {Set<string>} */
const selected = new Set();

/** @param {string} label @param {Node[]} nodes */
function checkbox(label, nodes) {
  const amount = nodes.filter((node) => selected.has(node.id)).length;
  /** @param {Event} event */
  const oninput = (event) => {
    nodes.forEach(({ id }) => (inputOf(event).checked ? selected.add(id) : selected.delete(id)));
    redraw();
  };
  const state = { checked: amount > 0 && amount === nodes.length, indeterminate: amount > 0 && amount < nodes.length };
  return h("input", { type: "checkbox", "aria-label": label, disabled: !nodes.length, ...state, oninput });
}

/** @param {Node} node @param {Status} status */
const badges = (node, status) => [badge(node.state), " ", node.id === status.leader && badge("leader")];

/** @param {Node} node */
function load({ cores, workers }) {
  return [h("meter", { max: workers, value: cores, "aria-label": "Load" }), ` ${cores.toFixed(1)}/${workers} cores`];
}

/** @param {Status} status @param {string} id */
function nodePage(status, id) {
  const node = status.nodes.find((node) => node.id === id);
  if (!node) return missing("node", id, ["controls", "Controls"]);
  const own = status.subscriptions
    .filter(({ name }) => node.subscriptions.includes(name))
    .map((subscription) => {
      const partitions = subscription.partitions.filter((partition) => partition.owner === id);
      const nodes = subscription.nodes.filter((each) => each.node === id);
      const { rate = 0, failure_rate = 0 } = nodes[0]?.work ?? {};
      return {
        ...subscription,
        nodes,
        partitions,
        rate,
        failure_rate,
        ...totalLag(partitions),
      };
    });
  const about = [`Version ${node.version} · started `, ago(node.started_at), " · last report ", ago(node.last_seen)];
  return [
    heading([id, " ", badges(node, status)], about, mayCommand() && takesCommands(node) && processActions([node]), [
      "controls",
      "Controls",
    ]),
    node.config_refusal && notice("warn", "Its config file was refused.", node.config_refusal),
    !node.commanding &&
      notice("info", "This node takes no commands.", "It has ", code("commanding.active = false"), "."),
    isAlive(node) &&
      tiles(
        ["Load", node.cores.toFixed(2), `of ${plural(node.workers, "core")}`],
        ["Throughput", rate(node.rate), dated("messages finished")],
        ["Instances", count(node.instances), `using ${bytes(node.handler_memory)}`],
        ["Subscriptions", count(own.length), `of ${count(status.subscriptions.length)} in the cluster`],
      ),
    own.length > 0 && subscriptionsCard(own, { onOneNode: true }),
    partitionsCard(
      allPartitions(status).filter((row) => row.owner === id),
      { without: "Owner", none: "This node owns none." },
    ),
    logCard([node]),
  ];
}

/** @param {Status} status */
function nodesSummary({ nodes, leader, stale }) {
  if (stale && !nodes.length) return "Which nodes are up is not known.";
  const up = dated(`${plural(nodes.filter(isAlive).length, "node")} up`);
  return `${up}. ${leader ? `The leader is ${leader}.` : "There is no leader."}`;
}

/** @param {Status} status @param {string} id */
export function controlsPage(status, id) {
  if (id) return nodePage(status, id);
  const search = {
    id: "n",
    rows: status.nodes,
    text: (/** @type {Node} */ node) => `${node.id} ${node.state} ${node.version}`,
  };
  // A command never goes to a node that the search hides, or to a later run of one that has ended.
  status.nodes.filter((node) => !takesCommands(node)).forEach((node) => selected.delete(node.id));
  const able = matching(search).filter(takesCommands);
  const chosen = able.filter((node) => selected.has(node.id));
  const bulk = h(
    "div.actions",
    { role: "group", "aria-label": "Selected nodes" },
    muted(`${chosen.length} selected`),
    processActions(chosen),
  );
  /** @param {(node: Node) => import("../lib/dom.js").Child} cell */
  const ifAlive = (cell) => (/** @type {Node} */ node) => (isAlive(node) ? cell(node) : NONE);
  return [
    heading("Controls", nodesSummary(status)),
    tableCard(
      "Nodes",
      {
        ...search,
        key: (node) => node.id,
        none: empty("No node has reported yet"),
        detail: (node) =>
          node.config_refusal &&
          h("div.trouble", null, muted("Its config file was refused"), h("pre", null, node.config_refusal)),
        columns: [
          mayCommand() && {
            name: "Select",
            kind: "pick",
            header: checkbox("Select all nodes", able),
            cell: (node) => checkbox(`Select ${node.id}`, [node].filter(takesCommands)),
          },
          {
            name: "Node",
            kind: "wide",
            cell: (node) => h("strong", null, link("controls", node.id)),
            sort: (node) => node.id,
          },
          { name: "State", cell: (node) => badges(node, status), sort: (node) => node.state },
          { name: "Load", cell: ifAlive(load), sort: (node) => node.cores / node.workers },
          {
            name: "Subscriptions",
            kind: "number",
            cell: (node) => node.subscriptions.length,
            sort: (node) => node.subscriptions.length,
          },
          { name: "Rate", kind: "number", cell: ifAlive((node) => rate(node.rate)), sort: (node) => node.rate },
          {
            name: "Memory",
            kind: "number",
            cell: ifAlive((node) => bytes(node.handler_memory)),
            sort: (node) => node.handler_memory,
          },
          {
            name: "Up for",
            kind: "number",
            cell: ifAlive((node) => age(status.at - node.started_at)),
            sort: (node) => -node.started_at,
          },
          { name: "Seen", kind: "number", cell: (node) => ago(node.last_seen), sort: (node) => -node.last_seen },
          mayCommand() && {
            name: "Actions",
            kind: "tools",
            cell: (node) =>
              takesCommands(node) ? processActions([node], "small") : isAlive(node) && muted("commanding is off"),
          },
        ],
      },
      mayCommand() && bulk,
    ),
  ];
}
