// The history of versions, canaries, rollbacks and promotions. Each test goes on from the one before.

import assert from "node:assert/strict";
import { appendFile } from "node:fs/promises";
import { MARKUP, assertNoMarkup, button, card, confirmAndClose, consoleTests, dialog } from "./browser.js";
import { inHeading, rowOf, see, signIn } from "./browser.js";
import { Cluster, isSettled, until } from "./cluster.js";

const cluster = new Cluster();
const top = { "admin.token": "write-secret", "admin.read_token": "read-secret" };
const deployed = { handler: "cluster:s", "rollout.canary": "50%", "rollout.for": "1h", "rollout.min_calls": 20 };
const consoleTest = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: deployed, file: {} }, top });
const test = (name, hash, body, token = "write-secret") =>
  consoleTest(name, hash, async (page) => {
    await signIn(page, token);
    await body(page);
  });

const LONG = "W".repeat(200);
const idOf = async (label) => (await cluster.versions("s")).versions.find((each) => each.label === label).id;
const versionRow = (page, id) =>
  card(page, "Versions")
    .locator("tbody")
    .filter({ has: page.locator("[data-label=Version]", { hasText: id }) });
const cell = (row, label) => row.locator(`[data-label="${label}"]`);
const lastAction = async () => (await cluster.lastCommand()).request.action;
const isBlocked = (page) => dialog(page).locator("button.danger[aria-disabled=true]").waitFor();
const sendToBoth = (amount) =>
  Promise.all([0, 1].map((partition) => cluster.send("s", partition, ...Array(amount).fill("plain"))));

test("a subscription without code is a concern until it is deployed", "", async (page) => {
  const concern = page.getByRole("listitem").filter({ hasText: "waiting" });
  const [{ handler }] = (await cluster.subscription("s")).nodes;
  await see(concern, `It takes no partitions on a: ${handler.waiting}`);
  await concern.getByRole("link").click();
  await see(card(page, "On each node"), handler.waiting);
  await see(card(page, "Versions"), "No versions");

  await cluster.deploy("s", { version: 1, label: "first", why: MARKUP });
  const row = versionRow(page, await idOf("first"));
  await see(cell(row, "State"), "wanted");
  await see(cell(row, "Why"), MARKUP);
  assert.equal(await row.getByRole("button").count(), 0);
  await assertNoMarkup(page);

  await inHeading(page, "Roll back").click();
  await see(dialog(page), "There is no earlier version");
  await isBlocked(page);
});

test("a canary shows its finding, and its traffic against the old version's", "#/handlers/s", async (page) => {
  await cluster.untilSubscription("s", "its partitions", isSettled);
  await cluster.command({ kind: "promote", subscription: "s" });
  await cluster.deploy("s", { version: 2, label: MARKUP, why: LONG });
  await cluster.send("s", 0, "plain", "plain", "plain", "reject it");
  await cluster.send("s", 1, "plain", "plain");
  const rows = card(page, "Canary").locator("tbody");
  await see(cell(rows.nth(0), "Rejects"), "25% (1)");
  await see(cell(rows.nth(1), "Rejects"), "0% (0)");
  await see(cell(rows.nth(0), "Fuel/byte"), /\d/);
  await see(card(page, "Canary"), "Too little traffic to decide");
  await see(card(page, "Canary"), MARKUP);
  await see(card(page, "On each node"), `canary ${await idOf(MARKUP)}`);
  await assertNoMarkup(page);

  for (const width of [1400, 360]) {
    await page.setViewportSize({ width, height: 900 });
    const overflows = (all) => all.filter((each) => each.scrollWidth > each.clientWidth + 1).length;
    assert.equal(await page.locator("html, .card, .scroll, td").evaluateAll(overflows), 0, `at ${width}`);
  }
  await page.goto(`${cluster.origin}/#/dead-letters/s`);
  await see(card(page, "Letter"), await idOf(MARKUP));
});

async function seesNoButtons(page) {
  await see(card(page, "Canary"), "Old version");
  await see(card(page, "Versions"), "first");
  assert.equal(await page.getByRole("button", { name: /Roll back|Promote/ }).count(), 0);
}
test("a read-only token sees the canary and the history, and no buttons", "#/handlers/s", seesNoButtons, "read-secret");

