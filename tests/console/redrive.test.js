// Choosing dead letters, and redriving or discarding them, on two nodes.

import assert from "node:assert/strict";
import {
  MARKUP,
  assertNoMarkup,
  button,
  card,
  confirm,
  confirmAndClose,
  consoleTests,
  dialog,
  field,
  rowOf,
  see,
} from "./browser.js";
import { Cluster, until } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, {
  nodes: ["a", "b"],
  subscriptions: { mixed: {}, neighbour: { dead_letter: cluster.topic("mixed", "dead") }, many: {} },
});

const HOUR_MS = 3_600_000;
const list = (page) => card(page, "Newest first");
const entries = (page) => list(page).getByRole("listitem");
const group = (page, error) => rowOf(card(page, "By error"), error);
const checkedTools = (page) => field(page, "Selected dead letters");
const listing = async (name) => (await cluster.call("GET", `/api/v1/subscriptions/${name}/dead-letters`)).body;

/** Waits for these numbers of waiting, handled, failed again and discarded letters. */
async function seeStates(page, ...amounts) {
  for (const [index, name] of ["Waiting", "Handled", "Failed again", "Discarded"].entries())
    await button(field(page, "State"), `${name} (${amounts[index]})`).waitFor();
}

test("letters are grouped and filtered, and a link shows the same ones", "", async (page) => {
  const letter = (offset, error, value, hoursAgo) => ({ offset, error, value, at: Date.now() - hoursAgo * HOUR_MS });
  await cluster.sendLetters("mixed", [
    letter(0, "answered 503\nfrom one host", "fine now", 50),
    letter(1, "answered 503\nfrom another", "fine now", 4),
    letter(2, "answered 503", "fine now", 3),
    letter(3, MARKUP, "reject still broken", 2),
    letter(4, "no such customer", "fine now", 1),
    letter(5, "no such customer", "fine now", 1),
  ]);
  await cluster.sendLetters("neighbour", [letter(0, "answered 503", "not ours", 1)], cluster.topic("mixed", "dead"));
  await page.goto(`${cluster.origin}/#/dead-letters/mixed`);
  await seeStates(page, 6, 0, 0, 0);
  assert.equal(await group(page, "answered 503").locator("[data-label=Waiting]").innerText(), "3");
  await see(card(page, "By error"), MARKUP);
  await assertNoMarkup(page);

  await page.getByRole("link", { name: "answered 503" }).click();
  await seeStates(page, 3, 0, 0, 0);
  await field(page, "Since").fill(new Date(Date.now() - 24 * HOUR_MS).toISOString().slice(0, 16));
  await button(page, "Filter").click();
  await seeStates(page, 2, 0, 0, 0);
  await field(page, "Error contains").fill("from");
  await page.keyboard.press("Enter");
  await seeStates(page, 1, 0, 0, 0);
  await page.reload();
  await see(field(page, "Error"), "from another");
  assert.equal(await entries(page).count(), 1);
  assert.equal(await field(page, "Error contains").inputValue(), "from");

  await button(page, "Clear the filter").click();
  await seeStates(page, 6, 0, 0, 0);
  await field(page, "Before").fill(new Date(Date.now() - 24 * HOUR_MS).toISOString().slice(0, 16));
  await button(page, "Filter").click();
  await see(field(page, "Error"), "from one host");
  await field(page, "Subscription").selectOption("neighbour");
  await see(field(page, "Value"), "not ours");
  await seeStates(page, 1, 0, 0, 0);
});

test("checked letters are redriven by the node that is awake", "#/dead-letters/mixed", async (page) => {
  await cluster.command({ kind: "quiet", node: "a" });
  await cluster.untilStatus("a quiet node", ({ nodes }) => nodes[0].state === "quiet");
  for (const offset of [2, 3]) await field(page, `Select ${cluster.topic("mixed")}/0 at ${offset}`).check();
  await button(checkedTools(page), "Redrive").click();
  await see(dialog(page), "2 selected dead letters will go to the handler");
  assert.match(await confirmAndClose(page, "Redrive"), /\bb done .*\s+1 done, 1 dead-lettered again/);
  await cluster.command({ kind: "wake", node: "a" });

  await seeStates(page, 5, 1, 1, 0);
  await see(checkedTools(page), "0 selected");
  assert.equal(await list(page).locator(".badge.good").innerText(), "handled");
  assert.equal(await list(page).locator(".badge.bad").innerText(), "failed again");
  await button(page, "Failed again (1)").click();
  await see(field(page, "Error"), MARKUP);
  assert.equal(await entries(page).count(), 1);
  assert.ok(await button(page, "Discard all that match").isDisabled(), "it would take letters that are not shown");
});

