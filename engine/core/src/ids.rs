//! Places in Kafka, and other values that must not be mistaken for plain numbers.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
)]
#[schemars(inline)]
#[serde(transparent)]
pub struct Offset(pub i64);

impl Offset {
    pub fn next(self) -> Self {
        self + 1
    }

    /// How many offsets lie from `earlier` up to this one. It is 0 if `earlier` is not.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0).unsigned_abs()
    }
}

impl Add<u64> for Offset {
    type Output = Self;

    fn add(self, count: u64) -> Self {
        Self(self.0.saturating_add_unsigned(count))
    }
}

impl From<Offset> for i64 {
    fn from(offset: Offset) -> Self {
        offset.0
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
)]
#[schemars(inline)]
#[serde(transparent)]
pub struct PartitionId(pub i32);

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: PartitionId,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self {
            topic: topic.into(),
            partition: PartitionId(partition),
        }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// Names one lane. A partition gets a new one with each assignment, seek and truncation, so what
/// arrives late for an earlier generation can move no offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub(crate) u64);

/// Tells a topic from a later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct TopicId {
    /// A hash of the cluster's id. A mirror of a topic has another id, but was not recreated.
    cluster: [u8; 4],
    topic: [u8; 16],
}

impl TopicId {
    pub fn new(cluster: &str, topic: u128) -> Self {
        let cluster = stable_hash(cluster.as_bytes()) as u32;
        Self {
            cluster: cluster.to_le_bytes(),
            topic: topic.to_le_bytes(),
        }
    }

    pub fn replaces(self, earlier: Self) -> bool {
        self.cluster == earlier.cluster && self.topic != earlier.topic
    }
}

pub type TopicIds = BTreeMap<Arc<str>, TopicId>;

/// Stands for a message's key. Commit metadata holds these, so the hash function must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct KeyHash(#[serde(with = "postcard::fixint::le")] pub(crate) u64);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(stable_hash(key))
    }
}

fn stable_hash(bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(bytes)
}
