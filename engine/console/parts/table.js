// A table with search, sorting and pages. Only one page is ever in the document, whatever the cluster's size.

import { h, inputOf } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { numberParam, param, setParams } from "../lib/route.js";
import { actions, button, card, empty, muted } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/**
 * @template T
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: T) => Child} cell
 * @property {(row: T) => string | number | null | undefined} [sort]
 * @property {"number" | "wide" | "tools" | "pick"} [kind] Numbers sort the largest first.
 * @property {Child} [header] In place of the name.
 */
/**
 * @template T
 * @typedef {object} Table
 * @property {string} id Its prefix in the address.
 * @property {T[]} rows
 * @property {(Column<T> | false)[]} columns
 * @property {(row: T) => string} key
 * @property {Child} none What to show without rows.
 * @property {(row: T) => string} [text] What a search looks through.
 * @property {(row: T) => Child} [detail] A line below the row.
 * @property {string} [sort] The column to sort by at first.
 * @property {number} [pageSize]
 */

const collator = new Intl.Collator("en", { numeric: true });

/** The rows that the table's search leaves. @template T @param {Pick<Table<T>, "id" | "rows" | "text">} table */
export function matching({ id, rows, text }) {
  const words = param(`${id}.q`).toLowerCase().split(/\s+/).filter(Boolean);
  if (!text || !words.length) return rows;
  return rows.filter((row) => {
    const all = text(row).toLowerCase();
    return words.every((word) => all.includes(word));
  });
}

/** @template T @param {T[]} rows @param {Column<T>["sort"]} read @param {number} sign */
function sorted(rows, read, sign) {
  if (!read) return rows;
  const pairs = rows.map((row) => ({ row, value: read(row) }));
  pairs.sort(({ value: a }, { value: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)));
  });
  return pairs.map((pair) => pair.row);
}

/** By table. @type {Map<string, { order: string, keys: string[] }>} */
const lastShown = new Map();

/**
 * Rows do not swap places under the pointer, where a click would hit the wrong one.
 * @template T @param {string} id @param {string} order @param {T[]} rows @param {(row: T) => string} key
 */
function steadied(id, order, rows, key) {
  const last = lastShown.get(id);
  const isHeld = matchMedia("(hover)").matches && document.querySelector(`table[data-id="${id}"] tbody:hover`);
  if (isHeld && last?.order === order && rows.every((row) => last.keys.includes(key(row)))) {
    return rows.toSorted((a, b) => last.keys.indexOf(key(a)) - last.keys.indexOf(key(b)));
  }
  lastShown.set(id, { order, keys: rows.map(key) });
  return rows;
}

/** Free text in a cell: its first lines, and all of it as a tooltip. @param {string} text */
export const cut = (text) => h("div.cut", { title: text }, text);

/** @param {string} text @param {(() => void) | false} back @param {(() => void) | false} forward */
export function pager(text, back, forward) {
  /** @param {string} name @param {(() => void) | false} go */
  const step = (name, go) => button(name, go || (() => {}), { class: "small", "aria-disabled": String(!go) });
  return (
    (back || forward) && h("footer.pager", null, muted(text), actions(step("Previous", back), step("Next", forward)))
  );
}

/** @template T @param {Table<T>} spec @returns {Child} */
export function table(spec) {
  const { id, key, detail, pageSize = 50 } = spec;
  const [columns, rows] = [spec.columns.filter((column) => column !== false), matching(spec)];
  if (!spec.rows.length) return spec.none;
  if (!rows.length) return empty("Nothing matches the search");

  const order = param(`${id}.sort`) || spec.sort || "";
  const [by, sign] = [columns.find(({ name }) => name === order.replace(/^-/, "")), order.startsWith("-") ? -1 : 1];
  const page = Math.min(numberParam(`${id}.page`), Math.ceil(rows.length / pageSize) - 1);
  const shown = steadied(id, order, sorted(rows, by?.sort, sign).slice(page * pageSize, (page + 1) * pageSize), key);

  const headers = columns.map((column) => {
    const { name, kind } = column;
    const descends = column === by ? sign > 0 : kind === "number";
    const sort = () => setParams({ [`${id}.sort`]: descends ? `-${name}` : name, [`${id}.page`]: 0 });
    const direction = column === by ? (sign > 0 ? "ascending" : "descending") : null;
    const label = column.sort ? button(name, sort) : h("span", { class: kind === "tools" && "unseen" }, name);
    return h("th", { key: name, scope: "col", class: kind, "aria-sort": direction }, column.header ?? label);
  });
  const bodies = shown.map((row) => {
    const cells = columns.map(({ name, kind, cell }) =>
      h("td", { key: name, class: kind, "data-label": name }, kind ? cell(row) : h("div.capped", null, cell(row))),
    );
    const more = detail?.(row);
    const below = more && h("tr.detail", null, h("td", { colspan: columns.length }, more));
    return h("tbody", { key: key(row) }, h("tr", null, cells), below);
  });
  const turn = (/** @type {number} */ by) => () => setParams({ [`${id}.page`]: page + by });
  const last = page * pageSize + shown.length;
  return [
    h("div.scroll", null, h("table", { "data-id": id }, h("thead", null, h("tr", null, headers)), bodies)),
    pager(
      `${count(page * pageSize + 1)}–${count(last)} of ${count(rows.length)}`,
      page > 0 && turn(-1),
      last < rows.length && turn(1),
    ),
  ];
}

/** A table in a card, with its search box. @template T @param {string} title @param {Table<T>} spec @param {Child} [tools] @param {Child} [footer] */
export function tableCard(title, spec, tools, footer) {
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": `Search ${title.toLowerCase()}`,
    value: param(`${spec.id}.q`),
    oninput: (/** @type {Event} */ event) =>
      setParams({ [`${spec.id}.q`]: inputOf(event).value, [`${spec.id}.page`]: 0 }),
  });
  return card(
    title,
    [tools, spec.text && (spec.rows.length > 0 || param(`${spec.id}.q`)) && search],
    table(spec),
    footer,
  );
}
