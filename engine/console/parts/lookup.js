// One key's values and timers. The node reads whole changelogs for it, so it is asked only on a submit, and is no feed.

import { field } from "../dialogs/fields.js";
import { path, query, request } from "../lib/api.js";
import { session } from "../lib/cluster.js";
import { h, redraw } from "../lib/dom.js";
import { NONE, bytes, capital, count, dateAndTime } from "../lib/format.js";
import { setParams } from "../lib/route.js";
import { token } from "../lib/storage.js";
import { forbidden, inline, valueViewer } from "./payload.js";
import { tableCard } from "./table.js";
import { ago, button, card, code, empty, muted, notice } from "./widgets.js";

/** @import { ApiError } from "../lib/api.js" */
/** @import { Bytes, KeyState, StoredValue, Subscription } from "wasmill-openapi" */
/** @typedef {{ key: string, base64: boolean, partition: string | null }} Wanted */
/**
 * It is under way until it has `data` or an `error`.
 * @typedef {{ wanted: Wanted, at: number, data?: KeyState, error?: ApiError, open?: StoredValue }} Lookup
 */

const TITLE = "Look up a key";
const PAGE_SIZE = 20;
/** A multiple of 4, so that the start of a base64 text is one too. */
const EXCERPT_CHARACTERS = 120;

const [key, encoding, partition] = [field("Key"), field("Given as", "text"), field("Partition")];
/** The latest. The answer to an earlier one changes nothing on the screen. @type {Lookup | undefined} */
let lookup;
/** The subscription and the token that the form and the lookup belong to. */
let shownFor = "";

/** @param {string} name */
async function lookUp(name) {
  const base64 = encoding.value === "base64";
  const wanted = { key: base64 ? key.value.trim() : key.value, base64, partition: partition.value || null };
  const isUnderWay = lookup && !lookup.data && !lookup.error;
  if (isUnderWay && query(wanted) === query(lookup?.wanted ?? {})) return;
  /** @type {Lookup} */
  const own = { wanted, at: Date.now() };
  lookup = own;
  setParams({ "values.page": 0, "timers.page": 0 });
  try {
    own.data = /** @type {KeyState} */ (await request("GET", path`api/v1/subscriptions/${name}/state` + query(wanted)));
  } catch (error) {
    own.error = /** @type {ApiError} */ (error);
  }
  redraw();
}

/** @param {Subscription} subscription */
function form({ name, partitions }) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    lookUp(name);
  };
  /** @type {[string, string][]} */
  const numbers = partitions.map((each) => [String(each.partition), String(each.partition)]);
  return h(
    "form.toolbar",
    { onsubmit },
    key.input({ type: "text", required: true, spellcheck: false }),
    encoding.select([
      ["text", "Text"],
      ["base64", "Base64"],
    ]),
    partition.select([["", "All partitions"], ...numbers]),
    h("div.actions", null, h("button", null, "Look up")),
  );
}

/** @param {Lookup} lookup */
function outcome({ wanted, at, data, error }) {
  if (error) return h("div.inset", null, notice("bad", "Cannot look up the key.", `${capital(error.message)}.`));
  if (!data) return h("p.loading", { role: "status" }, "Reading the changelogs…");
  const subject = [
    code(wanted.key),
    wanted.base64 && " (base64)",
    wanted.partition == null ? " in any partition" : ` in partition ${wanted.partition}`,
    `, as of ${dateAndTime(at)}.`,
  ];
  const isEmpty = !data.values.length && !data.timers.length;
  return h(
    "div.inset.found",
    { role: "status" },
    isEmpty
      ? empty("No values and no timers", ["Nothing is committed for ", subject])
      : h("p.muted", null, "Below is what is committed for ", subject),
  );
}

/** @param {Bytes} value */
const excerpt = ({ text, base64, size }) =>
  inline({
    text: text && text.slice(0, EXCERPT_CHARACTERS),
    base64: base64 && base64.slice(0, EXCERPT_CHARACTERS),
    size,
  });

/** @param {KeyState} state @param {Lookup} lookup */
function valuesCard({ values, truncated }, lookup) {
  /** @param {StoredValue} row */
  const toggle = (row) => {
    const isOpen = row === lookup.open;
    const onclick = () => {
      lookup.open = isOpen ? undefined : row;
      redraw();
    };
    return button(isOpen ? "Hide" : "Show", onclick, {
      key: "toggle",
      class: "small",
      "aria-expanded": String(isOpen),
    });
  };
  return tableCard(
    "Values",
    {
      id: "values",
      rows: values,
      key: (row) => JSON.stringify([row.store, row.partition, row.name]),
      detail: (row) => row === lookup.open && h("div.answer", null, valueViewer(row.value, "")),
      none: empty("No values"),
      pageSize: PAGE_SIZE,
      columns: [
        { name: "Store", cell: (row) => row.store, sort: (row) => row.store },
        { name: "Name", kind: "wide", cell: (row) => code(row.name), sort: (row) => row.name },
        { name: "Value", kind: "wide", cell: (row) => excerpt(row.value) },
        { name: "Size", kind: "number", cell: (row) => bytes(row.value.size), sort: (row) => row.value.size },
        { name: "Partition", kind: "number", cell: (row) => row.partition, sort: (row) => row.partition },
        {
          name: "Written",
          kind: "number",
          cell: ({ written_at: at }) => (at == null ? NONE : ago(at)),
          sort: (row) => row.written_at,
        },
        { name: "Actions", kind: "tools", cell: toggle },
      ],
    },
    null,
    truncated && h("footer.pager", null, muted(`The key has more values than these ${count(values.length)}.`)),
  );
}

/** @param {KeyState} state */
function timersCard({ timers }) {
  return tableCard("Timers", {
    id: "timers",
    rows: timers,
    key: (row) => JSON.stringify([row.partition, row.step, row.name]),
    none: empty("No timers"),
    sort: "Due",
    pageSize: PAGE_SIZE,
    columns: [
      { name: "Name", kind: "wide", cell: (row) => code(row.name), sort: (row) => row.name },
      timers.some((row) => row.step != null) && {
        name: "Step",
        cell: (row) => row.step ?? NONE,
        sort: (row) => row.step,
      },
      { name: "Clock", cell: (row) => capital(row.clock), sort: (row) => row.clock },
      { name: "Due", kind: "wide", cell: (row) => dateAndTime(row.at), sort: (row) => row.at },
      { name: "Partition", kind: "number", cell: (row) => row.partition, sort: (row) => row.partition },
    ],
  });
}

/** @param {Subscription} subscription */
export function lookupCards(subscription) {
  if (!subscription.stores.length) return null;
  const viewer = JSON.stringify([subscription.name, token.get()]);
  if (shownFor !== viewer) {
    shownFor = viewer;
    lookup = undefined;
    key.value = "";
    partition.value = "";
  }
  if (!session().data?.messages) return card(TITLE, null, forbidden("stored values"));
  const data = lookup?.data;
  const hasFound = data && data.values.length + data.timers.length > 0;
  return [
    card(TITLE, null, form(subscription), lookup && outcome(lookup)),
    lookup && hasFound && [valuesCard(data, lookup), timersCard(data)],
  ];
}
