//! The life of a transactional producer: which call comes next, and what each answer means.
//!
//! A transaction begins only once all of its records and offsets are known. So it is open for a
//! few round trips, whatever the handler does.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::action::outbox::Outbox;
use crate::action::{Action, Ending, TransactionOffsets, TransactionStep};
use crate::payload::Payloads;
use crate::{ClientError, Generation};

const INIT_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// A producer that starts before the coordinator has finished the last transaction waits up to a second.
const MARKERS_WRITTEN_AFTER: Duration = Duration::from_millis(20);
/// librdkafka waits longer than this before it sends a request again.
const RETRY_BACKOFF: Duration = Duration::from_millis(75);

/// What a transaction commits besides its records.
#[derive(Default)]
pub(crate) struct Contents {
    pub offsets: TransactionOffsets,
    /// The lanes that its offsets and records are of.
    pub lanes: BTreeSet<Generation>,
    /// It is aborted unless its offsets are with the coordinator by then.
    pub expires: Option<Instant>,
}

pub(crate) enum Outcome {
    Committed,
    /// With the reason, if its offsets were refused.
    Aborted(Option<ClientError>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// There is no producer to use. The next is due then.
    Unready(Instant),
    Initialising,
    Idle,
    Beginning,
    Writing,
    SendingOffsets,
    Committing,
    Aborting,
}

pub(super) struct Transaction {
    phase: Phase,
    phase_began: Instant,
    began: Instant,
    contents: Contents,
    /// It is to be aborted as soon as nothing is under way.
    is_doomed: bool,
    /// The producer is of no use after this transaction.
    is_producer_spent: bool,
    refusal: Option<ClientError>,
    /// This producer has, so it may have sent a request twice.
    pub has_lost_connection: bool,
    /// The least time that a commit has taken.
    pub round_trip: Option<Duration>,
}

impl Transaction {
    pub fn new(now: Instant) -> Self {
        Self {
            phase: Phase::Unready(now),
            phase_began: now,
            began: now,
            contents: Contents::default(),
            is_doomed: false,
            is_producer_spent: false,
            refusal: None,
            has_lost_connection: false,
            round_trip: None,
        }
    }

    pub fn has_producer(&self) -> bool {
        !matches!(self.phase, Phase::Unready(_) | Phase::Initialising)
    }

    pub fn can_begin(&self) -> bool {
        self.phase == Phase::Idle
    }

    pub fn is_open(&self) -> bool {
        self.has_producer() && !self.can_begin()
    }

    pub fn takes_records(&self) -> bool {
        self.phase == Phase::Writing && !self.is_doomed
    }

    /// Whether the open transaction commits for this lane.
    pub fn includes(&self, lane: Generation) -> bool {
        self.contents.lanes.contains(&lane)
    }

    /// The same, where it is too late to abort.
    pub fn is_committing(&self, lane: Generation) -> bool {
        self.awaits_commit() && self.includes(lane)
    }

    pub fn awaits_commit(&self) -> bool {
        self.phase == Phase::Committing
    }

    /// When it began, if it is still waiting for its records to be stored.
    pub fn writing_since(&self) -> Option<Instant> {
        (self.phase == Phase::Writing).then_some(self.began)
    }

