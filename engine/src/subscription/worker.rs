//! Makes the calls of one run on a worker thread, and reports how each ended.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};
use wasmill_core::counters::CallOutcome;
use wasmill_core::lane::{CallResult, Outcome, Run, RunId, RunReport};
use wasmill_core::policy::canary::Traffic;
use wasmill_core::policy::retry::HandlerFailure;

use super::Shared;
use super::payload::{Message, Output, Payloads, Version};
use crate::config::DestinationError;
use crate::handler::Lease;
use crate::kafka::{Headers, PartitionId, Partitioner, TopicPartition};
use crate::sandbox::{self, Call, CallObserver, Failure, FaultKind, Header, InitError};

pub(super) struct Worker {
    pub shared: Arc<Shared>,
    pub partitioner: Partitioner,
    pub reports: mpsc::UnboundedSender<RunReport<Payloads>>,
}

impl Worker {
    /// No further call is made once the sender of `recall` is dropped.
    pub async fn execute(
        self: Arc<Self>,
        mut run: Run<Payloads>,
        mut recall: oneshot::Receiver<()>,
    ) {
        let id = run.id;
        let (version, lease) = tokio::select! {
            biased;
            _ = &mut recall => return self.report(id, None, Vec::new(), false),
            leased = self.lease(run.partition.partition, run.second_opinion) => leased,
        };
        let messages = Arc::new(std::mem::take(&mut run.messages));
        let caller = Arc::new(Mutex::new(Caller::new(
            self.clone(),
            version,
            run,
            messages.clone(),
            recall,
        )));
        // The lease ends before the report, since the next run may need this very instance.
        match lease {
            Ok(_) if messages[0].record.headers_lost => caller.lock().reject_unreadable(),
            Ok(lease) => call_all(lease, &messages, &caller).await,
            Err(error) => caller.lock().results.push(no_instance(&error)),
        }
        caller.lock().report(false);
    }

    /// An instance of the version that is to run. The wait for one starts again after a reload.
    async fn lease(
        &self,
        partition: PartitionId,
        second_opinion: bool,
    ) -> (Version, Result<Lease, InitError>) {
        let handler = &self.shared.handler;
        if let Some(good) = second_opinion.then(|| handler.second_opinion()).flatten() {
            let lease = good.pool.lease().await;
            return (Version::new(good, None), lease);
        }
        let mut versions = handler.running();
        loop {
            let version = versions.borrow_and_update().on(partition).cloned();
            let Some(version) = version else {
                // The one that ran was refused. Another is being loaded, or the subscription is about to stop.
                let _ = versions.changed().await;
                continue;
            };
            let lease = tokio::select! {
                biased;
                lease = version.pool.lease() => lease,
                Ok(()) = versions.changed() => continue,
            };
            let undecided = handler.begin(&version);
            return (Version::new(version, undecided), lease);
        }
    }

    fn report(
        &self,
        id: RunId,
        version: Option<&Version>,
        results: Vec<CallResult<Output>>,
        call_under_way: bool,
    ) {
        // The poller may have gone, and then nobody needs to know.
        let _ = self.reports.send(RunReport {
            id,
            version: version.cloned(),
            results,
            call_under_way,
        });
    }
}

/// Stops before a message whose headers cannot be read, which then starts the next run.
async fn call_all(mut lease: Lease, messages: &[Message], caller: &Arc<Mutex<Caller>>) {
    let (lane, attempt) = {
        let run = &caller.lock().run;
        (run.partition.clone(), run.attempt)
    };
    let readable = messages
        .iter()
        .take_while(|message| !message.record.headers_lost);
    let mut repaired_keys = vec![Vec::new(); messages.len()];
    let headers = readable
        .zip(&mut repaired_keys)
        .map(|(message, spare)| Header::list(|| message.record.headers(), spare));
    let headers = Vec::from_iter(headers);
    let inputs = messages
        .iter()
        .zip(&headers)
        .map(|(message, headers)| input(message, &lane, headers, attempt));
    let inputs = Vec::from_iter(inputs);

    let mut calls = pin!(lease.call_each(&inputs, caller.clone()));
    let watched = poll_fn(|task| {
        let poll = calls.as_mut().poll(task);
        if poll.is_pending() {
            caller.lock().cut_short();
        }
        poll
    });
    if let Err(error) = watched.await {
        caller.lock().results.push(no_instance(&error));
    }
}

