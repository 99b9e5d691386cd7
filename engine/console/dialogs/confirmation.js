// The form of every dialog that changes something: its fields, what will happen, and sending it once.

import { ApiError } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { button, notice } from "../parts/widgets.js";
import { closeDialog } from "./dialog.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Content } from "./dialog.js" */
/**
 * @typedef {object} Form
 * @property {string} effect What will happen.
 * @property {string} confirm The button's text.
 * @property {Child} [fields]
 * @property {boolean} [dangerous] It loses data or cannot be undone here, so only its own button sends it.
 * @property {Child} [details] More on what will happen.
 * @property {boolean} [blocked] It cannot be sent yet, and `effect` or `details` shows why.
 * @property {string} [step] Its name, if the dialog has several.
 * @property {() => void} [back] Returns to the step before.
 */

/**
 * Why a request failed.
 * @param {unknown} error
 * @param {string | null} page The one that shows whether it took effect, if it can have any.
 */
export function explain(error, page) {
  if (!(error instanceof ApiError)) throw error;
  const isUnsure = error.status === 0 || error.status > 500;
  const advice = isUnsure && page ? ` It may have been sent anyway, so see ${page} before you try again.` : "";
  return `${capital(error.message)}.${advice}`;
}

/**
 * @param {object} options
 * @param {string} options.noun What is sent, such as "command".
 * @param {string} options.page The page that shows the result.
 * @param {() => Promise<string | undefined>} options.send Gives the reason if nothing was done.
 * @returns {(title: string, form: Form) => Content}
 */
export function confirmation({ noun, page, send }) {
  let isSending = false;
  let triedToCancel = false;
  /** @type {string | undefined} */
  let refusal;

  async function submit() {
    if (isSending) return;
    isSending = true;
    refusal = undefined;
    redraw();
    refusal = await send();
    isSending = false;
    triedToCancel = false;
    redraw();
  }

  /** @param {MouseEvent} event */
  function submitDangerous(event) {
    // The second half of a double click may have been meant for the button that opened the dialog.
    if (event.detail > 1) return;
    if (/** @type {HTMLButtonElement} */ (event.currentTarget).form?.reportValidity()) submit();
  }

  function dismiss() {
    if (!isSending) return closeDialog();
    triedToCancel = true;
    redraw();
  }

  const tooLate = () =>
    notice(
      "warn",
      `The ${noun} is on its way, and cannot be cancelled.`,
      `If you do not wait, see ${page} for the result. `,
      button("Close anyway", closeDialog, { class: "small" }),
    );

  return (title, { fields, effect, details, confirm, dangerous, blocked, step = "form", back }) => {
    const goBack = () => {
      if (isSending) return;
      refusal = undefined;
      back?.();
      redraw();
    };
    const role = dangerous
      ? { type: "button", class: "danger", onclick: blocked ? undefined : submitDangerous }
      : { type: "submit", class: "primary" };
    return {
      title,
      step,
      submit: dangerous || blocked ? undefined : submit,
      dismiss,
      body: [
        fields,
        h(
          "div.effect",
          { class: dangerous ? "warn" : "info" },
          h("strong", null, "What will happen"),
          h("p", null, effect),
          details,
        ),
        refusal && notice("bad", "Not done.", refusal),
        triedToCancel && tooLate(),
      ],
      buttons: [
        back && button("Back", goBack),
        button("Cancel", dismiss),
        h(
          "button",
          { ...role, "aria-disabled": String(isSending || Boolean(blocked)) },
          isSending ? "Sending…" : confirm,
        ),
      ],
    };
  };
}
