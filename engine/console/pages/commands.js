// The command history, or one command from its request to its results.

import { command as commandFeed, history, session } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { NONE, dateAndTime, duration, place, some } from "../lib/format.js";
import { href, param } from "../lib/route.js";
import { answers, describe } from "../parts/outcome.js";
import { cut, tableCard } from "../parts/table.js";
import { actions, ago, badge, card, code, empty, facts, heading, link, loaded, muted } from "../parts/widgets.js";

/** @import { Answer, Command, History, Status } from "wasmill-openapi" */

/** @param {Command} command */
function commandPage(command) {
  const { id, at, expires_at: expiry, who, why, action, targets, partitions } = command.request;
  const request = facts({
    Sent: [dateAndTime(at), " ", muted("(", ago(at), ")")],
    By: who,
    Reason: why,
    To: some(targets.map((target) => target.node)) || "no node",
    Partitions: some(partitions.map((each) => place(each) + (each.offset == null ? "" : ` → ${each.offset}`))),
    "Expires after": duration(expiry - at),
    Action: code(JSON.stringify(action)),
  });
  return [
    heading([describe(action), " ", badge(command.state)], `Command ${id}`, null, ["commands", "Commands"]),
    card("Request", null, h("div.inset", null, request)),
    card("Acceptances and results", null, h("div.inset", null, answers(command))),
  ];
}

/** @param {Command} command */
function summary({ note, results, partitions }) {
  const byPartition = partitions.map(({ effect, message }) => ({ failed: effect !== "done", message }));
  const outcomes = [...results, ...byPartition].filter((each) => each.message);
  const failures = outcomes.filter((each) => each.failed);
  return note || some([...new Set((failures.length ? failures : outcomes).map((each) => each.message))]);
}

/** @param {History} page */
function historyCard({ commands, next }) {
  /** @param {Command} command @param {Answer[]} answers */
  const share = ({ request }, answers) => `${answers.length} of ${request.targets.length}`;
  const took = (/** @type {Command} */ { request, results }) =>
    results.length ? Math.max(...results.map(({ at }) => at)) - request.at : null;
  const newest = param("before") && h("a", { href: href("commands") }, "Newest");
  const older = next != null && h("a", { href: href("commands", "", { before: String(next) }) }, "Older");
  return tableCard(
    "History",
    {
      id: "c",
      rows: commands,
      key: (each) => each.request.id,
      text: (each) =>
        `${describe(each.request.action)} ${each.request.action.kind} ${each.state} ${each.request.who} ${each.request.why} ${summary(each)}`,
      none: empty("No commands", "Those sent from the console, the CLI and the API all appear here."),
      columns: [
        {
          name: "Command",
          kind: "wide",
          cell: (each) => [
            h("strong", null, link("commands", each.request.id, describe(each.request.action))),
            h("small", null, summary(each)),
          ],
          sort: (each) => describe(each.request.action),
        },
        { name: "State", cell: (each) => badge(each.state), sort: (each) => each.state },
        { name: "By", cell: ({ request }) => cut(request.who), sort: (each) => each.request.who },
        { name: "Reason", cell: ({ request }) => (request.why ? cut(request.why) : NONE) },
        { name: "Accepted", kind: "number", cell: (each) => share(each, each.acceptances) },
        { name: "Results", kind: "number", cell: (each) => share(each, each.results) },
        { name: "Took", kind: "number", cell: (each) => duration(took(each)), sort: took },
        { name: "Sent", kind: "number", cell: (each) => ago(each.request.at), sort: (each) => each.serial },
      ],
    },
    null,
    (newest || older) && h("footer.pager", null, muted("Search and sorting cover this page."), actions(newest, older)),
  );
}

/** @param {Status} _status @param {string} id */
export function commandsPage(_status, id) {
  const title = heading("Commands", "Who sent each command, and its result.");
  if (!session().data?.commanding)
    return [
      title,
      h("div.card", null, empty("This node reads no commands", "Open the console of a node that has commanding on.")),
    ];
  if (!id) return [title, loaded(history(param("before")), "the history", historyCard)];
  const feed = commandFeed(id);
  return [
    !feed.data && heading("Command", id, null, ["commands", "Commands"]),
    loaded(feed, "the command", commandPage),
  ];
}
