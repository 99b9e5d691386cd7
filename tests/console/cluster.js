// Real nodes on fresh topics. Each subscription runs the probe on a topic of its own.

import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { copyFile, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import kafkajs from "kafkajs";

const { WASMILL_BIN, WASMILL_TEST_BROKERS, CARGO_TARGET_DIR } = process.env;
const PATIENCE_MS = 60_000;
export const PROBE = join(CARGO_TARGET_DIR, "wasm32-wasip2/handler/probe.wasm");

/** Returns the first truthy result of `check`. */
export async function until(what, check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`waited in vain for ${what}`);
    await sleep(100);
  }
}

/** The probe with other marks, and so another hash. Its flaws are `crash`, `deny`, `slow` and `fixed`. */
async function probe(version, flaw = "none") {
  const wasm = await readFile(PROBE);
  wasm.write(`<version:${String(version).padStart(4, "0")}>`, wasm.indexOf("<version:0000>"));
  wasm.write(`<flaw:${flaw.padEnd(5)}>`, wasm.indexOf("<flaw:none >"));
  return wasm;
}

/** It runs where the plan says, and both its partitions have an owner. */
export function isSettled({ partitions, placement, nodes }) {
  const running = nodes.filter((each) => each.work);
  return (
    partitions.filter((each) => each.owner).length === 2 &&
    running.length === (placement?.nodes ?? nodes).length &&
    running.every((each) => each.work.ready)
  );
}

