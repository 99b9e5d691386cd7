//! What is known of the topics that are written to, and so which records Kafka will refuse.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::payload::Output;
use crate::{ClientError, ErrorKind, PartitionId, TopicId};

/// Fits under Kafka's default `max.message.bytes`.
pub const MAX_BATCH_BYTES: usize = 1_000_000;
/// More than the framing of a batch, of each record in it, and of each header.
pub const BATCH_OVERHEAD: usize = 64;
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;

/// A request carries one partition, and a connection has five in flight at most. So a producer
/// serves this many partitions of a broker in little over one round trip. Each further trip would
/// keep as many records again in memory.
const PARTITIONS_PER_CONNECTION: usize = 6;
pub const MAX_PRODUCERS: usize = 8;

/// At least what a record takes in a batch.
pub fn framed_size(output: &impl Output) -> usize {
    output.size() + RECORD_OVERHEAD + output.header_count() * HEADER_OVERHEAD
}

/// What the brokers say of a topic, and how it is written.
#[derive(Clone, Debug, Default)]
pub struct TopicInfo {
    /// For each partition, the broker that leads it, if one does.
    pub leaders: Vec<Option<i32>>,
    /// These two are asked for only in a thorough lookup, and a broker need not tell.
    pub max_message_bytes: Option<usize>,
    pub id: Option<TopicId>,
    /// The `message.max.bytes` of the producers for its cluster, and whether they compress.
    pub max_record_bytes: Option<usize>,
    pub compressed: bool,
    /// A second producer was wanted for it, and has reached each of its leaders.
    pub has_second_producer: bool,
}

impl TopicInfo {
    /// How many producers its partitions are spread over.
    pub fn producers(&self) -> usize {
        let brokers = BTreeSet::from_iter(self.leaders.iter().flatten()).len();
        let led = self.leaders.iter().flatten().count();
        led.div_ceil(brokers.max(1) * PARTITIONS_PER_CONNECTION)
            .clamp(1 + usize::from(self.has_second_producer), MAX_PRODUCERS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TopicLimits {
    pub partitions: usize,
    /// The topic's `max.message.bytes`.
    pub topic_bytes: Option<usize>,
    /// The user's `message.max.bytes`.
    pub producer_bytes: Option<usize>,
    pub compressed: bool,
}

impl TopicLimits {
    /// Why Kafka is sure to refuse a record.
    pub fn objection(&self, output: &impl Output) -> Option<Refusal> {
        let exists = |partition: &PartitionId| {
            usize::try_from(partition.0).is_ok_and(|index| index < self.partitions)
        };
        if let Some(partition) = output
            .chosen_partition()
            .filter(|partition| !exists(partition))
        {
            return Some(Refusal::NoPartition(output.topic().clone(), partition));
        }
        // The broker's limit is on compressed bytes, so with compression only the broker can tell.
        let is_over = |limit: Option<usize>| limit.is_some_and(|limit| output.size() > limit);
        let is_too_large =
            is_over(self.producer_bytes) || (!self.compressed && is_over(self.topic_bytes));
        is_too_large.then(|| self.too_large(output))
    }

    /// Whether a record is so large that Kafka may refuse it.
    pub fn is_doubtful(&self, output: &impl Output) -> bool {
        let limit = self.topic_bytes.unwrap_or(MAX_BATCH_BYTES);
        BATCH_OVERHEAD + framed_size(output) > limit.min(self.producer_bytes.unwrap_or(usize::MAX))
    }

    /// Kafka has refused this very record.
    pub fn refusal(&self, output: &impl Output, error: ClientError) -> Refusal {
        match error.kind {
            ErrorKind::TooLarge => self.too_large(output),
            ErrorKind::RequestTooLarge => Refusal::TooLarge {
                topic: output.topic().clone(),
                size: output.size(),
                limit: SizeLimit::Request,
            },
            _ => Refusal::Invalid(output.topic().clone(), error),
        }
    }

    fn too_large(&self, output: &impl Output) -> Refusal {
        let is_to_blame = |&limit: &usize| {
            self.topic_bytes.is_none_or(|topic| limit < topic)
                && BATCH_OVERHEAD + framed_size(output) > limit
        };
        let limit = match self.producer_bytes.filter(is_to_blame) {
            Some(limit) => SizeLimit::Producer(limit),
            None => SizeLimit::Topic(self.topic_bytes),
        };
        Refusal::TooLarge {
            topic: output.topic().clone(),
            size: output.size(),
            limit,
        }
    }
}

/// A copy of the limits that a worker takes along with a run.
#[derive(Clone, Debug, Default)]
pub struct KnownTopics(Arc<BTreeMap<Arc<str>, TopicLimits>>);

impl KnownTopics {
    /// Whether nothing suggests that Kafka will refuse this record.
    pub(crate) fn is_routine(&self, output: &impl Output) -> bool {
        let limits = self.0.get(output.topic());
        limits
            .is_some_and(|limits| !limits.is_doubtful(output) && limits.objection(output).is_none())
    }

    pub(crate) fn set(&mut self, topic: &Arc<str>, limits: Option<TopicLimits>) {
        if self.0.get(topic) != limits.as_ref() {
            let topics = Arc::make_mut(&mut self.0);
            topics.remove(topic);
            topics.extend(limits.map(|limits| (topic.clone(), limits)));
        }
    }
}

/// Why a record is itself to blame for not being written.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the handler wrote to the topic {0}, which does not exist")]
    NoTopic(Arc<str>),
    #[error("the topic {0} has no partition {1}")]
    NoPartition(Arc<str>, PartitionId),
    #[error("a record of {size} bytes for {topic} is over {limit}")]
    TooLarge {
        topic: Arc<str>,
        size: usize,
        limit: SizeLimit,
    },
    #[error("Kafka refused an output for {0}: {1}")]
    Invalid(Arc<str>, ClientError),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SizeLimit {
    Producer(usize),
    Topic(Option<usize>),
    Request,
}

impl fmt::Display for SizeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Producer(limit) => write!(f, "the Kafka property `message.max.bytes` ({limit})"),
            Self::Topic(Some(limit)) => write!(f, "the topic's `max.message.bytes` ({limit})"),
            Self::Topic(None) => f.write_str("the topic's `max.message.bytes`"),
            Self::Request => f.write_str("the broker's limit for a request (`socket.request.max.bytes`), since it keeps closing the connection"),
        }
    }
}
