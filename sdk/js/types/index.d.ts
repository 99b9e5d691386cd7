/** Bytes, or text that is written as UTF-8. */
export type Data = Uint8Array | string;

/** Keys may repeat, and order is kept. */
export interface Header<Value = Uint8Array> {
  key: string;
  value: Value | null;
}

/** One Kafka record. An absent key or value is `null`, which differs from empty. */
export class Message {
  /** A message for a test. The default is a tombstone without a key. */
  constructor(fields?: MessageFields);

  topic: string;
  partition: number;
  offset: bigint;
  /** Milliseconds since the Unix epoch. */
  timestamp: number | null;
  key: Uint8Array | null;
  /** `null` is a tombstone. */
  value: Uint8Array | null;
  headers: Header[];
  /** 1 on the first try, and again after a restart or a move to another node. */
  attempt: number;

  get isTombstone(): boolean;
  /** The value as text. A tombstone, or a value that is not UTF-8, is rejected. */
  text(): string;
  /** The value read as JSON. A tombstone, or a value that does not parse, is rejected. */
  json(): unknown;
  /** Also rejects a value that does not fit `schema`. Keys that a shape does not name are kept. */
  json<const S extends Schema>(schema: S): Infer<S>;
  /** The key as text. A key that is not UTF-8 is rejected. */
  keyText(): string | null;
  /** The value of the last header with this key, or `undefined` if there is no such header. */
  header(key: string): Uint8Array | null | undefined;
  /** Like `header`, as text. A value that is not UTF-8 is rejected. */
  headerText(key: string): string | null | undefined;
  /** An output with this message's key, value and headers, except for `changes`. */
  toOutput(changes?: Partial<Output>): Output;
}

export interface MessageFields {
  topic?: string;
  partition?: number;
  offset?: bigint | number;
  timestamp?: bigint | number | null;
  key?: Data | null;
  value?: Data | null;
  /** In place of `value`: anything that `JSON.stringify` takes. */
  json?: unknown;
  headers?: readonly Header<Data>[];
  attempt?: number;
}

/** A record to produce. It has either `value`, which is `null` for a tombstone, or `json`. */
export type Output = OutputFields & ({ value: Data | null; json?: never } | { json: unknown; value?: never });

export interface OutputFields {
  /** Absent: the subscription's `output`. Any other must be in `allow.topics`. */
  topic?: string | null;
  /** Absent: chosen from the key, as the Java client does. */
  partition?: number | null;
  /** Absent: the message's own. A number is in milliseconds since the Unix epoch. */
  timestamp?: Date | number | null;
  key?: Data | null;
  headers?: readonly Header<Data>[];
}

/** No outputs, one, or several. */
export type Outputs = Output | readonly Output[] | null | undefined | void;

export interface Handler<Settings = unknown> {
  /** What the subscription's `settings` table must be. If it is not, the engine refuses the handler. */
  settings?: Schema;
  /** Runs once for each try of each message. Throw a `Failure` to decline. Anything else thrown is a fault. */
  handle(message: Message, settings: Settings): Outputs | Promise<Outputs>;
  /** Runs for a timer that is due, with the stores and timers of its key. It returns and throws what `handle` does. */
  onTimer?(timer: Timer, settings: Settings): Outputs | Promise<Outputs>;
}

/** Makes a handler, to be its module's default export. Without `settings`, any table is accepted. */
export function defineHandler<const S extends Schema = (table: unknown) => Record<string, unknown>>(
  handler: Handler<Infer<S>> & { settings?: S },
): Handler<Infer<S>>;

/** What became of one message of a batch: its outputs, or an error, which means what it would if it were thrown for that message alone. */
export type Outcome = Outputs | Error;

/** An outcome for each message, in order, or nothing if all are done with no outputs. A promise that rejects fails only its own message. */
export type Outcomes = readonly (Outcome | Promise<Outcome>)[] | null | undefined | void;

export interface BatchHandler<Settings = unknown> {
  /** What the subscription's `settings` table must be. If it is not, the engine refuses the handler. */
  settings?: Schema;
  /**
   * Gets one message or more, of one partition, in order. Without `[batch]` it gets one at a time.
   * Throw a `Failure` to decline them all. Anything else thrown is a fault of the whole batch.
   */
  handleBatch(messages: readonly Message[], settings: Settings): Outcomes | Promise<Outcomes>;
  /** As in a `Handler`. Timers need a store, which `[batch]` rules out. */
  onTimer?(timer: Timer, settings: Settings): Outputs | Promise<Outputs>;
}

/** Like `defineHandler`, for a handler that takes many messages in one call. */
export function defineBatchHandler<const S extends Schema = (table: unknown) => Record<string, unknown>>(
  handler: BatchHandler<Infer<S>> & { settings?: S },
): BatchHandler<Infer<S>>;

/** Reads values by a key. One that is absent is `undefined`, which differs from empty and from JSON's `null`. */
declare abstract class Values<Key> {
  readonly name: string;

  has(key: Key): boolean;
  get(key: Key): Uint8Array | undefined;
  /** A value that is not UTF-8 is rejected. */
  getText(key: Key): string | undefined;
  /** A value that does not parse is rejected. */
  getJson(key: Key): unknown;
  /** Also rejects a value that does not fit `schema`. Keys that a shape does not name are kept. */
  getJson<const S extends Schema>(key: Key, schema: S): Infer<S> | undefined;
}

/** One of the subscription's `stores`: named values, for the present message's key. Changes count only if the call succeeds. */
export class Store extends Values<string> {
  /** It may be made at a module's top level, but works only during a call. */
  constructor(name: string);

