// How far a redrive or a discard has come, with the button that cancels it.

import { request } from "../lib/api.js";
import { hasEnded, mayCommand, sender } from "../lib/cluster.js";
import { h, redraw } from "../lib/dom.js";
import { capital, count, plural, sum } from "../lib/format.js";
import { button, muted, notice } from "./widgets.js";

/** @import { Command } from "wasmill-openapi" */

/** By the id of the command to end. One without an error is under way. @type {Map<string, { error?: string }>} */
const cancellations = new Map();

/** @param {string} subscription @param {string} id */
async function cancel(subscription, id) {
  cancellations.set(id, {});
  redraw();
  try {
    const body = { who: sender(), action: { kind: "cancel", subscription, command: id } };
    const { state, note, results } = /** @type {Command} */ (
      await request("POST", "api/v1/commands?wait_ms=30000", { body })
    );
    if (state !== "done") cancellations.set(id, { error: results[0]?.message || note || "no result has come" });
  } catch (error) {
    cancellations.set(id, { error: /** @type {Error} */ (error).message });
  }
  redraw();
}

/** Nothing for other commands, or once it has ended. @param {Command} command */
export function letterProgress(command) {
  const { id, action } = command.request;
  const { progress } = command;
  if (!progress || hasEnded(command) || (action.kind !== "redrive" && action.kind !== "discard")) return null;
  const outcomes = Object.entries({
    handled: progress.done,
    "failed again": progress.dead_lettered + progress.skipped,
    discarded: progress.discarded + progress.missing,
  }).filter(([, amount]) => amount > 0);
  const ended = sum(outcomes, ([, amount]) => amount);
  const { total } = progress;
  const cancellation = cancellations.get(id);
  const isCancelling = Boolean(cancellation && !cancellation.error);
  const text = h(
    "p",
    null,
    h("strong", null, total == null ? "Counting…" : `${count(ended)} of ${plural(total, "dead letter")}`),
    muted(outcomes.map(([name, amount]) => ` · ${count(amount)} ${name}`)),
  );
  const stop = button(
    isCancelling ? "Cancelling…" : `Cancel the ${action.kind}`,
    () => isCancelling || cancel(action.subscription, id),
    { key: "cancel", class: "small", "aria-disabled": String(isCancelling) },
  );
  return h(
    "div.progress",
    null,
    h("div.spread", null, text, mayCommand() && stop),
    h("progress", { key: String(total), "aria-label": "Progress", ...(total ? { max: total, value: ended } : {}) }),
    cancellation?.error && notice("warn", "It may not be cancelled.", `${capital(cancellation.error)}.`),
  );
}
