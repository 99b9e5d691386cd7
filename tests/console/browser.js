// Headless Chromium. A test fails on any script error, and on anything that the security policy blocks.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export const launch = () => chromium.launch({ executablePath: process.env.WASMILL_CHROMIUM, args: FLAGS });

/** Answers for the console's files from the checkout, under the binary's own policy. */
export async function serveFromTree(context, origin) {
  const headers = { "content-security-policy": (await fetch(origin)).headers.get("content-security-policy") };
  const fileOf = ({ pathname }) => (pathname === "/" ? "console/index.html" : pathname.slice(1));
  await context.route(
    (url) => fileOf(url).startsWith("console/"),
    (route) => route.fulfill({ path: fileOf(new URL(route.request().url())), headers }),
  );
}

/** Returns a `test` whose body gets a new tab with the cluster's console at `hash`. */
export function consoleTests(cluster, setup) {
  let browser;
  before(async () => {
    await cluster.start(setup);
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), cluster.stop()]));

  return (name, hash, body) =>
    test(name, async (t) => {
      const context = await browser.newContext({ viewport: { width: 1400, height: 900 }, timezoneId: "UTC" });
      t.after(() => context.close());
      if (process.env.WASMILL_CONSOLE_FROM_TREE) await serveFromTree(context, cluster.origin);
      const [page, faults] = [await context.newPage(), []];
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
      await page.goto(`${cluster.origin}/${hash}`);
      try {
        await body(page, t);
      } catch (error) {
        t.diagnostic(`${faults.join("\n")}\nThe page showed:\n${await page.locator("body").innerText()}`);
        for (const [id, { log }] of cluster.nodes)
          t.diagnostic(`The log of ${id} ended:\n${log.split("\n").slice(-10).join("\n")}`);
        throw error;
      }
      assert.deepEqual(faults, []);
    });
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const dialog = (page) => page.getByRole("dialog");
export const field = (scope, label) => scope.getByLabel(label, { exact: true });
export const rowOf = (scope, text) => scope.locator("tbody").filter({ hasText: text });
export const see = (scope, text) => scope.getByText(text, { exact: false }).first().waitFor();
export const goTo = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();
export const inHeading = (page, name) => button(page.locator(".heading"), name);
export const tile = (page, name) => page.locator(".tile", { has: page.getByText(name, { exact: true }) });

export async function signIn(page, token) {
  await field(page, "Token").fill(token);
  await button(page, "Sign in").click();
}

/** Goes on to the second step of Change offset, and waits for the counts. */
export async function preview(page) {
  await button(dialog(page), "Preview").click();
  await see(dialog(page).locator(".effect"), /This moves (?!.*The owners are counting)/);
}

/** Confirms the open dialog, waits until each of its commands is done, and returns what it then says. */
export async function confirm(page, name, commands = 1) {
  await button(dialog(page), name).click();
  await dialog(page)
    .locator("h3 .badge", { hasText: "done" })
    .nth(commands - 1)
    .waitFor();
  return dialog(page).innerText();
}

export async function confirmAndClose(page, name, commands) {
  const text = await confirm(page, name, commands);
  await button(dialog(page), "Close").click();
  return text;
}

/** Resolves once a new status has been fetched and drawn. */
export async function refreshed(page) {
  await (await page.waitForResponse("**/api/v1/status")).finished();
  await drawn(page);
}

/** Resolves once the redraw that is due, if any, has happened. */
export const drawn = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

export const MARKUP = `<img src=x onerror="document.title='run'"><b id="made">bold</b>`;
export const assertNoMarkup = async (page) => assert.equal(await page.locator("#made, img[src=x]").count(), 0);
