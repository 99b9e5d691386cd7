//! What a subscription's config says to the machines.

use std::time::Duration;

use crate::policy::retry::RetryPolicy;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub lane: LaneSettings,
    pub sink: SinkSettings,
    pub retry: RetryPolicy,
    /// Tries a second, over the whole cluster.
    pub rate_limit: Option<f64>,
    pub commit_interval: Duration,
    pub max_poll_interval: Duration,
    /// `max_poll_interval` less the safety margin: the time that a hand-over may take.
    pub budget: Duration,
    pub workers: usize,
    /// How often to look for the topics that match a pattern. `None` if there is no pattern.
    pub topic_discovery: Option<Duration>,
    /// It joins no group, and only watches the group's offsets for `--until-end`.
    pub watches_only: bool,
    /// For jitter.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchLimits {
    pub max_messages: usize,
    /// Of keys, values and headers. A larger message is a batch by itself.
    pub max_bytes: usize,
    /// From when the lane took the batch's first message.
    pub max_wait: Duration,
}

/// Which messages wait for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Partition,
    Key,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct LaneSettings {
    pub ordering: Ordering,
    /// The most calls at once, over all of the subscription's lanes.
    pub inflight: usize,
    /// `None` switches the adaptive iterator off.
    pub budget: Option<Duration>,
    /// The time that calls get to finish, in a hand-over or a stop, whichever gives less.
    pub hand_over: Duration,
    /// What is finished is committed before more starts.
    pub sync_marking: bool,
    /// A message stops counting against the buffer when it is handled, rather than when its batch is.
    pub clean_after_yielding: bool,
    /// Whether a stuck key's messages may be dropped, to be read again later.
    pub defers_keys: bool,
    /// `None` is one message for each call.
    pub batch: Option<BatchLimits>,
    pub age: AgeRules,
    /// No checkpoint may forget that a message is finished.
    pub is_exactly_once: bool,
    pub state: StateUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateUse {
    None,
    /// A lane takes no message until the driver has them ready.
    Tables,
    /// The same for stores, which come with timers, and perhaps with tables too.
    Stores,
}

/// What goes by a message's timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AgeRules {
    /// No message runs before it is this old.
    pub delay: Option<Duration>,
    /// Older ones are skipped.
    pub max_age: Option<Duration>,
    /// The retry policy's ttl counts from the timestamp.
    pub starts_ttl: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct SinkSettings {
    /// How long a record waits for others to join its batch.
    pub linger: Duration,
    /// The same for a lane that is behind anyway. Large batches cost the client and the broker far less.
    pub bulk_linger: Duration,
    pub batch_bytes: usize,
    pub batch_records: usize,
    /// Only under exactly-once.
    pub transaction_timeout: Option<Duration>,
}
