//! What a subscription is doing at this moment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::oneshot;
use wasmill_core::lane::{self, FailingMessage};

use super::Subscription;
use super::poller::Request;
use crate::kafka::{Offset, PartitionId};
use crate::sandbox::CallSnapshot;

/// The most messages that are listed for one subscription.
const MAX_MESSAGES: usize = 200;
/// A trace is most wanted when a poller is stuck, so it does not wait long for one.
const POLLER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(JsonSchema, Serialize)]
#[schemars(rename = "SubscriptionTrace")]
pub struct Trace {
    pub name: String,
    pub poller: String,
    pub poller_turned_ms_ago: u64,
    pub probing: bool,
    pub lanes: Vec<LaneTrace>,
}

#[derive(JsonSchema, Serialize)]
pub struct LaneTrace {
    pub topic: String,
    pub partition: PartitionId,
    pub offset: Option<Offset>,
    pub paused: bool,
    pub buffered_bytes: usize,
    pub unacknowledged_outputs: usize,
    /// How many messages are being tried, of which `messages` may list only some.
    pub running: usize,
    pub messages: Vec<MessageTrace>,
}

#[derive(JsonSchema, Serialize)]
pub struct MessageTrace {
    pub offset: Offset,
    pub started_ms_ago: u64,
    /// `None` while it waits for a turn, for a retry or for Kafka.
    pub call: Option<CallSnapshot>,
    pub trouble: Option<FailingMessage>,
}

impl Subscription {
    /// Asks the calls that are running to note where they are, for [`Subscription::trace`].
    /// The result says whether they all have.
    pub fn prepare_trace(&self) -> impl Fn() -> bool + use<> {
        let handlers = self.handlers().iter();
        let answers =
            Vec::from_iter(handlers.map(|each| each.factory.inspectors.request_backtrace()));
        move || answers.iter().all(|has_answered| has_answered())
    }

    /// The poller is asked at once, so that many subscriptions can be waited for together.
    pub fn trace(&self) -> impl Future<Output = Trace> {
        let (reply, lanes) = oneshot::channel();
        self.request(Request::Trace {
            max_messages: MAX_MESSAGES,
            reply,
        });
        let lanes = tokio::time::timeout(POLLER_PATIENCE, lanes);
        async { self.describe(lanes.await.ok().and_then(Result::ok).unwrap_or_default()) }
    }

    fn describe(&self, lanes: Vec<lane::LaneTrace>) -> Trace {
        let status = self.status();
        let now = Instant::now();
        let millis = |since| now.saturating_duration_since(since).as_millis() as u64;
        let handlers = self.handlers().iter();
        let mut calls =
            HashMap::<_, _>::from_iter(handlers.flat_map(|each| each.factory.inspectors.look()));
        let describe = |lane: lane::LaneTrace| {
            let topic = lane.partition.topic.to_string();
            let partition = lane.partition.partition;
            let describe = |message: &lane::MessageTrace| MessageTrace {
                offset: message.offset,
                started_ms_ago: millis(message.started_at),
                call: calls.remove(&(topic.clone(), partition.0, message.offset.0)),
                trouble: message.failure.as_ref().map(FailingMessage::shortened),
            };
            LaneTrace {
                messages: lane.messages.iter().map(describe).collect(),
                topic,
                partition,
                offset: lane.offset,
                paused: lane.paused,
                buffered_bytes: lane.buffered_bytes,
                unacknowledged_outputs: lane.unacknowledged_outputs,
                running: lane.running,
            }
        };
        Trace {
            name: self.config().name.to_string(),
            poller: status.activity.into(),
            poller_turned_ms_ago: millis(status.last_turn),
            probing: status.probing,
            lanes: lanes.into_iter().map(describe).collect(),
        }
    }
}
