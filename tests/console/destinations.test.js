// The destinations of `builtin:http-push` that are down.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after } from "node:test";
import { MARKUP, assertNoMarkup, card, consoleTests, goTo, rowOf, see } from "./browser.js";
import { Cluster, until } from "./cluster.js";

const down = new Set(["/globex"]);
const delivered = [];
const tenants = createServer((request, response) => {
  if (!down.has(request.url)) delivered.push(request.url);
  request.resume().on("end", () => response.writeHead(down.has(request.url) ? 503 : 204).end());
});
await once(tenants.listen(0, "127.0.0.1"), "listening");
after(() => tenants.close().closeAllConnections());
const origin = `http://127.0.0.1:${tenants.address().port}`;

const cluster = new Cluster();
const hooks = { handler: "builtin:http-push", output: null, ordering: "key", "settings.url": `${origin}/{tenant}` };
const test = consoleTests(cluster, { nodes: ["a"], subscriptions: { hooks } });

const destinations = (page) => card(page, "Destinations that are down");
const concern = (page) => card(page, "Needs attention").locator("li", { hasText: "destination down" });

/** Has the page believe in a node for each of `reports`, which holds its count and its list. */
async function showReports(page, reports) {
  const json = (await cluster.call("GET", "/api/v1/status")).body;
  const [model] = json.subscriptions[0].nodes;
  json.subscriptions[0].nodes = Object.entries(reports).map(([node, [destinations_down, down_destinations]]) => ({
    ...model,
    node,
    work: { ...model.work, destinations_down, down_destinations },
  }));
  await page.route("**/api/v1/status", (route) => route.fulfill({ json }));
}

const outage = (destination, minutes, error = "503") => ({ destination, since: Date.now() - minutes * 60_000, error });
const twenty = (prefix) => Array.from({ length: 20 }, (_, index) => outage(`${prefix}${index}`, 5));

test("a tenant that answers 503 is listed until it recovers", "#/", async (page) => {
  await cluster.send("hooks", 0, ...["globex", "acme"].map((key) => ({ key, value: JSON.stringify({ tenant: key }) })));
  await until("the other tenant's webhook", () => delivered.includes("/acme"));
  await see(concern(page), "Only probes are sent to 1 destination.");
  await see(concern(page), /\/globex went down \d+ s ago: the server answered 503/);
  await see(rowOf(card(page, "Subscriptions"), "hooks"), "destination down");

  await concern(page).getByRole("link", { name: "hooks" }).click();
  await see(rowOf(destinations(page), `${origin}/globex`), "the server answered 503");
  assert.doesNotMatch(await destinations(page).innerText(), /acme|more/);

  down.clear();
  await destinations(page).waitFor({ state: "detached" });
  await goTo(page, "Overview");
  await see(page, "Nothing needs attention");
});

test("the nodes' lists are merged, and what they leave out is counted", "#/health/hooks", async (page) => {
  const rows = destinations(page).locator("tbody");
  await showReports(page, {
    a: [2, [outage("one", 5), outage("both", 3, "later")]],
    b: [1, [outage("both", 10, "earlier")]],
    old: [0, []],
  });
  await rows.first().waitFor();
  assert.deepEqual(await rows.first().locator("td").allInnerTexts(), ["both", "10 min ago", "a, b", "earlier"]);
  assert.equal(await rows.count(), 2);

  await showReports(page, { a: [25, twenty("a")], b: [20, twenty("b")] });
  await see(destinations(page), "and perhaps more");
  await showReports(page, { a: [25, twenty("a")], b: [23, twenty("a")] });
  await see(destinations(page), "and at least 5 more");
  await showReports(page, { a: [25, twenty("a")], old: [0, []] });
  await see(destinations(page), "and 5 more");
  await goTo(page, "Overview");
  await see(concern(page), "and 22 more");
});

test("a long destination and its error wrap, and are only text", "#/", async (page) => {
  const long = MARKUP + "x".repeat(230);
  await showReports(page, { a: [1, [outage(long, 5, long)]] });
  for (const [hash, scope] of [
    ["#/", concern(page)],
    ["#/health/hooks", destinations(page)],
  ]) {
    await page.goto(`${cluster.origin}/${hash}`);
    await see(scope, long);
    await assertNoMarkup(page);
    for (const width of [1400, 800, 380]) {
      await page.setViewportSize({ width, height: 900 });
      const overflows = await scope.evaluate((root) =>
        [root, ...root.querySelectorAll("div, p")].some((each) => each.scrollWidth > each.clientWidth),
      );
      assert.equal(overflows, false, `${hash} at ${width} px`);
    }
  }
});
