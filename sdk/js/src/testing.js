/** @import * as api from "wasmill/testing" */
/** @import { WireOutput } from "./output.js" */
import { answerBatchAsync } from "./batch.js";
import { toMilliseconds } from "./data.js";
import { defineBatchHandler, fire, forOneMessage, readSettings } from "./handler.js";
import { connect } from "./host.js";
import { failureOf } from "./http.js";
import { Message } from "./message.js";
import { toWire } from "./output.js";
import { cancelTimer } from "./state.js";
import { MemoryState } from "./testing-state.js";

/** @type {ReturnType<typeof api.takeLogs>} */
const logs = [];
/** @type {Map<string, number>} */
const counters = new Map();

connect({
  log: (level, text) => logs.push({ level, text }),
  count: (name, amount) => counters.set(name, (counters.get(name) ?? 0) + Number(amount)),
});

/** @implements {api.State} */
export class State {
  #memory = new MemoryState();

  /** @type {api.State["fillTable"]} */
  fillTable(table, key, value) {
    this.#memory.fillTable(table, key, value);
  }

  /** @type {typeof api.run} */
  async run(handler, message, settings = {}) {
    const checked = readSettings(handler, JSON.stringify(settings));
    const input = new Message(message);
    this.#memory.moveClock(input.timestamp ?? 0);
    return this.#memory.underKey(input.key, async () => toMessages(toWire(await forOneMessage(handler).handle(input, checked), input)));
  }

  /** @type {typeof api.runBatch} */
  async runBatch(handler, messages, settings = {}) {
    const checked = readSettings(defineBatchHandler(handler), JSON.stringify(settings));
    const inputs = messages.map((fields) => new Message(fields));
    for (const { timestamp } of inputs) this.#memory.moveClock(timestamp ?? 0);
    const refusal = () => new TypeError("a batch can use tables, but neither stores nor timers");
    const answer = await this.#memory.underKey(null, () => answerBatchAsync(handler, inputs, checked, declined), refusal);
    const answers = "all" in answer ? inputs.map(() => answer.all) : answer.each;
    return answers.map((each) => (Array.isArray(each) ? toMessages(each) : each));
  }

  /** @type {api.State["advanceTo"]} */
  async advanceTo(handler, time, settings = {}) {
    const checked = readSettings(handler, JSON.stringify(settings));
    this.#memory.moveClock(Number(toMilliseconds(time, "the time")));
    const outputs = [];
    for (;;) {
      const timer = this.#memory.nextDue();
      if (!timer) return outputs;
      const call = async () => {
        cancelTimer(timer.name);
        return toMessages(toWire(await fire(handler, timer, checked), new Message()));
      };
      outputs.push(...(await this.#memory.underKey(timer.key, call)));
    }
  }
}

/** @type {typeof api.run} */
export function run(handler, message, settings) {
  return new State().run(handler, message, settings);
}

/** @type {typeof api.runBatch} */
export function runBatch(handler, messages, settings) {
  return new State().runBatch(handler, messages, settings);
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
