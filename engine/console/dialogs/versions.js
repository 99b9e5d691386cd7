// Rolling a handler back, and promoting its canary. For a step, `subscription` is `SUBSCRIPTION@STEP`, as in the API.

import { firstReleaseNodes, versions } from "../lib/cluster.js";
import { some } from "../lib/format.js";
import { versionText } from "../parts/version.js";
import { notice } from "../parts/widgets.js";
import { commandDialog } from "./command.js";
import { option } from "./fields.js";

/** @import { Proposal } from "./command.js" */
/** @import { Version, Versions } from "wasmill-openapi" */

const ROLL_BACK = { confirm: "Roll back", dangerous: true };
const PROMOTE = { confirm: "Promote", dangerous: true };

/** @param {{ confirm: string, dangerous: boolean }} form @param {string} effect @returns {Proposal} */
const blocked = (form, effect) => ({ ...form, actions: [], effect, blocked: true });
/** @param {string[]} nodes */
const upgradeFirst = (nodes) => `Nodes of the first release know only a plain rollback. Upgrade ${some(nodes)} first.`;
/** @param {Versions | undefined} history @param {string | null | undefined} id */
const find = (history, id) => history?.versions.find((each) => each.id === id);
const forceOption = () => option("Run the refused version", "It may fail messages again, and dead-letter them.");

/** @param {Versions} history @param {string} to @param {ReturnType<typeof option>} consent @returns {Proposal} */
function goingTo(history, to, consent) {
  const [target, wanted] = [find(history, to), find(history, history.wanted)];
  if (!target) return blocked(ROLL_BACK, `${to} is no longer in the history.`);
  if (target === wanted) return blocked(ROLL_BACK, `${versionText(target)} is the wanted version already.`);
  const isRefused = target.state === "refused";
  const left = wanted ? ` ${versionText(wanted)} is marked as rolled back, also for nodes that start later.` : "";
  return {
    ...ROLL_BACK,
    actions: [{ kind: "rollback", subscription: history.subscription, to, ...(isRefused && { force: true }) }],
    effect: `Every node switches to ${versionText(target)} on all partitions, between two messages.${left}`,
    fields: isRefused && [notice("bad", "The engine refused this version:", target.reason), consent.box()],
    blocked: isRefused && !consent.checked,
  };
}

/** @param {string} subscription @param {string} doubt Why the console cannot name the version. @returns {Proposal} */
const plainRollback = (subscription, doubt) => ({
  ...ROLL_BACK,
  actions: [{ kind: "rollback", subscription }],
  effect: `Every node switches to the handler's previous version, between two messages, and refuses the current one from then on. ${doubt}`,
});

/** To the previous version. @param {string} subscription */
export function rollback(subscription) {
  const consent = forceOption();
  /** It is chosen once. If the engine rolls back meanwhile, the dialog must not go back one version more.
   * @type {string | null | undefined} */
  let to;
  commandDialog(`Roll back ${subscription}`, () => {
    const { data: history, error } = versions(subscription);
    if (!history && !error) return blocked(ROLL_BACK, "Looking up the previous version…");
    const old = firstReleaseNodes(subscription);
    if (old.length) {
      const previous = find(history, history?.previous);
      const others = previous ? ` The others go to ${versionText(previous)}.` : "";
      return plainRollback(subscription, `Nodes of the first release (${some(old)}) each choose their own.${others}`);
    }
    if (!history) return plainRollback(subscription, `Which one that is cannot be shown: ${error?.message}.`);
    to ??= history.previous;
    return to ? goingTo(history, to, consent) : blocked(ROLL_BACK, "There is no earlier version to go back to.");
  });
}

/** @param {string} subscription @param {Version} target */
export function rollbackTo(subscription, target) {
  const consent = forceOption();
  commandDialog(`Roll back ${subscription} to ${target.id}`, () => {
    const history = versions(subscription).data;
    const old = firstReleaseNodes(subscription);
    if (old.length) return blocked(ROLL_BACK, upgradeFirst(old));
    return history ? goingTo(history, target.id, consent) : blocked(ROLL_BACK, "Looking up the version…");
  });
}

/** @param {string} subscription @param {string} version The canary's id. */
export function promote(subscription, version) {
  commandDialog(`Promote ${version} of ${subscription}`, () => {
    const history = versions(subscription).data;
    const old = firstReleaseNodes(subscription);
    if (old.length) return blocked(PROMOTE, upgradeFirst(old));
    const target = find(history, version);
    if (!target || history?.canary?.version !== version) return blocked(PROMOTE, `${version} is no longer a canary.`);
    const { finding } = history.canary;
    return {
      ...PROMOTE,
      actions: [{ kind: "promote", subscription, version }],
      effect: `${versionText(target)} takes all partitions and counts as good. The engine stops comparing it with the old version.`,
      fields: finding && notice("info", "Not decided yet:", finding),
    };
  });
}
