//! What the machines carry without looking inside. The engine and the simulator each bring their own.

use std::sync::Arc;
use std::time::Duration;

use crate::policy::destinations::Destination;
use crate::{KeyHash, Offset, PartitionId, TopicPartition};

pub trait Payloads: Sized {
    type Message: Message;
    type Output: Output;
    type Version: Version;

    /// The version that would be called now for a message of this partition.
    fn current_version(&self, partition: &TopicPartition) -> Option<Self::Version>;

    /// Where that version will send the message, if that differs from one message to the next.
    fn destination(version: &Self::Version, message: &Self::Message) -> Option<Arc<Destination>>;

    fn dead_letter(
        &self,
        partition: &TopicPartition,
        message: &Self::Message,
        cause: &Cause<'_, Self::Version>,
    ) -> Result<Self::Output, OwnInput>;

    /// What fires the due timers of that message's key. It has this offset in the lane for timers.
    fn wake_up(partition: &TopicPartition, of: &Self::Message, offset: Offset) -> Self::Message;

    /// For a wake-up that is given up: the record that removes the timers which this version has tried.
    fn dismissal(wake_up: &Self::Message, version: &Self::Version) -> Option<Self::Output>;
}

/// A consumed record. Its clones share their bytes, as do the messages of one batch.
pub trait Message: Clone {
    fn offset(&self) -> Offset;
    /// The bytes of key, value and headers.
    fn size(&self) -> usize;
    /// `None` without a key.
    fn key_hash(&self) -> Option<KeyHash>;
    /// The start of the key, for people to read.
    fn key_text(&self) -> Option<String>;
    /// In milliseconds since the Unix epoch.
    fn timestamp(&self) -> Option<i64>;
    /// The highest timestamp of its partition up to here. Only a lane with stores sets it.
    fn message_time(&self) -> i64;
    fn set_message_time(&mut self, time: i64);
    /// That of the leader which appended it.
    fn leader_epoch(&self) -> Option<i32>;
    /// Whether the two were consumed from one partition. Within a lane, only dead letters can differ.
    fn has_same_source(&self, other: &Self) -> bool;
    /// Takes a copy of its bytes, so that it no longer keeps its whole batch in memory.
    fn detach(&mut self);
}

/// A record to be produced: a handler's output, a dead letter, or a change of state.
pub trait Output: PartialEq {
    fn topic(&self) -> &Arc<str>;
    /// The handler has named the topic, which is not the subscription's `output`.
    fn has_chosen_topic(&self) -> bool;
    fn chosen_partition(&self) -> Option<PartitionId>;
    /// Where its key belongs among `count` partitions. `None` if any will do.
    fn partition_by_key(&self, count: usize) -> Option<PartitionId>;
    /// The bytes of key, value and headers.
    fn size(&self) -> usize;
    fn header_count(&self) -> usize;
    fn is_state_change(&self) -> bool;
}

/// The version of the handler that made some calls.
pub trait Version: Clone {
    /// Whether probation is waiting to hear how the calls ended.
    fn is_on_probation(&self) -> bool;
    /// The time that one call may take, or its request if that is less.
    fn timeout(&self) -> Duration;
    /// A failure's reason as it may be shown: without secrets, and not too long.
    fn presentable(&self, reason: &str) -> Arc<str>;
}

/// Why a message is dead-lettered.
pub struct Cause<'a, V> {
    pub version: &'a V,
    pub attempts: u32,
    pub error: &'a str,
}

/// Writing the letter would feed it back to the handler.
#[derive(Debug, thiserror::Error)]
#[error("cannot write a dead letter to the topic {0}: the subscription reads that topic itself")]
pub struct OwnInput(pub Arc<str>);
