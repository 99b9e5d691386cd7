// Stores, timers and tables.

import assert from "node:assert/strict";
import {
  MARKUP,
  assertNoMarkup,
  button,
  card,
  confirmAndClose,
  consoleTests,
  dialog,
  drawn,
  field,
  goTo,
  refreshed,
  rowOf,
  see,
  signIn,
} from "./browser.js";
import { Cluster, until } from "./cluster.js";

const cluster = new Cluster();
const TABLE_TOPIC = `${cluster.name}-rows`;
const tally = { "stores.totals": {}, "settings.tally": true };
// Without an output topic, the probe's timer fails. A message that says `drop` does not.
const failingTimer = { ...tally, output: null, "retry.attempts": 1 };
const test = consoleTests(cluster, {
  nodes: ["a", "b"],
  top: { "admin.token": "write-secret", "admin.read_token": "read-secret" },
  subscriptions: {
    totals: { ...tally, standby: true },
    joined: { "tables.rows.topic": TABLE_TOPIC },
    blocked: { ...failingTimer, on_failure: "block" },
    lettered: failingTimer,
  },
  onlyOn: { joined: "a", blocked: "a", lettered: "b" },
});

const LOOKUPS = "**/api/v1/subscriptions/*/state?*";
const lookup = (page) => card(page, "Look up a key");
const concern = (page, text) => card(page, "Needs attention").locator("li", { hasText: text });
const cells = (row) => row.locator("tr").first().locator("td").allInnerTexts();
const partitionRow = (page, name, partition) => rowOf(card(page, "Partitions"), `${cluster.topic(name)}/${partition}`);

async function lookUp(page, key, { as = "Text", partition = "All partitions" } = {}) {
  await field(lookup(page), "Key").fill(key);
  await field(lookup(page), "Given as").selectOption({ label: as });
  await field(lookup(page), "Partition").selectOption({ label: partition });
  await button(lookup(page), "Look up").click();
  await drawn(page);
}

/** Has the page believe in a status with only this subscription, as `change` leaves it. */
async function showChanged(page, name, change) {
  const json = (await cluster.call("GET", "/api/v1/status")).body;
  json.subscriptions = json.subscriptions.filter((each) => each.name === name);
  change(json.subscriptions[0]);
  await page.route("**/api/v1/status", (route) => route.fulfill({ json }));
}

async function assertNoMessageToBlame(row) {
  await button(row, "Pause").waitFor();
  assert.equal(await button(row, "Skip").count(), 0);
  assert.doesNotMatch(await row.locator(".trouble").innerText(), /Offset|Show the message/);
}

test("partitions are stuck until their table can be read", "#/health/joined", async (page) => {
  await signIn(page, "write-secret");
  const [table, partition] = [rowOf(card(page, "Tables"), "rows"), partitionRow(page, "joined", 0)];
  await see(partition, "It cannot be restored");
  await see(partition, "stuck");
  await assertNoMessageToBlame(partition);
  assert.deepEqual(await cells(table), ["rows", TABLE_TOPIC, "a", "loading\nerror", "unknown"]);
  await see(table.locator(".trouble"), TABLE_TOPIC);
  assert.equal(await card(page, "Stores").or(lookup(page)).count(), 0);
  await goTo(page, "Overview");
  await see(concern(page, "table error"), "Cannot read rows on a");

  await cluster.admin.createTopics({ topics: [{ topic: TABLE_TOPIC, numPartitions: 1 }], waitForLeaders: false });
  await concern(page, "table error").getByRole("link").click();
  await see(partition, "running");
  await see(table, "ready");
  assert.deepEqual((await cells(table)).slice(3), ["ready", "0"]);
});

test("a key's values and timers are read only on a submit", "#/health/totals", async (page) => {
  const binary = Buffer.from([0xfb, 0xff, 0xfe]);
  // Offset 50 sets a timer by message time, which then stands still.
  const others = Array.from({ length: 50 }, () => ({ key: binary, value: "drop" }));
  await cluster.send("totals", 1, ...others, { key: MARKUP, value: "fill 300" });
  await cluster.untilSubscription("totals", "the commit", ({ partitions }) => partitions[1].committed === 51);
  let requests = 0;
  page.on("request", (request) => (requests += Number(request.url().includes("/state?"))));
  await signIn(page, "write-secret");
  await see(card(page, "Stores"), "totals");
  await card(page, "Stores").locator("tbody").nth(1).waitFor();
  await button(lookup(page), "Look up").click();
  await see(lookup(page), "This cannot be empty.");

  await lookUp(page, MARKUP);
  const values = card(page, "Values");
  const total = values.locator("tbody", { has: page.getByText("total", { exact: true }) });
  await total.waitFor();
  assert.deepEqual((await cells(total)).slice(0, 5), ["totals", "total", "51", "2 B", "1"]);
  const [name, clock] = await cells(card(page, "Timers").locator("tbody"));
  assert.deepEqual([name, clock], ["50", "Message"]);
  await see(rowOf(values, "filling"), "(hex)…");
  await button(rowOf(values, "filling"), "Show").click();
  await see(values.getByRole("group", { name: "Value", exact: true }), /^0000 .*\n0120 /s);
  await see(lookup(page), MARKUP);
  await assertNoMarkup(page);
  await refreshed(page);
  assert.equal(requests, 1);

  await lookUp(page, binary.toString("base64"), { as: "Base64", partition: "1" });
  await see(lookup(page), "+//+ (base64) in partition 1");
  await total.waitFor();
  await lookUp(page, MARKUP, { partition: "0" });
  await see(lookup(page), "No values and no timers");
  await lookUp(page, "?", { as: "Base64" });
  await see(lookup(page).getByRole("alert"), "The key is not base64.");
  assert.equal(await values.count(), 0);
});

