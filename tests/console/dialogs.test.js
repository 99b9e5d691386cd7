// What every dialog must do: take no slip of the hand for consent, and say what is wrong or under way.

import assert from "node:assert/strict";
import {
  button,
  card,
  confirmAndClose,
  consoleTests,
  dialog,
  drawn,
  field,
  inHeading,
  preview,
  rowOf,
  see,
} from "./browser.js";
import { Cluster } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: {}, blocking: { dead_letter: null } } });

const isWrite = (request) =>
  request.method() !== "GET" && !request.url().endsWith("/forecast") && !request.postDataJSON()?.action?.dry_run;
const partitionRow = (page, name, partition) => rowOf(card(page, "Partitions"), `${cluster.topic(name)}/${partition}`);
const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
const constraints = async () => (await cluster.call("GET", "/workload-constraints")).body.topicConstraints;

/** The page's writes wait until `release` is called. `writes` lists them as they are made. */
async function holdWrites(page) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const writes = [];
  page.on("request", (request) => isWrite(request) && writes.push(`${request.method()} ${request.url()}`));
  await page.route(/api\/v1\/commands|workload-constraints/, async (route) => {
    if (isWrite(route.request())) await released;
    await route.continue();
  });
  return { writes, release };
}

const WAYS_OUT = {
  Cancel: (page) => button(dialog(page), "Cancel").click(),
  Escape: async (page) => {
    for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Escape");
  },
  "another address": (page) => page.evaluate(() => (location.hash = "#/health")),
  "the browser's own close request": (page) => dialog(page).evaluate((element) => element.close()),
};

for (const [name, leave] of Object.entries(WAYS_OUT)) {
  test(`${name} while a command is sent says that it is on its way`, "#/controls/a", async (page) => {
    const { writes, release } = await holdWrites(page);
    await inHeading(page, "Trace").click();
    await leave(page);
    await dialog(page).waitFor({ state: "detached" });
    assert.deepEqual(writes, []);

    await page.goto(`${cluster.origin}/#/controls/a`);
    await inHeading(page, "Trace").click();
    await button(dialog(page), "Trace").click();
    await see(dialog(page), "Sending…");
    await leave(page);
    await see(dialog(page), "The command is on its way, and cannot be cancelled.");
    release();
    await see(dialog(page).locator("h3"), "done");
    assert.equal(writes.length, 1);
  });
}

test("a constraint that is on its way says so, and need not be waited for", "#/constraints", async (page) => {
  const { release } = await holdWrites(page);
  await button(page, "Add a constraint").click();
  await field(page, "Topic").fill("slow");
  await button(page, "Save").click();
  await button(page, "Cancel").click();
  await see(dialog(page), "The change is on its way, and cannot be cancelled.");
  await button(page, "Close anyway").click();
  await button(page, "Add a constraint").click();
  release();
  await see(card(page, "Constraints"), "Topic slow");
  assert.equal(await dialog(page).count(), 1, "the answer closed a later dialog");
});

test("Enter never confirms a step that loses data", "#/health/blocking", async (page) => {
  await cluster.send("blocking", 0, "reject it", "after it");
  const body = { topicName: "kept", constraints: { consumersNumber: 1 } };
  await cluster.call("PUT", "/workload-constraints/topic", { body });
  await cluster.sendLetters("s", [{ offset: 0, error: "an error", value: "a value" }]);
  const { writes, release } = await holdWrites(page);
  release();
  const consentToSkip = async () => {
    await field(page, "Move to").selectOption("The latest offset");
    await preview(page);
    await page.getByLabel("Skip these messages").check();
  };
  await cluster.replaceHandler("s", 1);
  const steps = [
    ["health/blocking", button(page, "Skip")],
    ["health/blocking", inHeading(page, "Change offset"), consentToSkip],
    ["dead-letters/s", button(page, "Discard all")],
    ["handlers/s", inHeading(page, "Roll back")],
    ["controls/a", inHeading(page, "Stop")],
    ["constraints", button(rowOf(card(page, "Constraints"), "kept"), "Remove")],
  ];
  for (const [path, opener, fill] of steps) {
    await page.goto(`${cluster.origin}/#/${path}`);
    await opener.press("Enter");
    await dialog(page).waitFor();
    await fill?.();
    await dialog(page).locator("button.danger[aria-disabled=false]").waitFor();
    await dialog(page).locator("button.danger").dispatchEvent("click", { detail: 2 });
    await page.keyboard.press("Enter");
    await drawn(page);
    assert.equal(await page.getByText("Sending…").count(), 0, path);
    await page.keyboard.press("Escape");
    await dialog(page).waitFor({ state: "detached" });
  }
  assert.deepEqual(writes, []);
  assert.ok("kept" in (await constraints()));

  await page.goto(`${cluster.origin}/#/health/blocking`);
  await button(page, "Skip").press("Enter");
  await button(page, "Skip it").press("Enter");
  await see(dialog(page).locator("h3"), "done");
  await cluster.untilOutputs("blocking", 1);
});

