// Tokens, nodes with parts switched off, and a subscription that no node runs.

import assert from "node:assert/strict";
import { describe } from "node:test";
import { button, card, confirmAndClose, consoleTests, field, goTo, preview, rowOf, see, signIn } from "./browser.js";
import { Cluster } from "./cluster.js";

const ACTIONS =
  /^(Pause|Resume|Change offset|Skip|Trace|Quiet|Wake|Stop|Roll back( to this)?|Promote|(Redrive|Discard)( all)?|Forget|Add a constraint|Change|Remove)$/;

async function assertNoActions(page, origin) {
  const pages = {
    health: "Partitions",
    "health/s": "Partitions",
    controls: "Nodes",
    "controls/a": "Partitions",
    "handlers/s": "On each node",
    "dead-letters/s": "Letter",
    constraints: "Placement",
  };
  for (const [path, title] of Object.entries(pages)) {
    await page.goto(`${origin}/#/${path}`);
    await page.waitForFunction(
      (item) => document.title.startsWith(item),
      path.split("/")[1] ?? path[0].toUpperCase() + path.slice(1),
    );
    await card(page, title).waitFor();
    assert.equal(await page.getByRole("button", { name: ACTIONS }).count(), 0, path);
    assert.equal(await page.getByRole("checkbox").count(), 0, path);
  }
}

describe("with tokens", () => {
  const cluster = new Cluster();
  const top = { "admin.token": "write-secret", "admin.read_token": "read-secret" };
  const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: {} }, top });

  test("the console asks for one, and then shows the page that was linked to", "#/controls/a", async (page) => {
    await signIn(page, "two words");
    await see(page.getByRole("alert"), "A token is printable ASCII without spaces.");
    await signIn(page, "wrong");
    await see(page, "The token was refused");
    await signIn(page, "write-secret");
    await button(page, "Trace").click();
    await confirmAndClose(page, "Trace");
    await page.reload();
    await button(page, "Sign out").click();
    await field(page, "Token").waitFor();
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage, location])), /secret/);
  });

  test("a read-only token sees all, and is offered no action", "", async (page) => {
    await cluster.send("s", 0, "reject it");
    await cluster.untilSubscription("s", "the letter", ({ partitions }) => partitions[0].offset === 1);
    await cluster.call("PUT", "/workload-constraints/topic", {
      body: { topicName: "t", constraints: { consumersNumber: 1 } },
    });
    await signIn(page, "read-secret");
    await see(page, "read-only");
    await assertNoActions(page, cluster.origin);
    await see(card(page, "Constraints"), "Topic t");
    assert.equal(await button(page, "Remove").count(), 0);
  });
});

describe("with commanding and workload assignment off", () => {
  const cluster = new Cluster();
  const top = { "commanding.active": false, "workload.active": false };
  const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: {} }, top });

  test("the console says so, and still shows the node", "#/commands", async (page) => {
    await cluster.send("s", 0, "reject it");
    await see(page, "commanding.active = false");
    await see(page, "This node reads no commands");
    await goTo(page, "Constraints");
    await see(page, "workload.active = false");
    await assertNoActions(page, cluster.origin);
  });

  test("a link to something that is not there says so", "#/health/%3Cb%3E%", async (page) => {
    await see(page, "no such subscription");
    assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), "<b>%");
    await page.goto(`${cluster.origin}/#/nowhere`);
    await see(page, "no such page");
  });
});

describe("with room for only one of two subscriptions", () => {
  const cluster = new Cluster();
  const top = { "workload.max_subscriptions_per_consumer": 1 };
  const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { s: {}, t: {} }, top });

  test("the other shows the broker's offsets, which can be changed", "", async (page) => {
    const { name } = await cluster.untilStatus("a plan", (status) =>
      status.subscriptions.find((each) => each.placement?.missing),
    );
    await cluster.send(name, 0, "a", "b", "c");
    await page.getByRole("listitem").filter({ hasText: "not running" }).getByRole("link").click();
    await see(page, "No node runs this subscription");
    await button(rowOf(page, `${cluster.topic(name)}/0`), "Change offset").click();
    await field(page, "Offset").fill("2");
    await preview(page);
    await page.getByLabel("Skip these messages").check();
    assert.match(await confirmAndClose(page, "Change offset"), /moved from no offset to 2/);
    await see(rowOf(page, `${cluster.topic(name)}/0`).locator("[data-label=Committed]"), "2");
  });
});
