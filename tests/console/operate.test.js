// An operator's work, on a cluster of three nodes. The last test stops two of them.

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
  goTo,
  preview,
  refreshed,
  rowOf,
  see,
} from "./browser.js";
import { Cluster, isSettled } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, {
  nodes: ["a", "b", "c"],
  top: { "workload.consumers_per_subscription": 1 },
  // Nodes come and go in `spread`. One that Kafka still counts as a member holds it up for the session timeout.
  subscriptions: {
    plain: {},
    blocking: { dead_letter: null, "limits.timeout": "5m" },
    spread: { 'kafka."session.timeout.ms"': "10000" },
  },
});

const partitionRow = (page, name, partition) => rowOf(card(page, "Partitions"), `${cluster.topic(name)}/${partition}`);

test("a partition is paused, moved and resumed", "#/health", async (page) => {
  const row = partitionRow(page, "plain", 0);
  await button(row, "Pause").click();
  await see(dialog(page), "until someone resumes it");
  await confirmAndClose(page, "Pause");
  await see(row, "paused");
  await cluster.send("plain", 0, ..."0123456789");
  await cluster.send("plain", 1, "the other partition goes on");
  await cluster.untilOutputs("plain", 1);

  await button(row, "Change offset").click();
  await see(dialog(page), "Valid offsets: 0 to 10.");
  await field(page, "Offset").fill("11");
  await button(dialog(page), "Preview").click();
  await see(dialog(page).getByRole("alert"), "0 to 10 are valid");
  await field(page, "Offset").fill("7");
  await preview(page);
  await see(dialog(page), "Up to 7 messages will never be handled. A pause stays in force.");
  await page.getByLabel("Skip these messages").check();
  assert.match(await confirmAndClose(page, "Change offset"), /moved from 0 to 7/);

  await button(row, "Resume").click();
  await page.getByLabel("Reset the attempt counter").check();
  await confirmAndClose(page, "Resume");
  await cluster.untilOutputs("plain", 4);
  await see(row, "running");
});

test("the dialogs send every option, and the history has them", "#/health/plain", async (page) => {
  const last = async () => (await cluster.call("GET", "/api/v1/commands?limit=1")).body.commands[0].request;
  const scope = { subscription: "plain", topic: cluster.topic("plain"), partition: 1 };
  await button(page.locator(".heading"), "Pause").click();
  await field(page, "Partition").selectOption("1");
  await field(dialog(page), "Pause").selectOption("For hours");
  await field(page, "Length").fill("2");
  await page.getByLabel("Leave an existing pause alone").check();
  await field(page, "Reason").fill(MARKUP);
  await page.getByText("Name and expiry").click();
  await field(page, "Your name").fill("night shift");
  await field(page, "Expires after (seconds)").fill("45");
  await confirmAndClose(page, "Pause");
  const { action, who, why, at, expires_at } = await last();
  assert.deepEqual(action, { kind: "pause", ...scope, for_ms: 7_200_000, keep_existing: true });
  assert.deepEqual([who, why, expires_at - at], ["night shift", MARKUP, 45_000]);

  await button(partitionRow(page, "plain", 1), "Change offset").click();
  await field(page, "Move to").selectOption("A time");
  await field(page, "Time").fill("2020-01-01T00:00");
  await page.getByLabel("Resume at once").check();
  await page.getByLabel("Do nothing if already past it").check();
  await preview(page);
  assert.match(await confirmAndClose(page, "Change offset"), /left at 1, which is past 0/);
  const to = "2020-01-01T00:00:00.000Z";
  assert.deepEqual((await last()).action, {
    kind: "seek",
    ...scope,
    to,
    dry_run: false,
    resume: true,
    unless_past: true,
  });

  await goTo(page, "Commands");
  await rowOf(page, MARKUP).getByRole("link").click();
  await see(card(page, "Request"), MARKUP);
  await page.reload();
  await see(card(page, "Acceptances and results"), /accepted after .* result after/);
  await assertNoMarkup(page);
});

test("a stuck partition is found, explained and mended in two clicks", "", async (page) => {
  await cluster.send("blocking", 0, { key: MARKUP, value: `reject ${MARKUP}` }, "after it");
  const concern = card(page, "Needs attention").getByRole("listitem").filter({ hasText: "stuck" });
  await see(concern.locator("pre"), MARKUP);
  await see(concern, `key ${MARKUP.slice(0, 20)}`);
  await assertNoMarkup(page);
  await button(concern, "Skip").click();
  await confirmAndClose(page, "Skip it");
  await cluster.untilOutputs("blocking", 1);
  await see(page, "Nothing needs attention");
  await page.getByRole("img", { name: /^Throughput/ }).waitFor();
});

