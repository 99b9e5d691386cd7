//! Turns what the handler has answered into the results that a lane reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use wasmill_core::counters::CallOutcome;
use wasmill_core::lane::{BatchCall, CallResult, Outcome, Run, RunReport};
use wasmill_core::policy::canary::Traffic;
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;
use wasmill_core::policy::retry::HandlerFailure;

use super::Worker;
use crate::config::DestinationError;
use crate::kafka::{Headers, PartitionId};
use crate::sandbox::{
    self, Answer, BatchAnswer, Call, CallObserver, Failure, Fault, FaultKind, InitError,
};
use crate::subscription::payload::{Message, Output, Payloads, Version};

impl CallObserver for Mutex<Caller> {
    fn ended(&self, index: usize, call: Call) -> bool {
        self.lock().take_call(index, call)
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
    may_continue: bool,
    /// When the run began, by the monotonic clock and in seconds since the Unix epoch.
    began: Instant,
    began_unix: f64,
    /// From then to the end of the last call.
    elapsed: Duration,
    /// The subscription's `output`, and the input topic that it was filled in for.
    usual_topic: Option<Arc<str>>,
    usual_topic_for: Option<Arc<str>>,
}

impl Caller {
    pub fn new(
        worker: Arc<Worker>,
        version: Version,
        run: Run<Payloads>,
        messages: Arc<Vec<Message>>,
        recall: oneshot::Receiver<()>,
    ) -> Self {
        Self {
            worker,
            version,
            run,
            results: Vec::with_capacity(messages.len()),
            messages,
            recall,
            reported: 0,
            batch: None,
            may_continue: true,
            began: Instant::now(),
            began_unix: crate::handler::now_millis() as f64 / 1e3,
            elapsed: Duration::ZERO,
            usual_topic: None,
            usual_topic_for: None,
        }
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
        let reason = format!("no instance of the handler can be started: {error}");
        self.results.push(CallResult {
            outcome: Outcome::NoInstance(reason),
            cost: None,
            age: None,
            contact: Contact::None,
        });
    }

