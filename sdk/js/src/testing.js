/** @import * as api from "wasmill/testing" */
/** @import { WireOutput } from "./output.js" */
import { answerBatchAsync } from "./batch.js";
import { defineBatchHandler, forOneMessage, readSettings } from "./handler.js";
import { connect } from "./host.js";
import { failureOf } from "./http.js";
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
  return toMessages(toWire(await forOneMessage(handler).handle(input, checked), input));
}

/** @type {typeof api.runBatch} */
export async function runBatch(handler, messages, settings = {}) {
  const checked = readSettings(defineBatchHandler(handler), JSON.stringify(settings));
  const inputs = messages.map((fields) => new Message(fields));
  const answer = await answerBatchAsync(handler, inputs, checked, declined);
  const answers = "all" in answer ? inputs.map(() => answer.all) : answer.each;
  return answers.map((each) => (Array.isArray(each) ? toMessages(each) : each));
}

/** @param {unknown} error */
function declined(error) {
  const failure = failureOf(error);
  if (!failure) throw error;
  return failure;
}

/** @param {WireOutput[]} outputs */
function toMessages(outputs) {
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
