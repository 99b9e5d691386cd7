//! An unfinished message that a lane has in memory.

use std::sync::Arc;
use std::time::Instant;

use super::iterator::AdaptiveIterator;
use super::schedule::ChainKey;
use crate::action::outbox::Outbox;
use crate::config::AgeRules;
use crate::counters::MessageOutcome;
use crate::payload::{Message, Payloads};
use crate::policy::Suspicion;
use crate::policy::destinations::Destination;
use crate::policy::retry::Tries;
use crate::sink::Serial;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// For its turn.
    Waiting,
    Running,
    /// It waits for another try.
    Failing,
    /// It will end like this once Kafka has acknowledged its records.
    Writing(MessageOutcome),
    /// The same, but some of them wait in `unsent` until the sink can take them.
    Stalled(MessageOutcome),
}

impl State {
    pub fn is_handled(self) -> bool {
        matches!(self, Self::Writing(_) | Self::Stalled(_))
    }
}

pub(super) struct Entry<P: Payloads> {
    pub message: P::Message,
    pub chain: ChainKey,
    pub destination: Option<Arc<Destination>>,
    pub state: State,
    pub polled_at: Instant,
    /// It entered an idle lane. It runs whatever its cost, or none ever might.
    pub leading: bool,
    pub ends_batch: bool,
    /// An earlier message of its chain must run again, so the call under way counts for nothing.
    pub superseded: bool,
    /// A later message of its key may be finished, as after a refusal. So it cannot be owed as part of "that key, from here on".
    pub may_be_overtaken: bool,

    /// Its records that the sink has.
    pub in_sink: usize,
    /// That of the first of them.
    pub serial: Serial,
    /// What it counts for against the lane's output credit, while it is handled.
    pub charge: usize,
    /// The version that made its outputs.
    pub version: Option<P::Version>,
    /// What few messages need is kept apart, so that the others stay small.
    pub history: Option<Box<History<P>>>,
}

impl<P: Payloads> Entry<P> {
    pub fn history(&mut self, now: Instant) -> &mut History<P> {
        self.history
            .get_or_insert_with(|| Box::new(History::new(now)))
    }

    /// Its tries so far, with the ttl counted as the rules say.
    pub fn tries(&self, rules: AgeRules, out: &Outbox<P>) -> Tries {
        let history = self.history.as_ref();
        let mut tries = history.map_or(Tries::new(out.now), |history| history.tries);
        if let Some(age) = out.age_of(&self.message).filter(|_| rules.starts_ttl) {
            tries.set_age(age, out.now);
        }
        tries
    }

    /// Whether its call would end later than the budget of the poll that brought it.
    pub fn is_over_budget(&self, iterator: &AdaptiveIterator, now: Instant) -> bool {
        !self.leading && !iterator.fits(self.message.size(), self.polled_at, now)
    }

    pub fn failures(&self) -> u32 {
        let history = self.history.as_ref();
        history.map_or(0, |history| history.tries.failures())
    }

    pub fn attempt(&self) -> u32 {
        self.history
            .as_ref()
            .map_or(1, |history| history.tries.attempt())
    }
}

pub(super) struct History<P: Payloads> {
    pub since: Instant,
    pub tries: Tries,
    pub suspicion: Suspicion,
    /// What the status shows.
    pub problem: Option<Problem>,
    pub retry: Option<Retry>,
    /// A fault that is not yet blamed on the message or on the version.
    pub suspect: Option<Suspect<P::Version>>,
    /// Why it is being dead-lettered, and the number of its last attempt.
    pub dead_letter_cause: Option<(Arc<str>, u32)>,
    pub skip_requested: bool,
    /// Kafka has refused one of its outputs before, and may again.
    pub was_refused: bool,
    /// The serial of the run in which it got its first 403.
    pub first_forbidden: Option<u64>,
    /// Names the half of a failed batch that it was put in. It joins no other messages from then on.
    pub half: Option<u64>,
    /// Outputs that Kafka has. If another try makes them again, they are not written again.
    pub stored: Vec<P::Output>,
    pub unsent: Vec<P::Output>,
}

impl<P: Payloads> History<P> {
    fn new(now: Instant) -> Self {
        Self {
            since: now,
            tries: Tries::new(now),
            suspicion: Suspicion::default(),
            problem: None,
            retry: None,
            suspect: None,
            dead_letter_cause: None,
            skip_requested: false,
            was_refused: false,
            first_forbidden: None,
            half: None,
            stored: Vec::new(),
            unsent: Vec::new(),
        }
    }
}

pub(super) struct Problem {
    /// The attempt that failed. `None` if the message is not to blame.
    pub attempt: Option<u32>,
    pub error: Arc<str>,
    /// Nothing suggests that it will end by itself.
    pub stuck: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Retry {
    pub due: Instant,
    /// A new version of the handler ends the wait.
    pub ends_on_reload: bool,
    /// No hand-over waits for it.
    pub hopeless: bool,
}

pub(super) struct Suspect<V> {
    pub version: V,
    pub reason: Arc<str>,
    /// False if no instance of the version could be started.
    pub saw_message: bool,
}
