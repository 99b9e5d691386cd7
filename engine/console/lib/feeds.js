// Keeps API answers fresh for as long as something on the screen asks for them.

import { request } from "./api.js";
import { redraw } from "./dom.js";

/** @import { ApiError } from "./api.js" */
/**
 * The last good answer, which came at `at`, stays while later requests fail.
 * @template T @typedef {{ data?: T, error?: ApiError, at: number }} Feed
 */

const RETRY_MS = 2000;
/** @type {Map<string, { feed: Feed<unknown>, used: boolean, load: () => void, stop: () => void }>} */
const feeds = new Map();

/**
 * @template T
 * @param {string} address
 * @param {{ every: number, timeout?: number, until?: (data: T) => boolean, body?: unknown, delay?: number }} options
 *   With a `body`, it is a POST. A `delay` before the first request spares the node one for each key that is typed.
 * @returns {Feed<T>}
 */
export function watch(address, { every, timeout, until, body, delay }) {
  const key = address + (JSON.stringify(body) ?? "");
  let entry = feeds.get(key);
  if (!entry) {
    /** @type {Feed<T>} */
    const feed = { at: 0 };
    let [timer, latest] = [0, 0];
    const stop = () => {
      clearTimeout(timer);
      return ++latest;
    };
    const load = async () => {
      const own = stop();
      if (document.hidden) return;
      const news = await request(body ? "POST" : "GET", address, { timeout, body }).then(
        (data) => ({ data, error: undefined, at: Date.now() }),
        (error) => ({ error }),
      );
      if (own !== latest) return;
      Object.assign(feed, news);
      if (!(feed.data && until?.(feed.data))) timer = setTimeout(load, feed.error ? RETRY_MS : every);
      redraw();
    };
    feeds.set(key, (entry = { feed, used: true, load, stop }));
    if (delay) timer = setTimeout(load, delay);
    else load();
  }
  entry.used = true;
  return /** @type {Feed<T>} */ (entry.feed);
}

/** Ends the feeds that were not asked for since the last call. */
export function sweep() {
  for (const [key, entry] of feeds) {
    if (!entry.used) {
      entry.stop();
      feeds.delete(key);
    }
    entry.used = false;
  }
}

export function refresh() {
  feeds.forEach((entry) => entry.load());
}

/** Drops all data, for a change of token. */
export function forget() {
  feeds.forEach((entry) => entry.stop());
  feeds.clear();
  redraw();
}

document.addEventListener("visibilitychange", refresh);
