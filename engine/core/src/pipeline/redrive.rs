//! Feeds dead letters to the handler again, through a lane of their own, so all the usual rules apply.
//!
//! The lane's offsets are those of the letters, in one partition of the dead-letter topic at a time.
//! It orders by key, and the reader gives each letter the key that keeps the subscription's ordering.
//!
//! Under exactly-once, a transaction names its letters in a commit of the group that reads them. The
//! next would write over that, so it waits until those letters are marked.

use std::time::{Duration, Instant};

use crate::action::{Action, Interruption, OffsetCommit, RedriveStep};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::metadata::{self, Metadata};
use crate::config::{AgeRules, BatchLimits, LaneSettings, Ordering, StateUse};
use crate::lane::{Diverged, Fetched, Lanes, Staged};
use crate::payload::Payloads;
use crate::sink::Serial;
use crate::{Generation, Offset, TopicId, TopicPartition};

const SAVE_EVERY: Duration = Duration::from_secs(1);
const BATCH_WAIT: Duration = Duration::from_millis(200);
/// A redrive that gets no further for this long ends.
const PATIENCE: Duration = Duration::from_secs(60);
/// The time that running calls get after a cancellation.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// From the thread that reads the letters.
pub enum RedriveEvent<M> {
    /// A stop waits from here until [`RedriveEvent::Finished`], so that progress is saved.
    Began,
    Open {
        log: LetterLog,
        start: Offset,
    },
    /// The answer to [`RedriveStep::Read`].
    Letters {
        items: Vec<Fetched<M>>,
        is_last: bool,
    },
    /// The answer to [`RedriveStep::Save`], if the marks are stored.
    Saved,
    /// No other node will take the letters over before then.
    OwnedUntil(Instant),
    /// No further letter of the open partition is to be started.
    Cancel,
    Finished,
}

/// A partition of a dead-letter topic.
#[derive(Clone, Debug)]
pub struct LetterLog {
    pub partition: TopicPartition,
    pub topic_id: Option<TopicId>,
    /// Every letter below this has a mark.
    pub first_waiting: Offset,
}

/// A redrive's part in a transaction.
pub(super) struct SealedLetters {
    pub generation: Generation,
    pub end: Offset,
    pub commit: OffsetCommit,
    pub expires: Instant,
}

pub(super) struct Redrive<P: Payloads> {
    log: LetterLog,
    pub owned_until: Instant,
    generation: Generation,
    staged: Staged<P::Message>,
    is_reading: bool,
    has_read_all: bool,
    saved_at: Instant,
    /// Saves that are not answered yet, and how many of those the next transaction waits for.
    open_saves: usize,
    awaited_saves: usize,
    /// The first unfinished letter, and since when it has been that.
    stands_at: (Option<Offset>, Instant),
    interruption: Option<Interruption<P::Message>>,
    cancelled_at: Option<Instant>,
}

impl<P: Payloads> Redrive<P> {
    pub fn open(
        log: LetterLog,
        start: Offset,
        settings: LaneSettings,
        lanes: &mut Lanes<P>,
    ) -> Self {
        let now = lanes.cx.out.now;
        // Letters are read once, so the lane must never drop one.
        let settings = LaneSettings {
            ordering: Ordering::Key,
            budget: None,
            defers_keys: false,
            sync_marking: false,
            // The letters are all there, so a batch waits only for them to be read.
            batch: settings.batch.map(|batch| BatchLimits {
                max_wait: batch.max_wait.min(BATCH_WAIT),
                ..batch
            }),
            // Letters are old by nature, and an operator has asked for them.
            age: AgeRules::default(),
            state: StateUse::None,
            ..settings
        };
        let generation = lanes.open(
            log.partition.clone(),
            settings,
            Some(&Checkpoint::at(start)),
        );
        lanes.get_mut(generation).0.endings = Some(Vec::new());
        Self {
            log,
            owned_until: now,
            open_saves: 0,
            awaited_saves: 0,
            generation,
            staged: Staged::new(),
            is_reading: false,
            has_read_all: false,
            saved_at: now,
            stands_at: (None, now),
            interruption: None,
            cancelled_at: None,
        }
    }

    pub fn cancel(&mut self, now: Instant) {
        self.interruption.get_or_insert(Interruption::Cancelled);
        self.cancelled_at.get_or_insert(now);
    }

    pub fn take_letters(&mut self, items: Vec<Fetched<P::Message>>, is_last: bool) {
        items.into_iter().for_each(|item| self.staged.push(item));
        self.is_reading = false;
        self.has_read_all = is_last;
    }

