// A command in words, and what each node answered.

import { hasEnded } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { capital, count, dateAndTime, duration, place, plural } from "../lib/format.js";
import { letterProgress } from "./progress.js";
import { partitionResults } from "./results.js";
import { traceView } from "./trace.js";
import { badge, muted, notice } from "./widgets.js";

/** @import { Action, Answer, Command, Party, Selection } from "wasmill-openapi" */
/** @typedef {{ subscription: string, topic?: string | null, partition?: number | null }} Scope */

/** @param {Scope} scope */
export function scopeText({ subscription, topic, partition }) {
  if (partition != null) return `${topic ? place({ topic, partition }) : `partition ${partition}`} of ${subscription}`;
  return topic ? `topic ${topic} of ${subscription}` : `all partitions of ${subscription}`;
}

/** The words that follow "letters" for all conditions but ids. @param {Selection} selection */
export function conditionsText({ error, group, since, until }) {
  const conditions = [
    group != null && ` of the group “${group}”`,
    error != null && ` with “${error}” in the error`,
    since != null && ` since ${dateAndTime(since)}`,
    until != null && ` from before ${dateAndTime(until)}`,
  ];
  return conditions.filter(Boolean).join("");
}

/** @param {Action} action */
export function describe(action) {
  switch (action.kind) {
    case "pause":
      return `Pause ${scopeText(action)}${action.for_ms ? ` for ${duration(action.for_ms)}` : ""}`;
    case "resume":
      return `Resume ${scopeText(action)}`;
    case "seek":
      return `${action.dry_run ? "Dry run: move" : "Move"} ${scopeText(action)} to ${action.to}`;
    case "skip":
      return `Skip offset ${action.offset} in ${scopeText(action)}`;
    case "rollback":
      return `Roll back ${action.subscription}${action.to ? ` to ${action.to}` : ""}${action.force ? ", by force" : ""}`;
    case "promote":
      return `Promote ${action.version ?? "the wanted version"} of ${action.subscription}`;
    case "redrive":
    case "discard": {
      const { kind, subscription, limit, letters = {} } = action;
      const chosen = letters.ids?.length ? plural(letters.ids.length, "dead letter") : "the dead letters";
      const share = limit == null ? "" : `up to ${count(limit)} of `;
      return `${capital(kind)} ${share}${chosen} of ${subscription}${conditionsText(letters)}`;
    }
    case "cancel":
      return `Cancel the redrive or discard of ${action.subscription}`;
    default:
      return `${capital(action.kind)} ${action.node === "*" ? "all nodes" : action.node}`;
  }
}

/** @param {Answer} result */
function details({ message, partitions, data }) {
  if (data && "workers" in data) return traceView(data);
  if (message) return h("p", null, message);
  return !partitions.length && h("p.muted", null, "It owns none of these partitions.");
}

/** @param {Command} command @param {Party} target */
function answerOf(command, target) {
  const find = (/** @type {Answer[]} */ answers) => answers.find(({ by }) => by.run === target.run);
  const [acceptance, result] = [find(command.acceptances), find(command.results)];
  const after = (/** @type {Answer} */ { at }) => duration(at - command.request.at);
  const times = [acceptance && `accepted after ${after(acceptance)}`, result && `result after ${after(result)}`];
  const failed = result?.failed || result?.partitions.some((each) => each.failed);
  const waiting = hasEnded(command) ? "no result" : acceptance ? "accepted" : "requested";
  const state = badge(result ? (failed ? "failed" : "done") : waiting);
  return h(
    "div.answer",
    { key: target.run },
    h("p", null, h("strong", null, target.node), " ", state, " ", muted(times.filter(Boolean).join(" · "))),
    result && details(result),
  );
}

/** @param {Command} command */
export function commandNote({ note, state, request }) {
  const isCalm = state === "done" && !request.warnings?.length;
  return note && notice(isCalm ? "info" : "warn", "Note:", `${note}.`);
}

/** @param {Command} command */
export function answers(command) {
  return [
    commandNote(command),
    letterProgress(command),
    partitionResults(command),
    command.request.targets.map((target) => answerOf(command, target)),
  ];
}
