//! What a subscription is doing at this moment.

use std::time::Instant;

use serde::Serialize;

use super::Subscription;
use super::lane::Lane;
use super::status::FailingMessage;
use crate::sandbox::CallSnapshot;

/// The most messages that are listed for one subscription.
const MAX_MESSAGES: usize = 200;

#[derive(Serialize)]
pub struct Trace {
    pub name: String,
    pub poller: String,
    pub poller_turned_ms_ago: u64,
    pub probing: bool,
    pub lanes: Vec<LaneTrace>,
}

#[derive(Serialize)]
pub struct LaneTrace {
    pub topic: String,
    pub partition: i32,
    pub offset: Option<i64>,
    pub paused: bool,
    pub buffered_bytes: usize,
    pub unacknowledged_outputs: usize,
    /// How many messages are being tried, of which `messages` may list only some.
    pub running: usize,
    pub messages: Vec<MessageTrace>,
}

#[derive(Serialize)]
pub struct MessageTrace {
    pub offset: i64,
    pub started_ms_ago: u64,
    /// `None` while it waits for a turn, for another try or for Kafka.
    pub call: Option<CallSnapshot>,
    pub trouble: Option<FailingMessage>,
}

impl Subscription {
    /// Asks the calls that are running to note where they are, for [`Subscription::trace`].
    /// The result says whether they all have.
    pub fn prepare_trace(&self) -> impl Fn() -> bool + use<> {
        self.shared.handler.factory.inspectors.request_backtrace()
    }

    pub fn trace(&self) -> Trace {
        let (status, now, mut calls) = (
            self.status(),
            Instant::now(),
            self.shared.handler.factory.inspectors.look(),
        );
        let (millis, mut room) = (
            |since| now.saturating_duration_since(since).as_millis() as u64,
            MAX_MESSAGES,
        );
        let describe = |lane: &std::sync::Arc<Lane>| {
            let state = lane.lock();
            let (machine, running) = (&state.machine, state.machine.running().count());
            let message = |(offset, since)| MessageTrace {
                offset,
                started_ms_ago: millis(since),
                call: calls.remove(&(lane.id.topic.to_string(), lane.id.partition, offset)),
                trouble: state.troubles.get(&offset).map(FailingMessage::shortened),
            };
            let messages = Vec::from_iter(machine.running().take(room.max(1)).map(message));
            room = room.saturating_sub(messages.len());
            LaneTrace {
                topic: lane.id.topic.to_string(),
                partition: lane.id.partition,
                offset: machine.committable(),
                paused: machine.is_paused(),
                buffered_bytes: machine.bytes_held(),
                unacknowledged_outputs: machine.in_flight() - running,
                running,
                messages,
            }
        };
        let lanes = Vec::from_iter(
            self.shared
                .lanes
                .lock()
                .iter()
                .filter_map(std::sync::Weak::upgrade),
        );
        Trace {
            name: self.config().name.to_string(),
            poller: status.activity.into(),
            poller_turned_ms_ago: millis(status.last_turn),
            probing: status.probing,
            lanes: lanes.iter().map(describe).collect(),
        }
    }
}