    /// Returns the redrive, unless its partition is done with.
    pub fn advance(mut self, must_end: bool, lanes: &mut Lanes<P>) -> Option<Self> {
        let (lane, cx) = lanes.get_mut(self.generation);
        let now = cx.out.now;
        if let Err(Diverged(offset)) = lane.take_from(&mut self.staged, cx) {
            self.interruption
                .get_or_insert(Interruption::Truncated(offset));
        }
        if lane.committable() != self.stands_at.0 || lane.is_empty() {
            self.stands_at = (lane.committable(), now);
        }
        let is_late = cx.out.is_due(self.stands_at.1 + PATIENCE)
            || self
                .cancelled_at
                .is_some_and(|at| cx.out.is_due(at + CANCEL_PATIENCE));
        if self.interruption.is_none() {
            let failure = (is_late || lane.stuck_count() > 0)
                .then(|| lane.worst_failure())
                .flatten();
            self.interruption = match failure {
                Some((letter, failure)) => Some(Interruption::KeepsFailing {
                    letter: letter.clone(),
                    error: failure.error,
                }),
                None if must_end => Some(Interruption::StoppingOrQuiet),
                None => (is_late && lane.first_unacknowledged().is_some())
                    .then_some(Interruption::Unacknowledged),
            };
        }
        if self.interruption.is_some() {
            lane.close(cx);
        }

        let is_done = self.has_read_all && self.staged.is_empty() && lane.is_empty();
        let is_over = is_done || (self.interruption.is_some() && (is_late || lane.is_at_rest()));
        if is_over && !cx.sink.is_committing(self.generation) {
            let step = RedriveStep::Closed {
                endings: lane.endings.take().unwrap_or_default(),
                interruption: self.interruption.take(),
            };
            cx.out.push(Action::Redrive(step));
            self.end(lanes);
            return None;
        }
        if self.staged.is_empty()
            && self.interruption.is_none()
            && !self.has_read_all
            && !std::mem::replace(&mut self.is_reading, true)
        {
            cx.out.push(Action::Redrive(RedriveStep::Read));
        }
        if cx.out.is_due(self.saved_at + SAVE_EVERY) {
            self.save(lanes);
        }
        Some(self)
    }

    fn save(&mut self, lanes: &mut Lanes<P>) {
        let (lane, cx) = lanes.get_mut(self.generation);
        self.saved_at = cx.out.now;
        self.open_saves += 1;
        cx.out.wake_at(cx.out.now + SAVE_EVERY);
        let endings = lane.endings.replace(Vec::new()).unwrap_or_default();
        cx.out.push(Action::Redrive(RedriveStep::Save(endings)));
    }

    pub fn save_before_more(&mut self, lanes: &mut Lanes<P>) {
        self.save(lanes);
        self.awaited_saves = self.open_saves;
    }

    pub fn saved(&mut self) {
        self.open_saves = self.open_saves.saturating_sub(1);
        self.awaited_saves = self.awaited_saves.saturating_sub(1);
    }

    pub fn is_in_transaction(&self, lanes: &Lanes<P>) -> bool {
        lanes.cx.sink.is_in_transaction(self.generation)
    }

    /// As many of the handled letters as one commit can name.
    pub fn seal(&self, bound: Option<Serial>, lanes: &Lanes<P>) -> Option<SealedLetters> {
        if self.awaited_saves > 0 || self.owned_until <= lanes.cx.out.now {
            return None;
        }
        let lane = lanes.get(self.generation);
        let mut checkpoint = Checkpoint::at(self.log.first_waiting);
        lane.ready_messages(bound)
            .for_each(|offset| checkpoint.append(offset));
        checkpoint.leader_epoch = lane.leader_epoch();
        let first = lane.ready_messages(bound).next()?;
        let room = metadata::room(lanes.cx.metadata_limit, None);
        while metadata::length(&checkpoint) > room && checkpoint.end > first.next() {
            checkpoint.truncate(first + checkpoint.end.since(first).div_ceil(2));
        }
        Some(SealedLetters {
            generation: self.generation,
            end: checkpoint.end,
            expires: self.owned_until,
            commit: OffsetCommit {
                partition: self.log.partition.clone(),
                offset: checkpoint.offset,
                metadata: Metadata {
                    checkpoint,
                    topic_id: self.log.topic_id,
                    seek: None,
                }
                .encode(usize::MAX),
            },
        })
    }

    pub fn end(self, lanes: &mut Lanes<P>) {
        lanes.remove(self.generation);
    }
}
