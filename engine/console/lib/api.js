// Requests to the node that served the console. Paths are relative, so it also works below a proxy's prefix.

import { token } from "./storage.js";

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A tag for templates, which escapes each value. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @typedef {Record<string, unknown>} Query */
/** @typedef {{ body?: unknown, timeout?: number }} Options The node itself gives up after 60 seconds. */

/** `?a=1&b=2`, without what is null or undefined. @param {Query} values */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value != null);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {string} text @param {number} status */
function parse(text, status) {
  try {
    return text ? JSON.parse(text) : null;
  } catch {
    throw new ApiError(status, `the answer, with status ${status}, is not JSON`);
  }
}

/** @param {string} method @param {string} address @param {Options} [options] */
export async function requestText(method, address, { body, timeout = 65_000 } = {}) {
  /** @type {Record<string, string>} */
  const headers = {};
  if (token.get()) headers.authorization = `Bearer ${token.get()}`;
  if (body) headers["content-type"] = "application/json";
  let response, text;
  try {
    response = await fetch(address, {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "the node does not answer");
  }
  const { ok, status } = response;
  if (!ok) throw new ApiError(status, parse(text, status)?.message ?? `the answer has status ${status}`);
  return text;
}

/** @param {string} method @param {string} address @param {Options} [options] @returns {Promise<unknown>} */
export async function request(method, address, options) {
  return parse(await requestText(method, address, options), 200);
}
