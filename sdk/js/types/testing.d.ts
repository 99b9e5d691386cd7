import type { BatchHandler, Data, Failure, Handler, Level, Message, MessageFields } from "./index.js";

/**
 * Runs a handler on one message, under Node. Its outputs come back as messages, so that `text` and
 * `json` read them. What an output leaves to the engine is `""` for the topic, -1 for the partition
 * and `null` for the timestamp. Whatever the handler throws is thrown.
 *
 * Stores and tables are empty at each call. A `State` keeps them.
 */
export function run<Settings>(
  handler: Handler<Settings> | BatchHandler<Settings>,
  message: MessageFields,
  settings?: Record<string, unknown>,
): Promise<Message[]>;

/**
 * Runs a batch handler on `messages`, and gives each one's failure, or its outputs as `run` does. An
 * answer for all is repeated for each. What would be a fault in the engine is thrown.
 */
export function runBatch<Settings>(
  handler: BatchHandler<Settings>,
  messages: readonly MessageFields[],
  settings?: Record<string, unknown>,
): Promise<(Message[] | Failure)[]>;

/** Stores, timers and tables in memory. One clock, which starts at 0, stands for both, and nothing expires. */
export class State {
  /** Sets a table's value for `key`, or removes it if that is `null`. */
  fillTable(table: string, key: Data, value: Data | null): void;

  /**
   * Like `run`, with the state of the message's key. Changes are kept unless the handler throws.
   * The clock moves on to the message's timestamp, but only `advanceTo` fires timers.
   */
  run: typeof run;

  /** Like `runBatch`, with the tables. */
  runBatch: typeof runBatch;

  /**
   * Moves the clock on, fires the timers that are due by then, the earliest first, and gives all their outputs.
   * What `onTimer` throws is thrown, and that timer stays set.
   */
  advanceTo<Settings>(
    handler: Handler<Settings> | BatchHandler<Settings>,
    time: Date | number,
    settings?: Record<string, unknown>,
  ): Promise<Message[]>;
}

/** The lines logged since the last call. */
export function takeLogs(): { level: Level; text: string }[];

/** What was counted since the last call, by name. */
export function takeCounters(): Record<string, number>;
