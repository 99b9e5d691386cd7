//! What a partition shows of itself.

use std::time::{Duration, Instant};

use super::Partition;
use crate::lane::{FailingMessage, Lanes};
use crate::payload::{Message, Payloads};
use crate::{Offset, TopicPartition};

/// A record that Kafka has not answered for in this time shows its partition as stuck.
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct PartitionStatus {
    pub id: TopicPartition,
    /// Every message below this offset is done.
    pub done: Option<Offset>,
    pub committed: Option<Offset>,
    pub end: Option<Offset>,
    /// When the brokers were last asked for the end.
    pub surveyed_at: Option<Instant>,
    /// That of the first unfinished message, in milliseconds since the Unix epoch.
    pub oldest_timestamp: Option<i64>,
    /// It has finished all that the last fetch found, so any lag is of messages that have only just come.
    pub is_level: bool,
    /// `None` unless the lag is 0 or shrinking.
    pub catch_up_seconds: Option<f64>,
    pub in_flight: usize,
    pub buffered_bytes: usize,
    /// Fetched, and not yet taken by the lane.
    pub prefetched_bytes: usize,
    /// The message that most needs attention: the lowest that is stuck, or else the lowest that is failing.
    pub worst_failure: Option<FailingMessage>,
    pub failing: usize,
    pub stuck: usize,
    pub paused: bool,
    /// It is paused or quiet, and its work is finished and committed.
    pub at_rest: bool,
}

impl PartitionStatus {
    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.since(self.done?))
    }

    /// The age of the first unfinished message, at a time in milliseconds since the Unix epoch.
    pub fn lag_seconds(&self, clock: i64) -> Option<f64> {
        match self.oldest_timestamp {
            _ if self.lag() == Some(0) || self.is_level => Some(0.0),
            timestamp => Some(clock.saturating_sub(timestamp?).max(0) as f64 / 1e3),
        }
    }

    pub fn committed_lag(&self) -> Option<u64> {
        Some(self.end?.since(self.committed?))
    }
}

impl<P: Payloads> Partition<P> {
    pub fn status(&mut self, lanes: &Lanes<P>) -> PartitionStatus {
        let lane = lanes.get(self.generation);
        let overdue = self.overdue(lane.first_unacknowledged(), lanes.cx.out.now);
        let unreadable = self.unreadable.as_ref().map(|error| FailingMessage {
            offset: self.cursor.position().offset.unwrap_or_default(),
            key: None,
            attempt: None,
            error: format!("the batch cannot be read: {error}"),
            stuck: true,
        });
        let obstacles = [overdue, unreadable].into_iter().flatten();
        let failure = lane.worst_failure().map(|(_, failure)| failure);
        let (failing_timers, stuck_timers) = self.timers.failing_counts(lanes);
        let end = self.surveyed_end.max(self.fetched_end);
        let lag = end
            .zip(lane.committable())
            .map(|(end, done)| end.since(done));
        PartitionStatus {
            id: self.id.clone(),
            done: lane.committable(),
            committed: lane.committed().map(|committed| committed.offset),
            end,
            surveyed_at: self.surveyed_at,
            oldest_timestamp: lane
                .oldest()
                .map_or(self.next_timestamp, Message::timestamp),
            is_level: lane.is_empty()
                && !self.staged.has_records()
                && self.prefetch.is_caught_up
                && self.unreadable.is_none(),
            catch_up_seconds: lag
                .filter(|&lag| lag == 0 || !self.held)
                .and_then(|lag| self.trend.seconds_to_clear(lag)),
            in_flight: lane.in_flight(),
            buffered_bytes: lane.bytes_held(),
            prefetched_bytes: self.prefetched_bytes(),
            failing: lane.failing_count() + failing_timers,
            stuck: lane.stuck_count() + stuck_timers + obstacles.clone().count(),
            worst_failure: failure
                .into_iter()
                .chain(obstacles)
                .chain(self.timers.worst_failure(lanes))
                .min_by_key(|failure| (!failure.stuck, failure.offset)),
            paused: self.paused,
            at_rest: self.held
                && lane.is_at_rest()
                && self.timers.is_at_rest(lanes)
                && self.uncommitted(None, lanes).is_none(),
        }
    }

    fn overdue(&mut self, unacknowledged: Option<Offset>, now: Instant) -> Option<FailingMessage> {
        self.unacknowledged
            .take_if(|(offset, _)| Some(*offset) != unacknowledged);
        let (offset, since) = *self.unacknowledged.get_or_insert((unacknowledged?, now));
        (now > since + ACKNOWLEDGEMENT_PATIENCE).then(|| FailingMessage {
            offset,
            key: None,
            attempt: None,
            error: "Kafka has not yet acknowledged an output".into(),
            stuck: true,
        })
    }
}
