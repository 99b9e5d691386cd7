// Holds the OpenAPI file against a real node's answers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import Ajv from "ajv/dist/2020.js";
import { Cluster, until } from "./cluster.js";

const text = readFileSync("openapi.json", "utf8");
const file = JSON.parse(text);
// Clients must put up with new fields, but here a field that the file lacks is a fault.
const closed = JSON.parse(text, (_, value) => (value?.properties ? { ...value, additionalProperties: false } : value));
const ajv = new Ajv({ strict: false, allErrors: true, validateFormats: false }).addSchema(closed, "api");

const cluster = new Cluster();
const succeeded = new Set();
const top = { "admin.token": "write-secret", "admin.read_token": "read-secret" };
const subscriptions = {
  s: { "retry.attempts": "unlimited", "rollout.canary": "50%" },
  gone: { "stores.totals": {}, "settings.tally": true },
};
before(() => cluster.start({ nodes: ["a", "b"], subscriptions, top, onlyOn: { s: "a", gone: "b" } }));
after(() => cluster.stop());

function assertFits(pointer, value) {
  const fits = ajv.getSchema(`api${pointer}/content/application~1json/schema`);
  assert.ok(fits(value), `${pointer}: ${ajv.errorsText(fits.errors)} in ${JSON.stringify(value)}`);
}

/** Makes a request, and checks that it and its answer are as documented. */
async function exchange(status, method, address, options = {}) {
  const url = new URL(address, cluster.origin);
  const path = Object.keys(file.paths).find((path) =>
    new RegExp(`^${path.replaceAll(".", "\\.").replace(/\{\w+\}/g, "[^/]+")}$`).test(url.pathname),
  );
  const operation = file.paths[path][method.toLowerCase()];
  const pointer = `#/paths/${encodeURIComponent(path.replaceAll("/", "~1"))}/${method.toLowerCase()}`;
  const answer = await cluster.call(method, address, options);
  assert.equal(answer.status, status, `${method} ${address}: ${JSON.stringify(answer.body)}`);
  const response = operation.responses[status];
  assert.ok(response, `${method} ${path} does not document ${status}`);
  if (response.content && !response.content["application/json"])
    assert.deepEqual(Object.keys(response.content), [answer.type]);
  else if (response.$ref || response.content)
    assertFits(response.$ref ?? `${pointer}/responses/${status}`, answer.body);
  else assert.equal(answer.body, undefined);
  if (status < 300) {
    for (const name of url.searchParams.keys())
      assert.ok(
        operation.parameters.some((each) => each.name === name),
        name,
      );
    if (options.body) assertFits(`${pointer}/requestBody`, options.body);
    succeeded.add(operation.operationId);
  }
  return answer.body;
}

const send = (action) =>
  exchange(200, "POST", "/api/v1/commands?wait_ms=30000", {
    body: { action, who: "a test", why: "", timeout_ms: 30_000 },
  });

