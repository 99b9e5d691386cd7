// One node's trace: its workers, then each subscription's poller and lanes, the busy ones first.

import { h } from "../lib/dom.js";
import { bytes, compact, duration, offset, place, plural, some } from "../lib/format.js";
import { subjectOf, troubleLine } from "./partitions.js";
import { badge, code, facts, muted } from "./widgets.js";

/** @import { LaneTrace, MessageTrace, SubscriptionTrace, Trace } from "wasmill-openapi" */

/** @param {MessageTrace} message */
function message({ offset, started_ms_ago: since, call, trouble }) {
  const doing = call
    ? call.waiting_for
      ? `waiting for ${call.waiting_for}`
      : "running"
    : "waiting for a turn, a retry or Kafka";
  const figures =
    call && `attempt ${call.attempt} · ${duration(call.elapsed_ms)} in this call · ${compact(call.fuel)} fuel`;
  const frames = call?.backtrace.map((frame) => h("li", null, frame)) ?? [];
  return h(
    "div.message",
    null,
    h("p", null, h("strong", null, subjectOf({ offset })), ` is ${doing}`, call?.worker && ` on ${call.worker}`),
    h("p.muted", null, `Started ${duration(since)} ago`, figures && ` · ${figures}`),
    trouble && troubleLine(trouble),
    frames.length > 0 &&
      h("ol.block.frames", { "aria-label": "Backtrace, the innermost frame first", tabindex: 0 }, frames),
  );
}

/** @param {LaneTrace} lane */
const isIdle = (lane) => !lane.running && !lane.unacknowledged_outputs && !lane.buffered_bytes && !lane.paused;

/** @param {LaneTrace} lane */
function busyLane(lane) {
  const unlisted = lane.running - lane.messages.length;
  const figures = `at ${offset(lane.offset)} · ${bytes(lane.buffered_bytes)} buffered · ${plural(lane.unacknowledged_outputs, "output")} unacknowledged`;
  return h(
    "div.lane",
    null,
    h("p", null, h("strong", null, place(lane)), " ", lane.paused && badge("paused"), " ", muted(figures)),
    lane.messages.map(message),
    unlisted > 0 && h("p.muted", null, `${plural(unlisted, "more message")} not listed`),
  );
}

/** @param {SubscriptionTrace} trace */
const isBusy = ({ lanes }) => !lanes.every(isIdle);

/** @param {SubscriptionTrace} trace */
function subscription(trace) {
  const idle = trace.lanes.filter(isIdle);
  const poller = `poller: ${trace.poller}, last turn ${duration(trace.poller_turned_ms_ago)} ago`;
  const lanes = ` · ${trace.lanes.length - idle.length} of ${plural(trace.lanes.length, "lane")} busy`;
  return h(
    "details",
    { key: trace.name, open: isBusy(trace) },
    h(
      "summary",
      null,
      h("strong", null, trace.name),
      " ",
      trace.probing && badge("probing"),
      " ",
      muted(poller, lanes),
    ),
    trace.lanes.filter((lane) => !isIdle(lane)).map(busyLane),
    idle.length > 0 &&
      h("p.lane.muted", null, `Idle: ${idle.map((lane) => `${place(lane)} at ${offset(lane.offset)}`).join(", ")}`),
  );
}

/** @param {Trace} trace */
export function traceView({ workers, subscriptions }) {
  const calls = workers.map(({ name, calls }) => [name, calls.length ? code(some(calls)) : muted("no call was seen")]);
  const ordered = subscriptions.toSorted((a, b) => Number(isBusy(b)) - Number(isBusy(a)));
  return h(
    "div.trace",
    null,
    facts(Object.fromEntries(calls)),
    ordered.length ? ordered.map(subscription) : h("p.muted", null, "It runs no subscription."),
  );
}
