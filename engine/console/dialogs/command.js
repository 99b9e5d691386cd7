// What all commands' dialogs share: the reason, name and expiry, sending, and following the result.

import { request } from "../lib/api.js";
import { command as commandFeed, hasEnded, session } from "../lib/cluster.js";
import { h, redraw } from "../lib/dom.js";
import { refresh } from "../lib/feeds.js";
import { capital } from "../lib/format.js";
import { operatorName } from "../lib/storage.js";
import { answers, describe } from "../parts/outcome.js";
import { badge, button, link, notice } from "../parts/widgets.js";
import { confirmation, explain } from "./confirmation.js";
import { closeDialog, openDialog } from "./dialog.js";
import { field, row } from "./fields.js";

/** @import { Form } from "./confirmation.js" */
/** @import { Action, Command } from "wasmill-openapi" */
/** @typedef {Form & { actions: Action[] }} Proposal Each action is one command. */
/** @typedef {{ action: Action, command?: Command, error?: string, isSeen?: boolean }} Sent */

const RESULTS_PAGE = "Commands";

/** @param {Sent} sent */
function progress(sent) {
  if (!sent.command) return notice("bad", `${describe(sent.action)}:`, sent.error);
  const { id } = sent.command.request;
  const feed = hasEnded(sent.command) ? undefined : commandFeed(id);
  const command = (sent.command = feed?.data ?? sent.command);
  if (hasEnded(command) && !sent.isSeen) {
    sent.isSeen = true;
    refresh();
  }
  const isOwnStop = sent.action.kind === "stop" && sent.action.node === session().data?.node;
  const lost = isOwnStop
    ? "It was this console's node. Open another node's console for the result."
    : `${capital(feed?.error?.message ?? "")}.`;
  return h(
    "section.sent",
    { key: id },
    h(
      "div.spread",
      { role: "status" },
      h("h3", null, describe(sent.action), " ", badge(command.state)),
      link("commands", id, "Details"),
    ),
    feed?.error && !hasEnded(command) && notice("warn", "The result is not known.", lost),
    answers(command),
  );
}

/** @param {string} title @param {() => Proposal} propose Called at each redraw. */
export function commandDialog(title, propose) {
  const [why, who, timeout] = [
    field("Reason"),
    field("Your name", operatorName.get()),
    field("Expires after (seconds)", "30"),
  ];
  /** @type {Sent[]} */
  let sent = [];

  async function send() {
    operatorName.set(who.value.trim());
    const order = {
      who: who.value.trim() || "the console",
      why: why.value.trim(),
      timeout_ms: Number(timeout.value) * 1000,
    };
    /** @type {Sent[]} */
    const all = [];
    for (const action of propose().actions) {
      try {
        const command = await request("POST", "api/v1/commands", { body: { ...order, action } });
        all.push({ action, command: /** @type {Command} */ (command) });
      } catch (error) {
        all.push({ action, error: explain(error, RESULTS_PAGE) });
      }
    }
    if (!all.some((each) => each.command)) return all[0]?.error;
    sent = all;
  }
  const form = confirmation({ noun: "command", page: RESULTS_PAGE, send });

  function goBack() {
    sent = [];
    redraw();
  }

  openDialog(() => {
    if (sent.length) {
      const mayRetry = sent.some(
        ({ action, command }) => ("dry_run" in action && action.dry_run) || command?.state === "failed",
      );
      const close = button("Close", closeDialog, { class: "primary", "data-first": true });
      return { title, step: "result", body: sent.map(progress), buttons: [mayRetry && button("Back", goBack), close] };
    }
    const proposal = propose();
    const more = row(
      who.input({ maxlength: 1024 }),
      timeout.input({ type: "number", min: 1, max: 3600, required: true }, "If no node has accepted it by then."),
    );
    const fields = [
      proposal.fields,
      why.input({ maxlength: 1024, placeholder: "Optional, and kept in the history" }),
      h("details", null, h("summary", null, "Name and expiry"), more),
    ];
    return form(title, { ...proposal, fields });
  });
}
