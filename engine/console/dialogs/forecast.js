// Where subscriptions will run after a change, as the cluster's balancer foresees it.

import { forecast } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { capital, count, some } from "../lib/format.js";
import { muted, notice } from "../parts/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Change, Move } from "wasmill-openapi" */

const MAX_MOVES = 20;

/** @param {Move} move @param {Change} change */
function moveLine({ name, before, after, constraint }, change) {
  const [from, to] = [before, after].map((nodes) => some(nodes) || "no node");
  const changed = change.constraints?.map((each) => each.name) ?? [];
  const isOverruled = changed.length > 0 && constraint != null && !changed.includes(constraint);
  return h(
    "li",
    { key: name },
    h("strong", null, name),
    String(before) === String(after) ? ` stays on ${to}` : ` will run on ${to}, in place of ${from}`,
    isOverruled && muted(` (the constraint on ${constraint} applies)`),
  );
}

/** @param {Move[]} moves @param {Change} change */
function movesView(moves, change) {
  if (!moves.length) return h("p", null, "No subscription moves.");
  const stranded = moves.filter((move) => !move.after.length).map((move) => move.name);
  const placed = moves.filter((move) => move.after.length);
  return [
    stranded.length > 0 &&
      notice("bad", `Nothing will run ${some(stranded)}.`, "Consumer lag grows until a node can take the work."),
    placed.length > 0 &&
      h(
        "ul",
        null,
        placed.slice(0, MAX_MOVES).map((move) => moveLine(move, change)),
        placed.length > MAX_MOVES && h("li", null, `and ${count(placed.length - MAX_MOVES)} more`),
      ),
  ];
}

/** @param {Change} change @returns {{ view: Child, isPending: boolean }} */
export function forecastOf(change) {
  const { data, error } = forecast(change);
  const isPending = !data && !error;
  const content = [
    isPending && h("p.muted", null, "Asking for a forecast…"),
    error
      ? notice("warn", "There is no forecast.", `${capital(error.message)}.`)
      : data && movesView(data.subscriptions, change),
  ];
  return { view: h("div.forecast", { role: "group", "aria-label": "Forecast" }, content), isPending };
}
