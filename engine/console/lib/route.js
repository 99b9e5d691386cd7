// The address, `#/PAGE/ITEM?QUERY`. Searching, sorting and paging live in it, so a link shows the same view.

import { redraw } from "./dom.js";

function parse() {
  const [, page = "", item = "", query] = /^#\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // This decoding, unlike decodeURIComponent, accepts a mangled link.
  const name = new URLSearchParams(`name=${item.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
  return { page, item: name, query: new URLSearchParams(query) };
}

export let route = parse();

addEventListener("hashchange", () => {
  route = parse();
  redraw();
});

/** @param {string} page @param {string} [item] @param {Record<string, string> | URLSearchParams} [query] */
export function href(page, item = "", query = {}) {
  const search = String(new URLSearchParams(query));
  return `#/${page}${item && `/${encodeURIComponent(item)}`}${search && `?${search}`}`;
}

/** The present address with other parameters. Null removes one. @param {Record<string, string | null>} changes */
export function hrefWith(changes) {
  const query = new URLSearchParams(route.query);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null) query.delete(name);
    else query.set(name, value);
  }
  return href(route.page, route.item, query);
}

/** @param {string} name */
export const param = (name) => route.query.get(name) ?? "";
/** @param {string} name @returns {number} 0 unless it is a whole number. */
export const numberParam = (name) => (/^\d{1,9}$/.test(param(name)) ? Number(param(name)) : 0);

/** Adds no entry to the browser's history. An empty value is removed. @param {Record<string, string | number>} changes */
export function setParams(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) route.query.set(name, String(value));
    else route.query.delete(name);
  }
  redraw();
  history.replaceState(null, "", href(route.page, route.item, route.query));
}
