// The one modal dialog. What is entered lives in its opener's variables, so no refresh can touch it.

import { h, redraw } from "../lib/dom.js";
import { actions } from "../parts/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/**
 * @typedef {object} Content
 * @property {string} title
 * @property {Child} body
 * @property {Child} buttons
 * @property {string} [step] The focus moves into each new one.
 * @property {() => void} [submit] What Enter in a field does.
 * @property {() => void} [dismiss] What Escape and a change of address do, if not to close it.
 */

/** @type {(() => Content) | undefined} */
let current;
let serial = 0;
/** @type {Element | null} */
let focusedForm = null;

/** @param {() => Content} describe Called at each redraw. */
export function openDialog(describe) {
  current = describe;
  serial++;
  redraw();
}

export function closeDialog() {
  if (!current) return;
  document.querySelector("dialog")?.close();
  current = undefined;
  redraw();
}

function dismissDialog() {
  (current?.().dismiss ?? closeDialog)();
}

addEventListener("hashchange", dismissDialog);

// The `cancel` event would not do: a browser lets a page refuse only the first of two Escapes.
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || !current) return;
  event.preventDefault();
  dismissDialog();
});

export function dialogView() {
  if (!current) return null;
  const { title, body, buttons, step, submit } = current();
  const own = serial;
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit?.();
  };
  return h(
    "dialog",
    { key: own, "aria-labelledby": "dialog-title", onclose: () => own === serial && dismissDialog() },
    h(
      "form",
      { key: step, onsubmit },
      h("h2", { id: "dialog-title" }, title),
      h("div.body", null, body),
      actions(buttons),
    ),
  );
}

/** Once it is in the document: shows it, and moves the focus into each new step. */
export function presentDialog() {
  const dialog = document.querySelector("dialog");
  // Also after the browser has closed one that must stay, as for a phone's back gesture.
  if (dialog && !dialog.open) dialog.showModal();
  const form = dialog?.querySelector("form") ?? null;
  if (form === focusedForm) return;
  focusedForm = form;
  const first = form?.querySelector("[data-first]") ?? form?.querySelector("input:enabled, button");
  if (first instanceof HTMLElement) first.focus();
}
