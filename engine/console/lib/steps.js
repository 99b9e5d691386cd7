// A subscription's steps and handlers, merged over its nodes.

import { sum } from "./format.js";

/** @import { OnNode, StepUsage, Subscription } from "wasmill-openapi" */
/** @typedef {OnNode & { usage?: StepUsage }} StepOnNode Its `handler` and `usage` are those of one step. */
/**
 * @typedef {object} Handler
 * @property {string} name What its versions go by: `SUBSCRIPTION@STEP`, or the subscription's name.
 * @property {string | null} step Null for a subscription's lone handler.
 * @property {StepOnNode[]} nodes
 */
/**
 * @typedef {object} Stage `decode`, a step, the lone handler or `encode`.
 * @property {string} name
 * @property {string | null} handlerName What its versions go by. Null for `decode` and `encode`.
 * @property {string[]} schemas Where they are from. There are several if the nodes' configs differ.
 * @property {StepOnNode[]} nodes
 */

/** @param {string} subscription @param {string} step */
export const handlerName = (subscription, step) => `${subscription}@${step}`;
/** @param {string} handler A name that versions go by. */
export const subscriptionOf = (handler) => handler.split("@", 1)[0];

/** Nodes whose configs differ can have different steps, or none. @param {Pick<Subscription, "name" | "nodes">} subscription */
export function handlersOf({ name: subscription, nodes }) {
  /** @type {Map<string | null, Handler>} */
  const handlers = new Map();
  /** @param {string | null} step @param {StepOnNode} node */
  const add = (step, node) => {
    const name = step == null ? subscription : handlerName(subscription, step);
    handlers.set(step, { name, step, nodes: [...(handlers.get(step)?.nodes ?? []), node] });
  };
  for (const node of nodes) {
    for (const { name, handler, usage } of node.steps) {
      if (handler) add(name, { ...node, handler, usage });
    }
    if (!node.steps.some((step) => step.handler)) add(null, node);
  }
  return [...handlers.values()];
}

/** In the order that messages pass them. None for a handler alone. @param {Subscription} subscription */
export function stagesOf({ name: subscription, nodes }) {
  /** @type {Map<string, Stage>} */
  const stages = new Map();
  for (const node of nodes) {
    for (const { name, handler, schemas, usage } of node.steps) {
      const ofLoneHandler = schemas == null ? subscription : null;
      const own = handler ? handlerName(subscription, name) : ofLoneHandler;
      const key = `${name} ${own}`;
      const stage = stages.get(key) ?? { name, handlerName: own, schemas: [], nodes: [] };
      stages.set(key, stage);
      stage.nodes.push({ ...node, handler: handler ?? node.handler, usage });
      if (schemas && !stage.schemas.includes(schemas)) stage.schemas.push(schemas);
    }
  }
  const rank = (/** @type {Stage} */ { name }) => Number(name === "encode") - Number(name === "decode");
  return [...stages.values()].sort((a, b) => rank(a) - rank(b));
}

/** @param {{ nodes: StepOnNode[] }} step */
export function usageOf({ nodes }) {
  const total = (/** @type {keyof StepUsage} */ field) => sum(nodes, (node) => node.usage?.[field] ?? 0);
  const failures = { retries: total("retries"), rejects: total("rejects"), faults: total("faults") };
  const failed = failures.retries + failures.rejects + failures.faults;
  const calls = total("done") + failed;
  return {
    ...failures,
    calls,
    failed,
    seconds: total("seconds"),
    fuelPerCall: calls ? total("fuel") / calls : null,
    msPerCall: calls ? (total("seconds") * 1000) / calls : null,
  };
}
