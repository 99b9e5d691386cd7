// What a command's dialog promises and reports, on two nodes that share each subscription's partitions.

import assert from "node:assert/strict";
import {
  button,
  card,
  confirm,
  confirmAndClose,
  consoleTests,
  dialog,
  drawn,
  field,
  goTo,
  inHeading,
  preview,
  rowOf,
  see,
} from "./browser.js";
import { Cluster } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, {
  nodes: ["a", "b"],
  subscriptions: { moving: {}, blocking: { dead_letter: null, "limits.timeout": "5m" }, orphaned: {} },
});

const partitionRow = (page, name, partition) => rowOf(card(page, "Partitions"), `${cluster.topic(name)}/${partition}`);
const resultRow = (page, name, partition) =>
  rowOf(field(page, "Result by partition"), `${cluster.topic(name)}/${partition}`);
const counts = (page, name, partition) => resultRow(page, name, partition).locator("td.number").allInnerTexts();
const consent = (page) => page.getByLabel("Skip these messages");
const offsets = async (name) => (await cluster.subscription(name)).partitions.map((each) => each.offset);

test("a seek back in time that would skip says so, and needs its own consent", "#/health/moving", async (page) => {
  const hoursAgo = (hours) => ({ value: "a message", timestamp: String(Date.now() - hours * 3_600_000) });
  await cluster.command({ kind: "pause", subscription: "moving", partition: 1 });
  await cluster.send("moving", 0, ...[50, 49, 2, 1].map(hoursAgo));
  await cluster.send("moving", 1, ...[50, 49, 48, 1].map(hoursAgo));
  await cluster.untilOutputs("moving", 4);
  await cluster.command({ kind: "pause", subscription: "moving" });
  const { partitions } = await cluster.untilSubscription("moving", "an owner each", (each) =>
    each.partitions[0].owner !== each.partitions[1].owner && each.partitions[0].offset === 4 ? each : null,
  );

  await inHeading(page, "Change offset").click();
  await field(page, "Move to").selectOption("A time");
  await field(page, "Time").fill(new Date(Date.now() - 86_400_000).toISOString().slice(0, 16));
  await preview(page);
  assert.deepEqual(await counts(page, "moving", 0), ["0", "2"]);
  assert.deepEqual(await counts(page, "moving", 1), ["3", "0"]);
  await see(resultRow(page, "moving", 1), `${partitions[1].owner}: would move from 0 to 3`);
  await see(dialog(page), "Up to 3 messages will never be handled. Up to 2 messages will be handled again");

  await button(dialog(page), "Change offset").dispatchEvent("click");
  await drawn(page);
  assert.equal((await cluster.lastCommand()).request.action.dry_run, true);
  assert.deepEqual(await offsets("moving"), [4, 0]);

  await consent(page).check();
  await button(dialog(page), "Back").click();
  await preview(page);
  assert.equal(await consent(page).isChecked(), false, "consent to one preview holds for no other");
  await consent(page).check();
  await confirm(page, "Change offset");
  assert.deepEqual(await counts(page, "moving", 1), ["3", "0"]);
  await see(resultRow(page, "moving", 0), `${partitions[0].owner}: moved from 4 to 2`);
});

test("going back needs no consent, but a date in the future does", "#/health/moving", async (page) => {
  await button(partitionRow(page, "moving", 0), "Change offset").click();
  await field(page, "Move to").selectOption("The earliest offset");
  await preview(page);
  await see(dialog(page), "Up to 2 messages will be handled again, which can cause duplicates.");
  assert.equal(await consent(page).count(), 0);
  assert.ok(await button(dialog(page), "Change offset").isEnabled());

  await button(dialog(page), "Back").click();
  await field(page, "Move to").selectOption("A time");
  await field(page, "Time").fill("2100-01-01T00:00");
  await preview(page);
  await see(dialog(page), "Up to 2 messages will never be handled. Messages that arrive before you confirm");
  assert.ok(await button(dialog(page), "Change offset").isDisabled());
});

