//! Turns what the handler has answered into the results that a lane reads.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use atomic_refcell::AtomicRefCell;
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use wasmill_core::counters::CallOutcome;
use wasmill_core::cpu_cache;
use wasmill_core::policy::canary::Traffic;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;
use wasmill_core::policy::retry::HandlerFailure;
use wasmill_core::run::{BatchCall, CallResult, Outcome, Outputs, Run, RunReport};

use super::Worker;
use super::excerpts::Excerpts;
use super::outcome::{excused, failed, step_traffic, traffic};
use super::spans::{Reported, Spans};
use super::topics::OutputTopics;
use crate::chain::{Passage, Passed, Usage, Why};
use crate::config::DestinationError;
use crate::kafka::{Fields, Headers, Packer, PartitionId};
use crate::sandbox::{self, Call, CallObserver, Failure, InitError, OutputRef};
use crate::state::Write;
use crate::subscription::message::Message;
use crate::subscription::payload::{Body, Output, Payloads};
use crate::subscription::version::Version;

/// Only the run's own task uses it. Unlocking a mutex would wait for each call's result to reach the cache.
impl CallObserver for AtomicRefCell<Caller> {
    fn ended(&self, index: usize, call: Call) -> bool {
        self.borrow_mut().take_call(index, call, |caller, outputs| {
            caller.done(outputs.iter().map(sandbox::Output::borrowed), index)
        })
    }

    fn answered(&self, index: usize, call: Call<&[OutputRef<'_>]>) -> bool {
        self.borrow_mut().take_call(index, call, |caller, outputs| {
            caller.done(outputs.iter(), index)
        })
    }
}

pub(super) struct Caller {
    worker: Arc<Worker>,
    pub version: Version,
    pub run: Run<Payloads>,
    messages: Arc<Vec<Message>>,
    recall: oneshot::Receiver<()>,
    /// Those that are not reported yet, and how many were.
    results: Vec<CallResult<Output>>,
    reported: usize,
    batch: Option<BatchCall>,
    /// What a chain's stages have used for those results. It is empty without one.
    usage: Vec<Usage>,
    may_continue: bool,
    /// When the run began, by the monotonic clock and in seconds since the Unix epoch.
    began: Instant,
    began_unix: f64,
    /// From then to the end of the last call.
    elapsed: Duration,
    spans: Option<Spans>,
    topics: OutputTopics,
    packer: Packer,
    /// Those of the output at hand.
    headers: Headers,
    /// What each message's excerpt has taken, if the handler is shown those.
    excerpt_time: Option<Duration>,
}

impl Caller {
    pub fn new(
        worker: Arc<Worker>,
        version: Version,
        run: Run<Payloads>,
        messages: Arc<Vec<Message>>,
        recall: oneshot::Receiver<()>,
    ) -> Self {
        let spans = Spans::of(&worker.shared, &run, &messages);
        if let Some(spans) = &spans {
            version.set_traces(&spans.traces);
        }
        Self {
            spans,
            packer: Packer::for_outputs(worker.shared.resources.output_buffers.clone()),
            headers: Headers::default(),
            excerpt_time: None,
            worker,
            version,
            run,
            results: Vec::with_capacity(messages.len()),
            messages,
            recall,
            reported: 0,
            batch: None,
            usage: Vec::new(),
            may_continue: true,
            began: Instant::now(),
            began_unix: crate::handler::now_millis() as f64 / 1e3,
            elapsed: Duration::ZERO,
            topics: OutputTopics::default(),
        }
    }

