// What all commands' dialogs share: the reason, name and expiry, sending, and following the result.

import { request } from "../lib/api.js";
import { command as commandFeed, hasEnded, sender, session } from "../lib/cluster.js";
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
/**
 * @typedef {object} Commands
 * @property {Action[]} actions Each is one command.
 * @property {(command: Command) => void} [onSent]
 * @property {boolean} [hasNextStep] The dialog goes on with the next proposal, and shows no result.
 */
/** @typedef {Form & Commands} Proposal */
/** @typedef {{ action: Action, command?: Command, error?: string, stage?: "started" | "ended" }} Sent */

const RESULTS_PAGE = "Commands";
const EXPIRY_HINT =
  "The command never runs unless a node accepts it by then. A change of offset or a skip must also finish by then.";

/** @param {Sent} sent */
function progress(sent) {
  if (!sent.command) return notice("bad", `${describe(sent.action)}:`, sent.error);
  const { id } = sent.command.request;
  const feed = hasEnded(sent.command) ? undefined : commandFeed(id);
  const command = (sent.command = feed?.data ?? sent.command);
  const stage = hasEnded(command) ? "ended" : command.progress ? "started" : undefined;
  if (stage !== sent.stage) {
    sent.stage = stage;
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
      who: sender(),
      why: why.value.trim(),
      timeout_ms: Number(timeout.value) * 1000,
    };
    /** @type {Sent[]} */
    const all = [];
    const { actions, onSent, hasNextStep } = propose();
    for (const action of actions) {
      try {
        const command = await request("POST", "api/v1/commands", { body: { ...order, action } });
        all.push({ action, command: /** @type {Command} */ (command) });
      } catch (error) {
        const isDryRun = action.kind === "seek" && action.dry_run;
        all.push({ action, error: explain(error, isDryRun ? null : RESULTS_PAGE) });
      }
    }
    const first = all.find((each) => each.command)?.command;
    if (!first) return all[0]?.error;
    onSent?.(first);
    if (!hasNextStep) sent = all;
  }
  const form = confirmation({ noun: "command", page: RESULTS_PAGE, send });

  function goBack() {
    sent = [];
    redraw();
  }

  openDialog(() => {
    if (sent.length) {
      const mayRetry = sent.some(({ command }) => command?.state === "failed" || command?.state === "expired");
      const close = button("Close", closeDialog, { class: "primary", "data-first": true });
      return { title, step: "result", body: sent.map(progress), buttons: [mayRetry && button("Back", goBack), close] };
    }
    const proposal = propose();
    const more = row(
      who.input({ maxlength: 1024 }),
      timeout.input({ type: "number", min: 1, max: 3600, required: true }, EXPIRY_HINT),
    );
    const fields = [
      proposal.fields,
      why.input({ maxlength: 1024, placeholder: "Optional, and kept in the history" }),
      h("details", null, h("summary", null, "Name and expiry"), more),
    ];
    return form(title, { ...proposal, fields });
  });
}
