//! What a world is like.

use std::time::Duration;

use wasmill_core::config::{Config, LaneSettings, Ordering, SinkSettings, StateUse};
use wasmill_core::policy::retry::{OnFailure, RetryPolicy};

use super::{BUDGET, TRANSACTION_TIMEOUT, millis, seconds};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub config: Config,
    pub partitions: usize,
    pub output_partitions: usize,
    pub buffer: usize,
    pub prefetch: usize,
    /// The longest that a request or its answer is under way.
    pub latency: Duration,
    /// How long a run waits for a worker.
    pub contention: Duration,
    /// What each message adds to the time of its batch.
    pub time_per_item: Duration,
    /// The most messages of one partition in one fetch.
    pub fetch_messages: usize,
    /// Every rebalance revokes every partition.
    pub is_eager: bool,
    /// A member that gets no partition is told nothing, as under Kafka 4's protocol.
    pub ignores_spares: bool,
}

impl Setup {
    pub fn new(ordering: Ordering) -> Self {
        let config = Config {
            lane: LaneSettings {
                ordering,
                inflight: 8,
                budget: Some(BUDGET),
                hand_over: BUDGET,
                sync_marking: false,
                clean_after_yielding: true,
                defers_keys: true,
                batch: None,
                age: wasmill_core::config::AgeRules::default(),
                is_exactly_once: false,
                state: StateUse::None,
            },
            sink: SinkSettings {
                linger: Duration::ZERO,
                bulk_linger: millis(50),
                batch_bytes: wasmill_core::topic_limits::MAX_BATCH_BYTES,
                batch_records: 10_000,
                transaction_timeout: None,
            },
            retry: RetryPolicy {
                attempts: Some(3),
                backoff: millis(10),
                multiplier: 2.0,
                max_backoff: seconds(2),
                ttl: None,
                on_failure: OnFailure::Block,
            },
            rate_limit: None,
            commit_interval: seconds(1),
            max_poll_interval: BUDGET + seconds(2),
            budget: BUDGET,
            workers: 2,
            topic_discovery: None,
            watches_only: false,
            seed: 0,
        };
        Self {
            config,
            partitions: 1,
            output_partitions: 4,
            buffer: 64 << 20,
            prefetch: 32 << 20,
            latency: millis(2),
            contention: Duration::ZERO,
            time_per_item: Duration::ZERO,
            fetch_messages: 1000,
            is_eager: false,
            ignores_spares: false,
        }
    }

    pub fn exactly_once(mut self) -> Self {
        self.config.lane.is_exactly_once = true;
        self.config.sink.transaction_timeout = Some(TRANSACTION_TIMEOUT);
        self
    }

    pub fn with_stores(mut self) -> Self {
        self.config.lane.state = StateUse::Stores;
        self.exactly_once()
    }

    pub fn has_stores(&self) -> bool {
        self.config.lane.state == StateUse::Stores
    }
}
