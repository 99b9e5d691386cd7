import type { BatchHandler, Failure, Handler, Level, Message, MessageFields } from "./index.js";

/**
 * Runs a handler on one message, under Node. Its outputs come back as messages, so that `text` and
 * `json` read them. What an output leaves to the engine is `""` for the topic, -1 for the partition
 * and `null` for the timestamp. Whatever the handler throws is thrown.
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

/** The lines logged since the last call. */
export function takeLogs(): { level: Level; text: string }[];

/** What was counted since the last call, by name. */
export function takeCounters(): Record<string, number>;