test("a pause that ends an endless one says so in its result", "#/health/moving", async (page) => {
  await inHeading(page, "Pause").click();
  await field(page, "Partition").selectOption("0");
  await field(dialog(page), "Pause").selectOption("For minutes");
  assert.match(await confirm(page, "Pause"), /Note: it replaces a pause without end on \S+\/0, so work there resumes/);
});

test("a skip cancels the call, and says so if there is none to cancel", "#/health/blocking", async (page) => {
  await cluster.send("blocking", 0, "sleep 250000", "after it");
  await button(partitionRow(page, "blocking", 0), "Skip").click();
  await see(dialog(page), "Its call is cancelled");
  await confirmAndClose(page, "Skip it");
  await cluster.untilOutputs("blocking", 1);

  await cluster.send("blocking", 0, "reject it");
  await see(partitionRow(page, "blocking", 0), "stuck");
  await button(partitionRow(page, "blocking", 0), "Skip").click();
  await field(page, "Offset").fill("1");
  await button(dialog(page), "Skip it").click();
  await see(resultRow(page, "blocking", 0), "offset 1 is not being tried");
  assert.equal(await resultRow(page, "blocking", 0).locator(".badge").innerText(), "failed");
});

test("a stuck partition that is paused still shows its error, and needs attention", "", async (page) => {
  const concern = card(page, "Needs attention").getByRole("listitem").filter({ hasText: "stuck" });
  await button(concern, "Pause").click();
  assert.match(await confirmAndClose(page, "Pause"), /paused, and still stuck on offset 2/);
  await see(concern, "It is paused, and still stuck.");
  await see(concern.locator("pre"), "it");
  await goTo(page, "Health");
  const state = partitionRow(page, "blocking", 0).locator("[data-label=State] .badge");
  await state.nth(1).waitFor();
  assert.deepEqual(await state.allInnerTexts(), ["stuck", "paused"]);
  await see(rowOf(card(page, "Subscriptions"), "blocking"), "1 stuck");
});

test("a message that retention has deleted says so, and can be skipped", "#/health/blocking", async (page) => {
  await cluster.deleteRecords("blocking", 0, 3);
  await page.getByRole("link", { name: "Show the message" }).click();
  await see(page, "There is no message at offset 2. Kafka's retention has deleted it.");
  await page.goBack();
  await button(partitionRow(page, "blocking", 0), "Skip").click();
  assert.match(await confirm(page, "Skip it"), /offset 2 is skipped/);
});

test("a seek says which partitions moved, when an owner has died", "#/health/orphaned", async (page) => {
  for (const partition of [0, 1]) await cluster.send("orphaned", partition, "one");
  await cluster.untilOutputs("orphaned", 2);
  const { partitions } = await cluster.subscription("orphaned");
  const [kept, lost] = ["a", "b"].map((id) => partitions.findIndex(({ owner }) => owner === id));
  await inHeading(page, "Change offset").click();
  await field(page, "Move to").selectOption("The earliest offset");
  await page.getByText("Name and expiry").click();
  await field(page, "Expires after (seconds)").fill("2");
  cluster.nodes.get("b").child.kill("SIGKILL");

  await preview(page);
  assert.deepEqual(await counts(page, "orphaned", lost), ["unknown", "unknown"]);
  await see(dialog(page), "For 1 partition, it is not known how many messages would be skipped.");
  await consent(page).check();
  await button(dialog(page), "Change offset").click();
  await see(dialog(page).locator("h3"), "failed");
  await see(resultRow(page, "orphaned", kept), "a: moved from 1 to 0");
  await see(resultRow(page, "orphaned", lost), "not changed, since no owner has answered");

  await dialog(page).getByRole("link", { name: "Details" }).click();
  await dialog(page).waitFor({ state: "detached" });
  await see(card(page, "Acceptances and results"), /Note: no (result came from b|node owns)/);
  await see(resultRow(page, "orphaned", lost), "unowned");
});
