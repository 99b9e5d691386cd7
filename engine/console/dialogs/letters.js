// Redrive and discard. The count comes from the node's listing, and the command takes no letter newer than that.

import { canRedrive, letterCount } from "../lib/cluster.js";
import { capital, count, plural } from "../lib/format.js";
import { conditionsText } from "../parts/outcome.js";
import { commandDialog } from "./command.js";
import { field } from "./fields.js";

/** @import { Letter, Letters, Selection } from "wasmill-openapi" */
/** @typedef {"redrive" | "discard"} Kind */
/** @typedef {{ amount: number, letters: Selection, subject: string, caveat: string | false }} Choice */

/** As many as one page of the listing holds. */
export const MAX_CHECKED = 200;

/** Naming a discarded letter in a redrive takes the discard back. @param {Kind} kind @param {Letter} letter */
export const takes = (kind, { state }) => state === "waiting" || (kind === "redrive" && state === "discarded");

/** A node refuses all ids if one does not qualify. @param {Kind} kind @param {string[]} checked @param {Letters} listing @returns {Choice} */
function byIds(kind, checked, listing) {
  const ids = listing.letters.filter((letter) => takes(kind, letter)).map((letter) => letter.id);
  const leftOut = checked.length - ids.length;
  return {
    amount: ids.length,
    letters: { ids },
    subject: plural(ids.length, "selected dead letter"),
    caveat: leftOut > 0 && `This leaves out ${count(leftOut)} not waiting.`,
  };
}

/** @param {Selection} selection @param {Letters} listing The waiting ones. @returns {Choice} */
function byConditions(selection, { matching, letters: [newest], complete }) {
  const until = newest?.at == null ? selection.until : newest.at + 1;
  return {
    amount: matching,
    letters: { ...selection, until },
    subject: `${complete ? "" : "at least "}${plural(matching, "waiting dead letter")}${conditionsText(selection)}`,
    caveat: complete
      ? "Dead letters that arrive from now on are left alone."
      : "The topic is too long to count, and its older dead letters are included too.",
  };
}

/** @param {Kind} kind @param {string} subscription @param {Selection} selection @param {() => void} [onSent] */
export function lettersDialog(kind, subscription, selection, onSent) {
  const limit = field("At most");
  const { ids } = selection;
  const query = ids ? { ids: ids.join(","), limit: MAX_CHECKED } : { ...selection, state: "waiting", limit: 1 };
  const undoing = canRedrive(subscription)
    ? "Until Kafka's retention deletes a discarded dead letter, you can still select it and redrive it."
    : "It has stores, so no redrive can take this back.";
  const consequence = {
    redrive: `will go to the handler of ${subscription} again, and not to the source topic. A message that fails again is marked as such, and usually becomes a new dead letter.`,
    discard: `will be discarded, so ${subscription} does not handle their messages. ${undoing}`,
  }[kind];

  commandDialog(`${capital(kind)} dead letters`, () => {
    const { data, error } = letterCount(subscription, query);
    const most = limit.value ? Number(limit.value) : null;
    const form = {
      fields:
        !ids &&
        limit.input(
          { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, placeholder: "All" },
          "Each dead-letter partition is read from its oldest waiting dead letter.",
        ),
      confirm: capital(kind),
      dangerous: kind === "discard",
    };
    /** @param {string} effect */
    const blocked = (effect) => ({ ...form, actions: [], effect, blocked: true });
    if (!data) return blocked(error ? `The letters cannot be counted: ${error.message}.` : "Counting the letters…");
    const { amount, letters, subject, caveat } = ids ? byIds(kind, ids, data) : byConditions(selection, data);
    if (!amount && (ids || data.complete)) return blocked("Nothing, since none of these dead letters is waiting.");
    const share = most != null && (most < amount || !data.complete) ? `${count(most)} of ${subject}` : subject;
    return {
      ...form,
      actions: [{ kind, subscription, limit: most, letters }],
      effect: [capital(share), consequence, caveat].filter(Boolean).join(" "),
      onSent,
    };
  });
}
