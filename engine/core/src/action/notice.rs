//! What is worth a line in the log. The driver has the words.

use std::sync::Arc;

use crate::{ClientError, Offset, TopicPartition};

#[derive(Debug)]
pub enum Notice<M> {
    KafkaError(ClientError),
    TopicMissing(String),
    NoTopicMatches,
    BatchUnreadable(TopicPartition, ClientError),
    /// `change` is `assigned`, `revoked` or `lost`.
    Rebalanced {
        change: &'static str,
        partitions: Vec<TopicPartition>,
    },
    CancelledForHandOver(TopicPartition),
    CancelledForSeek(TopicPartition),
    LastCommitFailed,
    /// The topic was recreated, so the partition starts over.
    CommitOfEarlierTopic(TopicPartition),
    MessagesDeleted {
        partition: TopicPartition,
        expected: Offset,
        resumed_at: Offset,
    },
    LogTruncated {
        partition: TopicPartition,
        expected: Offset,
        found: Offset,
        is_at_start: bool,
    },
    /// The log has changed since the messages from there on were finished.
    FinishedOffsetsVoid {
        partition: TopicPartition,
        from: Offset,
    },
    IteratorStopped {
        partition: TopicPartition,
        freed: usize,
    },
    HandlerUnavailable(Arc<str>),
    HandlerAvailable,
    DestinationDown {
        name: Arc<str>,
        reason: Arc<str>,
    },
    DestinationUp(Arc<str>),
    Message {
        partition: TopicPartition,
        message: M,
        event: MessageEvent,
    },
}

#[derive(Debug)]
pub enum MessageEvent {
    TryFailed { attempt: u32, error: Arc<str> },
    StillUnavailable(Arc<str>),
    Stuck(Arc<str>),
    Skipped { attempt: u32, error: Arc<str> },
    SkippedAsCommanded,
    SkippedForAge,
    DeadLettered { attempt: u32, error: Arc<str> },
}
