// Asks for the token.

import { field } from "../dialogs/fields.js";
import { h } from "../lib/dom.js";
import { forget } from "../lib/feeds.js";
import { token } from "../lib/storage.js";
import { code, notice } from "../parts/widgets.js";

const entered = field("Token");

/** @param {string} value Empty to sign out. */
export function useToken(value) {
  token.set(value);
  entered.value = "";
  forget();
}

export function signInPage() {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    useToken(entered.value.trim());
  };
  const hint = [
    "The node's ",
    code("admin.token"),
    ", or its ",
    code("admin.read_token"),
    " to look only. It is kept until this tab closes.",
  ];
  const checks = { required: true, pattern: "\\s*[!-~]+\\s*", title: "A token is printable ASCII without spaces." };
  const form = h(
    "form.card.sign-in",
    { onsubmit },
    h("h1.brand", null, h("img", { src: "console/icon.svg", alt: "" }), "wasmill"),
    token.get() && notice("bad", "The token was refused."),
    entered.input({ type: "password", autocomplete: "current-password", autofocus: true, ...checks }, hint),
    h("button.primary", null, "Sign in"),
  );
  return h("main.alone", null, form);
}
