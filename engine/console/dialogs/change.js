// The dialog for a change that is no command: it is one request, and closes once that has worked.

import { refresh } from "../lib/feeds.js";
import { confirmation, explain } from "./confirmation.js";
import { closeDialog, openDialog } from "./dialog.js";

/** @import { Form } from "./confirmation.js" */

/**
 * @param {string} title
 * @param {string} page The one that shows the result.
 * @param {() => Form & { write: () => Promise<unknown> }} propose Called at each redraw.
 */
export function changeDialog(title, page, propose) {
  let isDone = false;
  async function send() {
    try {
      await propose().write();
      isDone = true;
    } catch (error) {
      return explain(error, page);
    } finally {
      refresh();
    }
  }
  const form = confirmation({ noun: "change", page, send });
  openDialog(() => {
    // Closing from here cannot hit a dialog that was opened while the request was under way.
    if (isDone) queueMicrotask(closeDialog);
    return form(title, propose());
  });
}
