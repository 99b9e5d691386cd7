// The letters by the first line of their error.

import { lettersDialog } from "../../dialogs/letters.js";
import { canRedrive, mayCommand } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { NONE, count, plural } from "../../lib/format.js";
import { tableCard } from "../../parts/table.js";
import { actions, ago, button, muted } from "../../parts/widgets.js";
import { LETTER_STATES, filterHref, selection, stateName } from "./filter.js";

/** @import { Column } from "../../parts/table.js" */
/** @import { Group, Letters } from "wasmill-openapi" */

/** @param {string} error */
const nameOf = (error) => error || "(no text)";

/** @param {Letters} listing @param {string} subscription */
export function groupsCard({ groups, more_groups: more, command }, subscription) {
  const present = selection();
  /** @param {Group} group */
  const groupLink = ({ error }) =>
    h("a", { href: filterHref({ group: error }), "aria-current": String(error === present.group) }, nameOf(error));
  /** @param {Group} group */
  const tools = ({ error, counts }) => {
    const chosen = { ...present, group: error };
    const disabled = !counts.waiting || command != null;
    return actions(
      canRedrive(subscription) &&
        button("Redrive", () => lettersDialog("redrive", subscription, chosen), { class: "small", disabled }),
      button("Discard", () => lettersDialog("discard", subscription, chosen), { class: "small risky", disabled }),
    );
  };
  /** @type {Column<Group>[]} */
  const counts = LETTER_STATES.map((state) => ({
    name: stateName(state),
    kind: "number",
    cell: (group) => count(group.counts[state]),
    sort: (group) => group.counts[state],
  }));
  return tableCard(
    "By error",
    {
      id: "g",
      rows: groups,
      key: (group) => group.error,
      none: null,
      pageSize: 5,
      columns: [
        { name: "First line", kind: "wide", cell: groupLink, sort: (group) => group.error },
        ...counts,
        {
          name: "Last",
          kind: "number",
          cell: ({ last_at: at }) => (at == null ? NONE : ago(at)),
          sort: (group) => group.last_at,
        },
        mayCommand() && { name: "Actions", kind: "tools", cell: tools },
      ],
    },
    present.group != null && [
      muted(`Showing only “${nameOf(present.group)}”`),
      h("a", { href: filterHref({ group: null }) }, "Show every group"),
    ],
    more > 0 && h("footer.pager.muted", null, `${plural(more, "smaller group")} not listed. A filter finds them.`),
  );
}
