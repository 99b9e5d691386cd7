// The small pieces that every page is made of.

import { now } from "../lib/cluster.js";
import { h, inputOf } from "../lib/dom.js";
import { age, capital, dateAndTime } from "../lib/format.js";
import { href } from "../lib/route.js";

/** @import { Child, Props } from "../lib/dom.js" */
/** @import { Feed } from "../lib/feeds.js" */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */
/** @typedef {[page: string, text: string, item?: string]} Parent Where the link back goes. */

const TONES = Object.entries({
  good: ["running", "done", "loaded", "handled", "good", "promoted", "ready"],
  warn: [
    "retrying",
    "probing",
    "destination_down",
    "stopping",
    "expired",
    "rolled_back",
    "probation",
    "warn",
    "unknown",
    "waiting",
  ],
  bad: ["stuck", "unowned", "vanished", "failed", "refused", "error", "not_running", "failed_again"],
  info: [
    "paused",
    "quiet",
    "joining",
    "restoring",
    "loading",
    "requested",
    "accepted",
    "leader",
    "pending",
    "canary",
    "wanted",
  ],
});

/** @param {string} state @param {string} [text] */
export function badge(state, text = state.replace("_", " ")) {
  return h("span.badge", { class: TONES.find(([, states]) => states.includes(state))?.[0] ?? "plain" }, text);
}

/** @param {string} page @param {string} item @param {Child} [text] */
export const link = (page, item, text = item) => h("a", { href: href(page, item) }, text);
/** @param {Child[]} text */
export const muted = (...text) => h("span.muted", null, text);
/** @param {Child} text */
export const code = (text) => h("code", null, text);
/** @param {string} text @param {() => void} onclick @param {Props} [props] */
export const button = (text, onclick, props) => h("button", { type: "button", key: text, onclick, ...props }, text);
/** @param {Child[]} buttons */
export const actions = (...buttons) => h("div.actions", null, buttons);
/** @param {number} at */
export const ago = (at) => h("time", { title: dateAndTime(at) }, `${age(now() - at)} ago`);

/** @param {Child} title @param {Child} subtitle @param {Child} [tools] @param {Parent} [parent] */
export function heading(title, subtitle, tools, parent) {
  const back = parent && h("a.back", { href: href(parent[0], parent[2]) }, `← ${parent[1]}`);
  const text = h("div", null, back, h("h1", null, title), h("p.muted", null, subtitle));
  return h("header.heading", null, text, actions(tools));
}

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  const header = h("header", null, h("h2", null, title), actions(tools));
  return h("section.card", { key: title, "aria-label": title }, header, content);
}

/** @param {string} title @param {Child} [text] */
export const empty = (title, text) => h("div.empty", null, h("strong", null, title), text && h("p", null, text));

/** @param {Tone} tone @param {string} title @param {Child[]} text */
export function notice(tone, title, ...text) {
  return h(
    "div.notice",
    { class: tone, role: tone === "bad" ? "alert" : "status" },
    h("strong", null, title),
    " ",
    text,
  );
}

/** @param {Record<string, Child>} entries Those without a value are left out. */
export function facts(entries) {
  const shown = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    null,
    shown.map(([key, value]) => h("div", { key }, h("dt", null, key), h("dd", null, value))),
  );
}

/** @param {[label: string, value: Child, detail?: Child][]} figures */
export function tiles(...figures) {
  const tile = figures.map(([label, value, detail]) =>
    h("div.tile", null, h("span.muted", null, label), h("strong", null, value), h("small", null, detail)),
  );
  return h("div.tiles", null, tile);
}

/** @param {string} label @param {string[]} options @param {string} chosen @param {(option: string) => void} choose */
export function segments(label, options, chosen, choose) {
  const buttons = options.map((each) => button(each, () => choose(each), { "aria-pressed": String(each === chosen) }));
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

/** @param {[value: string, text: string][]} options @param {string} value @param {(value: string) => void} choose @param {Props} props */
export function select(options, value, choose, props) {
  const oninput = (/** @type {Event} */ event) => choose(inputOf(event).value);
  return h(
    "select",
    { value, oninput, ...props },
    options.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

/** A feed's loading, failed and stale states. @template T @param {Feed<T>} feed @param {string} what @param {(data: T) => Child} show */
export function loaded({ data, error, at }, what, show) {
  const why = `${capital(error?.message ?? "")}.`;
  if (data) return [error && notice("warn", `As of ${age(Date.now() - at)} ago.`, why), show(data)];
  return error ? notice("bad", `Cannot load ${what}.`, why) : h("p.loading", { role: "status" }, `Loading ${what}…`);
}

/** @param {string} kind @param {string} name @param {Parent} parent */
export function missing(kind, name, parent) {
  return [
    heading(name, "", null, parent),
    h("div.card", null, empty(`The cluster has no such ${kind}`, "It may have been removed.")),
  ];
}
