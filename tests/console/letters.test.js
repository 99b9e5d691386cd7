// Dead letters, and the handler versions that mend them.

import assert from "node:assert/strict";
import { MARKUP, assertNoMarkup, button, card, confirmAndClose, consoleTests, field, rowOf, see } from "./browser.js";
import { Cluster, until } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, {
  nodes: ["a"],
  subscriptions: { plain: {}, failing: {}, left: {}, right: {}, clean: {} },
});

test(
  "markup in a dead letter stays text, and values show as JSON, text or hex",
  "#/dead-letters/failing",
  async (page) => {
    await see(page, "No dead letters");
    await cluster.send("failing", 0, { key: MARKUP, value: `reject ${MARKUP}`, headers: { [MARKUP]: MARKUP } });
    await until(
      "the letter",
      async () => (await cluster.call("GET", "/api/v1/subscriptions/failing/dead-letters")).body.waiting,
    );
    await page.reload();
    await see(field(page, "Error"), MARKUP);
    assert.equal(await field(page, "Value").innerText(), `reject ${MARKUP}`);
    await see(card(page, "Letter"), `${MARKUP}: ${MARKUP}`);
    await assertNoMarkup(page);
    await button(page, "Hex").click();
    await see(field(page, "Value"), "0000  72 65 6a 65 63 74 20 3c");

    // The probe rejects only text commands, so these letters are written as the engine would.
    await cluster.sendLetters("failing", [
      { offset: 5, error: "some JSON", value: '{"id":12345678901234567890,"a b":["x, {y}",{}]}' },
      { offset: 6, error: "some bytes", value: Buffer.from([0xff, 0, 0x41]) },
    ]);
    await page.reload();
    await page.getByRole("button", { name: "some bytes" }).click();
    await see(field(page, "Value"), /^0000\s+ff 00 41\s+\.\.A$/);
    await page.getByRole("button", { name: "some JSON" }).click();
    await button(page, "JSON").click();
    await page.reload();
    assert.equal(
      await field(page, "Value").innerText(),
      '{\n  "id": 12345678901234567890,\n  "a b": [\n    "x, {y}",\n    {}\n  ]\n}',
    );
  },
);

test("letters are redriven to a fixed handler, which is then rolled back", "#/handlers/plain", async (page) => {
  await cluster.send("plain", 0, "unmended 1", "unmended 2", `log ${MARKUP}`);
  await see(card(page, "Recent errors and log lines"), MARKUP);
  await cluster.untilOutputs("plain", 1);
  await cluster.replaceHandler("plain", 0, "fixed");
  await see(card(page, "Reloads and rollbacks"), "loaded");

  await page.goto(`${cluster.origin}/#/dead-letters/plain`);
  await see(page, "Waiting (2)");
  await button(page, "Redrive all").click();
  await field(page, "At most").fill("1");
  await see(page, "1 of 2 waiting dead letters will go");
  assert.match(await confirmAndClose(page, "Redrive"), /1 done, 0 dead-lettered/);
  await see(page, "Waiting (1)");
  await button(page, "Redrive all").click();
  await confirmAndClose(page, "Redrive");
  await see(page, "Handled (2)");
  await cluster.untilOutputs("plain", 3);

  await page.goBack();
  await button(page, "Roll back").click();
  await confirmAndClose(page, "Roll back");
  await see(rowOf(card(page, "Reloads and rollbacks"), "rolled back"), "the console commanded it");
  await assertNoMarkup(page);
});

test("the open letter follows a change of subscription", "#/dead-letters/clean", async (page) => {
  for (const name of ["left", "right"]) {
    await cluster.send(name, 0, `reject older ${name}`, `reject newer ${name}`);
    await cluster.untilSubscription(name, "the letters", ({ partitions }) => partitions[0].offset === 2);
  }
  const choose = (name) => field(page, "Subscription").selectOption(name);
  const pane = card(page, "Letter");
  await choose("left");
  await page.getByRole("button", { name: "older left" }).click();
  await see(field(page, "Value"), "older left");

  await choose("right");
  await see(field(page, "Value"), "newer right");
  assert.doesNotMatch(await pane.innerText(), /left/);
  assert.equal(new URL(page.url()).hash, "#/dead-letters/right");
  await page.goBack();
  await see(field(page, "Value"), "older left");

  await choose("clean");
  await see(page, "No dead letters");
  assert.equal(await pane.count(), 0);
  await choose("left");
  await see(field(page, "Value"), "newer left");
});