    pub fn report(&mut self, call_under_way: bool) {
        let results = std::mem::take(&mut self.results);
        if !self.run.second_opinion {
            let traffic = match self.run.is_retry {
                true => Traffic {
                    repeats: results.len() as u64,
                    ..Traffic::default()
                },
                // It is not known yet which of them is to blame.
                false if self.is_split(&results) => Traffic::default(),
                false => traffic(&results, &self.messages[self.reported..]),
            };
            self.worker
                .shared
                .handler
                .count(self.version.handler(), traffic);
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
    fn take_call(&mut self, index: usize, call: Call) -> bool {
        // A fault takes the place of its message's answer, unless the lane has that already.
        let Some(place) = index.checked_sub(self.reported) else {
            return false;
        };
        self.results.truncate(place);
        self.elapsed = call.ended - self.began;
        let outcome = match call.result {
            Ok(answer) => self.outcome(answer, index),
            Err(fault) => faulted(&fault),
        };
        self.may_continue &= self
            .run
            .continues_after(&self.version, &outcome, self.elapsed)
            && self.recall.try_recv() == Err(TryRecvError::Empty)
            && index + 1 < self.messages.len();
        self.push(outcome, call.cost, call.contact, index);
        self.may_continue
    }

    pub fn take_batch(&mut self, call: sandbox::BatchCall, count: usize) {
        self.elapsed = call.ended - self.began;
        self.batch = Some(BatchCall {
            cost: call.cost,
            failed_as_whole: !matches!(call.answer, BatchAnswer::Each(_)),
        });
        let outcomes: Vec<_> = match call.answer {
            BatchAnswer::Each(answers) => {
                let answers = answers.into_iter().enumerate();
                answers
                    .map(|(index, answer)| self.outcome(answer, index))
                    .collect()
            }
            BatchAnswer::Failed(mut failure) => {
                // The status shows one message, which an operator must not take for the guilty one.
                if let Failure::Retry(retry) | Failure::Unavailable(retry) = &mut failure
                    && let [first, .., last] = &self.messages[..count]
                {
                    let [first, last] = [first, last].map(|message| message.record.offset);
                    retry.reason = format!(
                        "in the batch of offsets {first} to {last}: {}",
                        retry.reason
                    );
                }
                (0..count).map(|_| declined(failure.clone())).collect()
            }
            BatchAnswer::Faulted(fault) => (0..count).map(|_| faulted(&fault)).collect(),
        };
        for (index, outcome) in outcomes.into_iter().enumerate() {
            self.push(outcome, call.cost.share(count), call.contact, index);
        }
    }

    #[inline]
    fn outcome(&mut self, answer: Answer, index: usize) -> Outcome<Output> {
        match answer {
            Ok(outputs) if outputs.is_empty() => Outcome::Done(Vec::new()),
            Ok(outputs) => {
                let outputs = outputs
                    .into_iter()
                    .map(|output| self.address(output, index));
                match outputs.collect() {
                    Ok(outputs) => Outcome::Done(outputs),
                    Err(error) => Outcome::Faulted(CallOutcome::Output, error.to_string()),
                }
            }
            Err(failure) => declined(failure),
        }
    }

    #[inline]
    fn push(&mut self, outcome: Outcome<Output>, cost: Cost, contact: Contact, index: usize) {
        // Any other handler has said itself what a 403 means.
        let leaves_403_open = || {
            let push = self.version.handler().config().push.as_ref();
            push.is_some_and(|push| push.leaves_403_open)
        };
        self.results.push(CallResult {
            outcome,
            cost: Some(cost),
            age: self.age(&self.messages[index]),
            contact: match contact {
                Contact::Forbidden if !leaves_403_open() => Contact::Answered,
                _ => contact,
            },
        });
    }

    fn age(&self, message: &Message) -> Option<f64> {
        let now = self.began_unix + self.elapsed.as_secs_f64();
        Some((now - message.record.timestamp? as f64 / 1e3).max(0.0))
    }

    /// Gives an output its topic, and its message's timestamp unless it has one.
    fn address(
        &mut self,
        output: sandbox::Output,
        index: usize,
    ) -> Result<Output, DestinationError> {
        let message = &self.messages[index];
        let source = message.source(&self.run.partition);
        if self.usual_topic_for.as_ref() != Some(&source.topic) {
            let template = self.worker.shared.config.output.as_ref();
            self.usual_topic = template.map(|template| template.for_topic(&source.topic).into());
            self.usual_topic_for = Some(source.topic.clone());
        }
        let usual = self.usual_topic.as_ref();
        let name = self
            .version
            .handler()
            .config()
            .destination(output.topic.as_deref(), usual.map(|usual| &**usual))?;
        let usual = usual.filter(|usual| ***usual == *name);
        if usual.is_none() {
            self.worker.shared.config.refuse_feedback(name)?;
        }
        let mut headers = Headers::default();
        for header in &output.headers {
            headers.push(header.key.as_bytes(), header.value.as_deref());
        }
        Ok(Output {
            topic: usual.cloned().unwrap_or_else(|| name.into()),
            has_chosen_topic: usual.is_none(),
            partition: output.partition.map(PartitionId),
            partitioner: self.worker.partitioner,
            timestamp: output.timestamp.or(message.record.timestamp),
            key: output.key,
            value: output.value,
            headers,
        })
    }
}

/// What a canary is judged by.
fn traffic(results: &[CallResult<Output>], messages: &[Message]) -> Traffic {
    let mut traffic = Traffic::default();
    for (result, message) in results.iter().zip(messages) {
        let Some(cost) = result.cost else { continue };
        traffic.calls += 1;
        match result.outcome {
            Outcome::Done(_) => {
                traffic.fuel += cost.fuel;
                traffic.bytes += message.record.size().max(1) as u64;
            }
            Outcome::Failed(HandlerFailure::Reject, _) => traffic.rejects += 1,
            Outcome::Failed(..) => traffic.retries += 1,
            Outcome::Faulted(..) | Outcome::NoInstance(_) => traffic.faults += 1,
        }
    }
    traffic
}

fn declined(failure: Failure) -> Outcome<Output> {
    let after = |millis: Option<u32>| millis.map(|millis| Duration::from_millis(millis.into()));
    match failure {
        Failure::Retry(retry) => Outcome::Failed(
            HandlerFailure::Retry {
                after: after(retry.after_ms),
            },
            retry.reason,
        ),
        Failure::Reject(reason) => Outcome::Failed(HandlerFailure::Reject, reason),
        Failure::Unavailable(down) => Outcome::Failed(
            HandlerFailure::Unavailable {
                after: after(down.after_ms),
            },
            down.reason,
        ),
    }
}

fn faulted(fault: &Fault) -> Outcome<Output> {
    Outcome::Faulted(label(fault.kind), fault.to_string())
}

fn label(fault: FaultKind) -> CallOutcome {
    match fault {
        FaultKind::Trap => CallOutcome::Trap,
        FaultKind::Fuel => CallOutcome::Fuel,
        FaultKind::Timeout => CallOutcome::Timeout,
        FaultKind::Memory | FaultKind::Handles => CallOutcome::Memory,
        FaultKind::Output => CallOutcome::Output,
    }
}
