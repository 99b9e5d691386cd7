// Saves messages, uncut, as input for `wasmill test`. A plain link would not carry the token.

import { path, query, requestText } from "../../lib/api.js";
import { redraw } from "../../lib/dom.js";
import { capital } from "../../lib/format.js";
import { button, notice } from "../../parts/widgets.js";

/** @import { Message, Messages } from "wasmill-openapi" */

/** The browser reads the file some time after the click. */
const KEEP_FILE_MS = 60_000;

let isSaving = false;
let failure = "";
addEventListener("hashchange", () => (failure = ""));

/** @param {string} name @param {string} text */
function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/jsonl" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_FILE_MS);
}

/** @param {string} subscription @param {Messages} page @param {Message[]} messages Neighbours on that page. */
async function save(subscription, { topic, partition }, messages) {
  if (isSaving) return;
  isSaving = true;
  failure = "";
  redraw();
  const from = messages[0].offset;
  const wanted = query({ topic, partition, from, limit: messages.length });
  try {
    const text = await requestText("GET", path`api/v1/subscriptions/${subscription}/messages.jsonl` + wanted);
    // The node gives the next message in place of one that retention has deleted.
    if (text && JSON.parse(text.split("\n", 1)[0]).offset === from)
      download(`${topic}-${partition}-${from}.jsonl`, text);
    else failure = `offset ${from} is no longer in the partition`;
  } catch (error) {
    failure = /** @type {Error} */ (error).message;
  }
  isSaving = false;
  redraw();
}

/** @param {string} text @param {string} subscription @param {Messages} page @param {Message[]} messages */
export function saveButton(text, subscription, page, messages) {
  return button(text, () => save(subscription, page, messages), {
    class: "small",
    title: "Uncut, as a file for wasmill test --input",
    "aria-disabled": String(isSaving),
  });
}

export const saveFailure = () => failure && notice("bad", "Nothing was saved.", `${capital(failure)}.`);