test("every operation is served, and fits its schemas", async () => {
  const subscription = "s";
  await cluster.send(
    "s",
    0,
    { key: Buffer.from([0xff]), value: "reject it", headers: { a: "b" } },
    "log a line",
    "retry 1000000",
  );
  await cluster.send("s", 1, "sleep 20000");
  await cluster.untilSubscription(
    "s",
    "trouble and a call",
    ({ partitions }) => partitions[0].trouble && partitions[0].offset === 2 && partitions[1].in_flight,
  );

  assert.deepEqual(await exchange(200, "GET", "/api/v1/openapi.json"), file);
  await exchange(200, "GET", "/api/v1/session");
  await exchange(200, "GET", "/api/v1/status");
  await until("a sample", async () => (await exchange(200, "GET", "/api/v1/samples")).length);
  await exchange(200, "GET", "/api/v1/subscriptions/s/offsets");
  assert.equal((await exchange(200, "GET", "/api/v1/subscriptions/s/dead-letters?skip=0&limit=5")).letters.length, 1);
  const filter = `state=waiting&error=it&group=it&since=0&until=${Date.now()}&ids=${cluster.topic("s", "dead")}/0@0`;
  assert.equal((await exchange(200, "GET", `/api/v1/subscriptions/s/dead-letters?${filter}`)).matching, 1);
  assert.equal((await exchange(200, "GET", "/api/v1/subscriptions/s/topics")).length, 2);
  const page = `topic=${cluster.topic("s")}&partition=0&from=earliest&limit=2`;
  assert.equal((await exchange(200, "GET", `/api/v1/subscriptions/s/messages?${page}`)).next, 2);
  assert.match(await exchange(200, "GET", `/api/v1/subscriptions/s/messages.jsonl?${page}`), /^(\{.*\}\n){2}$/);
  for (const path of ["messages", "messages.jsonl"])
    await exchange(403, "GET", `/api/v1/subscriptions/s/${path}?${page}`, { token: "read-secret" });
  // The probe sets a timer at offset 50.
  await cluster.send("gone", 0, ...Array.from({ length: 51 }, () => ({ key: "k", value: "drop" })));
  const state = "/api/v1/subscriptions/gone/state?key=aw%3D%3D&base64=true&partition=0";
  await until("a value and a timer", async () => {
    const { values, timers } = await exchange(200, "GET", state);
    return values.length && timers.length;
  });
  await exchange(403, "GET", state, { token: "read-secret" });
  const change = { stop: ["b"], constraints: [{ name: cluster.topic("s"), nodes: 2 }, { name: "t$s" }] };
  assert.equal((await exchange(200, "POST", "/api/v1/forecast", { body: change })).subscriptions.length, 2);

  await exchange(400, "DELETE", "/api/v1/subscriptions/gone");
  await send({ kind: "stop", node: "b" });
  await cluster.untilSubscription("gone", "its node's end", ({ nodes }) => !nodes.length);
  await exchange(200, "GET", "/api/v1/status");
  await exchange(200, "DELETE", "/api/v1/subscriptions/gone");

  const trace = await send({ kind: "trace", node: "*" });
  assert.ok(trace.results[0].data.subscriptions[0].lanes.some((lane) => lane.messages[0].call));
  await exchange(200, "GET", `/api/v1/commands/${trace.request.id}?wait_ms=1`);
  await send({ kind: "skip", subscription, partition: 0, offset: 2 });
  await send({ kind: "pause", subscription, partition: 0, for_ms: 60_000, keep_existing: true });
  await send({ kind: "seek", subscription, to: "earliest", dry_run: true, resume: true, unless_past: true });
  await send({ kind: "resume", subscription, topic: cluster.topic("s"), reset_attempts: true });
  await send({ kind: "redrive", subscription, limit: 1 });
  assert.equal((await send({ kind: "discard", subscription, letters: { error: "it" } })).progress.discarded, 1);
  await exchange(404, "POST", "/api/v1/commands", { body: { action: { kind: "cancel", subscription } } });
  await cluster.replaceHandler("s", 1);
  const { wanted, previous } = await exchange(200, "GET", "/api/v1/subscriptions/s/versions");
  assert.equal((await send({ kind: "rollback", subscription, to: previous, force: true })).state, "done");
  await send({ kind: "rollback", subscription });
  await cluster.replaceHandler("s", 2);
  const canary = await until("a canary", async () => (await cluster.versions("s")).canary);
  assert.notEqual(canary.version, wanted);
  await exchange(200, "GET", "/api/v1/subscriptions/s/versions");
  await exchange(200, "GET", "/api/v1/status");
  assert.equal((await send({ kind: "promote", subscription, version: canary.version })).state, "done");
  await exchange(202, "POST", "/api/v1/commands", { body: { action: { kind: "wake", node: "absent" } } });
  const { next } = await exchange(200, "GET", "/api/v1/commands?limit=2");
  await exchange(200, "GET", `/api/v1/commands?before=${next}`);

  const constraints = { consumersNumber: 1, reason: "a test" };
  for (const status of [201, 200]) {
    await exchange(status, "PUT", "/workload-constraints/topic", { body: { topicName: "t", constraints } });
    await exchange(status, "PUT", "/workload-constraints/subscription", {
      body: { subscriptionName: "t$s", constraints },
    });
  }
  await exchange(200, "GET", "/workload-constraints");
  await exchange(200, "DELETE", "/workload-constraints/topic/t");
  await exchange(200, "DELETE", "/workload-constraints/subscription/t/s");

  const documented = Object.values(file.paths).flatMap((methods) =>
    Object.values(methods).map((each) => each.operationId),
  );
  assert.deepEqual([...succeeded].sort(), documented.sort());
});

test("errors are as documented, and no other method is served", async () => {
  await exchange(400, "GET", "/api/v1/commands?limit=0");
  await exchange(400, "POST", "/api/v1/commands", { body: { action: { kind: "dance" } } });
  await exchange(400, "PUT", "/workload-constraints/topic", {
    body: { topicName: "t", constraints: { consumersNumber: 0 } },
  });
  await exchange(404, "GET", "/api/v1/commands/absent");
  await exchange(404, "GET", "/api/v1/subscriptions/absent/offsets");
  await exchange(404, "GET", "/api/v1/subscriptions/absent/versions");
  await exchange(413, "POST", "/api/v1/commands", { body: { why: "x".repeat(66_000) } });
  for (const [path, methods] of Object.entries(file.paths)) {
    const address = path.replace(/\{\w+\}/g, "x");
    for (const method of ["GET", "POST", "PUT", "PATCH", "DELETE"]) {
      if (method.toLowerCase() in methods) {
        await exchange(401, method, address, { token: "wrong" });
        if (method !== "GET") await exchange(403, method, address, { token: "read-secret" });
      } else {
        const { status, body } = await cluster.call(method, address);
        assert.equal(status, 405, `${method} ${path}`);
        assertFits("#/components/responses/Invalid", body);
      }
    }
  }
});
