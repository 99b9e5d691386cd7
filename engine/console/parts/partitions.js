// The table of partitions, with their actions.

import { pause, resume, skip } from "../dialogs/partition.js";
import { seek } from "../dialogs/seek.js";
import { forget } from "../dialogs/subscription.js";
import { STATES, isTimer, mayCommand, now } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { NONE, age, capital, count, offset, place, plural, rate } from "../lib/format.js";
import { href, param, setParams } from "../lib/route.js";
import { LAG_COLUMNS } from "./lag.js";
import { tableCard } from "./table.js";
import { actions, badge, button, empty, link, muted, select } from "./widgets.js";

/** @import { PartitionRow } from "../lib/cluster.js" */
/** @import { Restoring, Subscription, Trouble } from "wasmill-openapi" */

/** @param {{ offset: number }} failure */
export const subjectOf = (failure) => (isTimer(failure) ? "Timer" : `Offset ${failure.offset}`);

/** A restore that fails has an offset too, but no message is to blame. @param {Trouble} trouble @param {PartitionRow} row */
const isAboutMessage = (trouble, row) => !row.restoring && !isTimer(trouble);

/** @param {Trouble} trouble @param {PartitionRow} [row] With it, the line links to the message. */
export function troubleLine(trouble, row) {
  const { offset, key, attempt, error } = trouble;
  const subject = row?.restoring ? "It cannot be restored" : subjectOf(trouble);
  const which = [subject, key != null && `key ${key}`, attempt != null && `attempt ${attempt}`];
  const address =
    row &&
    isAboutMessage(trouble, row) &&
    href("messages", row.subscription, { topic: row.topic, partition: String(row.partition), from: String(offset) });
  return h(
    "div.trouble",
    null,
    muted(which.filter(Boolean).join(" · ")),
    address && [" · ", h("a", { href: address }, "Show the message")],
    h("pre", null, error),
  );
}

/** @param {PartitionRow} row */
function offsetToSkip(row) {
  if (row.trouble) return isAboutMessage(row.trouble, row) ? row.trouble.offset : null;
  const isStill = row.paused || (row.in_flight > 0 && row.rate === 0);
  return isStill && row.lag && !row.restoring ? row.offset : null;
}

/** @param {PartitionRow} row */
export function partitionActions(row) {
  const scope = { subscription: row.subscription, topic: row.topic, partition: row.partition };
  const small = { class: "small" };
  const skipped = offsetToSkip(row);
  return actions(
    skipped != null && button("Skip", () => skip(scope, skipped), small),
    row.paused ? button("Resume", () => resume(scope), small) : button("Pause", () => pause(scope), small),
    button("Change offset", () => seek(scope), small),
  );
}

/** @param {Subscription} subscription @param {string} [size] */
export function subscriptionActions({ name, nodes }, size = "") {
  const scope = { subscription: name };
  return actions(
    button("Pause", () => pause(scope), { class: size }),
    button("Resume", () => resume(scope), { class: size }),
    button("Change offset", () => seek(scope), { class: size }),
    !nodes.length && button("Forget", () => forget(name), { class: `${size} risky` }),
  );
}

/** @param {Restoring} restoring */
function restoreLine({ remaining, total }) {
  if (!total) return h("p.muted", null, "Waiting for its stores or tables.");
  const done = Math.max(0, total - remaining);
  return h(
    "div.progress",
    null,
    muted(`Restored ${count(done)} of ${plural(total, "changelog offset")}`),
    h("progress", { "aria-label": "Restored", max: total, value: done }),
  );
}

/** @param {PartitionRow} row */
function detail(row) {
  if (row.trouble) return troubleLine(row.trouble, row);
  return row.restoring && restoreLine(row.restoring);
}

/** @param {PartitionRow} row */
function state({ state, paused, paused_until: until }) {
  return [
    badge(state),
    paused && state !== "paused" && badge("paused"),
    until != null && h("small", null, `${age(until - now())} left`),
  ];
}

/** @param {PartitionRow[]} all @param {{ without?: "Subscription" | "Owner", none: string }} options */
export function partitionsCard(all, { without, none }) {
  const wanted = param("state");
  /** @type {[string, string][]} */
  const options = STATES.map((state) => ({ state, amount: all.filter((row) => row.state === state).length }))
    .filter(({ state, amount }) => amount || state === wanted)
    .map(({ state, amount }) => [state, `${capital(state)} (${count(amount)})`]);
  const choose = (/** @type {string} */ state) => setParams({ state, "p.page": 0 });
  return tableCard(
    "Partitions",
    {
      id: "p",
      rows: wanted ? all.filter((row) => row.state === wanted) : all,
      key: (row) => `${row.subscription} ${place(row)}`,
      text: (row) => `${row.subscription} ${place(row)} ${row.owner ?? ""} ${row.state} ${row.trouble?.error ?? ""}`,
      detail,
      none: all.length ? empty(`No partition is ${wanted}`) : empty("No partitions", none),
      sort: "State",
      columns: [
        { name: "Partition", kind: "wide", cell: (row) => h("strong", null, place(row)), sort: place },
        without !== "Subscription" && {
          name: "Subscription",
          cell: (row) => link("health", row.subscription),
          sort: (row) => row.subscription,
        },
        { name: "State", cell: state, sort: (row) => STATES.indexOf(row.state) },
        without !== "Owner" && {
          name: "Owner",
          cell: (row) => (row.owner ? link("controls", row.owner) : NONE),
          sort: (row) => row.owner,
        },
        { name: "Committed", kind: "number", cell: (row) => offset(row.committed), sort: (row) => row.committed },
        { name: "Offset", kind: "number", cell: (row) => offset(row.offset), sort: (row) => row.offset },
        { name: "End", kind: "number", cell: (row) => offset(row.end), sort: (row) => row.end },
        ...LAG_COLUMNS,
        { name: "Rate", kind: "number", cell: (row) => rate(row.rate), sort: (row) => row.rate },
        mayCommand() && { name: "Actions", kind: "tools", cell: partitionActions },
      ],
    },
    select([["", `Every state (${count(all.length)})`], ...options], wanted, choose, {
      "aria-label": "Show only one state",
    }),
  );
}