  /** The store's `ttl` counts from here. */
  set(name: string, value: Data): void;
  /** Takes what an output's `json` does, and keeps the digits of numbers in the same way. */
  setJson(name: string, value: unknown): void;
  delete(name: string): void;
}

/** One of the subscription's `tables`: the latest value for each key of a topic. */
export class Table extends Values<Data> {
  /** It may be made at a module's top level, but works only during a call. */
  constructor(name: string);
}

/** Times are in milliseconds since the Unix epoch. */
export interface Clock {
  now(): number;
  /** Has `onTimer` called once this clock reaches `at`. It replaces any timer of that name that the present key has. */
  setTimer(name: string, at: Date | number): void;
}

/** The node's time of day. */
export const wallClock: Readonly<Clock>;

/** The highest timestamp that the partition has had up to the present message. */
export const messageClock: Readonly<Clock>;

/** Removes the present key's timer of that name, if there is one, on either clock. */
export function cancelTimer(name: string): void;

/** A timer that is due. */
export interface Timer {
  readonly name: string;
  readonly key: Uint8Array;
  /** The time that it was set for. */
  readonly at: number;

  /** The key as text. A key that is not UTF-8 is rejected. */
  keyText(): string;
  /** An output with this timer's key, and `fields`. */
  toOutput(fields: Output): Output;
}

/**
 * What a JSON value must be: the name of a type, with `?` if it may be absent or null; an object
 * or a one-item array of schemas; a function that returns the value to use, or throws; or a
 * Standard Schema, such as those of Zod and Valibot, which must be synchronous.
 *
 * A key that an object schema does not name is an error in settings, and is kept in a message. A function
 * suits defaults and setup: `{ pattern: (text = ".") => new RegExp(text) }`.
 */
export type Schema =
  | keyof Scalars
  | `${keyof Scalars}?`
  | StandardSchema
  | ((value: never) => unknown)
  | readonly [Schema]
  | { readonly [key: string]: Schema };

interface Scalars {
  string: string;
  number: number;
  /** One that a `number` holds exactly. */
  integer: number;
  boolean: boolean;
}

export interface StandardSchema<T = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly output: T } | undefined;
  };
}

/** The type of a value that fits the schema `S`. */
export type Infer<S> = S extends keyof Scalars
  ? Scalars[S]
  : S extends `${infer Name extends keyof Scalars}?`
    ? Scalars[Name] | null | undefined
    : S extends StandardSchema<infer T>
      ? T
      : S extends (value: never) => infer T
        ? T
        : S extends readonly [infer Item]
          ? Infer<Item>[]
          : { -readonly [Key in keyof S]: Infer<S[Key]> };

export interface WaitOptions extends ErrorOptions {
  /** The wait before the next try, in place of the subscription's backoff. */
  afterMs?: number;
}

/** The ways in which a handler can decline a message. The message of a `cause` is added to the reason. */
export abstract class Failure extends Error {}

/** Another try may succeed. It spends one attempt. */
export class Retry extends Failure {
  constructor(reason: string, options?: WaitOptions);
  readonly afterMs: number | undefined;
}

/** No try will succeed, so `on_failure` applies at once. */
export class Reject extends Failure {
  constructor(reason: string, options?: ErrorOptions);
}

/** Something that the handler needs is down. It spends no attempt, and slows the whole subscription. */
export class Unavailable extends Failure {
  constructor(reason: string, options?: WaitOptions);
  readonly afterMs: number | undefined;
}

// The global `fetch` reaches the origins in the subscription's `allow.http`. It differs from a browser's:
//
// - It takes only `http:` and `https:` URLs, without credentials, and never follows a redirect.
// - It reads the whole body before it resolves, does not decompress it, and leaves `statusText` empty.
// - It works only while `handle`, `handleBatch` or `onTimer` runs. When that ends, open requests are aborted
//   and the timers of `AbortSignal.timeout` are cancelled.
// - Up to 32 requests run at once. Others wait their turn, while their timeouts run.
// - While it waits it can delay a timer, by about a fifth of the wait so far and at most 100 ms.
//
// It rejects with a `TypeError`, or with its signal's reason. If that escapes the handler, alone or as another
// error's `cause`, it is an outcome and not a fault: see docs/reference/http.md. In a unit test, `fetch` is
// Node's own, so replace it: `t.mock.method(globalThis, "fetch", async () => Response.json({ score: 7 }))`.

/** What `ensureOk` and `retryAfterMs` read of a `Response`. */
export interface ResponseHead {
  readonly status: number;
  readonly url: string;
  readonly headers: { get(name: string): string | null };
}

/**
 * Returns a 2xx response, and throws for any other. 401, 429, 502, 503 and 504 are `Unavailable`, and 408
 * and other 5xx `Retry`, each with the wait in `Retry-After`. The rest, redirects included, are `Reject`.
 */
export function ensureOk<R extends ResponseHead>(response: R): R;

/** The wait that `Retry-After` asks for, as seconds or as a date. `undefined` if it is absent or malformed. */
export function retryAfterMs(response: ResponseHead): number | undefined;

export type Level = "debug" | "info" | "warn" | "error";

/** Writes to the engine's log, tagged with the subscription and the present message. */
export const log: Readonly<Record<Level, (text: string) => void>>;

/**
 * Adds `amount`, or 1, to a counter that the engine serves as `wasmill_handler_count_total{name="..."}`.
 *
 * A subscription can have 100 names, each of up to 64 ASCII letters, digits, spaces and `._-:/$*[]`.
 */
export function count(name: string, amount?: bigint | number): void;

export {};
