//! What a lane and a worker exchange: a run of messages, and reports on it.

use std::time::Duration;

use smallvec::SmallVec;

use crate::counters::CallOutcome;
use crate::payload::{Output, Payloads, Version};
use crate::policy::cost::Cost;
use crate::policy::destinations::Contact;
use crate::policy::retry::HandlerFailure;
use crate::topic_limits::KnownTopics;
use crate::{Generation, TopicPartition};

/// A run is sized to take this long. A worker gives the rest back once it has taken twice that.
pub const RUN_TIME: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId {
    pub(crate) generation: Generation,
    pub(crate) serial: u64,
}

/// Messages to be called in this order, on one instance of one version.
pub struct Run<P: Payloads> {
    pub id: RunId,
    pub partition: TopicPartition,
    pub messages: Vec<P::Message>,
    pub attempt: u32,
    /// They are for one call, if the version takes batches.
    pub is_batch: bool,
    /// They have been tried before, whether or not that spent an attempt.
    pub is_retry: bool,
    /// The last good version is to be called, to learn whether the message or the new version is at fault.
    pub second_opinion: bool,
    pub rejects_are_final: bool,
    pub output_room: usize,
    pub topics: KnownTopics,
}

impl<P: Payloads> Run<P> {
    /// Whether the next message may be called without asking the lane.
    pub fn continues_after(
        &mut self,
        version: &P::Version,
        outcome: &Outcome<P::Output>,
        elapsed: Duration,
    ) -> bool {
        self.is_final(version, outcome) && self.has_room(elapsed)
    }

    /// Whether this message will need no other try, which would come out of order after the next
    /// one, and probation is not waiting to count it as a success. Its outputs take up room.
    pub fn is_final(&mut self, version: &P::Version, outcome: &Outcome<P::Output>) -> bool {
        match outcome {
            Outcome::Done(_) if version.is_on_probation() => false,
            Outcome::Done(outputs) => {
                let bytes = outputs.iter().map(Output::size).sum();
                self.output_room = self.output_room.saturating_sub(bytes);
                self.are_routine(outputs)
            }
            Outcome::Failed(HandlerFailure::Reject, _) => self.rejects_are_final,
            _ => false,
        }
    }

    /// Whether nothing suggests that Kafka will refuse one of them.
    pub fn are_routine(&self, outputs: &[P::Output]) -> bool {
        outputs.iter().all(|output| self.topics.is_routine(output))
    }

    pub fn has_room(&self, elapsed: Duration) -> bool {
        self.output_room > 0 && elapsed < 2 * RUN_TIME
    }
}

/// Most messages have one. Memory that a worker allocates and the poller frees is slow for both.
pub type Outputs<O> = SmallVec<[O; 1]>;

/// How one try at a message ended.
pub enum Outcome<O> {
    Done(Outputs<O>),
    /// The handler returned a failure, with this reason.
    Failed(HandlerFailure, String),
    /// A trap, a limit, or an output that is not allowed.
    Faulted(CallOutcome, String),
    /// The handler's `init` failed, which no message is to blame for.
    NoInstance(String),
    /// The message was not called, since a timer of its key that comes first has failed.
    AwaitsTimer,
}

pub struct CallResult<O> {
    pub outcome: Outcome<O>,
    /// `None` if no call was made.
    pub cost: Option<Cost>,
    /// In seconds since the message's timestamp.
    pub age: Option<f64>,
    pub contact: Contact,
}

/// One call that had all messages of its report. Each of their results has an even share of its cost.
#[derive(Clone, Copy, Debug)]
pub struct BatchCall {
    pub cost: Cost,
    /// Every result is the same failure, which does not say which message is to blame.
    pub failed_as_whole: bool,
}

/// The results of a run's next messages, in order. The lane takes back those that were not called.
pub struct RunReport<P: Payloads> {
    pub id: RunId,
    /// `None` only without results.
    pub version: Option<P::Version>,
    pub results: Vec<CallResult<P::Output>>,
    pub batch: Option<BatchCall>,
    /// The next message is in a call that takes long, and a last report will follow. This keeps a
    /// slow call from holding up the results before it and the messages after it.
    pub call_under_way: bool,
}

impl<P: Payloads> RunReport<P> {
    /// For a run that was recalled before its first call.
    pub fn uncalled(id: RunId) -> Self {
        Self {
            id,
            version: None,
            results: Vec::new(),
            batch: None,
            call_under_way: false,
        }
    }
}
