// The letter that is open, in full.

import { isTimer, letters as lettersFeed, status } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, place, plural } from "../../lib/format.js";
import { param } from "../../lib/route.js";
import { handlersOf } from "../../lib/steps.js";
import { headerLines, keyViewer, valueViewer } from "../../parts/payload.js";
import { badge, card, code, empty, facts, link, loaded } from "../../parts/widgets.js";

/** @import { Letter } from "wasmill-openapi" */

/** It stays open while newer ones push it off the page. @type {Letter | undefined} */
let reading;

// Only the address says which letter to open once it changes, as for another subscription.
addEventListener("hashchange", () => (reading = undefined));

/** A link, unless it is `decode`, `encode` or a step that is gone. @param {Letter["message"]} message */
function stepName({ subscription, step }) {
  if (!step) return null;
  const own = status().data?.subscriptions.find((each) => each.name === subscription);
  const handler = own && handlersOf(own).find((each) => each.step === step);
  return handler ? link("handlers", handler.name, step) : step;
}

/** @param {Letter} letter */
function letterCard(letter) {
  const { message } = letter;
  const about = facts({
    Message: !isTimer(message) && `${place(message)} at offset ${message.offset}`,
    Timer: isTimer(message) && `In ${place(message)}`,
    Key: keyViewer(letter.key),
    Failed: [letter.at != null && `${dateAndTime(letter.at)}, `, `after ${plural(message.attempts, "attempt")}`],
    Step: stepName(message),
    Version: message.version && code(message.version),
    Code: code(message.handler),
    Id: code(letter.id),
    Headers: headerLines(letter.headers),
  });
  const error = h("pre.block.failure", { tabindex: 0, role: "group", "aria-label": "Error" }, message.error);
  const whyAbsent = isTimer(message) ? "it is a timer" : "it is a tombstone, or dead_letter_payload is false";
  const value = valueViewer(letter.value, whyAbsent);
  return card("Letter", badge(letter.state), h("div.inset", null, error, about, value));
}

/** @param {string} subscription @param {Letter[]} onPage */
export function openLetter(subscription, onPage) {
  const id = param("letter") || reading?.id || onPage[0]?.id;
  if (!id) return { id, view: null };
  const listed = onPage.find((letter) => letter.id === id);
  const feed = listed ? { at: 0 } : lettersFeed(subscription, { ids: id });
  const found = "data" in feed ? feed.data?.letters[0] : undefined;
  reading = listed ?? found ?? (reading?.id === id ? reading : undefined);
  const gone = () => empty("There is no such dead letter", "Kafka's retention may have deleted it.");
  return { id, view: reading ? letterCard(reading) : card("Letter", null, loaded(feed, "the letter", gone)) };
}
