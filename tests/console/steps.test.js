// A subscription with steps: their costs, and the versions of each. Each test goes on from the one before.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { MARKUP, assertNoMarkup, button, card, confirmAndClose, consoleTests, dialog } from "./browser.js";
import { inHeading, rowOf, see, tile } from "./browser.js";
import { Cluster, isSettled } from "./cluster.js";

const cluster = new Cluster();
const steps = [
  { name: "keep", handler: "builtin:filter", settings: { filters: [] } },
  { name: "price", handler: "cluster:price", rollout: { canary: "50%", for: "1h", min_calls: 20 } },
];
const subscriptions = { s: { handler: null, steps }, plain: {} };
const test = consoleTests(cluster, { nodes: ["a", "b"], subscriptions });

const cell = (row, label) => row.locator(`[data-label="${label}"]`);
const stepRow = (page, name) =>
  card(page, "Steps")
    .locator("tbody")
    .filter({ has: page.locator("[data-label=Step]", { hasText: name }) });
const idOf = async (label) => (await cluster.versions("s@price")).versions.find((each) => each.label === label).id;
const lastAction = async () => (await cluster.lastCommand()).request.action;

async function assertFits(page) {
  for (const width of [360, 1400]) {
    await page.setViewportSize({ width, height: 900 });
    const overflows = (all) => all.filter((each) => each.scrollWidth > each.clientWidth + 1).length;
    assert.equal(await page.locator("html, .card, .scroll, td").evaluateAll(overflows), 0, `at ${width}`);
  }
}

/** Shows the page a status in which `change` has altered the nodes of `s`. */
const alterNodes = (page, change) =>
  page.route("**/api/v1/status", async (route) => {
    const { body } = await cluster.call("GET", "/api/v1/status");
    change(body.subscriptions.find((each) => each.name === "s").nodes);
    await route.fulfill({ json: body });
  });

test("only the step without code is shown as waiting", "", async (page) => {
  const concern = page.getByRole("listitem").filter({ hasText: "waiting" });
  await see(concern, "It takes no partitions on a, b: step price:");
  await concern.getByRole("link").click();
  await see(stepRow(page, "price"), "It waits, and takes no partitions");
  await see(card(page, "On each node"), "It waits for step price");
  assert.doesNotMatch(await stepRow(page, "keep").innerText(), /wait/);

  await cluster.deploy("price", { version: 1, label: "first" });
  await see(stepRow(page, "price"), await idOf("first"));
  await cluster.untilSubscription("s", "its partitions", isSettled);
  await cluster.command({ kind: "promote", subscription: "s@price" });
});

test("the table adds up each step's calls over the nodes", "#/health/s", async (page) => {
  await see(cell(stepRow(page, "keep"), "Share of time"), "–");
  await cluster.send("s", 0, "sleep 300", "log from the second step", "plain");
  await cluster.send("s", 1, "plain", `reject ${MARKUP}`);
  const price = stepRow(page, "price");
  await see(cell(price, "Calls"), /^5$/);
  await see(cell(price, "Failed"), "1 reject");
  await see(cell(stepRow(page, "keep"), "Failed"), /^0$/);
  await see(cell(price, "Fuel/call"), /\d/);
  await see(cell(price, "Time/call"), /\d ms/);
  assert.deepEqual(await cell(card(page, "Steps"), "Step").allInnerTexts(), ["keep", "price"]);
  const shares = (await cell(card(page, "Steps"), "Share of time").allInnerTexts()).map(parseFloat);
  assert.ok(shares[1] > shares[0] && Math.abs(shares[0] + shares[1] - 100) < 0.2, String(shares));
  await assertFits(page);

  await page.goto(`${cluster.origin}/#/handlers/plain`);
  await card(page, "Versions").waitFor();
  assert.equal(await card(page, "Steps").count(), 0);
});

