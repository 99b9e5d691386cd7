//! What the pipeline has a driver do.

pub mod notice;
pub(crate) mod outbox;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use crate::checkpoint::Checkpoint;
use crate::command::{CommandError, CommandId, CommandOutcome};
use crate::counters::MessageOutcome;
use crate::payload::Payloads;
use crate::run::{Run, RunId};
use crate::{ClientError, Generation, Offset, TopicPartition};
use notice::Notice;

/// Where to fetch each partition from.
pub type Positions = Vec<(TopicPartition, Position)>;

pub type TopicNames = BTreeSet<Arc<str>>;

/// A driver carries these out in order, and all of them before it reads from the consumer again.
pub enum Action<P: Payloads> {
    // For the consumer.
    /// To these topics and no others. With none, the consumer leaves the group.
    Subscribe(TopicNames),
    Assign(Positions),
    Unassign(Vec<TopicPartition>),
    /// Also resumes the partitions. Nothing that was fetched before may be delivered after it.
    Seek(Positions),
    /// Stop fetching, and discard what was not delivered.
    Pause(Vec<TopicPartition>),
    /// Deliver all that was fetched, and then pause.
    Unload(TopicPartition),
    Commit(Vec<OffsetCommit>),

    // For the producers.
    /// Send the records of each [`Pipeline::batch`](crate::pipeline::Pipeline::batch), in one request for each.
    Produce(Vec<BatchId>),
    Transaction(TransactionStep),

    // For either.
    Query(Query),

    // For the stores and tables.
    /// It takes the place of any earlier one for that partition, and an [`Action::Unassign`] ends it.
    Restore(Restore),

    // For the workers and the handler.
    StartRun(Run<P>),
    /// The run is to make no further call, and report.
    RecallRun(RunId),
    /// The run is to be dropped, even in the middle of a call. No report is expected.
    CancelRun(RunId),
    /// A call that probation was waiting for has succeeded.
    Succeeded(P::Version),
    /// Ask probation what follows from this version's fault.
    JudgeFault {
        fault: FaultId,
        version: P::Version,
    },
    /// The last good version has handled a message on which this one faulted.
    RollBack {
        version: P::Version,
        reason: Arc<str>,
    },

    // For the node and its operators.
    /// `None` if the partition is not this node's, or was taken away.
    Reply(CommandId, Option<Result<CommandOutcome, CommandError>>),
    Redrive(RedriveStep<P::Message>),
    Log(Notice<P::Message>),
    /// The last action of a pipeline.
    End(Ending),
}

/// Bring the partition's state up to date with all that is committed, forget what is not, and
/// answer with [`Event::Restored`](crate::pipeline::Event::Restored).
#[derive(Clone, Debug)]
pub struct Restore {
    pub partition: TopicPartition,
    pub generation: Generation,
    /// Otherwise its offsets were not committed with its state, and so there must be none.
    pub is_in_step: bool,
}

#[derive(Clone, Debug)]
pub struct OffsetCommit {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub metadata: String,
}

/// A question for the brokers. Each gets one [`Answer`](crate::pipeline::Answer).
#[derive(Clone, Debug)]
pub enum Query {
    /// Give a new group its starting offsets, and describe its topics.
    Start,
    /// The topics that the config names, and those that its patterns find now.
    Topics,
    Committed(Vec<TopicPartition>),
    /// The ends of `own`, the group's offsets for `others`, and perhaps how many partitions there are in all.
    Survey {
        own: Vec<TopicPartition>,
        others: Vec<TopicPartition>,
        count_partitions: bool,
        /// Under Kafka 4's group protocol, a member that gets no partition is told nothing.
        awaits_assignment: bool,
    },
    TopicIds(Vec<Arc<str>>),
    OutputTopic(TopicLookup),
}

#[derive(Clone, Debug)]
pub struct TopicLookup {
    pub name: Arc<str>,
    pub thorough: bool,
    /// How many producers write to the topic so far.
    pub producers: usize,
    /// The lookup succeeds even if a second producer cannot connect.
    pub wants_second_producer: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct FaultId {
    pub(crate) generation: Generation,
    pub(crate) offset: Offset,
}

#[derive(Debug)]
pub enum Ending {
    /// Leave the group, and wait for that until the time given at most.
    Leave {
        /// Everything that was handled is committed.
        is_clean: bool,
        by: Instant,
    },
    /// Start again with new clients and a new pipeline.
    ReplaceClients(ClientError),
    /// Another consumer has taken this static member's place. Joining again would fence it in turn.
    Fenced(ClientError),
    /// There is no end to run to in these.
    MissingTopics(Vec<String>),
}

/// Where to fetch from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// `None` stands for the start of the log.
    pub offset: Option<Offset>,
    /// At least that of the last record below the offset. With it, the consumer finds out whether
    /// the log was truncated there, and goes back to where it diverged.
    pub leader_epoch: Option<i32>,
}

impl Position {
    pub fn at(offset: Offset) -> Self {
        Self {
            offset: Some(offset),
            leader_epoch: None,
        }
    }

    pub fn of(checkpoint: Option<&Checkpoint>) -> Self {
        Self {
            offset: checkpoint.map(|checkpoint| checkpoint.offset),
            leader_epoch: checkpoint.and_then(|checkpoint| checkpoint.leader_epoch),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub usize);

/// Each gets one [`Event::Transaction`](crate::pipeline::Event::Transaction). Its error is fatal,
/// unless the transaction can still be aborted.
#[derive(Clone, Debug)]
pub enum TransactionStep {
    /// Make a new producer. That fences any other with its id, and ends what that one has left open.
    Init,
    Begin,
    /// With the membership that the consumer has at this very moment.
    SendOffsets(TransactionOffsets),
    Commit,
    Abort,
}

#[derive(Clone, Debug, Default)]
pub struct TransactionOffsets {
    pub consumed: Vec<OffsetCommit>,
    /// For the group that reads the dead letters.
    pub letters: Option<OffsetCommit>,
}

/// For that thread.
pub enum RedriveStep<M> {
    Read,
    /// How letters have ended since the last such step. It comes every second.
    Save(Vec<(Offset, MessageOutcome)>),
    /// The open partition is done with.
    Closed {
        endings: Vec<(Offset, MessageOutcome)>,
        interruption: Option<Interruption<M>>,
    },
}

/// Why a redrive ends early.
#[derive(Debug)]
pub enum Interruption<M> {
    KeepsFailing { letter: M, error: String },
    Unacknowledged,
    Truncated(Offset),
    StoppingOrQuiet,
    Cancelled,
}