test("a trace shows the message in hand, and a node's page acts on its partitions", "#/controls", async (page) => {
  await cluster.send("blocking", 1, "sleep 250000");
  const { owner } = await cluster.untilSubscription("blocking", "the call", ({ partitions }) =>
    partitions.find((each) => each.in_flight),
  );
  await card(page, "Nodes").getByRole("link", { name: owner, exact: true }).click();
  await button(page.locator(".heading"), "Trace").click();
  const trace = await confirmAndClose(page, "Trace");
  assert.match(trace, /blocking-in\/1 .*\s+Offset 0 is waiting for \S+.*\s+Started .* attempt 1 .* fuel/);
  await button(partitionRow(page, "blocking", 1), "Change offset").click();
  await field(page, "Move to").selectOption("The latest offset");
  await preview(page);
  await page.getByLabel("Skip these messages").check();
  assert.match(await confirmAndClose(page, "Change offset"), /moved from 0 to 1/);
});

test("a trace of a handler that spins has its backtrace", "#/controls", async (page) => {
  await cluster.send("blocking", 1, "loop");
  await cluster.untilSubscription(
    "blocking",
    "the call",
    ({ partitions }) => partitions[1].offset === 1 && partitions[1].in_flight,
  );
  await field(page, "Select all nodes").check();
  await button(page.getByRole("group", { name: "Selected nodes" }), "Trace").click();
  await confirm(page, "Trace", 3);
  await see(dialog(page).getByRole("list", { name: "Backtrace" }), "burn");
  // This cancels the call.
  const action = { kind: "seek", subscription: "blocking", partition: 1, to: "latest" };
  await cluster.call("POST", "/api/v1/commands", { body: { action } });
});

test("a constraint is added, changed and removed, and no refresh wipes the form", "#/constraints", async (page) => {
  const [row, placement] = [rowOf(card(page, "Constraints"), "spread"), rowOf(card(page, "Placement"), "spread")];
  const placedOn = async (amount) => {
    await see(placement, `${amount} of ${amount}`);
    await cluster.untilSubscription("spread", "the nodes to follow the plan", isSettled);
  };
  await button(page, "Add a constraint").click();
  await field(page, "Topic").fill("not a topic");
  await button(page, "Save").click();
  await see(dialog(page).getByRole("alert"), "not a topic's");
  await field(page, "Topic").fill(cluster.topic("spread"));
  await field(page, "Subscription").fill("spread");
  await field(page, "Nodes").fill("3");
  await field(page, "Reason").pressSequentially("more ad");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");
  await refreshed(page);
  await page.keyboard.type("lo");
  await page.keyboard.press("Enter");
  await placedOn(3);
  const expected = { [`${cluster.topic("spread")}$spread`]: { consumersNumber: 3, reason: "more load" } };
  assert.deepEqual((await cluster.call("GET", "/workload-constraints")).body.subscriptionConstraints, expected);

  await button(row, "Change").click();
  await field(page, "Nodes").fill("2");
  await button(page, "Save").click();
  await placedOn(2);
  await button(row, "Remove").click();
  await button(dialog(page), "Remove").click();
  await see(page, "No constraints");
  await placedOn(1);
});

test("a node is quieted and woken with the keyboard alone", "#/controls/b", async (page) => {
  const title = page.getByRole("heading", { level: 1 });
  for (const [name, state] of [
    ["Quiet", "quiet"],
    ["Wake", "running"],
  ]) {
    await button(page.locator(".heading"), name).press("Enter");
    await dialog(page).waitFor();
    await page.keyboard.press("Enter");
    await see(dialog(page).locator("h3"), "done");
    await page.keyboard.press("Escape");
    await dialog(page).waitFor({ state: "detached" });
    await see(title, state);
  }
});

test("no page is wider than a narrow screen", "", async (page) => {
  await page.setViewportSize({ width: 360, height: 700 });
  for (const name of [
    "Health",
    "Controls",
    "Commands",
    "Handlers",
    "Messages",
    "Dead letters",
    "Constraints",
    "Overview",
  ]) {
    await goTo(page, name);
    await page.getByRole("heading", { level: 1, name }).waitFor();
    await page.locator(".loading").first().waitFor({ state: "detached" });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, name);
  }
});

test("nodes are stopped in bulk, and a console without its node says that it is stale", "#/controls", async (page) => {
  await field(page, "Select b").check();
  await field(page, "Select c").check();
  await refreshed(page);
  await button(page.getByRole("group", { name: "Selected nodes" }), "Stop").click();
  await see(dialog(page), "b, c will finish the current work");
  await confirmAndClose(page, "Stop", 2);
  for (const id of ["b", "c"]) assert.deepEqual(await cluster.nodes.get(id).exit, [0, null]);
  await rowOf(page, "stopped").nth(1).waitFor();
  await cluster.untilStatus("the partitions to move", ({ subscriptions }) =>
    subscriptions.every((each) => isSettled(each) && each.partitions.every(({ owner }) => owner === "a")),
  );

  cluster.nodes.get("a").child.kill("SIGKILL");
  await see(page.getByRole("alert"), /This data is \d+ s old/);
  assert.equal(await card(page, "Nodes").locator("tbody").count(), 3);
});
