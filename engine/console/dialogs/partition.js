// Pause, resume and skip.

import { now } from "../lib/cluster.js";
import { h } from "../lib/dom.js";
import { age, duration, place, some } from "../lib/format.js";
import { scopeText } from "../parts/outcome.js";
import { commandDialog } from "./command.js";
import { field, option, row } from "./fields.js";
import { reported, scopePicker } from "./scope.js";

/** @import { Scope } from "../parts/outcome.js" */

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
      effect: `Work on ${scopeText(scope)} stops after the calls that are running, ${until}. The pause outlasts rebalances and restarts, and consumer lag grows meanwhile.${existingPauses(scope, keep.checked)}`,
      confirm: "Pause",
    };
  });
}

/** @param {Scope} given */
export function resume(given) {
  const pick = scopePicker(given);
  const reset = option("Reset the attempt counter", "A failing message gets all its attempts again.");
  commandDialog("Resume", () => {
    const { scope, picker } = pick();
    const rows = reported(scope);
    const note = rows.length && !rows.some((row) => row.paused) ? " Nothing there is paused now." : "";
    return {
      actions: [{ kind: "resume", ...scope, reset_attempts: reset.checked }],
      fields: [picker, reset.box()],
      effect: `Work on ${scopeText(scope)} continues from where it stopped.${note}`,
      confirm: "Resume",
    };
  });
}

/** @param {Scope & { topic: string, partition: number }} scope @param {number} suggested */
export function skip(scope, suggested) {
  const offset = field("Offset", String(suggested));
  commandDialog("Skip a message", () => {
    const trouble = reported(scope)[0]?.trouble;
    const error = trouble?.offset === Number(offset.value) && h("pre.block.failure", null, trouble.error);
    const hint = "One that is being tried, or a paused partition's next, even if Kafka's retention has deleted it.";
    return {
      actions: [{ kind: "skip", ...scope, offset: Number(offset.value) }],
      fields: [offset.input({ type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, required: true }, hint), error],
      effect: `${scope.subscription} gives up on offset ${offset.value || "…"} of ${place(scope)}, and on no other. Its call is cancelled, and it is not tried again or dead-lettered. If it ends first, the skip fails and says how it ended.`,
      confirm: "Skip it",
      dangerous: true,
    };
  });
}