test("a node of the first release allows only a plain rollback", "#/handlers/s", async (page) => {
  await page.route("**/api/v1/status", async (route) => {
    const { body } = await cluster.call("GET", "/api/v1/status");
    body.nodes[0].command_set = 0;
    for (const { handler } of body.subscriptions.flatMap((each) => each.nodes))
      Object.assign(handler, { version: null, label: null, location: "", configured: null, canary: null });
    await route.fulfill({ json: body });
  });
  await see(card(page, "On each node"), /code [0-9a-f]{12}/);
  for (const name of ["Promote", "Roll back to this"]) {
    await button(page, name).click();
    await see(dialog(page), "Upgrade a first");
    await isBlocked(page);
    await button(dialog(page), "Cancel").click();
  }
  await page.route("**/api/v1/commands", (route) => route.abort());
  await inHeading(page, "Roll back").click();
  const sent = page.waitForRequest("**/api/v1/commands");
  await button(dialog(page), "Roll back").click();
  assert.deepEqual((await sent).postDataJSON().action, { kind: "rollback", subscription: "s" });
});

test("a canary is promoted, and a rollback goes where it says", "#/handlers/s", async (page) => {
  const [first, second] = [await idOf("first"), await idOf(MARKUP)];
  await button(card(page, "Canary"), "Promote").click();
  assert.match(await confirmAndClose(page, "Promote"), new RegExp(`Promote ${second} of s`));
  assert.deepEqual(await lastAction(), { kind: "promote", subscription: "s", version: second });
  await card(page, "Canary").waitFor({ state: "detached" });
  await see(rowOf(card(page, "Reloads and rollbacks"), "promoted"), second);

  await inHeading(page, "Roll back").click();
  await see(dialog(page), `switches to ${first} (first)`);
  await assertNoMarkup(page);
  await confirmAndClose(page, "Roll back");
  assert.deepEqual(await lastAction(), { kind: "rollback", subscription: "s", to: first });
  await see(cell(versionRow(page, second), "State"), "rolled back");

  await button(versionRow(page, second), "Roll back to this").click();
  await confirmAndClose(page, "Roll back");
  assert.deepEqual(await lastAction(), { kind: "rollback", subscription: "s", to: second });
  await see(cell(versionRow(page, second), "State"), "wanted");
});

test("an open dialog does not go further back when the engine refuses the canary", "#/handlers/s", async (page) => {
  await cluster.deploy("s", { version: 3, flaw: "slow", label: "costly" });
  await button(card(page, "Canary"), "Roll back").click();
  await see(dialog(page), `switches to ${await idOf(MARKUP)}`);
  await sendToBoth(30);
  await see(dialog(page), "is the wanted version already");
  await isBlocked(page);
});

test("a refused version runs again only with consent", "#/handlers/s", async (page) => {
  const costly = await idOf("costly");
  await see(cell(versionRow(page, costly), "State"), "refused");
  await see(versionRow(page, costly), "fuel for each byte");
  await button(versionRow(page, costly), "Roll back to this").click();
  await see(dialog(page).getByRole("alert"), "fuel for each byte");
  await isBlocked(page);
  await page.getByLabel("Run the refused version").check();
  assert.match(await confirmAndClose(page, "Roll back"), /by force/);
  assert.deepEqual(await lastAction(), { kind: "rollback", subscription: "s", to: costly, force: true });
  await see(cell(versionRow(page, costly), "State"), "wanted");
});

test("versions that differ only in settings look different", "#/handlers", async (page) => {
  const before = (await cluster.versions("file")).wanted;
  await see(card(page, "Versions and costs"), before);
  await appendFile(cluster.config("a"), `subscriptions.file.settings.tag = "new"\n`);
  const [after, earlier] = await until("the new settings", async () => {
    const { versions } = await cluster.versions("file");
    return versions.length === 2 && versions;
  });
  assert.equal(after.hash, earlier.hash);
  await see(card(page, "Versions and costs"), after.id);
  await see(card(page, "Reloads and rollbacks"), after.id);
  await page.goto(`${cluster.origin}/#/handlers/file`);
  await see(card(page, "On each node"), after.id);
  await see(cell(versionRow(page, before), "Code"), after.hash);
});
