//! What a subscription shows of itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wasmill_core::counters::Counters;
use wasmill_core::group::{Phase, Progress};
use wasmill_core::partition::PartitionStatus;
use wasmill_core::policy::destinations::DownDestination;

use crate::kafka::TopicPartition;
use crate::state::{Restoring, Standby, TableStatus};

/// A poller turns ten times a second, and never waits for a handler or a broker.
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Status {
    pub phase: Phase,
    /// What the poller is busy with, in words.
    pub activity: &'static str,
    pub last_turn: Instant,
    /// The handler said `unavailable`, and calls are slowed to probes.
    pub probing: bool,
    pub down_destinations: Vec<DownDestination>,
    /// This node's share of `rate_limit`, in tries a second.
    pub rate_limit: Option<f64>,
    pub partitions: Vec<PartitionStatus>,
    /// Those of them that wait for their stores, or for the tables.
    pub restoring: BTreeMap<TopicPartition, Restoring>,
    pub standby: Option<Standby>,
    pub tables: Vec<TableStatus>,
    /// Named in the config, but not there when the brokers were last asked.
    pub missing_topics: Vec<String>,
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
            down_destinations: Vec::new(),
            rate_limit: None,
            partitions: Vec::new(),
            restoring: BTreeMap::new(),
            standby: None,
            tables: Vec::new(),
            missing_topics: Vec::new(),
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
