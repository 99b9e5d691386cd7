//! Makes the calls of one run on a worker thread, and reports how each ended.

mod caller;
mod excerpts;
mod outcome;
mod spans;
mod topics;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use atomic_refcell::AtomicRefCell;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use wasmill_core::config::StateUse;
use wasmill_core::run::{Run, RunReport};

use super::Shared;
use super::message::Message;
use super::payload::Payloads;
use super::version::Version;
use crate::chain::{Chain, Input, State};
use crate::format::Writing;
use crate::handler::{self, Handler, Lease};
use crate::kafka::{PartitionId, Partitioner, TopicPartition};
use crate::sandbox::{self, Export, Header, InitError};
use crate::state::Session;
use caller::Caller;

/// A key with more that are due gets another try for the rest.
const MAX_TIMERS_IN_A_TRY: usize = 64;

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
        session: Option<Session>,
        mut recall: oneshot::Receiver<()>,
    ) {
        let id = run.id;
        let (version, lease) = tokio::select! {
            biased;
            _ = &mut recall => return self.send(RunReport::uncalled(id)),
            prepared = self.prepare(run.partition.partition, run.second_opinion) => prepared,
        };
        let messages = Arc::new(std::mem::take(&mut run.messages));
        let (lane, attempt) = (run.partition.clone(), run.attempt);
        let caller = Caller::new(self.clone(), version, run, messages.clone(), recall);
        let traces = caller.version.traces().cloned();
        let caller = Arc::new(AtomicRefCell::new(caller));

        // A message whose headers cannot be read starts the next run.
        let readable = messages
            .iter()
            .take_while(|message| !message.record.headers_lost);
        let readable = &messages[..readable.count()];
        let mut repaired_keys = Vec::new();
        let headers = Header::lists(
            readable,
            |message| message.record.headers(),
            &mut repaired_keys,
        );
        let inputs = readable.iter().zip(&headers);
        let inputs = inputs.map(|(message, headers)| input(message, &lane, headers, attempt));
        let inputs = Vec::from_iter(inputs);

        // The lease ends before the report, since the next run may need this very instance.
        match lease {
            lease if inputs.is_empty() => {
                drop(lease);
                caller.borrow_mut().reject_unreadable();
            }
            Some(Ok(mut lease)) => {
                lease.traces = traces;
                call_alone(lease, inputs, &caller).await;
            }
            Some(Err(error)) => caller.borrow_mut().lack_instance(&error),
            None => {
                let inputs = inputs
                    .into_iter()
                    .zip(readable)
                    .map(|(message, own)| Input {
                        message_time: own.time,
                        is_wake_up: own.is_wake_up(),
                        ..message.into()
                    });
                Box::pin(self.call_chain(&Vec::from_iter(inputs), session, &caller)).await;
            }
        }
        caller.borrow_mut().report(false);
    }

    /// The versions that are to run. A lone handler that takes one message at a time and has no state needs no chain,
    /// and gets its instance here. The wait for that starts again after a reload.
    async fn prepare(
        &self,
        partition: PartitionId,
        second_opinion: bool,
    ) -> (Version, Option<Result<Lease, InitError>>) {
        let Shared {
            config, handlers, ..
        } = &*self.shared;
        let mut changes = handlers[0].running();
        loop {
            changes.mark_unchanged();
            let mut steps = Vec::with_capacity(handlers.len());
            for handler in handlers {
                steps.push(version_to_run(handler, partition, second_opinion).await);
            }
            if config.has_stages()
                || config.state.kind() != StateUse::None
                || steps[0].config().is_batched
            {
                return (Version::new(&self.shared, steps), None);
            }
            let lease = tokio::select! {
                biased;
                lease = steps[0].pool.lease() => lease,
                Ok(()) = changes.changed() => continue,
            };
            let version = Version::new(&self.shared, steps);
            if !second_opinion {
                version.enter(0);
            }
            return (version, Some(lease));
        }
    }

    async fn call_chain(
        &self,
        inputs: &[Input<'_>],
        session: Option<Session>,
        caller: &AtomicRefCell<Caller>,
    ) {
        let (version, is_batch, passes_rejects, second_opinion) = {
            let Caller { version, run, .. } = &*caller.borrow();
            // After a rollback, the version and the subscription can differ in whether they have batches.
            let is_batch =
                run.is_batch && version.steps().iter().any(|step| step.config().is_batched);
            (
                version.clone(),
                is_batch,
                run.rejects_are_final,
                run.second_opinion,
            )
        };
        // If Kafka refuses an output, all that shares its try is given up with it, unless another try follows.
        let may_share =
            inputs[0].message.attempt == 1 && self.shared.config.retry.attempts != Some(1);
        let is_alone = inputs[0].is_wake_up && !may_share;
        let session = session.map(|session| Arc::new(Mutex::new(session)));
        let chain = Chain {
            subscription: Some(&self.shared.config),
            steps: version.steps(),
            formats: &self.shared.formats,
            writing: Writing::ToKafka,
            batch: self.shared.config.batch.filter(|_| is_batch),
            passes_rejects,
            traces: version.traces(),
            state: session.as_ref().map(|session| State {
                session,
                wall_clock: &handler::now_millis,
                max_timers: if is_alone { 1 } else { MAX_TIMERS_IN_A_TRY },
                shares_outputs: may_share,
            }),
            entering: &|step| {
                if !second_opinion {
                    version.enter(step);
                }
            },
        };
        // Probation hears of one message at a time.
        let is_on_probation = self
            .shared
            .handlers
            .iter()
            .any(|each| each.is_on_probation());
        let at_once = if is_on_probation && !is_batch {
            1
        } else {
            chain.messages_at_once()
        };
        let mut rest = inputs;
        let mut wanted = at_once;
        while !rest.is_empty() {
            let calls = chain.call(&rest[..rest.len().min(wanted)]);
            let passed = match at_once {
                1 => watched(calls, caller).await,
                _ => calls.await,
            };
            rest = &rest[passed.passages.len()..];
            // A due timer ends a pass, and what was prepared for the messages behind it is wasted.
            wanted = at_once.min(2 * passed.passages.len());
            if !caller.borrow_mut().take_passed(passed, is_batch) {
                break;
            }
        }
    }

    fn send(&self, report: RunReport<Payloads>) {
        // The poller may have gone, and then nobody needs to know.
        let _ = self.reports.send(report);
    }
}

