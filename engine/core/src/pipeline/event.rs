//! What a driver tells the pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{FaultId, RedriveEvent, Restore, TopicNames};
use crate::group::{Deadline, Goal, Holds};
use crate::lane::{Fetched, RunReport};
use crate::partition::metadata::Metadata;
use crate::partition::{Instruction, Watermarks};
use crate::payload::Payloads;
use crate::policy::probation::AfterFault;
use crate::sink::{BatchFailure, BatchId, TopicInfo};
use crate::{ClientError, Offsets, TopicIds, TopicPartition};

pub enum Event<P: Payloads> {
    // From the consumer.
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
    /// Whether the group has moved on without this member.
    MembershipLost(bool),
    Fetched {
        partition: TopicPartition,
        items: Vec<Fetched<P::Message>>,
        watermarks: Watermarks,
    },
    /// The batch that follows the items so far cannot be read.
    Unreadable(TopicPartition, ClientError),
    /// About how many bytes the consumer has fetched for a partition, and not delivered yet.
    Queued(TopicPartition, usize),
    SeekFailed(TopicPartition),
    /// The offsets that Kafka stored, and why it did not store the others.
    Committed(Offsets, Option<ClientError>),

    // From the producers.
    Produced(BatchId, Result<(), BatchFailure>),
    /// The answer to a [`TransactionStep`](crate::sink::TransactionStep).
    Transaction(Result<(), ClientError>),
    /// The transactional producer has lost a connection at some time.
    ProducerDisconnected,

    // From either.
    KafkaError(ClientError),
    Answer(Answer),

    // From the stores and tables.
    Restored(Restore),
    /// Messages with the keys of timers that are due by [`Pipeline::timer_clock`](super::Pipeline::timer_clock).
    TimersDue(TopicPartition, Vec<P::Message>),

    // From the workers and the handler.
    RunReported(RunReport<P>),
    FaultJudged(FaultId, AfterFault),
    HandlerChanged,

    // From the node and its operators.
    /// The subscription's shares of the node's memory, in bytes.
    Budget {
        buffer: usize,
        prefetch: usize,
    },
    Holds(Holds),
    Command(TopicPartition, Instruction),
    ResetAttempts(TopicPartition),
    Redrive(RedriveEvent<P::Message>),
    Stop(Deadline),
}

/// To the [`Query`](super::Query) of the same name.
pub enum Answer {
    Start(Result<Start, ClientError>),
    Topics(Result<TopicNames, ClientError>),
    Committed(Result<CommittedOffsets, ClientError>),
    Survey(Result<Survey, ClientError>),
    TopicIds(Result<TopicIds, ClientError>),
    OutputTopic(Arc<str>, Result<TopicInfo, ClientError>),
}

#[derive(Default)]
pub struct Start {
    /// Those that the config names, and those that its patterns find.
    pub topics: TopicNames,
    /// Topics that are named in the config, but do not exist.
    pub missing: Vec<String>,
    pub partitions: usize,
    pub topic_ids: TopicIds,
    /// Only under `--until-end`.
    pub goal: Option<Goal>,
}

#[derive(Default)]
pub struct CommittedOffsets {
    /// A partition without an offset is left out.
    pub metadata: BTreeMap<TopicPartition, Metadata>,
    /// Read after the offsets.
    pub topic_ids: TopicIds,
}

#[derive(Default)]
pub struct Survey {
    pub ends: Offsets,
    pub committed: Offsets,
    pub partitions: Option<usize>,
    /// Topics that are named in the config, but do not exist.
    pub missing: Vec<String>,
    /// The group has this member, and has given all of its partitions to others.
    pub is_spare: bool,
}
