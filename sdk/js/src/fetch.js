// Installs `fetch`. The runtime's own reports every failure as the same "NetworkError", so that a
// server that is down could not be told from an origin that is not allowed.

import { abortion, refusal } from "./http.js";
import { abandonAll } from "./reactor.js";
import { Semaphore } from "./semaphore.js";
import { exchange } from "./wasi-http.js";

const BODILESS = new Set([204, 205, 304]);
const MAX_TIMER_MS = 2 ** 31 - 1;
/** The engine fails an instance's requests beyond this many, which a request for each message of a batch would soon reach. */
const MAX_REQUESTS = 32;

const requests = new Semaphore(MAX_REQUESTS);
let handling = false;
/** @type {ReturnType<typeof setTimeout>[]} */
const timeouts = [];

export function allowRequests() {
  handling = true;
}

/** Ends the requests and timeouts that a call left behind. Each holds handles, of which an instance has a limited number. */
export function endRequests() {
  handling = false;
  while (timeouts.length > 0) clearTimeout(timeouts.pop());
  abandonAll();
}

/** @type {(input: string | URL | Request, init?: RequestInit) => Promise<Response>} */
async function send(input, init) {
  if (!handling) throw new TypeError("`fetch` works only while `handle` runs");
  const url = parse(input instanceof Request ? input.url : String(input));
  const given = init?.headers ?? (input instanceof Request ? input.headers : undefined);
  const signal = init?.signal === undefined && input instanceof Request ? input.signal : init?.signal;
  const request = new Request(input, { ...init, headers: checked(given, url.origin), signal: undefined });
  const headers = [...request.headers];
  const body = new Uint8Array(request.body === null ? new ArrayBuffer(0) : await request.arrayBuffer());
  const start = () => {
    signal?.throwIfAborted();
    if (!handling) throw new TypeError("`fetch` works only while `handle` runs");
    return exchange({ method: request.method, url, headers, body }, signal ?? undefined);
  };
  try {
    return toResponse(await requests.run(start, signal ?? undefined), url);
  } catch (error) {
    throw signal?.aborted && error === signal.reason ? abortion(url.origin, error) : error;
  }
}

/**
 * The runtime's own complaints quote the URL or the header, which may be secret.
 * @param {string} text
 */
function parse(text) {
  let url;
  try {
    url = new URL(text);
  } catch {
    // Refused below.
  }
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw refusal("the request's URL is not a valid http:// or https:// URL");
  }
  if (url.username || url.password) throw refusal(`credentials for ${url.origin} belong in a header, not in the URL`);
  url.hash = "";
  return url;
}

/** @type {(headers: RequestInit["headers"], origin: string) => Headers} */
function checked(headers, origin) {
  try {
    return new Headers(headers);
  } catch {
    throw refusal(`a header for ${origin} is not valid: it may hold a line break or another control character`);
  }
}

/** @type {(answer: Awaited<ReturnType<typeof exchange>>, url: URL) => Response} */
function toResponse(answer, url) {
  const { status, headers, body } = answer;
  // The constructor takes no URL, and no status outside this range. The runtime has no `clone`.
  const usual = status >= 200 && status < 600;
  const response = new Response(BODILESS.has(status) ? null : body, { status: usual ? status : 500, headers });
  const clone = () => toResponse(answer, url);
  return Object.defineProperties(response, { url: { value: url.href }, status: { value: status }, clone: { value: clone } });
}

/** @type {typeof send} */
globalThis.fetch = (input, init) => {
  const promise = send(input, init);
  // The runtime keeps each unhandled rejection for good.
  promise.catch(() => {});
  return promise;
};

AbortSignal.timeout = (ms) => {
  if (!(ms >= 0)) throw new TypeError("a timeout must be a number of milliseconds, 0 or more");
  const controller = new AbortController();
  const abort = () => controller.abort(new DOMException("The operation timed out.", "TimeoutError"));
  timeouts.push(setTimeout(abort, Math.min(ms, MAX_TIMER_MS)));
  return controller.signal;
};
