//! Makes the calls of one run on a worker thread, and reports how each ended.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use wasmill_core::counters::CallOutcome;
use wasmill_core::lane::{CallResult, Outcome, Run, RunId, RunReport};
use wasmill_core::policy::retry::HandlerFailure;

use super::Shared;
use super::payload::{Message, Output, Payloads, Version};
use crate::config::DestinationError;
use crate::handler::Lease;
use crate::kafka::{Headers, PartitionId, Partitioner, TopicPartition};
use crate::sandbox::{self, Failure, FaultKind, Header, InitError};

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
        let (version, mut lease) = tokio::select! {
            biased;
            _ = &mut recall => return self.report(run.id, None, Vec::new(), false),
            leased = self.lease(run.second_opinion) => leased,
        };
        let messages = std::mem::take(&mut run.messages);
        let mut caller = Caller::new(&self, &version, run.attempt);
        let mut results = Vec::with_capacity(messages.len());
        let mut may_continue = true;
        for message in &messages {
            let result = match &mut lease {
                Ok(lease) => {
                    let mut call = pin!(caller.call(lease, &run.partition, message));
                    match poll_fn(|task| Poll::Ready(call.as_mut().poll(task))).await {
                        Poll::Ready(result) => result,
                        // The call waits, or has used up its slice, so the rest must not wait for it.
                        Poll::Pending => {
                            if messages.len() > 1 {
                                self.report(
                                    run.id,
                                    Some(&version),
                                    std::mem::take(&mut results),
                                    true,
                                );
                            }
                            may_continue = false;
                            call.await
                        }
                    }
                }
                Err(error) => no_instance(error),
            };
            may_continue &= run.continues_after(&version, &result.outcome, caller.elapsed);
            results.push(result);
            if !may_continue || recall.try_recv() != Err(oneshot::error::TryRecvError::Empty) {
                break;
            }
        }
        // The next run may need this very instance.
        drop(lease);
        self.report(run.id, Some(&version), results, false);
    }

    /// An instance of the version that is to run. The wait for one starts again after a reload.
    async fn lease(&self, second_opinion: bool) -> (Version, Result<Lease, InitError>) {
        let handler = &self.shared.handler;
        if let Some(good) = second_opinion.then(|| handler.good()).flatten() {
            let lease = good.pool.lease().await;
            return (Version::new(good, None), lease);
        }
        let mut versions = handler.versions();
        loop {
            let version = versions.borrow_and_update().clone();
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

/// Turns messages into calls, and their answers into results.
struct Caller<'a> {
    worker: &'a Worker,
    version: &'a Version,
    attempt: u32,
    /// When the run began, by the monotonic clock and in seconds since the Unix epoch.
    began: Instant,
    began_unix: f64,
    /// From then to the end of the last call.
    elapsed: Duration,
    /// The subscription's `output`, and the input topic that it was filled in for.
    usual_topic: Option<Arc<str>>,
    usual_topic_for: Option<Arc<str>>,
}

impl<'a> Caller<'a> {
    fn new(worker: &'a Worker, version: &'a Version, attempt: u32) -> Self {
        Self {
            worker,
            version,
            attempt,
            began: Instant::now(),
            began_unix: super::now_millis() as f64 / 1e3,
            elapsed: Duration::ZERO,
            usual_topic: None,
            usual_topic_for: None,
        }
    }

    async fn call(
        &mut self,
        lease: &mut Lease,
        lane: &TopicPartition,
        message: &Message,
    ) -> CallResult<Output> {
        let record = &message.record;
        if record.headers_lost {
            self.elapsed = self.began.elapsed();
            let outcome = Outcome::Failed(
                HandlerFailure::Reject,
                "the record's headers cannot be read".into(),
            );
            return CallResult {
                outcome,
                cost: None,
                age: self.age(message),
            };
        }
        let source = message.source(lane);
        let mut repaired_keys = Vec::new();
        let input = sandbox::Message {
            topic: &source.topic,
            partition: source.partition.0,
            offset: record.offset.0,
            timestamp: record.timestamp,
            key: record.key(),
            value: record.value(),
            headers: &Header::list(|| record.headers(), &mut repaired_keys),
            attempt: self.attempt,
        };
        let call = match lease.call(input).await {
            Ok(call) => call,
            Err(error) => return no_instance(&error),
        };
        self.elapsed = call.ended - self.began;
        let outcome = match call.result {
            Ok(Ok(outputs)) => {
                let outputs = outputs
                    .into_iter()
                    .map(|output| self.address(output, source, record.timestamp));
                match outputs.collect() {
                    Ok(outputs) => Outcome::Done(outputs),
                    Err(error) => Outcome::Faulted(CallOutcome::Output, error.to_string()),
                }
            }
            Ok(Err(failure)) => declined(failure),
            Err(fault) => Outcome::Faulted(label(fault.kind), fault.to_string()),
        };
        CallResult {
            outcome,
            cost: Some(call.cost),
            age: self.age(message),
        }
    }

    fn age(&self, message: &Message) -> Option<f64> {
        let now = self.began_unix + self.elapsed.as_secs_f64();
        Some((now - message.record.timestamp? as f64 / 1e3).max(0.0))
    }

    /// Gives an output its topic, and its message's timestamp unless it has one.
    fn address(
        &mut self,
        output: sandbox::Output,
        source: &TopicPartition,
        timestamp: Option<i64>,
    ) -> Result<Output, DestinationError> {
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
            timestamp: output.timestamp.or(timestamp),
            key: output.key,
            value: output.value,
            headers,
        })
    }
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
