// The console of `wasmill demo`, whose broker cannot find a message by its time.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { button, card, consoleTests, dialog, field, see } from "./browser.js";
import { until } from "./cluster.js";

/** It has what `consoleTests` needs of a cluster. */
class Demo {
  nodes = new Map();

  async start() {
    const child = spawn(process.env.WASMILL_BIN, ["demo", "--duration", "2m"], { stdio: ["ignore", "pipe", "pipe"] });
    const node = { child, log: "", exit: once(child, "exit") };
    this.nodes.set("demo", node);
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (node.log += text));
    [this.origin] = await until("the demo's address", () => /http:\/\/127\.0\.0\.1:\d+(?=\D)/.exec(node.log));
  }

  async stop() {
    const { child, exit } = this.nodes.get("demo");
    child.kill("SIGTERM");
    await exit;
  }
}

const test = consoleTests(new Demo());

test("a change of offset to a time is refused with the reason", "#/health", async (page) => {
  await button(card(page, "Partitions"), "Change offset").first().click();
  await field(page, "Move to").selectOption("A time");
  await field(page, "Time").fill("2020-01-01T00:00");
  await button(dialog(page), "Preview").click();
  await see(dialog(page).getByRole("alert"), "cannot find a message by its time");
  assert.doesNotMatch(await dialog(page).innerText(), /may have been sent/);
  assert.equal(await button(dialog(page), "Change offset").count(), 0);
});
