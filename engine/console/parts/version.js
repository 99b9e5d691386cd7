// How a handler's version is named. Its id covers its settings, which the hash of its code does not.

import { h } from "../lib/dom.js";
import { NONE } from "../lib/format.js";
import { cut } from "./table.js";
import { badge, code, muted } from "./widgets.js";

/** @import { OnNode, Version } from "wasmill-openapi" */

/** For a sentence. @param {Version} version */
export const versionText = ({ id, label }) => (label ? `${id} (${label})` : id);

/** Without an id, as from a node of the first release, only the code is known.
 * @param {{ version?: string | null, label?: string | null, hash?: string }} handler */
export function versionName({ version, label, hash }) {
  if (!version) return hash ? h("span", null, muted("code "), code(hash)) : NONE;
  return h("div", null, h("code", { title: hash && `Code ${hash}` }, version), label && cut(label));
}

/** A node that runs nothing, or reports no id, is no sign of a difference. @param {OnNode[]} nodes */
export function versionsDiffer(nodes) {
  const differ = (/** @type {"hash" | "version"} */ field) =>
    new Set(nodes.map((node) => node.handler[field]).filter(Boolean)).size > 1;
  return differ("hash") || differ("version");
}

/** What these nodes run. @param {{ nodes: OnNode[] }} group */
export function runningVersions({ nodes }) {
  const handlers = nodes.map((node) => node.handler);
  const running = new Map(handlers.filter((each) => each.hash).map((each) => [each.version ?? each.hash, each]));
  const canaries = new Set(handlers.flatMap(({ canary }) => (canary?.is_running ? [canary.version] : [])));
  // A canary's probation is no news beside its own badge, and never ends on a node without any of its partitions.
  const onProbation = nodes.filter((node) => node.work && !node.handler.canary);
  const remaining = Math.max(0, ...onProbation.map((node) => node.handler.probation_remaining));
  const isWaiting = handlers.some((each) => each.waiting);
  return h(
    "div.chips.versions",
    null,
    running.size || isWaiting ? [...running.values()].map(versionName) : NONE,
    isWaiting && badge("waiting"),
    versionsDiffer(nodes) && badge("warn", "differ"),
    [...canaries].map((id) => h("span", null, badge("canary"), " ", code(id))),
    remaining > 0 && badge("probation", `probation: ${remaining} to go`),
  );
}

/** Why nothing runs, or else why the configured version does not.
 * @param {{ nodes: OnNode[] }} group @param {string | null} [step] To name, where the row does not. */
export function refusal({ nodes }, step) {
  /** @param {string} title @param {string} why */
  const trouble = (title, why) => h("div.trouble", null, muted(title), h("pre", null, why));
  const waiting = nodes.find((node) => node.handler.waiting)?.handler.waiting;
  if (waiting) return trouble(`It waits${step ? ` for step ${step}` : ""}, and takes no partitions`, waiting);
  const [hash, why] = nodes.find((node) => node.handler.refusal)?.handler.refusal ?? [];
  const subject = `The configured version${step ? ` of step ${step}` : ""}${hash ? `, with code ${hash},` : ""}`;
  return why && trouble(`${subject} does not run`, why);
}
