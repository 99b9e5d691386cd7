// Change offset, in two steps: the target, and then the owners' preview of it.

import { command as commandFeed, hasEnded, now } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { dateAndTime, plural, sum } from "../lib/format.js";
import { commandNote, scopeText } from "../parts/outcome.js";
import { partitionResults } from "../parts/results.js";
import { notice } from "../parts/widgets.js";
import { commandDialog } from "./command.js";
import { field, option, row } from "./fields.js";
import { offsetRange, reported, scopePicker } from "./scope.js";

/** @import { Scope } from "../parts/outcome.js" */
/** @import { Proposal } from "./command.js" */
/** @import { Action, Command } from "wasmill-openapi" */
/**
 * @typedef {object} Plan
 * @property {Extract<Action, { kind: "seek" }>} action
 * @property {string} target In words.
 * @property {boolean} followsEnd The target moves on as messages arrive, so no preview can count them all.
 */

/** The fields that say where to. */
function targetPicker() {
  const [kind, offset, time] = [field("Move to", "offset"), field("Offset"), field("Time")];
  return () => {
    const kinds = kind.select([
      ["offset", "An offset"],
      ["time", "A time"],
      ["earliest", "The earliest offset"],
      ["latest", "The latest offset"],
    ]);
    if (kind.value === "offset") {
      // The range may be seconds old, so the node is the judge of it.
      const input = offset.input({ type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, required: true });
      const to = String(Number(offset.value));
      return { fields: row(kinds, input), to, target: `offset ${to}`, followsEnd: false };
    }
    if (kind.value === "time") {
      const input = time.input({ type: "datetime-local", step: 1, required: true }, "In this browser's time zone.");
      const at = new Date(time.value).getTime();
      const to = Number.isNaN(at) ? "" : new Date(at).toISOString();
      const target = `the first message from ${dateAndTime(at)} on, or the end if there is none`;
      return { fields: row(kinds, input), to, target, followsEnd: at > now() };
    }
    const to = kind.value;
    return { fields: row(kinds), to, target: `the ${to} offset`, followsEnd: to === "latest" };
  };
}

/** What the preview found, and whether messages may be lost. @param {Command} preview @param {Plan} plan */
function findings({ partitions }, { followsEnd }) {
  const skipped = sum(partitions, (each) => each.skipped ?? 0);
  const repeated = sum(partitions, (each) => each.repeated ?? 0);
  const unknown = partitions.filter((each) => each.skipped == null).length;
  const sentences = [
    skipped > 0 && `Up to ${plural(skipped, "message")} will never be handled.`,
    repeated > 0 && `Up to ${plural(repeated, "message")} will be handled again, which can cause duplicates.`,
    unknown > 0 && `For ${plural(unknown, "partition")}, it is not known how many messages would be skipped.`,
    followsEnd && "Messages that arrive before you confirm may be skipped too.",
  ];
  return {
    text: sentences.filter(Boolean).join(" ") || "No message is skipped or handled again.",
    maySkip: skipped > 0 || unknown > 0 || followsEnd,
  };
}

/** The second step. @param {Command} sent The dry run. @param {Plan} plan @param {() => void} leave @returns {() => Proposal} */
function review(sent, plan, leave) {
  const { action, target } = plan;
  const consent = option("Skip these messages", "They are not handled, and not dead-lettered.");
  return () => {
    const feed = commandFeed(sent.request.id);
    const preview = feed.data ?? sent;
    const isReady = hasEnded(preview);
    const { text, maySkip } = findings(preview, plan);
    const isHeld = !action.resume && reported(action).some((row) => row.paused);
    const outcome = `${text}${isHeld ? " A pause stays in force." : ""}`;
    const failures = preview.results.filter((result) => result.failed).map((result) => result.message);
    return {
      step: "preview",
      actions: [action],
      fields: [
        feed.error && notice("warn", "The preview cannot be read:", `${feed.error.message}.`),
        commandNote(preview),
        failures.map((message) => notice("warn", "The preview has failed:", `${message}.`)),
        partitionResults(preview),
      ],
      effect: `This moves ${scopeText(action)} to ${target}. ${isReady ? outcome : "The owners are counting…"}`,
      details: isReady && maySkip && consent.box(),
      confirm: "Change offset",
      dangerous: true,
      blocked: !isReady || (maySkip && !consent.checked),
      back: leave,
      onSent: leave,
    };
  };
}

/** @param {Scope} given */
export function seek(given) {
  const [pickScope, pickTarget] = [scopePicker(given), targetPicker()];
  const resume = option("Resume at once", "Ends a pause once the offset is changed.");
  const unlessPast = option("Do nothing if already past it", "So that no message is handled again.");
  /** @type {(() => Proposal) | undefined} */
  let secondStep;
  commandDialog("Change offset", () => {
    if (secondStep) return secondStep();
    const { scope, picker } = pickScope();
    const { fields, to, target, followsEnd } = pickTarget();
    /** @type {Plan["action"]} */
    const action = {
      kind: "seek",
      ...scope,
      to,
      dry_run: false,
      resume: resume.checked,
      unless_past: unlessPast.checked,
    };
    return {
      actions: [{ ...action, dry_run: true }],
      fields: [picker, fields, h("p.range", null, offsetRange(scope)), unlessPast.box(), resume.box()],
      effect: `Nothing changes yet. You first see, for ${scopeText(scope)}, how many messages would be skipped or handled again.`,
      confirm: "Preview",
      hasNextStep: true,
      onSent(preview) {
        secondStep = review(preview, { action, target, followsEnd }, () => (secondStep = undefined));
      },
    };
  });
}