/** Waits for the only complaint, and checks that it belongs to that field, which has the focus. */
async function assertInvalid(page, label, problem) {
  const input = field(dialog(page), label);
  await see(input.locator("..").getByRole("alert"), problem);
  assert.equal(await dialog(page).getByRole("alert").count(), 1);
  assert.equal(await input.getAttribute("aria-invalid"), "true");
  assert.ok(await hasFocus(input));
}

test("an invalid expiry says what is wrong, even if it is folded away", "#/controls/a", async (page) => {
  const label = "Expires after (seconds)";
  const toggle = () => page.getByText("Name and expiry").click();
  await inHeading(page, "Trace").click();
  await toggle();
  for (const typed of ["0", "3601", "1.5", "1e", ""]) {
    await field(page, label).clear();
    await field(page, label).pressSequentially(typed);
    await toggle();
    await button(dialog(page), "Trace").click();
    await assertInvalid(page, label, "Enter a whole number from 1 to 3600.");
    await field(page, label).fill("20");
    await dialog(page).getByRole("alert").waitFor({ state: "detached" });
  }
  assert.match(await confirmAndClose(page, "Trace"), /done/);
});

test("other invalid fields say what is wrong, and nothing is sent", "#/health/s", async (page) => {
  const { writes } = await holdWrites(page);
  await inHeading(page, "Change offset").click();
  await field(page, "Offset").fill("-1");
  await button(dialog(page), "Preview").click();
  await assertInvalid(page, "Offset", "Enter a whole number of 0 or more.");
  await field(page, "Move to").selectOption("A time");
  await field(page, "Time").waitFor();
  await button(dialog(page), "Preview").click();
  await assertInvalid(page, "Time", "Enter a full date and time.");

  await page.goto(`${cluster.origin}/#/constraints`);
  await button(page, "Add a constraint").click();
  await button(page, "Save").click();
  await assertInvalid(page, "Topic", "This cannot be empty.");
  assert.deepEqual(writes, []);
});

test("a pause says which pauses it replaces", "#/health/s", async (page) => {
  const effect = dialog(page).locator(".effect");
  await button(partitionRow(page, "s", 0), "Pause").click();
  assert.doesNotMatch(await effect.innerText(), /replaces/);
  await confirmAndClose(page, "Pause");
  const action = { kind: "pause", subscription: "s", partition: 1, for_ms: 3_600_000 };
  await cluster.call("POST", "/api/v1/commands", { body: { action } });

  await inHeading(page, "Pause").click();
  await field(dialog(page), "Pause").selectOption("For seconds");
  const endless = `the pause without end on ${cluster.topic("s")}/0`;
  const timed = `the timed pause on ${cluster.topic("s")}/1 \\(\\d+ min left\\)`;
  await see(effect, new RegExp(`This replaces ${endless}, and ${timed}\\.$`));
  await field(page, "Partition").selectOption("0");
  await see(effect, `This replaces ${endless}.`);
  await page.getByLabel("Leave an existing pause alone").check();
  await see(effect, `This leaves alone ${endless}.`);
});
