import assert from "node:assert/strict";
import { test } from "node:test";
import { ensureOk, Reject, Retry, retryAfterMs, Unavailable } from "wasmill";
import { reasonOf } from "../src/failure.js";
import { abortion, failureOf, networkError, refusal } from "../src/http.js";

/** @type {(status: number, headers?: Record<string, string>) => import("wasmill").ResponseHead} */
const head = (status, headers) => ({ status, headers: new Headers(headers), url: "https://u:p@api.test:8443/a?b" });

test("a status becomes a failure that names only the origin", () => {
  const response = new Response(null, { status: 204 });
  assert.equal(ensureOk(response), response);
  const kinds = { Unavailable: [401, 429, 502, 503, 504], Retry: [408, 500, 501, 599], Reject: [101, 302, 400, 403, 404, 600] };
  for (const [name, statuses] of Object.entries(kinds)) {
    for (const status of statuses) {
      assert.throws(() => ensureOk(head(status)), { name, message: `https://api.test:8443 answered ${status}` });
    }
  }
  assert.throws(() => ensureOk(new Response(null, { status: 429, headers: { "retry-after": "7" } })), { afterMs: 7000 });
});

test("Retry-After is seconds or a date", (context) => {
  context.mock.method(Date, "now", () => Date.UTC(1994, 10, 6, 8, 49, 0));
  const wait = (/** @type {string} */ text) => retryAfterMs(head(503, { "retry-after": text }));
  for (const text of ["37", "Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]) {
    assert.equal(wait(text), 37_000, text);
  }
  assert.equal(wait("Sat, 05 Nov 1994 08:49:37 GMT"), 0);
  for (const text of ["", "-1", "1.5", "soon 5"]) assert.equal(wait(text), undefined, text);
  assert.equal(retryAfterMs(head(503)), undefined);
});

test("the errors of fetch are standard ones that stand for failures", () => {
  const of = (/** @type {string} */ code) => failureOf(networkError("http://a", code));
  assert.ok(networkError("http://a", "DNS-error") instanceof TypeError);
  for (const code of ["DNS-error", "connection-refused", "connection-timeout", "TLS-certificate-error"]) {
    assert.ok(of(code) instanceof Unavailable, code);
  }
  for (const code of ["connection-read-timeout", "HTTP-request-denied", "HTTP-response-body-size", "internal-error"]) {
    assert.ok(of(code) instanceof Retry, code);
  }
  assert.match(String(of("HTTP-request-denied")), /http:\/\/a .*`allow.http`/);
  assert.match(String(of("destination-IP-prohibited")), /^Retry: .*address is not allowed by `allow.networks`/);
  assert.ok(failureOf(refusal("no")) instanceof Reject);
  assert.ok(failureOf(abortion("http://a", new DOMException("", "TimeoutError"))) instanceof Retry);
  assert.equal(failureOf(new TypeError("a bug")), undefined);
});

test("a network error that a library wraps keeps its meaning", () => {
  const failure = failureOf(new Error("GET /secret", { cause: networkError("http://a", "connection-refused") }));
  assert.ok(failure instanceof Unavailable);
  assert.equal(reasonOf(failure), "the request to http://a failed: connection refused");
});
