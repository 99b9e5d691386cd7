//! What a worker's report means for the messages of its run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Lane;
use super::attempt::{ActiveRun, Try};
use super::context::Context;
use super::dispatch::MAX_RUN;
use super::entry::State;
use super::failures::Failure;
use crate::counters::CallOutcome;
use crate::payload::{Message, Output, Payloads};
use crate::policy::destinations::Contact;
use crate::policy::retry::HandlerFailure;
use crate::run::{BatchCall, CallResult, Outcome, RunReport};
use crate::{Offset, cpu_cache};

/// A call that was suspended for longer than this has waited on the host, as for a request.
const WAITED: Duration = Duration::from_micros(20);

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

        self.note_pace(&run, cx);
        match (&report.version, report.batch) {
            (None, _) => {}
            (Some(version), None) => self.take_calls(&mut run, report.results, version, cx),
            (Some(version), Some(call)) => {
                self.take_batch(&mut run, call, report.results, version, cx);
            }
        }
        self.reconsider_open_batch();

        if report.call_under_way {
            run.is_packed = false;
            return self.runs.push(run);
        }
        cx.run_ended(&run);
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

    fn take_calls(
        &mut self,
        run: &mut ActiveRun,
        results: Vec<CallResult<P::Output>>,
        version: &P::Version,
        cx: &mut Context<P>,
    ) {
        let count = results.len();
        let mut output_bytes = 0;
        let mut results = results.into_iter();
        while let Some(result) = results.next() {
            let Some(offset) = run.offsets.pop_front() else {
                break;
            };
            if let Some(later) = results.as_slice().get(cpu_cache::AHEAD)
                && let Some(&offset) = run.offsets.get(cpu_cache::AHEAD)
            {
                cpu_cache::load(later);
                self.window.load_into_cache(offset);
            }
            let attempt = Try {
                second_opinion: run.second_opinion,
                waited: result.cost.is_some_and(|cost| cost.waiting > WAITED),
                age: result.age,
                contact: result.contact,
                ..Try::of(version)
            };
            if let Outcome::Done(outputs) = &result.outcome {
                output_bytes += outputs.iter().map(Output::size).sum::<usize>();
            }
            self.take_result(offset, run, result, &attempt, cx);
        }
        if let Some(mean) = output_bytes.checked_div(count) {
            self.writes.bytes_per_call = mean;
        }
    }

    /// Once a message needs another call, the later ones of its chain are called again after it,
    /// whatever was said of them. Otherwise they would overtake it.
    fn take_batch(
        &mut self,
        run: &mut ActiveRun,
        call: BatchCall,
        results: Vec<CallResult<P::Output>>,
        version: &P::Version,
        cx: &mut Context<P>,
    ) {
        let Some(first) = results.first() else { return };
        let count = results.len();
        let size = |&offset: &Offset| Some(self.window.get(offset)?.message.size());
        let mean_size = run.offsets.iter().filter_map(size).sum::<usize>() / count;
        let waited = call.cost.waiting > WAITED;
        if call.failed_as_whole && self.must_split(run, first, cx) {
            cx.note_answer(run, first, waited);
            cx.out.counters.count_call(label(&first.outcome));
            for result in &results {
                self.observe_cost(mean_size, run, result, cx);
            }
            self.split(run, cx);
            return self.note_batch(call, count, mean_size, version, cx);
        }

        let jitter = Some(cx.random.f64());
        let mut held_chains = BTreeSet::new();
        for result in results {
            let Some(offset) = run.offsets.pop_front() else {
                break;
            };
            let retries_with_batch =
                call.failed_as_whole && self.would_retry(offset, &result.outcome, cx);
            if let Some(entry) = self.window.get_mut(offset) {
                let is_behind = entry.chain.is_some_and(|key| held_chains.contains(&key));
                entry.superseded |= is_behind && !retries_with_batch;
            }
            let attempt = Try {
                version,
                second_opinion: run.second_opinion,
                waited,
                age: result.age,
                contact: result.contact,
                jitter,
            };
            self.take_result(offset, run, result, &attempt, cx);
            let unhandled = self.window.get(offset);
            let unhandled = unhandled.filter(|entry| !entry.state.is_handled());
            held_chains.extend(unhandled.and_then(|entry| entry.chain));
        }
        self.note_batch(call, count, mean_size, version, cx);
    }

    fn observe_cost(
        &mut self,
        size: usize,
        run: &mut ActiveRun,
        result: &CallResult<P::Output>,
        cx: &mut Context<P>,
    ) {
        run.reported += 1;
        if let Some(cost) = result.cost {
            run.in_calls += cost.time();
            let predicted = self.iterator.observe_call(size, cost);
            cx.out.counters.count_cost(cost, predicted);
        }
    }

    /// A message of a run waits for its turn again.
    pub(super) fn give_back(&mut self, offset: Offset) {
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
        run: &mut ActiveRun,
        mut result: CallResult<P::Output>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        if result.contact == Contact::Forbidden {
            self.judge_forbidden(offset, run, &mut result, cx);
        }
        if run.is_probe || result.contact != Contact::None {
            cx.note_answer(run, &result, attempt.waited);
        }
        let Some(entry) = self.window.get(offset) else {
            return;
        };
        let chain = entry.chain;
        let is_superseded = entry.superseded;
        let size = entry.message.size();
        self.observe_cost(size, run, &result, cx);
        // A call with outputs is counted once it is known whether Kafka takes them.
        let has_outputs = matches!(&result.outcome, Outcome::Done(outputs) if !outputs.is_empty());
        if result.cost.is_some() && (!has_outputs || is_superseded) {
            cx.out.counters.count_call(label(&result.outcome));
        }
        if is_superseded {
            return self.give_back(offset);
        }
        match result.outcome {
            Outcome::Done(outputs) => self.succeed(offset, outputs, attempt, cx),
            Outcome::Failed(failure, reason) => {
                self.fail(offset, Failure::Declined(failure), &reason, attempt, cx)
            }
            Outcome::Faulted(_, reason) => self.fail(offset, Failure::Fault, &reason, attempt, cx),
            Outcome::NoInstance(reason) => {
                self.fail(offset, Failure::NoInstance, &reason, attempt, cx)
            }
            Outcome::AwaitsTimer => self.request_timer(offset, cx.out.now),
        }
        self.schedule.release(chain, true);
    }
}

fn label<O>(outcome: &Outcome<O>) -> CallOutcome {
    match outcome {
        Outcome::Done(_) => CallOutcome::Done,
        Outcome::Failed(HandlerFailure::Retry { .. }, _) | Outcome::AwaitsTimer => {
            CallOutcome::Retry
        }
        Outcome::Failed(HandlerFailure::Reject, _) => CallOutcome::Reject,
        Outcome::Failed(HandlerFailure::Unavailable { .. }, _) => CallOutcome::Unavailable,
        Outcome::Faulted(kind, _) => *kind,
        Outcome::NoInstance(_) => CallOutcome::Trap,
    }
}
