// The destinations of a subscription that are down. Each node finds that out for itself.

import { count } from "./format.js";

/** @import { DownDestination, Subscription } from "wasmill-openapi" */
/** @typedef {DownDestination & { nodes: string[] }} Outage */
/**
 * @typedef {object} Outages
 * @property {Outage[]} listed The oldest first. `since` and `error` are those of the node that noticed first.
 * @property {number} total
 * @property {boolean} isExact If not, `total` is a lower bound: what one node leaves unlisted may be what another counts.
 */

/** @param {Subscription} subscription @returns {Outages} */
export function downDestinations({ nodes }) {
  const reports = nodes.flatMap(({ node, work }) =>
    work?.destinations_down ? { node, total: work.destinations_down, listed: work.down_destinations ?? [] } : [],
  );
  const sightings = reports
    .flatMap(({ node, listed }) => listed.map((down) => ({ down, node })))
    .sort((a, b) => a.down.since - b.down.since);
  /** @type {Map<string, Outage>} */
  const merged = new Map();
  for (const { down, node } of sightings) {
    const first = merged.get(down.destination) ?? { ...down, nodes: [] };
    merged.set(down.destination, { ...first, nodes: [...first.nodes, node].sort() });
  }
  return {
    listed: [...merged.values()],
    total: Math.max(merged.size, ...reports.map(({ total }) => total)),
    isExact: reports.length === 1 || reports.every(({ total, listed }) => total === listed.length),
  };
}

/** What follows a list of the first `shown`, if that is not all. @param {Outages} outages @param {number} shown */
export function andMore({ total, isExact }, shown) {
  if (total > shown) return `and ${isExact ? "" : "at least "}${count(total - shown)} more`;
  return isExact ? null : "and perhaps more";
}
