// A subscription's dead letters: the filter, the groups, a page of letters and the open one.

import { lettersDialog } from "../../dialogs/letters.js";
import {
  canRedrive,
  command as commandFeed,
  hasEnded,
  letters as lettersFeed,
  mayCommand,
  session,
} from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { refresh } from "../../lib/feeds.js";
import { href, numberParam, route } from "../../lib/route.js";
import { describe } from "../../parts/outcome.js";
import { letterProgress } from "../../parts/progress.js";
import { subscriptionChoice } from "../../parts/subscriptions.js";
import { actions, button, card, code, empty, heading, link, loaded, missing, notice } from "../../parts/widgets.js";
import { chosenState, filterForm, isFiltered, selection, stateChoice } from "./filter.js";
import { groupsCard } from "./groups.js";
import { openLetter } from "./letter.js";
import { PAGE_SIZE, listCard } from "./list.js";

/** @import { Letters, Status } from "wasmill-openapi" */

/** The last redrive or discard whose end has made the letters load again. */
let lastEnded = "";

/** @param {string} id */
function underWay(id) {
  const command = session().data?.commanding ? commandFeed(id).data : undefined;
  if (command && hasEnded(command) && lastEnded !== id) {
    lastEnded = id;
    refresh();
  }
  const what = command ? describe(command.request.action) : "A redrive or a discard";
  return card(
    "Under way",
    link("commands", id, "Details"),
    h("div.inset", null, h("p", null, what), command && letterProgress(command)),
  );
}

/** They take waiting letters, so they are off while only others are shown. @param {Letters} listing @param {string} name */
function filterActions({ counts, command, complete }, name) {
  const showsWaiting = (chosenState() ?? "waiting") === "waiting";
  const disabled = !showsWaiting || (complete && !counts.waiting) || command != null;
  const which = isFiltered() ? "all that match" : "all";
  return actions(
    canRedrive(name) &&
      button(`Redrive ${which}`, () => lettersDialog("redrive", name, selection()), { class: "primary", disabled }),
    button(`Discard ${which}`, () => lettersDialog("discard", name, selection()), { class: "risky", disabled }),
  );
}

/** @param {Letters} listing @param {string} name @param {number} skip */
function browser(listing, name, skip) {
  if (!listing.matching && listing.complete && !isFiltered()) {
    return h("div.card", null, empty("No dead letters", `The dead-letter topic holds no message of ${name}.`));
  }
  const open = openLetter(name, listing.letters);
  return [
    listing.command != null && underWay(listing.command),
    !listing.complete &&
      notice("warn", "These counts are not complete.", "Only the topic's newest 1,000,000 records are looked at."),
    mayCommand() &&
      !canRedrive(name) &&
      notice(
        "info",
        "No redrive with stores.",
        "It would run without the key's state. Produce the message to the input again.",
      ),
    listing.groups.length > 0 && groupsCard(listing, name),
    h("div.spread", null, stateChoice(listing.counts), mayCommand() && filterActions(listing, name)),
    h("div.split", null, listCard(listing, skip, open.id), open.view),
  ];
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
  if (!wanted) location.replace(href("dead-letters", name, route.query));
  const skip = numberParam("skip");
  const feed = lettersFeed(name, { ...selection(), state: chosenState(), skip, limit: PAGE_SIZE });
  const about = `The messages that ${name} gave up on, kept in ${subscription.dead_letter}.`;
  return [
    heading("Dead letters", about, subscriptionChoice(able, name)),
    filterForm(),
    loaded(feed, "the dead letters", (listing) => browser(listing, name, skip)),
  ];
}
