import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Semaphore } from "../src/semaphore.js";

test("tasks beyond the limit wait their turn, and one that fails gives its permit back", async () => {
  const semaphore = new Semaphore(2);
  /** @type {number[]} */
  const started = [];
  let running = 0;
  let most = 0;
  const task = async (/** @type {number} */ index) => {
    started.push(index);
    most = Math.max(most, ++running);
    await setImmediate();
    running--;
    if (index < 2) throw new Error("failed");
  };
  await Promise.allSettled([0, 1, 2, 3, 4].map((index) => semaphore.run(() => task(index))));
  assert.deepEqual({ started, most }, { started: [0, 1, 2, 3, 4], most: 2 });
});

test("a task that is aborted while it waits never starts, and takes no permit", async () => {
  const semaphore = new Semaphore(1);
  const controller = new AbortController();
  const first = semaphore.run(() => setImmediate());
  const waiting = semaphore.run(() => assert.fail("started"), controller.signal);
  controller.abort(new Error("too late"));
  await assert.rejects(waiting, /too late/);
  await assert.rejects(semaphore.run(() => assert.fail("started"), controller.signal), /too late/);
  await first;
  assert.equal(await semaphore.run(async () => "ran"), "ran");
});
