/** @import * as api from "wasmill/testing" */
import { readSettings } from "./handler.js";
import { connect } from "./host.js";
import { Message } from "./message.js";
import { toWire } from "./output.js";

/** @type {ReturnType<typeof api.takeLogs>} */
const logs = [];
/** @type {Map<string, number>} */
const counters = new Map();

connect({
  log: (level, text) => logs.push({ level, text }),
  count: (name, amount) => counters.set(name, (counters.get(name) ?? 0) + Number(amount)),
});

/** @type {typeof api.run} */
export async function run(handler, message, settings = {}) {
  const checked = readSettings(handler, JSON.stringify(settings));
  const input = new Message(message);
  const outputs = toWire(await handler.handle(input, checked), input);
  return outputs.map(({ topic = "", partition = -1, ...rest }) => new Message({ topic, partition, ...rest }));
}

/** @type {typeof api.takeLogs} */
export function takeLogs() {
  return logs.splice(0);
}

/** @type {typeof api.takeCounters} */
export function takeCounters() {
  const taken = Object.fromEntries(counters);
  counters.clear();
  return taken;
}