    /// If there are any, each output gets its message's value. A canary is judged by its fuel for whole values.
    pub fn use_excerpts(&mut self, messages: &[sandbox::Message<'_>]) -> Option<Excerpts> {
        if self.worker.shared.handlers[0].has_canary() {
            return None;
        }
        let excerpts = Excerpts::of(messages, &self.version.steps()[0])?;
        self.excerpt_time = Some(excerpts.time);
        Some(excerpts)
    }

    pub fn reject_unreadable(&mut self) {
        let reason = "the record's headers cannot be read".into();
        self.results.push(CallResult {
            outcome: Outcome::Failed(HandlerFailure::Reject, reason),
            cost: None,
            age: self.age(&self.messages[0]),
            contact: Contact::None,
        });
    }

    pub fn lack_instance(&mut self, error: &InitError) {
        self.results.push(CallResult {
            outcome: failed(Why::no_instance(error)),
            cost: None,
            age: None,
            contact: Contact::None,
        });
    }

    pub fn report(&mut self, call_under_way: bool) {
        self.packer.flush();
        let results = std::mem::take(&mut self.results);
        self.count(&results);
        if let Some(spans) = &mut self.spans {
            spans.record(Reported {
                shared: &self.worker.shared,
                run: &self.run,
                version: &self.version,
                messages: &self.messages,
                first: self.reported,
                results: &results,
                is_batch: self.batch.is_some(),
            });
        }
        self.reported += results.len();
        self.worker.send(RunReport {
            id: self.run.id,
            version: Some(self.version.clone()),
            results,
            batch: self.batch,
            call_under_way,
        });
    }

    /// For the canaries, and for the steps' own figures.
    fn count(&mut self, results: &[CallResult<Output>]) {
        let usage = std::mem::take(&mut self.usage);
        let shared = &self.worker.shared;
        if !usage.is_empty() {
            let mut totals = shared.usage.lock();
            totals
                .iter_mut()
                .zip(&usage)
                .for_each(|(total, &more)| *total += more);
        }
        // Of a batch that is split, it is not known yet which message is to blame.
        if self.run.second_opinion || (!self.run.is_retry && self.is_split(results)) {
            return;
        }
        for (index, (handler, version)) in
            shared.handlers.iter().zip(self.version.steps()).enumerate()
        {
            let mut traffic = match usage.get(index + 1..) {
                Some(stages) => step_traffic(stages),
                None => traffic(results, &self.messages[self.reported..]),
            };
            if self.excerpt_time.is_some() {
                traffic = Traffic {
                    fuel: 0,
                    bytes: 0,
                    ..traffic
                };
            }
            if self.run.is_retry {
                traffic = Traffic {
                    repeats: traffic.calls,
                    ..Traffic::default()
                };
            }
            handler.count(version, traffic);
        }
    }

    fn is_split(&self, results: &[CallResult<Output>]) -> bool {
        let is_final = |result: &CallResult<Output>| {
            matches!(
                result.outcome,
                Outcome::Faulted(..) | Outcome::Failed(HandlerFailure::Reject, _)
            )
        };
        self.batch.is_some_and(|batch| batch.failed_as_whole)
            && results.len() > 1
            && is_final(&results[0])
    }

    /// A call waits, or has used up its slice, so the messages around it must not wait for it.
    pub fn cut_short(&mut self) {
        if std::mem::take(&mut self.may_continue) && self.messages.len() > 1 {
            self.report(true);
        }
    }

    /// Returns whether the next message is to be called.
    #[inline]
    fn take_call<O>(
        &mut self,
        index: usize,
        call: Call<O>,
        done: impl FnOnce(&mut Self, O) -> Outcome<Output>,
    ) -> bool {
        // A fault takes the place of its message's answer, unless the lane has that already.
        let Some(place) = index.checked_sub(self.reported) else {
            return false;
        };
        self.results.truncate(place);
        self.elapsed = call.ended - self.began;
        let outcome = match call.result {
            Ok(Ok(outputs)) => done(self, outputs),
            Ok(Err(failure)) => failed(Why::Declined(failure)),
            Err(fault) => failed(excused(fault.into(), &self.version)),
        };
        self.may_continue &= self
            .run
            .continues_after(&self.version, &outcome, self.elapsed)
            && self.recall.try_recv() == Err(TryRecvError::Empty)
            && index + 1 < self.messages.len();
        let mut cost = call.cost;
        cost.running += self.excerpt_time.unwrap_or_default();
        self.push(outcome, cost, call.contact, index);
        self.may_continue
    }

    /// Returns whether more messages are to be called.
    pub fn take_passed(&mut self, passed: Passed, is_batch: bool) -> bool {
        self.elapsed = self.began.elapsed();
        self.usage.resize(passed.usage.len(), Usage::default());
        self.usage
            .iter_mut()
            .zip(&passed.usage)
            .for_each(|(total, &more)| *total += more);
        let count = passed.passages.len();
        self.batch = is_batch.then(|| BatchCall {
            cost: passed.cost(),
            failed_as_whole: passed.failed_as_whole,
        });
        if let Some(dismissal) = passed.dismissal {
            let wake_up = &self.messages[self.reported + self.results.len()];
            self.version.note_dismissal(wake_up, dismissal);
        }
        for passage in passed.passages {
            let Passage {
                outputs,
                timer_outputs,
                writes,
                stop,
                cost,
                contact,
            } = passage;
            let index = self.reported + self.results.len();
            let outcome = match stop {
                None => match self.done(outputs.iter().map(sandbox::Output::borrowed), index) {
                    outcome if self.may_fail_for_timers(&outcome, timer_outputs) => {
                        Outcome::AwaitsTimer
                    }
                    outcome => with_writes(outcome, writes),
                },
                Some(mut stop) => {
                    stop.why = excused(stop.why, &self.version);
                    self.version.note_stop(&self.messages[index], &stop);
                    if passed.failed_as_whole {
                        name_batch(&mut stop.why, &self.messages[..count]);
                    }
                    failed(stop.why)
                }
            };
            let is_final = is_batch || self.run.is_final(&self.version, &outcome);
            self.push(outcome, cost, contact, index);
            if !is_final {
                return false;
            }
        }
        self.may_continue &= !is_batch
            && self.run.has_room(self.elapsed)
            && self.recall.try_recv() == Err(TryRecvError::Empty)
            && self.reported + self.results.len() < self.messages.len();
        self.may_continue
    }

    /// Whether the first so many outputs, which are of timers, could be what fails this message.
    /// Those timers then get a try of their own.
    fn may_fail_for_timers(&self, outcome: &Outcome<Output>, count: usize) -> bool {
        let are_routine =
            || matches!(outcome, Outcome::Done(outputs) if self.run.are_routine(&outputs[..count]));
        count > 0 && !are_routine()
    }

    #[inline]
    fn done<'a>(
        &mut self,
        outputs: impl ExactSizeIterator<Item: Borrow<OutputRef<'a>>>,
        index: usize,
    ) -> Outcome<Output> {
        let mut records = Outputs::with_capacity(outputs.len());
        let mut more = outputs.len() + self.messages.len() - index - 1;
        for output in outputs {
            more -= 1;
            match self.address(output.borrow(), index, more) {
                Ok(record) => records.push(record),
                Err(error) => return Outcome::Faulted(CallOutcome::Output, error.to_string()),
            }
        }
        Outcome::Done(records)
    }

