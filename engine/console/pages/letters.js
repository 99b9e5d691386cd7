// A subscription's dead letters, and one of them in full.

import { redrive } from "../dialogs/subscription.js";
import { letters as lettersFeed, mayCommand } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { dateAndTime, place, plural } from "../lib/format.js";
import { href, numberParam, param, setParams } from "../lib/route.js";
import { inline, valueViewer } from "../parts/payload.js";
import { pager } from "../parts/table.js";
import {
  ago,
  badge,
  button,
  card,
  code,
  empty,
  facts,
  heading,
  loaded,
  missing,
  muted,
  select,
} from "../parts/widgets.js";

/** @import { Letter, Letters, Status } from "wasmill-openapi" */

const PAGE_SIZE = 20;
/** The letter being read stays while newer ones push it off the page. @type {Letter | undefined} */
let reading;

// Only the address says which letter to open once it changes, as for another subscription.
addEventListener("hashchange", () => (reading = undefined));

/** @param {Letter} letter */
const idOf = (letter) => `${place(letter)}@${letter.offset}`;

/** @param {Letter} letter */
function letterCard(letter) {
  const { message, headers } = letter;
  const about = facts({
    Message: `${place(message)} at offset ${message.offset}`,
    Key: inline(letter.key),
    Failed: [letter.at != null && `${dateAndTime(letter.at)}, `, `after ${plural(message.attempts, "attempt")}`],
    Handler: code(message.handler),
    "Kept in": `${place(letter)} at offset ${letter.offset}`,
    Headers: headers.length > 0 && headers.map(([name, value]) => h("div", null, `${name}: `, inline(value))),
  });
  const error = h("pre.block.failure", { tabindex: 0, role: "group", "aria-label": "Error" }, message.error);
  return card(
    "Letter",
    badge(letter.redriven ? "redriven" : "waiting"),
    h("div.inset", null, error, about, valueViewer(letter.value)),
  );
}

/** @param {Letter} letter */
function entry(letter) {
  const { message, at, redriven } = letter;
  const onclick = () => {
    setParams({ letter: idOf(letter) });
    document.querySelector("[aria-label=Letter]")?.scrollIntoView({ block: "nearest" });
  };
  const top = h(
    "span.spread",
    null,
    h("strong", null, `${place(message)} at ${message.offset} `, redriven && badge("redriven")),
    at != null && muted(ago(at)),
  );
  return h(
    "button",
    { key: idOf(letter), type: "button", onclick, "aria-current": String(letter === reading) },
    top,
    h("small", null, message.error),
  );
}

/** @param {Letters} page @param {string} name @param {number} skip */
function browser({ letters: all, waiting }, name, skip) {
  const letters = all.slice(0, PAGE_SIZE);
  if (!letters.length && !skip)
    return h(
      "div.card",
      null,
      empty("No dead letters", `No message of ${name} is among the newest records of its dead-letter topic.`),
    );
  const wanted = param("letter") || (reading && idOf(reading));
  reading = wanted ? [...letters, reading].find((letter) => letter && idOf(letter) === wanted) : letters[0];
  const turn = (/** @type {number} */ by) => () => setParams({ skip: Math.max(0, skip + by * PAGE_SIZE) });
  return h(
    "div.split",
    null,
    card(
      "Newest first",
      muted(`${plural(waiting, "record")} not yet redriven`),
      letters.length ? h("div.letters", null, letters.map(entry)) : empty("No older letters"),
      pager(
        letters.length ? `${skip + 1}–${skip + letters.length}` : "",
        skip > 0 && turn(-1),
        all.length > PAGE_SIZE && turn(1),
      ),
    ),
    reading
      ? letterCard(reading)
      : card(
          "Letter",
          null,
          empty("That letter is not on this page", wanted && `Newer letters may have pushed ${wanted} to a later one.`),
        ),
  );
}

/** @param {Status} status @param {string} wanted */
export function lettersPage({ subscriptions }, wanted) {
  const able = subscriptions.filter((each) => each.dead_letter);
  const subscription = wanted ? subscriptions.find((each) => each.name === wanted) : able[0];
  if (wanted && !subscription) return missing("subscription", wanted, ["dead-letters", "Dead letters"]);
  if (!subscription?.dead_letter) {
    const help = [
      "With ",
      code("dead_letter"),
      " in a subscription's config, the messages that it gives up on are kept.",
    ];
    const title = wanted ? `${wanted} has no dead-letter topic` : "No subscription has a dead-letter topic";
    return [heading("Dead letters", ""), h("div.card", null, empty(title, help))];
  }
  const { name } = subscription;
  // A shared link must name the subscription, whichever comes first by then.
  if (!wanted) location.replace(href("dead-letters", name));
  const skip = numberParam("skip");
  const feed = lettersFeed(name, skip, PAGE_SIZE + 1);
  const choose = (/** @type {string} */ name) => location.assign(href("dead-letters", name));
  return [
    heading("Dead letters", `The messages that ${name} gave up on, kept in ${subscription.dead_letter}.`, [
      select(
        able.map(({ name }) => [name, name]),
        name,
        choose,
        { "aria-label": "Subscription" },
      ),
      mayCommand() && button("Redrive", () => redrive(name), { class: "primary", disabled: !feed.data?.waiting }),
    ]),
    loaded(feed, "the dead letters", (page) => browser(page, name, skip)),
  ];
}
