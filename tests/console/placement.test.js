// Forecasts, and a subscription that loses its only node. The tests follow each other.

import assert from "node:assert/strict";
import {
  button,
  card,
  confirmAndClose,
  consoleTests,
  dialog,
  field,
  goTo,
  inHeading,
  rowOf,
  see,
  tile,
} from "./browser.js";
import { Cluster, isSettled } from "./cluster.js";

const cluster = new Cluster();
const absent = cluster.topic("shared", "absent");
const test = consoleTests(cluster, {
  nodes: ["a", "b"],
  top: { "workload.consumers_per_subscription": 1 },
  subscriptions: { shared: { topics: [cluster.topic("shared"), absent] }, lonely: {} },
  onlyOn: { lonely: "b" },
});

const forecast = (page) => field(page, "Forecast");

/** Confirms a constraint's dialog, and holds the plan that follows against its forecast. */
async function assertForeseen(page, confirm, amount) {
  const line = forecast(page).getByRole("listitem").filter({ hasText: "shared" });
  const pattern = new RegExp(`(?:stays|will run) on (\\w(?:, \\w){${amount - 1}})(?:, in place|$| \\()`);
  await see(line, pattern);
  const foreseen = pattern.exec(await line.innerText())[1].split(", ");
  await button(dialog(page), confirm).click();
  await dialog(page).waitFor({ state: "detached" });
  const { placement } = await cluster.untilSubscription("shared", "the new plan", (each) =>
    each.placement?.nodes.length === amount && isSettled(each) ? each : null,
  );
  assert.deepEqual(placement.nodes.toSorted(), foreseen);
}

test("a topic that does not exist is named", "", async (page) => {
  await see(card(page, "Needs attention"), `Kafka has no topic ${absent}.`);
  await see(rowOf(card(page, "Subscriptions"), "shared"), `Missing: ${absent}`);
  await card(page, "Needs attention").getByRole("link", { name: "shared" }).click();
  await see(page, "Create it, or fix the name");
});

test("the forecasts of constraints come true", "#/constraints", async (page) => {
  await button(page, "Add a constraint").click();
  await field(page, "Topic").fill(cluster.topic("shared"));
  await field(page, "Subscription").fill("shared");
  await field(page, "Nodes").fill("5");
  await assertForeseen(page, "Save", 2);

  await button(page, "Add a constraint").click();
  await field(page, "Topic").fill(cluster.topic("shared"));
  await see(forecast(page), `shared stays on a, b (the constraint on ${cluster.topic("shared")}$shared applies)`);
  await button(page, "Cancel").click();

  await button(page, "Change").click();
  await field(page, "Nodes").fill("1");
  await assertForeseen(page, "Save", 1);
  await button(page, "Remove").click();
  await assertForeseen(page, "Remove", 1);
});

test("a stop warns that nothing will run a subscription, which then stays listed", "#/controls/a", async (page) => {
  await inHeading(page, "Stop").click();
  await see(forecast(page), /shared will run on b, in place of a|No subscription moves/);
  assert.equal(await forecast(page).getByRole("alert").count(), 0);

  await page.goto(`${cluster.origin}/#/controls/b`);
  await dialog(page).waitFor({ state: "detached" });
  await inHeading(page, "Stop").click();
  await see(forecast(page).getByRole("alert"), "Nothing will run lonely.");
  assert.match(await confirmAndClose(page, "Stop"), /no node is left to run lonely/);

  await cluster.send("lonely", 0, ...Array(100).fill({ value: "waits", timestamp: String(Date.now() - 600_000) }));
  await goTo(page, "Overview");
  const row = rowOf(card(page, "Subscriptions"), "lonely");
  await see(row, "not running");
  await see(row.locator("[data-label=Lag]"), /^100$/);
  await see(row.locator("[data-label='Lag time']"), "10 min");
  await see(tile(page, "Consumer lag"), "100");
  await see(tile(page, "Lag time"), "10 min");
  await see(card(page, "Needs attention"), "No running node has it in its config.");
});

test("only a subscription that no living node has can be forgotten", "#/health", async (page) => {
  await button(rowOf(card(page, "Subscriptions"), "lonely"), "Forget").waitFor();
  assert.equal(await button(page, "Forget").count(), 1);
  await page.goto(`${cluster.origin}/#/health/lonely`);
  await inHeading(page, "Forget").click();
  await see(dialog(page), "Its offsets and pauses stay");
  assert.ok(await cluster.subscription("lonely"));
  await dialog(page).locator("button.danger").click();
  await dialog(page).waitFor({ state: "detached" });
  await see(card(page, "Subscriptions"), "shared");
  await rowOf(card(page, "Subscriptions"), "lonely").waitFor({ state: "detached" });
  assert.equal(await cluster.subscription("lonely"), undefined);
});