test("a dead letter links to its step, whose page has its log lines", "#/dead-letters/s", async (page) => {
  await see(card(page, "Letter"), `step 2 (price): ${MARKUP}`);
  await assertNoMarkup(page);
  await card(page, "Letter").getByRole("link", { name: "price" }).click();
  await see(page.locator(".heading"), "s@price");
  await see(tile(page, "Failed calls"), "1 reject");
  await see(card(page, "Recent errors and log lines"), "from the second step");

  await page.getByRole("link", { name: "← s" }).click();
  await stepRow(page, "keep").waitFor();
  await see(rowOf(card(page, "Recent errors and log lines"), "from the second step"), "s@price");
  assert.equal(await inHeading(page, "Roll back").count(), 0);
  assert.equal(await page.getByText(/(Loading|Cannot load) the versions/).count(), 0);

  await page.goto(`${cluster.origin}/#/handlers/s@gone`);
  await see(page, "The cluster has no such step");
});

test("a step's canary is promoted, and the step is rolled back", "#/handlers", async (page) => {
  await cluster.deploy("price", { version: 2, label: MARKUP });
  const [first, second] = [await idOf("first"), await idOf(MARKUP)];
  const versions = card(page, "Versions and costs");
  await see(versions.locator(".step", { hasText: "price" }), `canary ${second}`);
  await assertFits(page);
  await versions.getByRole("link", { name: "price" }).click();
  await see(card(page, "Canary"), MARKUP);
  await assertNoMarkup(page);
  await assertFits(page);

  await button(card(page, "Canary"), "Promote").click();
  await confirmAndClose(page, "Promote");
  assert.deepEqual(await lastAction(), { kind: "promote", subscription: "s@price", version: second });
  await see(rowOf(card(page, "Reloads and rollbacks"), "promoted"), second);

  await inHeading(page, "Roll back").click();
  await see(dialog(page), `switches to ${first} (first)`);
  await confirmAndClose(page, "Roll back");
  assert.deepEqual(await lastAction(), { kind: "rollback", subscription: "s@price", to: first });
  await see(rowOf(card(page, "Versions"), second), "rolled back");

  await page.goto(`${cluster.origin}/#/handlers/s`);
  await see(rowOf(card(page, "Reloads and rollbacks"), "rolled back"), "s@price");
  await page.goto(`${cluster.origin}/#/commands`);
  await see(page, `Roll back s@price to ${first}`);
});

test("a later step whose versions differ is a concern", "", async (page) => {
  await alterNodes(page, (nodes) => (nodes[1].steps[1].handler.version = "0123456789ab"));
  const concern = page.getByRole("listitem").filter({ hasText: "versions differ" });
  await concern.getByRole("link", { name: "s@price" }).click();
  await see(rowOf(card(page, "On each node"), "0123456789ab"), /^b$/);
});

test("a node whose config has no steps has a handler beside them", "#/handlers/s", async (page) => {
  await alterNodes(page, (nodes) => (nodes[0].steps = []));
  await inHeading(page, "Roll back").waitFor();
  const links = card(page, "On each node").locator(".step > a");
  assert.deepEqual(await links.allInnerTexts(), ["keep", "price"]);
  assert.deepEqual(await cell(card(page, "Steps"), "Step").allInnerTexts(), ["keep", "price"]);
});

test("a step's refusal is shown for that step", "", async (page) => {
  const config = await readFile(cluster.config("a"), "utf8");
  await writeFile(cluster.config("a"), config.replace(`"cluster:price"`, `"cluster:price", settings = { odd = 1 }`));
  const concern = page.getByRole("listitem").filter({ hasText: "handler refused" });
  await see(concern, "odd");
  await concern.getByRole("link", { name: "s@price" }).click();
  await see(card(page, "On each node"), "does not run");
  await page.goto(`${cluster.origin}/#/handlers`);
  await see(card(page, "Versions and costs"), "The configured version of step price");
});
