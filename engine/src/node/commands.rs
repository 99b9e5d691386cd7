//! What an operator can have a node do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::oneshot;
use tracing::info;
use wasmill_core::cluster::pauses::Pauses;
use wasmill_core::command::PartitionCommand;

use super::{CommandReply, Ending, Node, PartitionStatus};
use crate::config::split_handler_name;
use crate::handler::Handler;
use crate::kafka::TopicPartition;
use crate::subscription::{self, Redriver};

/// How long a trace waits for calls that are queued for a worker to say where they are.
const TRACE_PATIENCE: Duration = Duration::from_millis(100);

#[derive(JsonSchema, Serialize)]
pub struct Trace {
    pub workers: Vec<Worker>,
    pub subscriptions: Vec<subscription::Trace>,
}

#[derive(JsonSchema, Serialize)]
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
    pub fn request_stop(&self) -> impl Future<Output = Ending> + use<> {
        self.stop_requested.store(true, Relaxed);
        let mut ending = self.ending.subscribe();
        async move {
            let ending = ending.wait_for(Option::is_some).await;
            ending
                .ok()
                .and_then(|ending| ending.clone())
                .unwrap_or(Ending::Forced)
        }
    }

    /// `None` unless the node's config has the subscription, or with `SUBSCRIPTION@STEP` that step.
    pub fn handler(&self, name: &str) -> Option<Arc<Handler>> {
        let (subscription, _) = split_handler_name(name);
        let wanted = self.subscriptions().wanted().remove(subscription)?;
        wanted
            .handlers
            .into_iter()
            .find(|each| **each.name() == *name)
    }

    /// `None` unless the node runs the subscription.
    pub fn redriver(&self, subscription: &str) -> Option<Redriver> {
        Some(self.subscriptions().get(subscription)?.redriver())
    }

    pub fn partitions(&self, subscription: &str) -> Vec<PartitionStatus> {
        self.subscriptions()
            .get(subscription)
            .map(|running| running.status().partitions)
            .unwrap_or_default()
    }

    pub fn reset_attempts(&self, subscription: &str, partitions: Vec<TopicPartition>) {
        if let Some(running) = self.subscriptions().get(subscription) {
            partitions
                .into_iter()
                .for_each(|partition| running.reset_attempts(partition));
        }
    }

    pub fn command(
        &self,
        subscription: &str,
        partition: TopicPartition,
        command: PartitionCommand,
        expires: Instant,
    ) -> CommandReply {
        match self.subscriptions().get(subscription) {
            Some(running) => running.command(partition, command, expires),
            None => oneshot::channel().1,
        }
    }

    pub async fn trace(&self) -> Trace {
        let running = self.subscriptions().running();
        let start = Instant::now();
        let answers = Vec::from_iter(
            running
                .iter()
                .map(|subscription| subscription.prepare_trace()),
        );
        while !answers.iter().all(|has_answered| has_answered()) && start.elapsed() < TRACE_PATIENCE
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let mut subscriptions = Vec::new();
        for trace in Vec::from_iter(running.iter().map(|subscription| subscription.trace())) {
            subscriptions.push(trace.await);
        }
        let mut workers = BTreeMap::from_iter(
            (1..=self.workers.count()).map(|number| (format!("worker-{number}"), Vec::new())),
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
