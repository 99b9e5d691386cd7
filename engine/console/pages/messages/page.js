// The messages of a subscription's input and output topics, one partition at a time.

import { messages as messagesFeed, session, topics as topicsFeed } from "../../lib/cluster.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, place } from "../../lib/format.js";
import { href, hrefWith, numberParam, param, route, setParams } from "../../lib/route.js";
import { forbidden, headerLines, keyViewer, valueViewer } from "../../parts/payload.js";
import { subscriptionChoice } from "../../parts/subscriptions.js";
import { pager } from "../../parts/table.js";
import { ago, card, code, empty, facts, heading, loaded, missing, muted, notice } from "../../parts/widgets.js";
import { positionForm } from "./position.js";
import { saveButton, saveFailure } from "./save.js";

/** @import { Message, Messages, ReadableTopic, Status } from "wasmill-openapi" */

const PAGE_SIZE = 20;
const EXCERPT_CHARACTERS = 200;

/** It stays open while newer ones push it off the last page. @type {Message | undefined} */
let reading;
addEventListener("hashchange", () => (reading = undefined));

/** @param {Message} message */
function excerpt({ value }) {
  if (value?.decoded) return value.decoded.text.slice(0, EXCERPT_CHARACTERS);
  if (value?.decode_error) return `not decoded: ${value.decode_error}`;
  if (!value?.size) return value ? "empty" : "no value";
  return value.text?.slice(0, EXCERPT_CHARACTERS) ?? "not text";
}

/** @param {Message} message */
function entry(message) {
  const { offset, at } = message;
  const onclick = () => {
    setParams({ message: String(offset) });
    document.querySelector("[aria-label=Message]")?.scrollIntoView({ block: "nearest" });
  };
  const top = h("span.spread", null, h("strong", null, `Offset ${offset}`), at != null && muted(ago(at)));
  const props = { type: "button", onclick, "aria-current": String(offset === reading?.offset) };
  return h("li", { key: offset }, h("button", props, top, h("small", null, excerpt(message))));
}

/** @param {string} name @param {Messages} page */
function listCard(name, page) {
  const { topic, partition, earliest, end, from, next, messages } = page;
  /** @param {number} offset */
  const turnTo = (offset) => () =>
    location.assign(hrefWith({ topic, partition: String(partition), from: String(offset), message: null }));
  const held = end > earliest ? `It holds offsets ${earliest} to ${end - 1}.` : "The partition is empty.";
  return card(
    "Oldest first",
    messages.length > 0 && saveButton("Save this page", name, page, messages),
    messages.length ? h("ul.entries", null, messages.map(entry)) : empty("No messages from here on", held),
    pager(
      messages.length ? held : "",
      from > earliest && turnTo(Math.max(earliest, from - PAGE_SIZE)),
      next != null && turnTo(next),
    ),
  );
}

/** @param {string} name @param {Messages} page @param {Message} message */
function messageCard(name, page, message) {
  const about = facts({
    Place: `${place(page)} at offset ${message.offset}`,
    Time: message.at != null && dateAndTime(message.at),
    Key: keyViewer(message.key),
    Headers: headerLines(message.headers),
  });
  return card(
    "Message",
    saveButton("Save this message", name, page, [message]),
    h("div.inset", null, about, valueViewer(message.value, "it is a tombstone")),
  );
}

/** The node shows the next message in place of one that is not there. @param {Messages} page */
function absence({ earliest, messages }) {
  const asked = /^\d+$/.test(param("from")) ? Number(param("from")) : null;
  if (asked == null || !(asked < earliest || asked < messages[0]?.offset)) return null;
  const why = asked < earliest ? "Kafka's retention has deleted it." : "Compaction and transactions leave such gaps.";
  return notice("warn", `There is no message at offset ${asked}.`, why);
}

/** @param {string} name @param {Messages} page */
function browser(name, page) {
  const wanted = param("message") || String(reading?.offset);
  reading =
    [...page.messages, reading].find((message) => message && String(message.offset) === wanted) ?? page.messages[0];
  return [
    absence(page),
    saveFailure(),
    h("div.split", null, listCard(name, page), reading && messageCard(name, page, reading)),
    h(
      "p.muted",
      null,
      "Keys and values are cut at 64 KiB here, and the first 100 headers at 1 KiB. A saved file has them whole, for ",
      code("wasmill test --input FILE"),
      ".",
    ),
  ];
}

/** @param {string} name @param {ReadableTopic[]} topics */
function topicView(name, topics) {
  if (!topics.length) return h("div.card", null, empty("No topics", `None of the topics of ${name} exists.`));
  const topic = param("topic") || (topics.find(({ role }) => role === "input") ?? topics[0]).name;
  const partition = numberParam("partition");
  const feed = messagesFeed(name, { topic, partition, from: param("from") || null, limit: PAGE_SIZE });
  return [positionForm(topics, topic, partition), loaded(feed, "the messages", (page) => browser(name, page))];
}

/** @param {Status} status @param {string} wanted */
export function messagesPage({ subscriptions }, wanted) {
  if (!session().data?.messages) {
    return [heading("Messages", ""), h("div.card", null, forbidden("messages"))];
  }
  const subscription = wanted ? subscriptions.find((each) => each.name === wanted) : subscriptions[0];
  if (wanted && !subscription) return missing("subscription", wanted, ["messages", "Messages"]);
  if (!subscription) return [heading("Messages", ""), h("div.card", null, empty("No subscriptions"))];
  const { name } = subscription;
  // A shared link must name the subscription, whichever comes first by then.
  if (!wanted) location.replace(href("messages", name, route.query));
  return [
    heading("Messages", `What ${name} reads and writes.`, subscriptionChoice(subscriptions, name)),
    loaded(topicsFeed(name), "the topics", (topics) => topicView(name, topics)),
  ];
}
