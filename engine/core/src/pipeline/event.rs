//! What a driver tells the pipeline.

use std::sync::Arc;

use super::RedriveEvent;
use crate::action::{BatchId, FaultId, Restore, TopicNames};
use crate::command::Instruction;
use crate::group::{CommittedOffsets, Deadline, Holds, Start, Survey};
use crate::lane::Fetched;
use crate::partition::Watermarks;
use crate::payload::Payloads;
use crate::policy::probation::AfterFault;
use crate::run::RunReport;
use crate::sink::BatchFailure;
use crate::topic_limits::TopicInfo;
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
