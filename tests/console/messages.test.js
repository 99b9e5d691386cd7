// The Messages page, and saving messages as input for `wasmill test`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { MARKUP, assertNoMarkup, button, card, consoleTests, field, see, signIn } from "./browser.js";
import { Cluster, PROBE } from "./cluster.js";

const cluster = new Cluster();
const top = { "admin.token": "write-secret", "admin.read_token": "read-secret" };
const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: {}, stuck: { dead_letter: null } }, top });

const list = (page) => card(page, "Oldest first");

/** Waits until the page runs from one offset to another. */
async function seeOffsets(page, first, last) {
  const offsets = list(page).locator("li strong");
  await see(offsets.first().locator(".."), new RegExp(`^Offset ${first}$`));
  await see(offsets.last().locator(".."), new RegExp(`^Offset ${last}$`));
}

async function save(page, name) {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, name).click()]);
  const file = await download.path();
  const lines = (await readFile(file, "utf8")).trimEnd().split("\n");
  return { file, name: download.suggestedFilename(), messages: lines.map((line) => JSON.parse(line)) };
}

test("any offset or time of the input and the output opens, and pages both ways", "#/messages/s", async (page) => {
  const start = new Date().setSeconds(0, 0) - 3_600_000;
  const message = (_, index) => ({ value: `message ${index}`, timestamp: String(start + index * 60_000) });
  await cluster.send("s", 1, ...Array.from({ length: 50 }, message));
  await cluster.untilOutputs("s", 50);
  await signIn(page, "write-secret");
  await see(list(page), "The partition is empty.");
  await field(page, "Partition").selectOption("1");
  await seeOffsets(page, 30, 49);
  await see(field(page, "Value"), "message 30");
  await button(page, "Previous").click();
  await seeOffsets(page, 10, 29);
  await button(page, "Previous").click();
  await seeOffsets(page, 0, 19);
  assert.ok(await button(page, "Previous").isDisabled());
  await button(page, "Next").click();
  await seeOffsets(page, 20, 39);

  await field(page, "Offset").fill("45");
  await page.keyboard.press("Enter");
  await seeOffsets(page, 45, 49);
  assert.ok(await button(page, "Next").isDisabled());
  await field(page, "Time").fill(new Date(start + 7 * 60_000).toISOString().slice(0, 16));
  await button(page, "Go to the time").click();
  await seeOffsets(page, 7, 26);
  await page.getByRole("button", { name: "message 12" }).click();
  await page.reload();
  await seeOffsets(page, 7, 26);
  await see(field(page, "Value"), "message 12");

  const saved = await save(page, "Save this page");
  assert.equal(saved.name, `${cluster.topic("s")}-1-7.jsonl`);
  assert.deepEqual(
    saved.messages.map(({ offset }) => offset),
    Array.from({ length: 20 }, (_, index) => 7 + index),
  );

  await field(page, "Topic").selectOption(`${cluster.topic("s", "out")} (output)`);
  await see(card(page, "Message"), `${cluster.topic("s", "out")}/0 at offset 30`);
  await button(page, "Oldest").click();
  await seeOffsets(page, 0, 19);
  await page.goto(`${cluster.origin}/#/messages/s?topic=${cluster.topic("stuck")}`);
  await see(page.getByRole("alert"), "neither reads nor writes such a topic");
});

test("a stuck partition links to its message, which is cut on the page and saved whole", "", async (page) => {
  const value = `reject ${MARKUP}${"x".repeat(100_000)}`;
  await cluster.send("stuck", 1, "before", { key: MARKUP, value, headers: { [MARKUP]: MARKUP } }, "after");
  await signIn(page, "write-secret");
  await card(page, "Needs attention").getByRole("link", { name: "Show the message" }).click();
  await see(card(page, "Message"), `${cluster.topic("stuck")}/1 at offset 1`);
  await see(card(page, "Message"), "the first 64 KiB of 98 KiB");
  await see(card(page, "Message"), `${MARKUP}: ${MARKUP}`);
  assert.equal(await field(page, "Value").innerText(), value.slice(0, 65_536));
  await assertNoMarkup(page);

  const { file, messages } = await save(page, "Save this message");
  assert.deepEqual(
    messages.map((each) => [each.offset, each.key, each.value]),
    [[1, MARKUP, value]],
  );
  const run = promisify(execFile)(process.env.WASMILL_BIN, ["test", PROBE, "--input", file], { cwd: cluster.folder });
  const { stdout, stderr } = await run.catch((failure) => failure);
  assert.match(stdout + stderr, /onerror/, "the handler rejects it there too");

  await cluster.deleteRecords("stuck", 1, 2);
  await button(page, "Save this message").click();
  await see(page.getByRole("alert"), "Nothing was saved. Offset 1 is no longer in the partition.");
});

test("a token that may not read messages is told which one may", "#/messages/s", async (page) => {
  await signIn(page, "read-secret");
  await see(page, "This token may not read messages");
  await see(page, "Sign in with admin.token, or set admin.read_messages = true");
  assert.equal(await list(page).count(), 0);
});
