// Lag figures: how old they are, and totals that keep count of what is not known.

import { status } from "./cluster.js";
import { sum } from "./format.js";

/** @import { Partition } from "wasmill-openapi" */
/**
 * The figures of a partition, a subscription or several of them. A total leaves out the `unknown` parts
 * whose lag is not known, and the `unknownAges` whose lag in seconds is not.
 * @typedef {Pick<Partition, "lag" | "lag_seconds" | "catch_up_seconds" | "stale" | "as_of">
 *   & { unknown?: number, unknownAges?: number, partitions?: Partition[] }} Lag
 */

/** The time of the last known state, if Kafka or the console's node cannot be reached. */
export function cutOffSince() {
  const { data, error } = status();
  return data && (error || data.stale) ? data.as_of : null;
}

/** The time of these figures, unless they are up to date. @param {Lag} figures */
export function staleSince({ stale, as_of: asOf }) {
  const cutOff = cutOffSince();
  return stale || cutOff != null ? (asOf ?? cutOff) : null;
}

/** @param {Lag} figures */
export const lagSeconds = ({ lag, lag_seconds: seconds, unknown }) => (lag === 0 && !unknown ? 0 : seconds);

/** Its lag in seconds leaves out a part that may be further behind. @param {Lag} figures */
export const lacksAges = ({ unknownAges, partitions = [] }) =>
  unknownAges == null ? partitions.some((partition) => lagSeconds(partition) == null) : unknownAges > 0;

/** @param {(number | null)[]} values */
const greatest = (values) => values.reduce((/** @type {number} */ most, value) => Math.max(most, value ?? 0), 0);

/** @param {Lag[]} parts @returns {Lag} */
export function totalLag(parts) {
  const known = parts.filter((part) => part.lag != null);
  const catchUps = parts.map((part) => (part.lag === 0 ? 0 : part.catch_up_seconds));
  const staleTimes = known.flatMap((part) => (part.stale && part.as_of != null ? part.as_of : []));
  return {
    lag: sum(known, (part) => part.lag ?? 0),
    unknown: parts.length - known.length,
    lag_seconds: greatest(parts.map(lagSeconds)),
    unknownAges: parts.filter((part) => lagSeconds(part) == null || lacksAges(part)).length,
    catch_up_seconds: catchUps.includes(null) ? null : greatest(catchUps),
    stale: staleTimes.length > 0,
    as_of: staleTimes.length ? Math.min(...staleTimes) : null,
  };
}
