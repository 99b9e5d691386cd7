//! What an operator can have a node do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::oneshot;
use tracing::info;
use wasmill_core::pauses::Pauses;

use super::{Ending, Node, PartitionStatus};
use crate::kafka::TopicPartition;
use crate::subscription::{self, Order, Redrive};

/// How long a trace waits for calls that are queued for a worker to say where they are.
const TRACE_PATIENCE: Duration = Duration::from_millis(100);

/// A partition's answer to an order. There is none from a partition that this node does not own.
pub type CommandReply = oneshot::Receiver<Result<String, String>>;

#[derive(Serialize)]
pub struct Trace {
    pub workers: Vec<Worker>,
    pub subscriptions: Vec<subscription::Trace>,
}

#[derive(Serialize)]
pub struct Worker {
    pub name: String,
    /// The calls that it was seen running, as `subscription topic/partition@offset`.
    pub calls: Vec<String>,
}

impl Node {
    fn nudge(&self) {
        self.subscriptions()
            .running()
            .iter()
            .for_each(|subscription| subscription.nudge());
    }

    pub fn set_quiet(&self, quiet: bool) {
        if self.subscriptions().resources.quiet.swap(quiet, Relaxed) != quiet {
            info!("{}", if quiet { "going quiet" } else { "awake again" });
            self.nudge();
        }
    }

    /// By subscription.
    pub fn set_pauses(&self, pauses: Arc<BTreeMap<String, Pauses>>) {
        let before = std::mem::replace(
            &mut *self.subscriptions().resources.pauses.lock(),
            pauses.clone(),
        );
        if !Arc::ptr_eq(&before, &pauses) {
            self.nudge();
        }
    }

    /// Has whoever runs the node stop it. The future says how that went.
    pub fn request_stop(&self) -> impl Future<Output = Result<String, String>> + use<> {
        self.stop_requested.store(true, Relaxed);
        let mut ending = self.ending.subscribe();
        async move {
            match ending
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|ending| ending.clone())
            {
                Some(Ending::Clean) => Ok("stopped, with all its work committed".into()),
                Some(Ending::Failed(why)) => Err(format!("stopped: {why}")),
                _ => {
                    Err("the stop had to be forced, so some messages will be handled again".into())
                }
            }
        }
    }

    pub fn roll_back(&self, subscription: &str, who: &str) -> Result<String, String> {
        self.subscriptions()
            .wanted()
            .get(subscription)
            .ok_or("it no longer has that subscription")?
            .handler
            .go_back(who)
    }

    pub async fn redrive(&self, subscription: &str, limit: Option<u64>) -> Result<Redrive, String> {
        self.subscriptions()
            .get(subscription)
            .ok_or("it no longer runs that subscription")?
            .redrive(limit)
            .await
    }

    pub fn partitions(&self, subscription: &str) -> Vec<PartitionStatus> {
        self.subscriptions()
            .get(subscription)
            .map(|running| running.status().partitions)
            .unwrap_or_default()
    }

    fn order(&self, subscription: &str, id: TopicPartition, order: Order) {
        if let Some(running) = self.subscriptions().get(subscription) {
            running.order(id, order);
        }
    }

    pub fn reset_attempts(&self, subscription: &str, ids: Vec<TopicPartition>) {
        ids.into_iter()
            .for_each(|id| self.order(subscription, id, Order::ResetAttempts));
    }

    pub fn seek(
        &self,
        subscription: &str,
        id: TopicPartition,
        offset: i64,
        command: &str,
        unless_past: bool,
    ) -> CommandReply {
        let (reply, verdict) = oneshot::channel();
        self.order(
            subscription,
            id,
            Order::Seek {
                offset,
                command: command.into(),
                unless_past,
                reply,
            },
        );
        verdict
    }

    pub fn skip(&self, subscription: &str, id: TopicPartition, offset: i64) -> CommandReply {
        let (reply, verdict) = oneshot::channel();
        self.order(subscription, id, Order::Skip { offset, reply });
        verdict
    }

    pub async fn trace(&self) -> Trace {
        let (running, start) = (self.subscriptions().running(), Instant::now());
        let answers = Vec::from_iter(
            running
                .iter()
                .map(|subscription| subscription.prepare_trace()),
        );
        while !answers.iter().all(|has_answered| has_answered()) && start.elapsed() < TRACE_PATIENCE
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let subscriptions = Vec::from_iter(running.iter().map(|subscription| subscription.trace()));
        let mut workers = BTreeMap::from_iter(
            (1..=self.threads).map(|number| (format!("worker-{number}"), Vec::new())),
        );
        for (name, lane) in subscriptions
            .iter()
            .flat_map(|each| each.lanes.iter().map(|lane| (&each.name, lane)))
        {
            for message in &lane.messages {
                let seen = message.call.iter().flat_map(|call| call.worker.clone());
                let call = format!(
                    "{name} {}/{}@{}",
                    lane.topic, lane.partition, message.offset
                );
                seen.for_each(|worker| workers.entry(worker).or_default().push(call.clone()));
            }
        }
        Trace {
            workers: workers
                .into_iter()
                .map(|(name, calls)| Worker { name, calls })
                .collect(),
            subscriptions,
        }
    }
}