async fn version_to_run(
    handler: &Handler,
    partition: PartitionId,
    second_opinion: bool,
) -> Arc<handler::Version> {
    if let Some(good) = second_opinion.then(|| handler.second_opinion()).flatten() {
        return good;
    }
    let mut versions = handler.running();
    loop {
        if let Some(version) = versions.borrow_and_update().on(partition) {
            return version.clone();
        }
        // The one that ran was refused. Another is being loaded, or the subscription is about to stop.
        let _ = versions.changed().await;
    }
}

async fn call_alone(
    mut lease: Lease,
    inputs: Vec<sandbox::Message<'_>>,
    caller: &Arc<AtomicRefCell<Caller>>,
) {
    let excerpts = caller.borrow_mut().use_excerpts(&inputs);
    let mut inputs = inputs;
    if let Some(excerpts) = &excerpts {
        excerpts.replace_values(&mut inputs);
    }
    if let Err(error) = watched(
        lease.call_each(Export::Handle, &inputs, caller.clone()),
        caller,
    )
    .await
    {
        caller.borrow_mut().lack_instance(&error);
    }
}

/// Lets the caller know whenever a call waits or yields.
async fn watched<T>(calls: impl Future<Output = T>, caller: &AtomicRefCell<Caller>) -> T {
    let mut calls = pin!(calls);
    poll_fn(|task| {
        let poll = calls.as_mut().poll(task);
        if poll.is_pending() {
            caller.borrow_mut().cut_short();
        }
        poll
    })
    .await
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
