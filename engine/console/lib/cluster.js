// The API's feeds, and what follows from them.

import { path, query } from "./api.js";
import { watch } from "./feeds.js";
import { subscriptionOf } from "./steps.js";
import { operatorName } from "./storage.js";

/** @import { Query } from "./api.js" */
/** @import { Feed } from "./feeds.js" */
/** @import { Change, Command, Constraints, Forecast, History, Letters, Messages, Node } from "wasmill-openapi" */
/** @import { Partition, Range, ReadableTopic, Sample, Session, Status, Subscription, Versions } from "wasmill-openapi" */

/** @returns {Feed<Session>} */
export const session = () => watch("api/v1/session", { every: 15_000, timeout: 8000 });
/** @returns {Feed<Status>} */
export const status = () => watch("api/v1/status", { every: 2000, timeout: 8000 });
/** @returns {Feed<Sample[]>} */
export const samples = () => watch("api/v1/samples", { every: 5000 });
/** @returns {Feed<Constraints>} */
export const constraints = () => watch("workload-constraints", { every: 3000 });
/** @param {string} before @returns {Feed<History>} */
export const history = (before) => watch(`api/v1/commands${before && path`?before=${before}`}`, { every: 2000 });
/** @param {string} id @returns {Feed<Command>} */
export const command = (id) => watch(path`api/v1/commands/${id}`, { every: 400, until: hasEnded });
/** @param {string} name A subscription, or `SUBSCRIPTION@STEP`. @returns {Feed<Versions>} */
export const versions = (name) => watch(path`api/v1/subscriptions/${name}/versions`, { every: 2000, timeout: 8000 });
/** @param {Change} body @returns {Feed<Forecast>} */
export const forecast = (body) => watch("api/v1/forecast", { body, every: 2000, timeout: 8000, delay: 200 });

// These make the node ask the brokers, so they are slower.
/** @param {string} name @returns {Feed<Range[]>} */
export const ranges = (name) => watch(path`api/v1/subscriptions/${name}/offsets`, { every: 5000 });
/** @param {string} name @param {Query} wanted */
const lettersAddress = (name, wanted) => path`api/v1/subscriptions/${name}/dead-letters` + query(wanted);
/** @param {string} name @param {Query} wanted @returns {Feed<Letters>} */
export const letters = (name, wanted) => watch(lettersAddress(name, wanted), { every: 8000 });
/** It is not kept fresh, so a count does not change as it is confirmed. @param {string} name @param {Query} wanted @returns {Feed<Letters>} */
export const letterCount = (name, wanted) => watch(lettersAddress(name, wanted), { every: 0, until: () => true });
/** @param {string} name @returns {Feed<ReadableTopic[]>} */
export const topics = (name) => watch(path`api/v1/subscriptions/${name}/topics`, { every: 30_000 });
/** Only the last page can grow. @param {string} name @param {Query} wanted @returns {Feed<Messages>} */
export const messages = (name, wanted) =>
  watch(path`api/v1/subscriptions/${name}/messages` + query(wanted), {
    every: 5000,
    until: (page) => page.next != null,
  });

export const mayWrite = () => session().data?.role === "write";
export const mayCommand = () => mayWrite() && Boolean(session().data?.commanding);
/** The `who` of a command. */
export const sender = () => operatorName.get() || "the console";

/** The time by the node's clock, which the browser's may differ from. */
export function now() {
  const { data, at } = status();
  return Date.now() + (data ? data.at - at : 0);
}

/** @param {Command} command */
export const hasEnded = ({ state }) => state !== "requested" && state !== "accepted";
/** @param {Node} node */
export const isAlive = ({ state }) => state !== "stopped" && state !== "vanished";
/** A timer has no message, so its failures and dead letters have this offset. @param {{ offset: number }} failure */
export const isTimer = ({ offset }) => offset === -1;

/** A pause does not hide that it is stuck. The API calls one that is restoring "running". @param {Partition} partition */
export function partitionState({ state, trouble, restoring }) {
  if (trouble?.stuck) return "stuck";
  return restoring && state === "running" ? "restoring" : state;
}

/** The engine refuses it for a subscription with stores. @param {string} name */
export const canRedrive = (name) => !status().data?.subscriptions.find((each) => each.name === name)?.stores.length;

/** Those that have the subscription. The API then takes no command that names a version. @param {string} name */
export function firstReleaseNodes(name) {
  const { nodes = [], subscriptions = [] } = status().data ?? {};
  const holders = subscriptions.find((each) => each.name === subscriptionOf(name))?.nodes.map(({ node }) => node) ?? [];
  return nodes.filter((node) => !node.command_set && holders.includes(node.id)).map((node) => node.id);
}

/** Of partitions and subscriptions, the worst first. */
export const STATES = [
  "stuck",
  "not_running",
  "unowned",
  "destination_down",
  "retrying",
  "probing",
  "joining",
  "restoring",
  "paused",
  "quiet",
  "running",
  "idle",
];

/** @param {Subscription} subscription */
export function stateOf(subscription) {
  if (!subscription.running) return "not_running";
  /** @type {Set<string>} */
  const states = new Set(subscription.partitions.map(partitionState));
  if (subscription.nodes.some((node) => node.work?.probing)) states.add("probing");
  if (subscription.nodes.some((node) => node.work?.destinations_down)) states.add("destination_down");
  if (!states.size) return subscription.nodes.some((node) => node.work?.ready) ? "idle" : "joining";
  return STATES.find((state) => states.has(state)) ?? "running";
}

/** @typedef {Omit<Partition, "state"> & { state: ReturnType<typeof partitionState>, subscription: string }} PartitionRow */
/** @type {WeakMap<Status, PartitionRow[]>} */
const rowsByStatus = new WeakMap();

/** @param {Status} status */
export function allPartitions(status) {
  const rows =
    rowsByStatus.get(status) ??
    status.subscriptions.flatMap(({ name, partitions }) =>
      partitions.map((each) => ({ ...each, state: partitionState(each), subscription: name })),
    );
  rowsByStatus.set(status, rows);
  return rows;
}