    pub fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.began)
    }

    pub fn doom(&mut self) {
        self.is_doomed = true;
    }

    /// librdkafka leaves a gap in its sequence numbers for it, which would abort the next transaction too.
    pub fn note_failed_batch(&mut self) {
        self.is_producer_spent = true;
        self.doom();
    }

    pub fn begin<P: Payloads>(&mut self, contents: Contents, out: &mut Outbox<P>) {
        self.contents = contents;
        self.began = out.now;
        self.is_doomed = false;
        self.enter(Phase::Beginning, TransactionStep::Begin, out);
    }

    /// `is_quiet` says that no batch is under way, and `is_written` that none is left to send.
    pub fn advance<P: Payloads>(&mut self, is_quiet: bool, is_written: bool, out: &mut Outbox<P>) {
        match self.phase {
            Phase::Unready(due) if out.is_due(due) => {
                self.enter(Phase::Initialising, TransactionStep::Init, out);
            }
            Phase::Writing if is_quiet && self.is_doomed => self.abort(out),
            Phase::Writing if is_quiet && is_written => {
                let offsets = std::mem::take(&mut self.contents.offsets);
                // Records never commit without offsets.
                if offsets.consumed.is_empty() && offsets.letters.is_none() {
                    return self.abort(out);
                }
                self.enter(
                    Phase::SendingOffsets,
                    TransactionStep::SendOffsets(offsets),
                    out,
                );
            }
            _ => {}
        }
    }

    /// Takes the answer to the last step. Returns how the transaction has ended, if it has.
    pub fn take_answer<P: Payloads>(
        &mut self,
        answer: Result<(), ClientError>,
        out: &mut Outbox<P>,
    ) -> Option<Outcome> {
        let has_expired = self.contents.expires.is_some_and(|at| at <= out.now);
        match (self.phase, answer) {
            (Phase::Initialising, Ok(())) => {
                self.phase = Phase::Idle;
                self.has_lost_connection = false;
            }
            (Phase::Initialising, Err(error)) => {
                out.kafka_error(ClientError::other(error.to_string()));
                self.phase = Phase::Unready(out.now + INIT_AGAIN_AFTER);
            }
            (Phase::Beginning, Ok(())) => self.phase = Phase::Writing,
            (Phase::SendingOffsets, Ok(())) if self.is_doomed || has_expired => self.abort(out),
            (Phase::SendingOffsets, Ok(())) => {
                self.enter(Phase::Committing, TransactionStep::Commit, out)
            }
            (Phase::SendingOffsets, Err(error)) if !error.fatal => {
                self.refusal = Some(error);
                self.abort(out);
            }
            // No commit was asked for, so whatever is open ends with the next producer's start.
            (Phase::Beginning | Phase::SendingOffsets | Phase::Aborting, Err(error)) => {
                out.kafka_error(ClientError::other(format!(
                    "a transaction was given up: {error}"
                )));
                self.is_producer_spent = true;
                let outcome = Outcome::Aborted(self.refusal.take());
                return Some(self.end(outcome, out));
            }
            (Phase::Committing, Ok(())) => return Some(self.end(Outcome::Committed, out)),
            (Phase::Aborting, Ok(())) => {
                let outcome = Outcome::Aborted(self.refusal.take());
                return Some(self.end(outcome, out));
            }
            // Even a commit that has failed may have taken effect. Only the group's offsets can tell.
            (Phase::Committing, Err(error)) => {
                out.counters.transactions_lost += 1;
                out.end(Ending::ReplaceClients(error));
            }
            (Phase::Unready(_) | Phase::Idle | Phase::Writing, _) => {}
        }
        None
    }

    fn abort<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        self.enter(Phase::Aborting, TransactionStep::Abort, out);
    }

    fn enter<P: Payloads>(&mut self, phase: Phase, step: TransactionStep, out: &mut Outbox<P>) {
        self.phase = phase;
        self.phase_began = out.now;
        out.push(Action::Transaction(step));
    }

    fn end<P: Payloads>(&mut self, outcome: Outcome, out: &mut Outbox<P>) -> Outcome {
        match outcome {
            Outcome::Committed => out.counters.transactions_committed += 1,
            Outcome::Aborted(_) => out.counters.transactions_aborted += 1,
        }
        let seconds = self.age(out.now).as_secs_f64();
        out.counters.transaction_duration.observe(seconds);
        // librdkafka repeats a request silently, and keeps its epoch from one transaction to the
        // next. So a first copy that is still on its way could end the next. A new producer fences it.
        let took = out.now.saturating_duration_since(self.phase_began);
        let may_have_a_copy =
            self.has_lost_connection && took >= self.round_trip.unwrap_or_default() + RETRY_BACKOFF;
        if let Outcome::Committed = outcome {
            self.round_trip = Some(self.round_trip.map_or(took, |least| least.min(took)));
        }
        let is_spent = std::mem::take(&mut self.is_producer_spent);
        self.phase = if may_have_a_copy || is_spent {
            Phase::Unready(out.now + MARKERS_WRITTEN_AFTER)
        } else {
            Phase::Idle
        };
        self.contents = Contents::default();
        outcome
    }
}
