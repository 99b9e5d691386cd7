// The failures that HTTP's statuses and errors stand for.

/** @import { ResponseHead } from "wasmill" */
import { Failure, MAX_CAUSES, Reject, Retry, Unavailable } from "./failure.js";

/** An expired credential (401) is no fault of the message, and as a reject it would dead-letter every one. */
const UNAVAILABLE = new Set([401, 429, 502, 503, 504]);
const HTTP_DATE = /^[A-Z][a-z]{2,8},? .+ \d\d:\d\d:\d\d (GMT|\d{4})$/;

/** The cases of wasi:http's `error-code` that show the other end to be down. */
const DOWN = new Set([
  "DNS-timeout",
  "DNS-error",
  "destination-not-found",
  "destination-unavailable",
  "destination-IP-unroutable",
  "connection-refused",
  "connection-terminated",
  "connection-timeout",
  "HTTP-response-incomplete",
  "TLS-protocol-error",
  "TLS-certificate-error",
  "TLS-alert-received",
]);
const PLAIN_WORDS = new Map([
  ["HTTP-request-denied", "it was denied; the subscription's `allow.http` must list that origin"],
  ["destination-IP-prohibited", "its address is not allowed by `allow.networks`"],
  ["HTTP-request-body-size", "its body is too large"],
  ["HTTP-response-body-size", "the response's body is too large"],
  ["HTTP-response-timeout", "the response timed out"],
  ["connection-read-timeout", "the response timed out"],
]);

/**
 * `fetch` rejects with the errors that its standard names, since libraries look for them.
 * This has what each of those means, should it escape the handler.
 * @type {WeakMap<object, Failure>}
 */
const meanings = new WeakMap();

/**
 * @template {ResponseHead} R
 * @param {R} response
 */
export function ensureOk(response) {
  const { status, url } = response;
  if (status >= 200 && status < 300) return response;
  const reason = `${url ? new URL(url).origin : "the server"} answered ${status}`;
  if (UNAVAILABLE.has(status)) throw new Unavailable(reason, { afterMs: retryAfterMs(response) });
  if (status === 408 || (status >= 500 && status < 600)) throw new Retry(reason, { afterMs: retryAfterMs(response) });
  throw new Reject(reason);
}

/** @param {ResponseHead} response */
export function retryAfterMs(response) {
  const text = response.headers.get("retry-after")?.trim() ?? "";
  if (/^\d+$/.test(text)) return Number(text) * 1000;
  // `Date.parse` alone makes a date of nearly anything, and reads one with no zone as local time.
  const date = HTTP_DATE.test(text) ? Date.parse(text.endsWith("GMT") ? text : `${text} GMT`) : NaN;
  return Number.isNaN(date) ? undefined : Math.max(date - Date.now(), 0);
}

/**
 * @param {string} origin
 * @param {string} code A case of wasi:http's `error-code`.
 */
export function networkError(origin, code) {
  const reason = `the request to ${origin} failed: ${PLAIN_WORDS.get(code) ?? code.replaceAll("-", " ").toLowerCase()}`;
  return meaning(new TypeError(reason), DOWN.has(code) ? new Unavailable(reason) : new Retry(reason));
}

/**
 * For a request that cannot be written.
 * @param {string} reason
 */
export function refusal(reason) {
  return meaning(new TypeError(reason), new Reject(reason));
}

/**
 * @param {string} origin
 * @param {unknown} reason That of the request's `AbortSignal`.
 */
export function abortion(origin, reason) {
  if (typeof reason !== "object" || reason === null) return reason;
  const what = Reflect.get(reason, "name") === "TimeoutError" ? "the response timed out" : "it was aborted";
  return meaning(reason, new Retry(`the request to ${origin} failed: ${what}`));
}

/** @type {<E extends object>(error: E, failure: Failure) => E} */
function meaning(error, failure) {
  meanings.set(error, failure);
  return error;
}

/**
 * The failure that a thrown value is, or stands for: an error from `fetch`, or one caused by such.
 * @param {unknown} error
 */
export function failureOf(error) {
  if (error instanceof Failure) return error;
  for (let depth = 0; depth <= MAX_CAUSES && typeof error === "object" && error !== null; depth++) {
    if (meanings.has(error)) return meanings.get(error);
    error = Reflect.get(error, "cause");
  }
  return undefined;
}