test("a late answer is dropped, and what is stored is only text", "#/health/totals", async (page) => {
  const long = MARKUP + "x".repeat(900);
  const json = {
    values: [{ store: "totals", partition: 0, name: long, value: { text: long, size: 1 << 20 }, written_at: null }],
    truncated: true,
    timers: [{ partition: 0, step: "count", name: long, clock: "wall", at: 2 ** 62 }],
  };
  const routes = [];
  await page.route(LOOKUPS, (route) => routes.push(route));
  await signIn(page, "write-secret");
  await lookUp(page, "slow");
  await see(lookup(page), "Reading the changelogs…");
  await lookUp(page, "slow");
  await lookUp(page, long);
  await until("both requests", () => routes.length === 2);
  await routes[1].fulfill({ json });
  await routes[0].fulfill({ json: { values: [], truncated: false, timers: [] } });
  await button(card(page, "Values"), "Show").click();
  await see(card(page, "Values"), "of 1 MiB");
  await see(card(page, "Values"), "The key has more values");
  await see(card(page, "Timers"), "count");
  await assertNoMarkup(page);
  for (const width of [380, 1400]) {
    await page.setViewportSize({ width, height: 900 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }

  await page.goto(`${cluster.origin}/#/health/blocked`);
  await card(page, "Values").waitFor({ state: "detached" });
  assert.equal(await field(lookup(page), "Key").inputValue(), "");
});

test("the read token sees the stores, but no values", "#/health/totals", async (page) => {
  await signIn(page, "read-secret");
  await see(lookup(page), "This token may not read stored values");
  await see(card(page, "Stores"), "totals");
  assert.equal(await button(page, "Look up").count(), 0);
  await see(page, "Exactly-once");
});

test("a restore shows its progress, and is neither running nor stuck", "#/health/totals", async (page) => {
  await showChanged(page, "totals", ({ partitions, nodes }) => {
    Object.assign(partitions[0], { state: "running", restoring: { remaining: 1500, total: 4000 } });
    Object.assign(partitions[1], { state: "paused", paused: true, lag: 5, restoring: { remaining: 0, total: 0 } });
    nodes[0].work.standby = { partitions: 1, lag: 1200 };
    // As from a node of an older release.
    delete nodes[1].work.standby;
    delete nodes[1].work.tables;
  });
  await signIn(page, "write-secret");
  const [first, second] = [0, 1].map((partition) => partitionRow(page, "totals", partition));
  await see(first, "Restored 2,500 of 4,000 changelog offsets");
  assert.equal((await cells(first))[1], "restoring");
  assert.equal(await first.getByRole("progressbar").evaluate((bar) => bar.position), 0.625);
  await see(second, "Waiting for its stores or tables.");
  assert.equal(await button(second, "Skip").count(), 0);
  await see(page.locator("h1"), "1 restoring");
  assert.deepEqual(await card(page, "Stores").locator("td").allInnerTexts(), ["a", "1", "1,200"]);
  await goTo(page, "Overview");
  await see(concern(page, "restoring"), `Work on ${cluster.topic("totals")}/0 waits`);
});

test("a failing timer cannot be skipped, nor its dead letter redriven", "#/health/blocked", async (page) => {
  for (const name of ["blocked", "lettered"]) await cluster.send(name, 0, { key: "k", value: "drop" });
  await signIn(page, "write-secret");
  await see(partitionRow(page, "blocked", 0), "Timer · key k");
  await assertNoMessageToBlame(partitionRow(page, "blocked", 0));

  await until("the letter", async () => {
    return (await cluster.call("GET", "/api/v1/subscriptions/lettered/dead-letters")).body.matching;
  });
  await page.goto(`${cluster.origin}/#/dead-letters/lettered`);
  await see(card(page, "Newest first"), `${cluster.topic("lettered")}/0 timer`);
  await see(card(page, "Letter"), "It has no value: it is a timer.");
  assert.doesNotMatch(await card(page, "Letter").innerText(), /offset -1/);
  await see(page, "No redrive with stores.");
  assert.equal(await page.getByRole("button", { name: /^Redrive/ }).count(), 0);
  await button(page, "Discard all").click();
  await see(dialog(page), "no redrive can take this back");
  await confirmAndClose(page, "Discard");
  await see(card(page, "Letter"), "discarded");
  assert.ok(await card(page, "Newest first").locator("li").getByRole("checkbox").isDisabled());
});
