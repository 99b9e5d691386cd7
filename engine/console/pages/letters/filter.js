// Which letters are shown. It is all in the address, so a link shows the same letters.

import { field } from "../../dialogs/fields.js";
import { h } from "../../lib/dom.js";
import { capital, count, isoTime, localTime, sum } from "../../lib/format.js";
import { hrefWith, param, route } from "../../lib/route.js";
import { button } from "../../parts/widgets.js";

/** @import { LetterState, Selection, StateCounts } from "wasmill-openapi" */

/** @type {LetterState[]} */
export const LETTER_STATES = ["waiting", "handled", "failed_again", "discarded"];

/** @param {LetterState} state */
export const stateName = (state) => capital(state.replace("_", " "));

/** @param {string} name */
function timeParam(name) {
  const at = Date.parse(param(name));
  return Number.isNaN(at) ? undefined : at;
}

/** All conditions but the state. @returns {Selection} */
export const selection = () => ({
  error: param("error") || undefined,
  // An error's first line may be empty, and that is a group too.
  group: route.query.get("group") ?? undefined,
  since: timeParam("since"),
  until: timeParam("until"),
});

export const chosenState = () => LETTER_STATES.find((state) => state === param("state"));
export const isFiltered = () => [chosenState(), ...Object.values(selection())].some((value) => value != null);

/** The address of the first page under another filter. @param {Record<string, string | null>} changes */
export const filterHref = (changes) => hrefWith({ ...changes, skip: null, letter: null });

const [error, since, until] = [field("Error contains"), field("Since"), field("Before")];
/** The filter that the fields were last filled from. */
let filledFrom = "";

export function filterForm() {
  const present = selection();
  const source = JSON.stringify([route.item, present.error, present.since, present.until]);
  if (filledFrom !== source) {
    filledFrom = source;
    error.value = present.error ?? "";
    since.value = localTime(present.since);
    until.value = localTime(present.until);
  }
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(
      filterHref({ error: error.value || null, since: isoTime(since.value), until: isoTime(until.value) }),
    );
  };
  const clear = () => location.assign(filterHref({ error: null, since: null, until: null, group: null, state: null }));
  return h(
    "form.card.toolbar",
    { onsubmit, "aria-label": "Filter" },
    error.input({ type: "search" }),
    since.input({ type: "datetime-local", step: 1 }),
    until.input({ type: "datetime-local", step: 1 }),
    h("div.actions", null, h("button", null, "Filter"), isFiltered() && button("Clear the filter", clear)),
  );
}

/** @param {StateCounts} counts */
export function stateChoice(counts) {
  /** @param {LetterState | null} state @param {string} name @param {number} amount */
  const choice = (state, name, amount) =>
    button(`${name} (${count(amount)})`, () => location.assign(filterHref({ state })), {
      key: name,
      "aria-pressed": String(state === (chosenState() ?? null)),
    });
  const total = sum(LETTER_STATES, (state) => counts[state]);
  return h(
    "div.segments",
    { role: "group", "aria-label": "State" },
    choice(null, "All", total),
    LETTER_STATES.map((state) => choice(state, stateName(state), counts[state])),
  );
}
