//! The spans of one run's tries.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wasmill_core::counters::CallOutcome;
use wasmill_core::payload::Version as _;
use wasmill_core::policy::retry::HandlerFailure;
use wasmill_core::run::{CallResult, Outcome, Run};

use crate::subscription::Shared;
use crate::subscription::message::Message;
use crate::subscription::payload::{Output, Payloads};
use crate::subscription::version::Version;
use crate::telemetry::{Failure, Source, Span, Tracer, Traces};

pub struct Spans {
    pub traces: Arc<Traces>,
    tracer: Arc<Tracer>,
    began: SystemTime,
    /// From then to the end of each sampled try, by the index of its message.
    ends: Vec<(usize, Duration)>,
}

/// The results that are about to be reported.
pub struct Reported<'a> {
    pub shared: &'a Shared,
    pub run: &'a Run<Payloads>,
    pub version: &'a Version,
    pub messages: &'a [Message],
    /// The index of the message that the first result is for.
    pub first: usize,
    pub results: &'a [CallResult<Output>],
    pub is_batch: bool,
}

impl Spans {
    /// `None` if traces are off, or no message is in one.
    pub fn of(shared: &Shared, run: &Run<Payloads>, messages: &[Message]) -> Option<Self> {
        let tracer = shared.resources.tracer.as_ref()?;
        let first = messages.first()?;
        // Wake-ups have no place of their own to be sampled by.
        let salt = first.is_wake_up().then(|| fastrand::u64(..));
        let source = first.source(&run.partition);
        let mut traces = Traces::new(
            tracer.sample,
            (
                &shared.config.group,
                &source.topic,
                source.partition.0,
                salt,
            ),
        );
        for (index, Message { record, .. }) in messages.iter().enumerate() {
            traces.add(index, record.offset.0, record.timestamp, record.headers());
        }
        (!traces.is_empty()).then(|| Self {
            traces: traces.into(),
            tracer: tracer.clone(),
            began: SystemTime::now(),
            ends: Vec::new(),
        })
    }

    pub fn note_end(&mut self, index: usize, elapsed: Duration) {
        // A fault can take the place of an answer.
        self.ends.pop_if(|(last, _)| *last == index);
        if self
            .traces
            .of_message(index)
            .is_some_and(|trace| trace.is_sampled())
        {
            self.ends.push((index, elapsed));
        }
    }

    pub fn record(&mut self, reported: Reported<'_>) {
        let Some(&(first_sampled, _)) = self.ends.first() else {
            return;
        };
        let Reported { run, results, .. } = reported;
        let versions = reported.version.steps().iter().map(|step| &*step.id);
        let source = Source {
            subscription: &reported.shared.config.name,
            group: &reported.shared.config.group,
            partition: reported.messages[first_sampled].source(&run.partition),
            version: Vec::from_iter(versions).join(",").into(),
            attempt: run.attempt,
            batch_size: reported.is_batch.then_some(results.len()),
        };
        let batch_time = || {
            results
                .iter()
                .flat_map(|each| each.cost)
                .map(|cost| cost.time())
                .sum()
        };
        let batch_time: Option<Duration> = reported.is_batch.then(batch_time);
        let ends = std::mem::take(&mut self.ends);
        let trace_of = |&(index, _): &(usize, Duration)| self.traces.of_message(index);
        for end in &ends {
            let &(index, elapsed) = end;
            let result = index
                .checked_sub(reported.first)
                .and_then(|place| results.get(place));
            // Without a cost, the handler was not called.
            let cost = result.and_then(|result| result.cost);
            let (Some(trace), Some(result), Some(cost)) = (trace_of(end), result, cost) else {
                continue;
            };
            let message = &reported.messages[index];
            let stands_for_batch = reported.is_batch && index == first_sampled;
            let others = if stands_for_batch { &ends[1..] } else { &[] };
            self.tracer.record(Span {
                trace,
                source: &source,
                offset: (!message.is_wake_up()).then_some(message.record.offset.0),
                start: self.began + elapsed.saturating_sub(batch_time.unwrap_or(cost.time())),
                end: self.began + elapsed,
                fuel: cost.fuel,
                failure: failure(&result.outcome, reported.version),
                links: others.iter().filter_map(trace_of).collect(),
            });
        }
    }
}

fn failure(outcome: &Outcome<Output>, version: &Version) -> Option<Failure> {
    let (kind, reason) = match outcome {
        Outcome::Failed(HandlerFailure::Reject, reason) => (CallOutcome::Reject, reason),
        Outcome::Failed(HandlerFailure::Retry { .. }, reason) => (CallOutcome::Retry, reason),
        Outcome::Failed(HandlerFailure::Unavailable { .. }, reason) => {
            (CallOutcome::Unavailable, reason)
        }
        Outcome::Faulted(kind, reason) => (*kind, reason),
        Outcome::Done(_) | Outcome::NoInstance(_) | Outcome::AwaitsTimer => return None,
    };
    Some(Failure {
        kind: CallOutcome::NAMES[kind as usize],
        reason: version.presentable(reason).to_string(),
    })
}