    #[inline]
    fn push(&mut self, outcome: Outcome<Output>, cost: Cost, contact: Contact, index: usize) {
        if let Some(spans) = &mut self.spans {
            spans.note_end(index, self.elapsed);
        }
        // Any other handler has said itself what a 403 means.
        let leaves_403_open = || {
            self.version
                .push()
                .is_some_and(|(_, push)| push.leaves_403_open)
        };
        let result = CallResult {
            cost: (!matches!(outcome, Outcome::NoInstance(_) | Outcome::AwaitsTimer))
                .then_some(cost),
            outcome,
            age: self.age(&self.messages[index]),
            contact: match contact {
                Contact::Forbidden if !leaves_403_open() => Contact::Answered,
                _ => contact,
            },
        };
        cpu_cache::claim_after(self.results.push_mut(result));
    }

    fn age(&self, message: &Message) -> Option<f64> {
        let now = self.began_unix + self.elapsed.as_secs_f64();
        Some((now - message.record.timestamp? as f64 / 1e3).max(0.0))
    }

    /// Gives an output its topic, and its message's timestamp unless it has one. So many `more` may follow.
    fn address(
        &mut self,
        output: &OutputRef<'_>,
        index: usize,
        more: usize,
    ) -> Result<Output, DestinationError> {
        let message = &self.messages[index];
        let source = message.source(&self.run.partition);
        let config = &self.worker.shared.config;
        let topic = self
            .topics
            .resolve(config, &self.version, &source.topic, output.topic)?;
        let trace = self
            .spans
            .as_ref()
            .and_then(|spans| spans.traces.of_message(index));
        let own = output.headers.iter();
        let own = own.map(|header| (header.key.as_bytes(), header.value));
        self.headers.clear();
        self.headers.extend_in_trace(own, trace);
        let fields = Fields {
            key: output.key,
            value: match self.excerpt_time {
                Some(_) => message.record.value(),
                None => output.value,
            },
            headers: &self.headers,
        };
        let reused = self.packer.reuse(message.record.packed(), index, fields);
        Ok(Output {
            topic: topic.name,
            has_chosen_topic: topic.is_chosen,
            partition: output.partition.map(PartitionId),
            partitioner: self.worker.partitioner,
            timestamp: output.timestamp.or(message.record.timestamp),
            body: Body::Packed(reused.unwrap_or_else(|| self.packer.add(fields, more))),
        })
    }
}

fn with_writes(mut outcome: Outcome<Output>, writes: Vec<Write>) -> Outcome<Output> {
    if let Outcome::Done(records) = &mut outcome {
        records.reserve_exact(writes.len());
        records.extend(writes.into_iter().map(Output::from));
    }
    outcome
}

/// The status shows one message, which an operator must not take for the guilty one.
fn name_batch(why: &mut Why, batch: &[Message]) {
    if let Why::Declined(Failure::Retry(retry) | Failure::Unavailable(retry)) = why
        && let [first, .., last] = batch
    {
        let [first, last] = [first, last].map(|message| message.record.offset);
        retry.reason = format!(
            "in the batch of offsets {first} to {last}: {}",
            retry.reason
        );
    }
}
