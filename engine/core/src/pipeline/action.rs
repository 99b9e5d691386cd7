//! What the pipeline has a driver do.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Notice, RedriveStep};
use crate::clock::WallClock;
use crate::counters::Counters;
use crate::lane::{Run, RunId};
use crate::partition::{CommandError, CommandId, CommandOutcome, Position};
use crate::payload::{Message, Payloads};
use crate::sink::{BatchId, TransactionStep};
use crate::{ClientError, Generation, Offset, TopicPartition};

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
    /// Send the records of each [`Pipeline::batch`](super::Pipeline::batch), in one request for each.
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
/// answer with [`Event::Restored`](super::Event::Restored).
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

/// A question for the brokers. Each gets one [`Answer`](super::Answer).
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
    OutputTopic {
        name: Arc<str>,
        thorough: bool,
    },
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

/// Where the machines put what they have decided, and how they know the time.
pub(crate) struct Outbox<P: Payloads> {
    pub now: Instant,
    pub(super) clock: WallClock,
    pub counters: Counters,
    pub(super) actions: VecDeque<Action<P>>,
    /// The earliest time that any machine is waiting for.
    pub(super) deadline: Option<Instant>,
    pub(super) has_ended: bool,
}

impl<P: Payloads> Outbox<P> {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            now,
            clock: WallClock {
                reading: 0,
                read_at: now,
            },
            counters: Counters::default(),
            actions: VecDeque::new(),
            deadline: None,
            has_ended: false,
        }
    }

    pub fn push(&mut self, action: Action<P>) {
        if !self.has_ended {
            self.actions.push_back(action);
        }
    }

    pub fn end(&mut self, ending: Ending) {
        self.push(Action::End(ending));
        self.has_ended = true;
    }

    pub fn notice(&mut self, notice: Notice<P::Message>) {
        self.push(Action::Log(notice));
    }

    pub fn kafka_error(&mut self, error: ClientError) {
        if error.fatal {
            return self.end(Ending::ReplaceClients(error));
        }
        self.counters.kafka_errors += 1;
        self.log_error(error);
    }

    pub fn log_error(&mut self, error: ClientError) {
        self.notice(Notice::KafkaError(error));
    }

    /// `None` if the message has no timestamp, or one in the future.
    pub fn age_of(&self, message: &P::Message) -> Option<Duration> {
        self.clock.age(message.timestamp(), self.now)
    }

    pub fn observe_age(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds {
            self.counters.message_age.observe(seconds);
        }
    }

    /// Whether that time has come. If not, the pipeline will be advanced again when it does.
    pub fn is_due(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
    }

    pub fn wake_at(&mut self, time: Instant) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }
}
