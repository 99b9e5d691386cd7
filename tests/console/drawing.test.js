// What a refresh must leave alone, and text that must not break the layout.

import assert from "node:assert/strict";
import { button, card, consoleTests, dialog, field, refreshed, rowOf, see } from "./browser.js";
import { Cluster } from "./cluster.js";

const cluster = new Cluster();
const test = consoleTests(cluster, { nodes: ["alpha"], subscriptions: { orders: {}, stuck: { dead_letter: null } } });

test("focus, selection and scrolling survive a banner and rows that swap", "#/health/stuck", async (page) => {
  await cluster.send("stuck", 0, `reject ${"a line\n".repeat(40)}`);
  const row = rowOf(card(page, "Partitions"), `${cluster.topic("stuck")}/0`);
  await see(row, "Skip");
  await button(card(page, "Partitions"), "Lag").press("Enter");
  await button(row, "Pause").focus();
  await row.locator("pre").evaluate((error) => (error.scrollTop = 50));
  await page.getByRole("heading", { name: "Partitions" }).evaluate((title) => getSelection().selectAllChildren(title));
  const state = () =>
    row.evaluate((body) => ({
      hasFocus: body.contains(document.activeElement),
      selected: String(getSelection()),
      scrolled: body.querySelector("pre").scrollTop,
    }));
  const expected = { hasFocus: true, selected: "Partitions", scrolled: 50 };
  assert.deepEqual(await state(), expected);

  const { body: status } = await cluster.call("GET", "/api/v1/status");
  status.subscriptions.find(({ name }) => name === "stuck").partitions[1].lag = 99;
  await page.route("**/api/v1/status", (route) =>
    route.fulfill({ json: { ...status, stale: true, control_error: "a hiccup" } }),
  );
  await see(page, "a hiccup");
  await see(card(page, "Partitions").locator("tbody").first(), `${cluster.topic("stuck")}/1`);
  assert.deepEqual(await state(), expected);
});

test("what was unfolded stays open through a refresh", "#/controls/alpha", async (page) => {
  await button(page.locator(".heading"), "Trace").click();
  await page.getByText("Name and expiry").click();
  await refreshed(page);
  assert.ok(await field(page, "Your name").isVisible());
  await button(dialog(page), "Trace").click();
  const idle = dialog(page).locator(".trace details", { hasText: "orders" });
  await idle.locator("summary").click();
  await refreshed(page);
  assert.ok(await idle.getByText("Idle:").isVisible());
});

test("the security policy allows a style that is computed", "", async (page) => {
  const widths = await page.evaluate(async () => {
    const { h, render } = await import("./console/lib/dom.js");
    const root = document.body.appendChild(document.createElement("div"));
    return [{ width: "12px" }, "width: 34px"].map((style) => {
      render(h("div", { style }), root);
      return root.firstChild.offsetWidth;
    });
  });
  assert.deepEqual(widths, [12, 34]);
});

test("long text without spaces widens no table and no page", "", async (page) => {
  const long = "W".repeat(1000);
  const action = { kind: "resume", subscription: "orders" };
  const command = await cluster.call("POST", "/api/v1/commands", { body: { action, who: long, why: long } });
  const constraint = { topicName: cluster.topic("orders"), constraints: { consumersNumber: 1, reason: long } };
  await cluster.call("PUT", "/workload-constraints/topic", { body: constraint });
  await cluster.send("orders", 0, `log ${long}`, { key: long, value: `reject ${long}`, headers: { [long]: long } });
  await cluster.send("stuck", 1, { key: long, value: `reject ${long}` });
  await cluster.untilSubscription("orders", "the letter", ({ partitions }) => partitions[0].offset === 2);
  await cluster.untilSubscription("stuck", "the failure", ({ partitions }) => partitions[1].trouble);

  // The answers give the node, the subscription and its topics long names.
  const padding = "W".repeat(200);
  const [node, name] = [`alpha${padding}`, `orders${padding}`];
  await page.route(/api\/v1|workload-constraints/, async (route) => {
    const { pathname, search } = new URL(route.request().url().replaceAll(padding, ""));
    const { status, body } = await cluster.call("GET", pathname + search);
    await route.fulfill({ status, body: JSON.stringify(body).replace(/alpha|orders/g, `$&${padding}`) });
  });
  await page.reload();
  const pages = [
    ["", "Subscriptions"],
    ["health", "Partitions"],
    ["controls", "Nodes"],
    [`health/${name}`, "Partitions"],
    ["commands", "History"],
    [`controls/${node}`, "Recent errors and log lines"],
    [`commands/${command.body.request.id}`, "Request"],
    ["handlers", "Versions and costs"],
    [`handlers/${name}`, "On each node"],
    [`dead-letters/${name}`, "Letter"],
    [`messages/${name}`, "Message"],
    ["constraints", "Constraints"],
  ];
  const tooWide = [];
  for (const [path, title] of pages) {
    await page.goto(`${cluster.origin}/#/${path}`);
    await see(card(page, title), padding);
    for (const width of [1400, 360]) {
      await page.setViewportSize({ width, height: 900 });
      const overflowing = await page
        .locator("html, .card, .scroll, td")
        .evaluateAll((all) =>
          all.filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className || each.tagName),
        );
      tooWide.push(...overflowing.map((what) => `${what} in /${path.replace(padding, "…")} at ${width}`));
    }
  }
  assert.deepEqual(tooWide, []);
});
