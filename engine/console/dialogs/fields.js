// Form fields. Each holds its own value. The browser checks it against the given attributes,
// and the field then says what is wrong until that is fixed.

import { h, inputOf, redraw } from "../lib/dom.js";
import { select } from "../parts/widgets.js";

/** @import { Child, Props } from "../lib/dom.js" */

let fields = 0;

/** What is wrong with its value, or "" if nothing is. @param {HTMLInputElement} input */
function problemOf({ type, min, max, title, validity, validationMessage }) {
  if (validity.valid) return "";
  if (type === "number") {
    const hasLimit = validity.rangeOverflow || Number(max) < Number.MAX_SAFE_INTEGER;
    return `Enter a whole number ${hasLimit ? `from ${min} to ${max}` : `of ${min} or more`}.`;
  }
  if (type === "datetime-local") return "Enter a full date and time.";
  if (validity.valueMissing) return "This cannot be empty.";
  return validity.patternMismatch ? title : validationMessage;
}

/** Unfolds what hides an invalid input, and focuses it if it is its form's first. @param {HTMLInputElement} input */
function reveal(input) {
  input.closest("details")?.setAttribute("open", "");
  if (input.form?.querySelector(":invalid") === input) input.focus();
}

/** @param {string} label @param {string} [initial] */
export function field(label, initial = "") {
  const id = `field-${fields++}`;
  let problem = "";
  /** @param {string} value */
  const set = (value) => {
    self.value = value;
    redraw();
  };
  /** @param {Event} event */
  const oninput = (event) => {
    if (problem) problem = problemOf(inputOf(event));
    set(inputOf(event).value);
  };
  /** @param {Event} event */
  const oninvalid = (event) => {
    // The browser's own bubble soon fades, and does not show at all for a field that is folded away.
    event.preventDefault();
    problem = problemOf(inputOf(event));
    reveal(inputOf(event));
    redraw();
  };
  /** @param {Child} control @param {Child} hint */
  const labelled = (control, hint) =>
    h(
      "div.field",
      { key: id },
      h("label", { for: id }, label),
      control,
      problem && h("small.failure", { id: `${id}-problem`, role: "alert" }, problem),
      h("small", { id: `${id}-hint` }, hint),
    );
  const common = { id, "aria-describedby": `${id}-problem ${id}-hint` };
  const self = {
    value: initial,
    /** @param {Props} [props] With a `pattern`, `title` is what a mismatch says. @param {Child} [hint] */
    input(props, hint) {
      const state = { value: self.value, "aria-invalid": String(Boolean(problem)), oninput, oninvalid };
      return labelled(h("input", { ...common, autocomplete: "off", ...props, ...state }), hint);
    },
    /** @param {[string, string][]} options @param {Child} [hint] */
    select: (options, hint) => labelled(select(options, self.value, set, common), hint),
  };
  return self;
}

/** @param {string} label @param {string} hint */
export function option(label, hint) {
  /** @param {Event} event */
  const oninput = (event) => {
    self.checked = inputOf(event).checked;
    redraw();
  };
  const self = {
    checked: false,
    box: () =>
      h(
        "label.option",
        null,
        h("input", { type: "checkbox", checked: self.checked, oninput }),
        label,
        h("small", null, hint),
      ),
  };
  return self;
}

/** @param {Child[]} fields */
export const row = (...fields) => h("div.row", null, fields);
