// Lag in messages and in time, and what is shown when it is not known.

import assert from "node:assert/strict";
import { card, consoleTests, goTo, rowOf, see, tile } from "./browser.js";
import { Cluster } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { slow: { rate_limit: "5/s" }, other: {} } });

const cell = (row, label) => row.locator(`[data-label='${label}']`);
const subscriptionRow = (page, name) => rowOf(card(page, "Subscriptions"), name);

/** From now on, the page gets the present status as `edit` leaves it. */
async function editStatus(page, edit) {
  const { body: json } = await cluster.call("GET", "/api/v1/status");
  edit(json, Object.fromEntries(json.subscriptions.map((each) => [each.name, each])));
  await page.route("**/api/v1/status", (route) => route.fulfill({ json }));
  await page.reload();
}

test("lag shows as a time, with the time to catch up", "", async (page) => {
  await cluster.send("slow", 0, ...Array(3000).fill({ value: "old", timestamp: String(Date.now() - 3 * 3_600_000) }));
  const expected = /^3 h\s*catches up in \d+ min$/;
  await see(tile(page, "Lag time"), "catches up in");
  assert.match(await tile(page, "Lag time").innerText(), /\n3 h\n/);
  await cell(subscriptionRow(page, "slow"), "Lag time").filter({ hasText: expected }).waitFor();
  assert.equal(await cell(subscriptionRow(page, "other"), "Lag time").innerText(), "0 s");
  await goTo(page, "Health");
  const row = rowOf(card(page, "Partitions"), `${cluster.topic("slow")}/0`);
  await cell(row, "Lag time").filter({ hasText: expected }).waitFor();
  await cluster.command({ kind: "pause", subscription: "slow" });
});

test("an unknown lag is not 0, in a row or in a total", "", async (page) => {
  const unknown = { lag: null, lag_seconds: null, catch_up_seconds: null, stale: true };
  await editStatus(page, (_, { slow, other }) => {
    for (const each of [other, other.partitions[0]]) Object.assign(each, unknown);
    slow.lag = 70;
    Object.assign(slow.partitions[1], { lag: 1, lag_seconds: null });
  });
  await see(tile(page, "Consumer lag"), "≥ 70");
  await see(tile(page, "Consumer lag"), "not known for 1 subscription");
  await see(tile(page, "Lag time"), "≥ 3 h");
  await see(cell(subscriptionRow(page, "slow"), "Lag time"), "≥ 3 h");
  for (const path of ["health", "controls/a"]) {
    await page.goto(`${cluster.origin}/#/${path}`);
    await see(cell(rowOf(card(page, "Partitions"), `${cluster.topic("other")}/0`), "Lag"), "unknown");
    const table = card(page, path === "health" ? "Subscriptions" : "Its share of each subscription");
    for (const label of ["Lag", "Lag time"]) await see(cell(rowOf(table, "other"), label), "unknown");
  }
  await page.goto(`${cluster.origin}/#/health/other`);
  await see(tile(page, "Consumer lag"), "unknown");
});

test("without Kafka, the last known state shows with its age", "", async (page) => {
  const sample = (at, stale) => ({ at: Date.now() - at, rate: 0, failure_rate: 0, lag: stale ? 0 : 9, stale });
  const json = [sample(15_000, false), sample(10_000, false), sample(5000, true), sample(0, true)];
  await page.route("**/api/v1/samples", (route) => route.fulfill({ json }));
  await editStatus(page, (status) => {
    const old = { stale: true, as_of: status.at - 300_000 };
    Object.assign(status, old, { control_error: "all brokers are down" });
    for (const each of status.subscriptions.flatMap((each) => [each, ...each.partitions])) Object.assign(each, old);
  });
  await see(page.getByRole("alert"), "Kafka cannot be reached. This is the last known state, from 5 min ago.");
  await see(tile(page, "Nodes"), "1 of 1");
  for (const name of ["Nodes", "Consumer lag", "Lag time", "Throughput"])
    await see(tile(page, name), "as of 5 min ago");
  await see(cell(subscriptionRow(page, "other"), "Lag"), "as of 5 min ago");
  await page.getByRole("img", { name: "Consumer lag: unknown now, and at most 9" }).waitFor();
  await goTo(page, "Controls");
  await see(page, "1 node up, as of 5 min ago.");
});

test("a node that has never reached Kafka claims no figures", "", async (page) => {
  await editStatus(page, (status) => Object.assign(status, { stale: true, nodes: [], subscriptions: [] }));
  await see(page.getByRole("alert"), "No state is known yet.");
  assert.deepEqual(await page.locator(".tile strong").allInnerTexts(), Array(5).fill("unknown"));
  await goTo(page, "Controls");
  await see(page, "Which nodes are up is not known.");
});

test("once the console's own node is gone, its figures show their age", "", async (page) => {
  await cluster.command({ kind: "seek", subscription: "slow", to: "latest", resume: true });
  await see(page, "Nothing needs attention");
  cluster.nodes.get("a").child.kill("SIGKILL");
  await see(page.getByRole("alert"), /This data is \d+ s old/);
  await see(tile(page, "Consumer lag"), /as of \d+ s ago/);
  await see(cell(subscriptionRow(page, "other"), "Lag"), /as of \d+ s ago/);
  assert.equal(await page.getByText("Nothing needs attention").count(), 0);
});
