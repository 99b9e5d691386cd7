// The partitions that a dialog is about.

import { allPartitions, ranges, status } from "../lib/cluster.js";
import { field, row } from "./fields.js";

/** @import { Scope } from "../parts/outcome.js" */

/** @param {Scope} scope @returns {(partition: { topic: string, partition: number }) => boolean} */
const within = (scope) => (each) =>
  (scope.topic ?? each.topic) === each.topic && (scope.partition ?? each.partition) === each.partition;

/** What the nodes report of the scope's partitions. @param {Scope} scope */
export function reported(scope) {
  const { data } = status();
  return data
    ? allPartitions(data)
        .filter((row) => row.subscription === scope.subscription)
        .filter(within(scope))
    : [];
}

/** Lets a dialog that was opened for a whole subscription narrow it to a topic or a partition. @param {Scope} given */
export function scopePicker(given) {
  const [topic, partition] = [field("Topic"), field("Partition")];
  return () => {
    if (given.partition != null) return { scope: given, picker: null };
    const known = ranges(given.subscription).data ?? reported(given);
    const topics = [...new Set(known.map((each) => each.topic))];
    const numbers = known
      .filter((each) => each.topic === (topics.length === 1 ? topics[0] : topic.value))
      .map((each) => String(each.partition));
    if (known.length && !numbers.includes(partition.value)) partition.value = "";
    /** @param {string} all @param {string[]} values @returns {[string, string][]} */
    const choices = (all, values) => [
      ["", all],
      ...values.map((value) => /** @type {[string, string]} */ ([value, value])),
    ];
    return {
      scope: {
        ...given,
        topic: topic.value || (partition.value && topics[0]) || null,
        partition: partition.value ? Number(partition.value) : null,
      },
      picker: row(topic.select(choices("All topics", topics)), partition.select(choices("All partitions", numbers))),
    };
  };
}

/** Says which offsets a seek may name in every partition of the scope. @param {Scope} scope */
export function offsetRange(scope) {
  const { data, error } = ranges(scope.subscription);
  const known = (data ?? []).filter(within(scope)).filter((range) => range.earliest != null && range.end != null);
  if (!known.length) {
    return data || error
      ? `The valid range is not known: ${error?.message ?? "the broker gave none"}.`
      : "Asking for the valid range…";
  }
  const min = Math.max(...known.map((range) => range.earliest ?? 0));
  const max = Math.min(...known.map((range) => range.end ?? 0));
  if (min > max) return "No offset is valid in all these partitions.";
  return `Valid offsets${known.length > 1 ? ` in all ${known.length} partitions` : ""}: ${min} to ${max}.`;
}
