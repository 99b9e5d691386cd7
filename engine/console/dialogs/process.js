// Trace, quiet, wake and stop, for one node or several.

import { isAlive, session } from "../lib/cluster.js";
import { capital, plural, some } from "../lib/format.js";
import { actions, button } from "../parts/widgets.js";
import { commandDialog } from "./command.js";
import { forecastOf } from "./forecast.js";

/** @import { Node } from "wasmill-openapi" */

const EFFECTS = {
  trace: "will report what every poller, worker and lane is doing. The work is not disturbed.",
  quiet: "will finish the current work and take no more until woken. No partition moves, so consumer lag grows.",
  wake: "will take work again.",
  stop: "will finish the current work, commit and exit, by force after shutdown_timeout. The console cannot start a node again.",
};

/** @param {Node} node */
export const takesCommands = (node) => isAlive(node) && node.commanding;

/** @param {keyof EFFECTS} kind @param {string[]} ids */
function processDialog(kind, ids) {
  const title = `${capital(kind)} ${ids.length > 1 ? plural(ids.length, "node") : ids[0]}`;
  commandDialog(title, () => {
    const own = session().data?.node ?? "";
    const isStop = kind === "stop";
    const forecast = isStop ? forecastOf({ stop: ids }) : undefined;
    const warning =
      isStop && ids.includes(own) ? ` This console is served by ${own}, and will lose its connection.` : "";
    // The node that sends the commands must be the last to stop.
    const ordered = ids.toSorted((a, b) => Number(a === own) - Number(b === own));
    return {
      actions: ordered.map((node) => ({ kind, node })),
      effect: `${some(ids)} ${EFFECTS[kind]}${warning}`,
      details: forecast?.view,
      confirm: capital(kind),
      dangerous: isStop,
      blocked: forecast?.isPending,
    };
  });
}

/** Quiet and Wake are offered where they would change something. @param {Node[]} nodes @param {string} [size] */
export function processActions(nodes, size = "") {
  const ids = nodes.map((node) => node.id);
  /** @param {keyof EFFECTS} kind */
  const offer = (kind) =>
    button(capital(kind), () => processDialog(kind, ids), {
      class: `${size} ${kind === "stop" ? "risky" : ""}`,
      disabled: !ids.length,
    });
  const isQuiet = (/** @type {Node} */ node) => node.state === "quiet";
  return actions(
    offer("trace"),
    !(ids.length && nodes.every(isQuiet)) && offer("quiet"),
    (!ids.length || nodes.some(isQuiet)) && offer("wake"),
    offer("stop"),
  );
}