impl CallObserver for Mutex<Caller> {
    fn ended(&self, index: usize, call: Call) -> bool {
        self.lock().take_call(index, call)
    }
}

/// Turns the calls of a run into results.
struct Caller {
    worker: Arc<Worker>,
    version: Version,
    run: Run<Payloads>,
    messages: Arc<Vec<Message>>,
    recall: oneshot::Receiver<()>,
    /// Those that are not reported yet, and how many were.
    results: Vec<CallResult<Output>>,
    reported: usize,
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
    fn new(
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
            may_continue: true,
            began: Instant::now(),
            began_unix: super::now_millis() as f64 / 1e3,
            elapsed: Duration::ZERO,
            usual_topic: None,
            usual_topic_for: None,
        }
    }

    fn reject_unreadable(&mut self) {
        let reason = "the record's headers cannot be read".into();
        self.results.push(CallResult {
            outcome: Outcome::Failed(HandlerFailure::Reject, reason),
            cost: None,
            age: self.age(&self.messages[0]),
        });
    }

    fn report(&mut self, call_under_way: bool) {
        let results = std::mem::take(&mut self.results);
        if !self.run.second_opinion {
            let traffic = match self.run.is_retry {
                true => Traffic {
                    repeats: results.len() as u64,
                    ..Traffic::default()
                },
                false => traffic(&results, &self.messages[self.reported..]),
            };
            self.worker
                .shared
                .handler
                .count(self.version.handler(), traffic);
        }
        self.reported += results.len();
        self.worker
            .report(self.run.id, Some(&self.version), results, call_under_way);
    }

    /// A call waits, or has used up its slice, so the messages around it must not wait for it.
    fn cut_short(&mut self) {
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
            Ok(Ok(outputs)) if outputs.is_empty() => Outcome::Done(Vec::new()),
            Ok(Ok(outputs)) => {
                let outputs = outputs
                    .into_iter()
                    .map(|output| self.address(output, index));
                match outputs.collect() {
                    Ok(outputs) => Outcome::Done(outputs),
                    Err(error) => Outcome::Faulted(CallOutcome::Output, error.to_string()),
                }
            }
            Ok(Err(failure)) => declined(failure),
            Err(fault) => Outcome::Faulted(label(fault.kind), fault.to_string()),
        };
        self.may_continue &= self
            .run
            .continues_after(&self.version, &outcome, self.elapsed)
            && self.recall.try_recv() == Err(TryRecvError::Empty)
            && index + 1 < self.messages.len();
        self.results.push(CallResult {
            outcome,
            cost: Some(call.cost),
            age: self.age(&self.messages[index]),
        });
        self.may_continue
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

fn input<'a>(
    message: &'a Message,
    lane: &'a TopicPartition,
    headers: &'a [Header<'a>],
    attempt: u32,
) -> sandbox::Message<'a> {
    let record = &message.record;
    let source = message.source(lane);
    sandbox::Message {
        topic: &source.topic,
        partition: source.partition.0,
        offset: record.offset.0,
        timestamp: record.timestamp,
        key: record.key(),
        value: record.value(),
        headers,
        attempt,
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

fn no_instance(error: &InitError) -> CallResult<Output> {
    let reason = format!("no instance of the handler can be started: {error}");
    CallResult {
        outcome: Outcome::NoInstance(reason),
        cost: None,
        age: None,
    }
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

fn label(fault: FaultKind) -> CallOutcome {
    match fault {
        FaultKind::Trap => CallOutcome::Trap,
        FaultKind::Fuel => CallOutcome::Fuel,
        FaultKind::Timeout => CallOutcome::Timeout,
        FaultKind::Memory | FaultKind::Handles => CallOutcome::Memory,
        FaultKind::Output => CallOutcome::Output,
    }
}
