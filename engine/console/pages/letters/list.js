// One page of letters, with the boxes that choose among them.

import { MAX_CHECKED, lettersDialog, takes } from "../../dialogs/letters.js";
import { canRedrive, isTimer, mayCommand } from "../../lib/cluster.js";
import { h, inputOf, redraw } from "../../lib/dom.js";
import { count, place } from "../../lib/format.js";
import { route, setParams } from "../../lib/route.js";
import { pager } from "../../parts/table.js";
import { actions, ago, badge, button, card, empty, muted } from "../../parts/widgets.js";

/** @import { Letter, Letters } from "wasmill-openapi" */

export const PAGE_SIZE = 50;

/** Ids. They stay through paging, but not through a change of filter or subscription. @type {Set<string>} */
const checked = new Set();
addEventListener("hashchange", () => checked.clear());

function uncheckAll() {
  checked.clear();
  redraw();
}

/** @param {string} label @param {Letter[]} letters */
function checkbox(label, letters) {
  const widest = canRedrive(route.item) ? "redrive" : "discard";
  const ids = letters.filter((letter) => takes(widest, letter) || checked.has(letter.id)).map(({ id }) => id);
  const amount = ids.filter((id) => checked.has(id)).length;
  /** @param {Event} event */
  const oninput = (event) => {
    for (const id of ids) {
      if (!inputOf(event).checked) checked.delete(id);
      else if (checked.size < MAX_CHECKED) checked.add(id);
    }
    redraw();
  };
  return h("input", {
    type: "checkbox",
    "aria-label": label,
    disabled: !ids.length || (!amount && checked.size >= MAX_CHECKED),
    checked: amount > 0 && amount === ids.length,
    indeterminate: amount > 0 && amount < ids.length,
    oninput,
  });
}

/** @param {Letters} listing */
function checkedTools({ letters, command }) {
  const disabled = !checked.size || command != null;
  /** @param {"redrive" | "discard"} kind */
  const open = (kind) => () => lettersDialog(kind, route.item, { ids: [...checked] }, uncheckAll);
  return h(
    "div.checked.spread",
    { role: "group", "aria-label": "Selected dead letters" },
    actions(
      checkbox("Select all on this page", letters),
      muted(`${checked.size} selected`, checked.size >= MAX_CHECKED && ", which is the limit"),
    ),
    actions(
      checked.size > 0 && button("Deselect", uncheckAll, { class: "small" }),
      canRedrive(route.item) && button("Redrive", open("redrive"), { class: "small", disabled }),
      button("Discard", open("discard"), { class: "small risky", disabled }),
    ),
  );
}

/** @param {Letter} letter @param {string | undefined} openId */
function entry(letter, openId) {
  const { id, message, at, state } = letter;
  const name = isTimer(message) ? `${place(message)} timer` : `${place(message)} at ${message.offset}`;
  const onclick = () => {
    setParams({ letter: id });
    document.querySelector("[aria-label=Letter]")?.scrollIntoView({ block: "nearest" });
  };
  const top = h("span.spread", null, h("strong", null, name, " ", badge(state)), at != null && muted(ago(at)));
  return h(
    "li",
    { key: id },
    mayCommand() && checkbox(`Select ${name}`, [letter]),
    h(
      "button",
      { type: "button", onclick, "aria-current": String(id === openId) },
      top,
      h("small", null, message.error),
    ),
  );
}

/** @param {Letters} listing @param {number} skip @param {string | undefined} openId */
export function listCard(listing, skip, openId) {
  const { letters, matching } = listing;
  const lastPage = Math.max(0, matching - PAGE_SIZE);
  const turnTo = (/** @type {number} */ skip) => () => setParams({ skip });
  const entries = letters.map((letter) => entry(letter, openId));
  return card(
    "Newest first",
    null,
    mayCommand() && checkedTools(listing),
    letters.length ? h("ul.entries", { key: skip }, entries) : empty(skip ? "No older letters" : "No letter matches"),
    pager(
      letters.length ? `${count(skip + 1)}–${count(skip + letters.length)} of ${count(matching)}` : "",
      skip > 0 && turnTo(Math.min(lastPage, Math.max(0, skip - PAGE_SIZE))),
      skip + PAGE_SIZE < matching && turnTo(skip + PAGE_SIZE),
    ),
  );
}
