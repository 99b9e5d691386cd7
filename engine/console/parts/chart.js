// One of the cluster's totals over time.

import { h, redraw } from "../lib/dom.js";
import { UNKNOWN, compact, timeOfDay } from "../lib/format.js";

/** @import { Sample } from "wasmill-openapi" */

/** Samples come every 5 seconds. The line breaks where several are missing. */
const GAP_MS = 20_000;
/** Where the pointer is, from 0 to 1. All charts follow it. @type {number | undefined} */
let pointer;

/** @param {PointerEvent} event */
function point(event) {
  const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  pointer = event.type === "pointerleave" ? undefined : (event.clientX - left) / width;
  redraw();
}

/** A round number at or above `value`. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** The unbroken stretches of samples that are stale, or that are not. @param {Sample[]} samples @param {boolean} stale */
function runsOf(samples, stale) {
  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, index) => {
    if (sample.stale !== stale) return;
    const before = samples[index - 1];
    if (before?.stale !== stale || sample.at - before.at > GAP_MS) runs.push([]);
    runs[runs.length - 1].push(sample);
  });
  return runs;
}

/** @param {string} title @param {"rate" | "lag" | "failure_rate"} field @param {string} unit @param {Sample[]} samples At least two. */
export function chart(title, field, unit, samples) {
  const [first, last] = [samples[0], samples[samples.length - 1]];
  const peak = Math.max(...samples.map((sample) => sample[field]));
  const [top, span] = [ceiling(peak), last.at - first.at || 1];
  const x = (/** @type {Sample} */ sample) => (((sample.at - first.at) / span) * 100).toFixed(2);
  const y = (/** @type {Sample} */ sample) => (100 - (sample[field] / top) * 100).toFixed(2);

  /** @param {Sample[]} run */
  const line = (run) => `M${run.map((sample) => `${x(sample)},${y(sample)}`).join("L")}`;
  const [known, stale] = [runsOf(samples, false), runsOf(samples, true)];
  const areas = known.map((run) => `${line(run)}V100H${x(run[0])}Z`);
  /** @param {Sample} sample */
  const valueText = (sample) => {
    const text = `${compact(sample[field])} ${unit}`;
    if (!sample.stale) return text;
    return sample[field] ? `${text}, as far as known` : UNKNOWN;
  };

  const wanted = first.at + (pointer ?? 1) * span;
  const read = samples.reduce((best, each) => (Math.abs(each.at - wanted) < Math.abs(best.at - wanted) ? each : best));
  const plot = h(
    "svg",
    {
      viewBox: "0 0 100 100",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}: ${valueText(last)} now, and at most ${compact(peak)}`,
      onpointermove: point,
      onpointerleave: point,
    },
    h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
    h("path.area", { d: areas.join("") }),
    h("path.line", { d: known.map(line).join("") }),
    h("path.stale", { d: stale.map(line).join("") }),
    pointer !== undefined && h("path.cursor", { d: `M${x(read)},0V100` }),
  );
  const reading = h("span.muted", null, valueText(read), pointer !== undefined && ` at ${timeOfDay(read.at)}`);
  return h(
    "figure.chart",
    { class: field },
    h("figcaption", null, h("strong", null, title), reading),
    h(
      "div.y",
      null,
      [top, top / 2, 0].map((value) => h("span", null, compact(value))),
    ),
    plot,
    h(
      "div.x",
      null,
      [first, last].map(({ at }) => h("span", null, timeOfDay(at))),
    ),
  );
}
