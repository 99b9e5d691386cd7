//! Makes the calls of one run on a worker thread, and reports how each ended.

mod caller;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use wasmill_core::lane::{Run, RunReport};

use super::Shared;
use super::payload::{Message, Payloads, Version};
use crate::handler::Lease;
use crate::kafka::{PartitionId, Partitioner, TopicPartition};
use crate::sandbox::{self, Header, InitError};
use caller::Caller;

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
            _ = &mut recall => return self.send(RunReport::uncalled(id)),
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
            Err(error) => caller.lock().lack_instance(&error),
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

    fn send(&self, report: RunReport<Payloads>) {
        // The poller may have gone, and then nobody needs to know.
        let _ = self.reports.send(report);
    }
}

/// Stops before a message whose headers cannot be read, which then starts the next run.
async fn call_all(mut lease: Lease, messages: &[Message], caller: &Arc<Mutex<Caller>>) {
    let (lane, attempt, is_batch, most) = {
        let Caller { run, version, .. } = &*caller.lock();
        // After a rollback, the version and the subscription can differ in whether they have batches.
        let is_batch = version.handler().config().is_batched;
        let most = if is_batch && !run.is_batch {
            1
        } else {
            messages.len()
        };
        (run.partition.clone(), run.attempt, is_batch, most)
    };
    let readable = messages[..most]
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

    if is_batch {
        match Box::pin(lease.call_batch(&inputs)).await {
            Ok(call) => caller.lock().take_batch(call, inputs.len()),
            Err(error) => caller.lock().lack_instance(&error),
        }
        return;
    }
    let mut calls = pin!(lease.call_each(&inputs, caller.clone()));
    let watched = poll_fn(|task| {
        let poll = calls.as_mut().poll(task);
        if poll.is_pending() {
            caller.lock().cut_short();
        }
        poll
    });
    if let Err(error) = watched.await {
        caller.lock().lack_instance(&error);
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
