// Pause, resume, change offset and skip.

import { allPartitions, now, ranges, status } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { age, dateAndTime, duration, place, plural, some } from "../lib/format.js";
import { scopeText } from "../parts/outcome.js";
import { commandDialog } from "./command.js";
import { field, option, row } from "./fields.js";

/** @import { Scope } from "../parts/outcome.js" */

/** @param {Scope} scope @returns {(partition: { topic: string, partition: number }) => boolean} */
const within = (scope) => (each) =>
  (scope.topic ?? each.topic) === each.topic && (scope.partition ?? each.partition) === each.partition;

/** What the nodes report of the scope's partitions. @param {Scope} scope */
function reported(scope) {
  const { data } = status();
  return data
    ? allPartitions(data)
        .filter((row) => row.subscription === scope.subscription)
        .filter(within(scope))
    : [];
}

/** Lets a dialog that was opened for a whole subscription narrow it to a topic or a partition. @param {Scope} given */
function scopePicker(given) {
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

/** What becomes of the pauses that the scope has already. @param {Scope} scope @param {boolean} areKept */
function existingPauses(scope, areKept) {
  const paused = reported(scope).filter((row) => row.paused);
  const endless = paused.filter((row) => row.paused_until == null).map(place);
  const timed = paused.flatMap((row) =>
    row.paused_until == null ? [] : `${place(row)} (${age(row.paused_until - now())} left)`,
  );
  const kinds = [
    endless.length > 0 && `the pause without end on ${some(endless)}`,
    timed.length > 0 && `the timed pause on ${some(timed)}`,
  ];
  const all = kinds.filter(Boolean).join(", and ");
  return all && ` This ${areKept ? "leaves alone" : "replaces"} ${all}.`;
}

/** @param {Scope} given */
export function pause(given) {
  const [pick, unit, amount] = [scopePicker(given), field("Pause", "0"), field("Length", "10")];
  const keep = option("Leave an existing pause alone", "Otherwise this pause replaces it.");
  commandDialog("Pause", () => {
    const { scope, picker } = pick();
    const span = Math.round(Number(unit.value) * Number(amount.value));
    const units = unit.select([
      ["0", "Until resumed"],
      ["1000", "For seconds"],
      ["60000", "For minutes"],
      ["3600000", "For hours"],
    ]);
    const until = unit.value === "0" ? "until someone resumes it" : `for ${duration(span)}`;
    return {
      actions: [{ kind: "pause", ...scope, for_ms: span, keep_existing: keep.checked }],
      fields: [
        picker,
        row(units, unit.value !== "0" && amount.input({ type: "number", min: 1, max: 100_000, required: true })),
        keep.box(),
      ],
      effect: `Work on ${scopeText(scope)} stops after the calls that are running, ${until}. The pause outlasts rebalances and restarts, and lag grows meanwhile.${existingPauses(scope, keep.checked)}`,
      confirm: "Pause",
    };
  });
}

/** @param {Scope} given */
export function resume(given) {
  const pick = scopePicker(given);
  const reset = option("Reset the attempt counter", "A failing message gets all its tries again.");
  commandDialog("Resume", () => {
    const { scope, picker } = pick();
    const rows = reported(scope);
    const note = rows.length && !rows.some((row) => row.paused) ? " Nothing there is paused now." : "";
    return {
      actions: [{ kind: "resume", ...scope, reset_attempts: reset.checked }],
      fields: [picker, reset.box()],
      effect: `Work on ${scopeText(scope)} goes on from where it stopped.${note}`,
      confirm: "Resume",
    };
  });
}

/** Says which offsets are valid in every partition of the scope. @param {Scope} scope @param {number} spare Offsets to leave out at the end. */
function validRange(scope, spare) {
  const { data, error } = ranges(scope.subscription);
  const known = (data ?? []).filter(within(scope)).filter((range) => range.earliest != null && range.end != null);
  if (!known.length) {
    return data || error
      ? `The valid range is not known: ${error?.message ?? "the broker gave none"}.`
      : "Asking for the valid range…";
  }
  const min = Math.max(...known.map((range) => range.earliest ?? 0));
  const max = Math.min(...known.map((range) => range.end ?? 0)) - spare;
  if (min > max) return known.length > 1 ? "No offset is valid in all these partitions." : "The partition is empty.";
  return `Valid offsets${known.length > 1 ? ` in all ${known.length} partitions` : ""}: ${min} to ${max}.`;
}

/** @param {Scope} scope @param {number} target @param {boolean} unlessPast */
function consequence(scope, target, unlessPast) {
  const [only, ...others] = reported(scope);
  if (only?.offset == null || others.length || Number.isNaN(target)) {
    return unlessPast
      ? "Messages before that are never handled; a partition that is past it stays."
      : "Going back repeats messages, and going forward leaves them unhandled.";
  }
  const distance = target - only.offset;
  const from = `It is at ${only.offset} now, so`;
  if (distance > 0) return `${from} up to ${plural(distance, "message")} will never be handled.`;
  if (distance === 0 || unlessPast) return `${from} it stays there.`;
  return `${from} up to ${plural(-distance, "message")} will be handled again.`;
}

/** @param {Scope} given */
export function seek(given) {
  const [pick, kind, offset, time] = [scopePicker(given), field("Move to", "offset"), field("Offset"), field("Time")];
  const dryRun = option("Dry run", "Only report what would move.");
  const resume = option("Resume at once", "Ends a pause once the offset is changed.");
  const unlessPast = option("Do nothing if already past it", "So that no message is repeated.");
  commandDialog("Change offset", () => {
    const { scope, picker } = pick();
    const at = new Date(time.value).getTime();
    const byOffset = [
      offset.value && String(Number(offset.value)),
      offset.value ? `offset ${Number(offset.value)}` : "the offset that you enter",
    ];
    const byTime = Number.isNaN(at)
      ? ["", "the time that you enter"]
      : [new Date(at).toISOString(), `the first message from ${dateAndTime(at)} on`];
    const [to, target] = { offset: byOffset, time: byTime }[kind.value] ?? [kind.value, `the ${kind.value} offset`];
    const kinds = kind.select([
      ["offset", "An offset"],
      ["time", "A time"],
      ["earliest", "The earliest offset"],
      ["latest", "The latest offset"],
    ]);
    // The range may be seconds old, so the node is the judge of it.
    const value = [
      kind.value === "offset" && offset.input({ type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, required: true }),
      kind.value === "time" &&
        time.input({ type: "datetime-local", step: 1, required: true }, "In this browser's time zone."),
    ];
    const isHeld = !resume.checked && reported(scope).some((row) => row.paused);
    const outcome = `${consequence(scope, /^\d+$/.test(to) ? Number(to) : NaN, unlessPast.checked)}${isHeld ? " A pause stays in force." : ""}`;
    return {
      actions: [
        {
          kind: "seek",
          ...scope,
          to,
          dry_run: dryRun.checked,
          resume: resume.checked,
          unless_past: unlessPast.checked,
        },
      ],
      fields: [
        picker,
        row(kinds, value),
        h("p.range", null, validRange(scope, 0)),
        unlessPast.box(),
        resume.box(),
        dryRun.box(),
      ],
      effect: dryRun.checked
        ? `Nothing changes. You see what moving ${scopeText(scope)} to ${target} would do.`
        : `This moves ${scopeText(scope)} to ${target}. ${outcome}`,
      confirm: dryRun.checked ? "Try it" : "Change offset",
      dangerous: !dryRun.checked,
    };
  });
}

/** @param {Scope & { topic: string, partition: number }} scope @param {number} suggested */
export function skip(scope, suggested) {
  const offset = field("Offset", String(suggested));
  commandDialog("Skip a message", () => {
    const trouble = reported(scope)[0]?.trouble;
    const error = trouble?.offset === Number(offset.value) && h("pre.block.failure", null, trouble.error);
    const hint = `${validRange(scope, 1)} It must be one that is being tried, or a paused partition's next.`;
    return {
      actions: [{ kind: "skip", ...scope, offset: Number(offset.value) }],
      fields: [offset.input({ type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, required: true }, hint), error],
      effect: `${scope.subscription} gives up on offset ${offset.value || "…"} of ${place(scope)}, and on no other. It is not tried again, and not dead-lettered.`,
      confirm: "Skip it",
      dangerous: true,
    };
  });
}
