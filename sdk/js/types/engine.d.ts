// The modules that exist only while `bin/build.js` bundles `src/entry.js`.

/** The bare imports, which `bin/component.js` offers. */
declare module "wasmill:abi" {
  export const memory: { readonly buffer: ArrayBuffer };
  export function reallocate(pointer: number, oldSize: number, alignment: number, size: number): number;
  export function free(pointer: number, size: number, alignment: number): void;
  /** Frees the copies that the generated bindings have made of lists and strings. */
  export function releaseArguments(): void;
  export function finish(index: number, pointer: number, length: number): 0 | 1;
  export function log(level: number, pointer: number, length: number): void;
  export function count(pointer: number, length: number, amount: bigint): void;
  /** A string or a list is passed as its pointer and its length. An option comes back as a pointer. */
  export const state: {
    get(...storeAndName: number[]): number;
    put(...storeNameAndValue: number[]): void;
    delete(...storeAndName: number[]): void;
    setTimer(...nameClockAndTime: (number | bigint)[]): void;
    cancelTimer(...name: number[]): void;
    now(clock: number): bigint;
    lookup(...tableAndKey: number[]): number;
  };
  export function hasOddNumber(pointer: number, length: number): 0 | 1;
}

declare module "wasmill:handler" {
  const handler: unknown;
  export default handler;
}

// What the SDK uses of `wit/wasi/http.wit`.

declare module "wasi:io/poll@0.2.0" {
  export interface Pollable {
    ready(): boolean;
    block(): void;
  }
  export function poll(pollables: Pollable[]): Uint32Array;
}

declare module "wasi:clocks/monotonic-clock@0.2.0" {
  export function subscribeDuration(nanoseconds: bigint): import("wasi:io/poll@0.2.0").Pollable;
}

declare module "wasi:http/types@0.2.0" {
  import type { Pollable } from "wasi:io/poll@0.2.0";

  export interface Variant {
    tag: string;
    val?: unknown;
  }
  export interface InputStream {
    read(length: bigint): Uint8Array;
    subscribe(): Pollable;
  }
  export interface OutputStream {
    checkWrite(): bigint;
    write(bytes: Uint8Array): void;
    subscribe(): Pollable;
  }
  export class Fields {
    static fromList(entries: [string, Uint8Array][]): Fields;
    entries(): [string, Uint8Array][];
  }
  export class OutgoingRequest {
    constructor(headers: Fields);
    setMethod(method: Variant): void;
    setScheme(scheme: Variant): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
    body(): OutgoingBody;
  }
  export class OutgoingBody {
    static finish(body: OutgoingBody, trailers: undefined): void;
    write(): OutputStream;
  }
  export interface IncomingResponse {
    status(): number;
    headers(): Fields;
    consume(): { stream(): InputStream };
  }
  export interface FutureIncomingResponse {
    subscribe(): Pollable;
    /** As it is on the first call after the future is ready. */
    get(): { tag: "ok"; val: { tag: "ok"; val: IncomingResponse } | { tag: "err"; val: Variant } };
  }
  export function httpErrorCode(error: object): Variant | undefined;
}

declare module "wasi:http/outgoing-handler@0.2.0" {
  import type { FutureIncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.0";

  export function handle(request: OutgoingRequest, options: undefined): FutureIncomingResponse;
}