/** As a TOML value, on one line. */
function toml(value) {
  if (Array.isArray(value)) return `[${value.map(toml).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, each]) => `${key} = ${toml(each)}`);
  return `{ ${entries.join(", ")} }`;
}

const awaitsCode = ({ nodes }) => nodes.some((node) => node.handler.waiting);

export class Cluster {
  name = `c${randomBytes(4).toString("hex")}`;
  nodes = new Map();

  /**
   * `subscriptions` has each one's config keys, and `top` the file's other dotted keys.
   * `onlyOn` names, for a subscription, the one node that has it. `files` are written beside the configs.
   */
  async start({ nodes, subscriptions, top = {}, onlyOn = {}, files = {} }) {
    this.token = top["admin.token"];
    this.firstNode = nodes[0];
    this.folder = await mkdtemp(join(tmpdir(), "wasmill-console-"));
    for (const [name, text] of Object.entries(files)) await writeFile(join(this.folder, name), text);
    const kafka = new kafkajs.Kafka({ brokers: WASMILL_TEST_BROKERS.split(","), logLevel: kafkajs.logLevel.NOTHING });
    this.admin = kafka.admin();
    this.producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await Promise.all([this.admin.connect(), this.producer.connect()]);

    const keys = {
      "kafka.brokers": WASMILL_TEST_BROKERS,
      "node.cluster": this.name,
      "node.workers": 1,
      "admin.listen": "127.0.0.1:0",
      ...top,
    };
    const topics = [];
    for (const [name, own] of Object.entries(subscriptions)) {
      const [input, output, dead] = ["in", "out", "dead"].map((kind) => this.topic(name, kind));
      topics.push({ topic: input, numPartitions: 2 }, ...[output, dead].map((topic) => ({ topic, numPartitions: 1 })));
      await copyFile(PROBE, this.handler(name));
      const all = { topics: [input], handler: this.handler(name), output, dead_letter: dead, ...own };
      for (const [key, value] of Object.entries(all)) keys[`subscriptions.${name}.${key}`] = value;
    }
    await this.admin.createTopics({ topics, waitForLeaders: false });
    const keysOf = (id) => Object.entries(keys).filter(([key]) => (onlyOn[key.split(".")[1]] ?? id) === id);
    await Promise.all(nodes.map((id) => this.#startNode(id, Object.fromEntries(keysOf(id)))));
    await this.untilStatus("every node, and an owner for each partition", (status) => {
      const placed = status.subscriptions.filter((each) => !each.placement?.missing && !awaitsCode(each));
      return status.nodes.length === nodes.length && placed.length > 0 && placed.every(isSettled);
    });
  }

  async #startNode(id, keys) {
    const config = this.config(id);
    const entries = Object.entries({ ...keys, "node.id": id, "node.state_dir": `state-${id}` });
    await writeFile(
      config,
      entries.flatMap(([key, value]) => (value == null ? [] : `${key} = ${toml(value)}\n`)).join(""),
    );
    const child = spawn(WASMILL_BIN, ["run", "--log-format", "json", "-c", config], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    const node = { child, log: "", exit: once(child, "exit") };
    this.nodes.set(id, node);
    child.stderr.setEncoding("utf8").on("data", (text) => (node.log += text));
    const line = await until(`the admin port of ${id}`, () => {
      if (child.exitCode != null) throw new Error(`${id} has exited: ${node.log}`);
      return /^.*the admin port is open.*\n/m.exec(node.log);
    });
    node.origin = `http://${JSON.parse(line[0]).address}`;
  }

  async stop() {
    for (const { child, exit } of this.nodes.values()) {
      child.kill("SIGKILL");
      await exit;
    }
    await Promise.all([this.admin?.disconnect(), this.producer?.disconnect()]);
    await rm(this.folder, { recursive: true, force: true });
  }

  /** The first node's. */
  get origin() {
    return this.nodes.get(this.firstNode).origin;
  }

  topic(subscription, kind = "in") {
    return `${this.name}-${subscription}-${kind}`;
  }

  handler(subscription) {
    return join(this.folder, `${subscription}.wasm`);
  }

  config(node) {
    return join(this.folder, `${node}.toml`);
  }

  /** Replaces the subscription's file, and waits until every node has loaded it. */
  async replaceHandler(subscription, version, flaw) {
    const file = this.handler(subscription);
    const loads = new Map((await this.subscription(subscription)).nodes.map((each) => [each.node, each.handler.loads]));
    await writeFile(`${file}.new`, await probe(version, flaw));
    await rename(`${file}.new`, file);
    await this.untilSubscription(subscription, "the reload", ({ nodes }) =>
      nodes.every(({ node, handler }) => handler.loads > loads.get(node)),
    );
  }

  /** Runs `wasmill deploy` with a probe, for the subscriptions whose handler is `cluster:NAME`. */
  async deploy(name, { version, flaw, label, why = "" }) {
    const file = join(this.folder, "deployed.wasm");
    await writeFile(file, await probe(version, flaw));
    const flags = ["-c", this.config(this.firstNode), "--label", label, "--why", why, "--timeout", "60s"];
    await promisify(execFile)(WASMILL_BIN, ["deploy", name, file, ...flags]);
  }

  async versions(subscription) {
    return (await this.call("GET", `/api/v1/subscriptions/${subscription}/versions`)).body;
  }

  /** Each message is a value, or an object with its key, value and headers. */
  send(subscription, partition, ...messages) {
    const whole = messages.map((message) => ({
      partition,
      ...(typeof message === "string" ? { value: message } : message),
    }));
    return this.producer.send({ topic: this.topic(subscription), messages: whole });
  }

  /** Writes dead letters as the engine would. Each has the `offset` of its message, an `error`, a `value` and perhaps a time, `at`. */
  sendLetters(subscription, letters, topic = this.topic(subscription, "dead")) {
    const messages = letters.map(({ offset, error, value, at = Date.now() }) => {
      const notes = {
        topic: this.topic(subscription),
        partition: 0,
        offset,
        subscription,
        attempts: 1,
        handler: 0,
        error,
      };
      const headers = Object.entries(notes).map(([key, text]) => [`wasmill.${key}`, String(text)]);
      return { value, timestamp: String(at), headers: Object.fromEntries(headers) };
    });
    return this.producer.send({ topic, messages });
  }

  /** Deletes the messages below `offset`, as retention would. */
  async deleteRecords(subscription, partition, offset) {
    const topic = this.topic(subscription);
    // KafkaJS looks the leader up only in the metadata that it has already.
    await this.admin.fetchTopicOffsets(topic);
    await this.admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(offset) }] });
  }

  async outputs(subscription) {
    const [{ high }] = await this.admin.fetchTopicOffsets(this.topic(subscription, "out"));
    return Number(high);
  }

  untilOutputs(subscription, amount) {
    return until(`${amount} outputs of ${subscription}`, async () => (await this.outputs(subscription)) === amount);
  }

  async call(method, path, { body, token = this.token } = {}) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const response = await fetch(this.origin + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    const type = response.headers.get("content-type");
    return { status: response.status, type, body: type === "application/json" ? JSON.parse(text) : text || undefined };
  }

  /** Sends a command, which must work. */
  async command(action) {
    const { body } = await this.call("POST", "/api/v1/commands?wait_ms=30000", { body: { action } });
    if (body.state !== "done") throw new Error(`a command was not done: ${inspect(body, { depth: 5 })}`);
  }

  async lastCommand() {
    return (await this.call("GET", "/api/v1/commands?limit=1")).body.commands[0];
  }

  async subscription(name) {
    return (await this.call("GET", "/api/v1/status")).body.subscriptions.find((each) => each.name === name);
  }

  async untilStatus(what, check) {
    let last;
    const look = async () => {
      last = await this.call("GET", "/api/v1/status");
      return last.status === 200 && check(last.body);
    };
    return until(what, look).catch((error) => {
      throw new Error(`${error.message}; the status was ${inspect(last?.body, { depth: 5 })}`);
    });
  }

  untilSubscription(name, what, check) {
    return this.untilStatus(what, (status) => check(status.subscriptions.find((each) => each.name === name)));
  }
}
