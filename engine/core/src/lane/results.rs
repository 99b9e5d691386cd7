//! What a worker's report means for the messages of its run.

use std::time::Duration;

use super::dispatch::MAX_RUN;
use super::entry::State;
use super::failures::Failure;
use super::run::{CallResult, Outcome, RunReport};
use super::{Context, Lane};
use crate::Offset;
use crate::counters::CallOutcome;
use crate::payload::{Message, Payloads};
use crate::pipeline::Notice;
use crate::policy::retry::HandlerFailure;

/// A call that was suspended for longer than this has waited on the host, as for a request.
const WAITED: Duration = Duration::from_micros(20);

/// What is known of the try that a result is from.
pub(super) struct Try<'a, V> {
    pub version: &'a V,
    pub second_opinion: bool,
    pub waited: bool,
    pub age: Option<f64>,
}

impl<P: Payloads> Lane<P> {
    pub(super) fn take_report(&mut self, report: RunReport<P>, cx: &mut Context<P>) {
        let Some(index) = self.runs.iter().position(|run| run.id == report.id) else {
            return;
        };
        let width = self.runs.len();
        let mut run = self.runs.swap_remove(index);
        let called = report.results.len() + usize::from(report.call_under_way);
        if called < run.offsets.len() {
            self.run_limit = (2 * called).max(1);
            cx.admission.refund(run.offsets.len() - called);
            run.offsets
                .drain(called..)
                .rev()
                .for_each(|offset| self.give_back(offset));
        } else if run.reported == 0 && !report.call_under_way {
            self.run_limit = (2 * self.run_limit).min(MAX_RUN);
        }

        for result in report.results {
            let (Some(offset), Some(version)) = (run.offsets.pop_front(), &report.version) else {
                break;
            };
            let cost = result.cost.unwrap_or_default();
            run.in_calls += cost.time();
            run.reported += 1;
            let attempt = Try {
                version,
                second_opinion: run.second_opinion,
                waited: cost.waiting > WAITED,
                age: result.age,
            };
            let is_answer = matches!(
                result.outcome,
                Outcome::Done(_) | Outcome::Failed(HandlerFailure::Reject, _)
            );
            if run.is_probe
                && is_answer
                && cx
                    .admission
                    .breaker
                    .probe_answered(attempt.waited, cx.out.now)
            {
                cx.out.notice(Notice::HandlerAvailable);
            }
            self.take_result(offset, result, &attempt, cx);
        }

        if report.call_under_way {
            run.is_packed = false;
            return self.runs.push(run);
        }
        cx.admission.ended();
        if run.reported > 0 {
            let delay = cx
                .out
                .now
                .saturating_duration_since(run.ready_at)
                .saturating_sub(run.in_calls);
            self.iterator
                .observe_end(delay / run.reported as u32, width);
        }
        self.idle_since = cx.out.now;
    }

    /// A message of a run waits for its turn again.
    fn give_back(&mut self, offset: Offset) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        entry.superseded = false;
        let chain = entry.chain;
        if self.failing.contains(&offset) {
            self.block(offset);
            self.retry_at_once(offset);
        } else {
            entry.state = State::Waiting;
            self.schedule.park(offset, chain, false);
        }
        self.schedule.release(chain, false);
    }

    fn take_result(
        &mut self,
        offset: Offset,
        result: CallResult<P::Output>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        if let Some(cost) = result.cost {
            let predicted = self.iterator.observe_call(entry.message.size(), cost);
            cx.out.counters.count_cost(cost, predicted);
            // A call with outputs is counted once it is known whether Kafka takes them.
            let has_outputs =
                matches!(&result.outcome, Outcome::Done(outputs) if !outputs.is_empty());
            if !has_outputs || entry.superseded {
                cx.out.counters.count_call(label(&result.outcome));
            }
        }
        if entry.superseded {
            return self.give_back(offset);
        }
        let chain = entry.chain;
        match result.outcome {
            Outcome::Done(outputs) => self.succeed(offset, outputs, attempt, cx),
            Outcome::Failed(failure, reason) => {
                self.fail(offset, Failure::Declined(failure), &reason, attempt, cx)
            }
            Outcome::Faulted(_, reason) => self.fail(offset, Failure::Fault, &reason, attempt, cx),
            Outcome::NoInstance(reason) => {
                self.fail(offset, Failure::NoInstance, &reason, attempt, cx)
            }
        }
        self.schedule.release(chain, true);
    }
}

fn label<O>(outcome: &Outcome<O>) -> CallOutcome {
    match outcome {
        Outcome::Done(_) => CallOutcome::Done,
        Outcome::Failed(HandlerFailure::Retry { .. }, _) => CallOutcome::Retry,
        Outcome::Failed(HandlerFailure::Reject, _) => CallOutcome::Reject,
        Outcome::Failed(HandlerFailure::Unavailable { .. }, _) => CallOutcome::Unavailable,
        Outcome::Faulted(kind, _) => *kind,
        Outcome::NoInstance(_) => CallOutcome::Trap,
    }
}