test("a group is discarded, without a letter that arrives after the count", "#/dead-letters/mixed", async (page) => {
  await button(group(page, "no such customer"), "Discard").click();
  await see(dialog(page), "2 waiting dead letters of the group “no such customer” will be discarded");
  await cluster.sendLetters("mixed", [{ offset: 6, error: "no such customer", value: "late" }]);
  assert.match(await confirmAndClose(page, "Discard"), /2 discarded/);
  await seeStates(page, 4, 1, 1, 2);
});

test("a discard is taken back by checking the letter, and a filter is redriven", "", async (page) => {
  await page.goto(`${cluster.origin}/#/dead-letters/mixed?state=discarded`);
  await field(page, "Select all on this page").check();
  await button(checkedTools(page), "Discard").click();
  await see(dialog(page), "Nothing, since none of these dead letters is waiting.");
  assert.ok(await button(dialog(page), "Discard").isDisabled());
  await button(dialog(page), "Cancel").click();
  await button(checkedTools(page), "Redrive").click();
  await confirmAndClose(page, "Redrive");
  await seeStates(page, 4, 3, 1, 0);

  await page.goto(`${cluster.origin}/#/dead-letters/mixed?error=503`);
  await button(page, "Redrive all that match").click();
  await see(dialog(page), "2 waiting dead letters with “503” in the error will go");
  assert.match(await confirm(page, "Redrive"), /2 done/);
  assert.deepEqual((await listing("mixed")).counts, { waiting: 2, handled: 5, failed_again: 1, discarded: 0 });
  assert.equal((await listing("neighbour")).waiting, 1);
});

test("paging goes on past 1,000 letters, and a link opens one on any page", "", async (page) => {
  // Errors that differ only in a number would be one group, so each spells its number too.
  const spelt = (number) => String(number).replace(/\d/g, (digit) => "abcdefghij"[digit]);
  const error = (offset) => `no. ${offset} ${spelt(offset)}`;
  const letters = Array.from({ length: 1100 }, (_, offset) => ({ offset, error: error(offset), value: "sleep 200" }));
  await cluster.sendLetters("many", letters);
  await page.goto(`${cluster.origin}/#/dead-letters/many?skip=950`);
  for (const range of ["1,001–1,050 of 1,100", "1,051–1,100 of 1,100"]) {
    await button(list(page), "Next").click();
    await see(list(page), range);
  }
  await see(entries(page).last(), /^no\. 0 a$/);
  await see(card(page, "By error"), "1,050 smaller groups not listed");
  await page.goto(`${cluster.origin}/#/dead-letters/many?letter=${cluster.topic("many", "dead")}/0@7`);
  await see(field(page, "Error"), /^no\. 7 h$/);
});

const PLACES = {
  "its dialog": async (page) => dialog(page),
  "the command's page": async (page) => {
    await dialog(page).getByRole("link", { name: "Details" }).click();
    await dialog(page).waitFor({ state: "detached" });
    return card(page, "Acceptances and results");
  },
  "another node's console": async (page) => {
    await page.goto(`${cluster.nodes.get("b").origin}/#/dead-letters/many`);
    assert.ok(await button(page, "Redrive all").isDisabled(), "one redrive at a time");
    return card(page, "Under way");
  },
};

for (const [name, open] of Object.entries(PLACES)) {
  test(`a long redrive shows its progress in ${name}, and is cancelled there`, "#/dead-letters/many", async (page) => {
    await button(page, "Redrive all").click();
    await button(dialog(page), "Redrive").click();
    await field(dialog(page), "Progress").waitFor();
    const { request } = await cluster.lastCommand();
    const place = await open(page);
    await see(place, /[1-9]\d* of [\d,]+ dead letters · \d+ handled/);
    await button(place, "Cancel the redrive").click();
    await field(place, "Progress").waitFor({ state: "detached" });

    const { body } = await cluster.call("GET", `/api/v1/commands/${request.id}?wait_ms=30000`);
    assert.equal(body.results[0].data.cancelled, true);
    const { counts } = await until("its end", async () => {
      const letters = await listing("many");
      return letters.command == null && letters;
    });
    assert.ok(counts.waiting > 900);
    assert.equal(await cluster.outputs("many"), counts.handled);
  });
}
