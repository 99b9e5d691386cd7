// The destinations that are down: a few lines for the overview, and a table for the subscription's page.

import { andMore, downDestinations } from "../lib/destinations.js";
import { h } from "../lib/dom.js";
import { some } from "../lib/format.js";
import { tableCard } from "./table.js";
import { ago, code, muted } from "./widgets.js";

/** @import { Outages } from "../lib/destinations.js" */
/** @import { Subscription } from "wasmill-openapi" */

const LINES = 3;

/** @param {Outages} outages */
export function outageLines(outages) {
  const shown = outages.listed.slice(0, LINES);
  const more = andMore(outages, shown.length);
  const lines = shown.map(({ destination, since, error }) =>
    h("p", { key: destination }, code(destination), muted(" went down ", ago(since), ": "), error),
  );
  return h("div.trouble", null, lines, more && h("p.muted", null, more));
}

/** @param {Subscription} subscription */
export function destinationsCard(subscription) {
  const outages = downDestinations(subscription);
  if (!outages.total) return null;
  const more = andMore(outages, outages.listed.length);
  return tableCard(
    "Destinations that are down",
    {
      id: "d",
      rows: outages.listed,
      key: (row) => row.destination,
      text: (row) => `${row.destination} ${row.error} ${row.nodes.join(" ")}`,
      none: null,
      sort: "Since",
      pageSize: 20,
      columns: [
        { name: "Destination", kind: "wide", cell: (row) => code(row.destination), sort: (row) => row.destination },
        { name: "Since", cell: (row) => ago(row.since), sort: (row) => row.since },
        { name: "Nodes", cell: (row) => some(row.nodes) },
        { name: "Error", kind: "wide", cell: (row) => row.error, sort: (row) => row.error },
      ],
    },
    null,
    more && h("footer.pager", null, muted(`${more}. Each node lists only its first 20.`)),
  );
}
