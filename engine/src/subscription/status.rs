//! What a subscription shows of itself.

use std::time::{Duration, Instant};

use super::counters::Counters;
use crate::kafka::TopicPartition;

/// A poller turns ten times a second, and never waits for a handler or a broker.
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Connecting, or waiting to be let into the group.
    Joining,
    Running,
    /// A member of the group, but the brokers did not answer the last question.
    Disconnected,
    Stopping,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub phase: Phase,
    /// What the poller is busy with, in words.
    pub activity: &'static str,
    pub last_turn: Instant,
    /// The handler said `unavailable`, and calls are slowed to probes.
    pub probing: bool,
    /// This node's share of `rate_limit`, in tries a second.
    pub rate_limit: Option<f64>,
    pub partitions: Vec<PartitionStatus>,
    pub counters: Counters,
    /// Only under `--until-end`, once the end is known.
    pub progress: Option<Progress>,
}

impl Status {
    pub fn new(now: Instant) -> Self {
        Self {
            phase: Phase::Joining,
            activity: "connecting",
            last_turn: now,
            probing: false,
            rate_limit: None,
            partitions: Vec::new(),
            counters: Counters::default(),
            progress: None,
        }
    }

    pub fn poller_is_stuck(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.last_turn) > STUCK_AFTER
    }

    pub fn lag(&self) -> u64 {
        self.partitions
            .iter()
            .filter_map(PartitionStatus::lag)
            .sum()
    }
}

#[derive(Clone, Debug)]
pub struct PartitionStatus {
    pub id: TopicPartition,
    /// Every message below this offset is done.
    pub done: Option<i64>,
    pub committed: Option<i64>,
    pub end: Option<i64>,
    pub in_flight: usize,
    pub buffered_bytes: usize,
    /// The message that most needs attention: the lowest that is stuck, or else the lowest that is failing.
    pub trouble: Option<FailingMessage>,
    pub failing: usize,
    pub stuck: usize,
    pub paused: bool,
    /// It is paused or quiet, and its work is finished and committed.
    pub at_rest: bool,
}

/// A message that waits for another try.
#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
pub struct FailingMessage {
    pub offset: i64,
    /// The start of its key.
    pub key: Option<String>,
    /// The attempt that failed. `None` if the message is not to blame.
    pub attempt: Option<u32>,
    pub error: String,
    /// Nothing suggests that it will end by itself.
    pub stuck: bool,
}

impl FailingMessage {
    pub fn shortened(&self) -> Self {
        Self {
            error: format!("{:.500}", self.error),
            ..self.clone()
        }
    }
}

impl PartitionStatus {
    pub fn lag(&self) -> Option<u64> {
        self.behind(self.done?)
    }

    pub fn committed_lag(&self) -> Option<u64> {
        self.behind(self.committed?)
    }

    fn behind(&self, offset: i64) -> Option<u64> {
        Some((self.end? - offset).max(0).unsigned_abs())
    }
}

/// Counted in offsets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub total: u64,
    pub unhandled: u64,
    pub uncommitted: u64,
}
