//! Where the consumer is in a partition's log, and whether what it delivers follows on from there.

use std::time::{Duration, Instant};

use crate::Offset;
use crate::action::Position;
use crate::action::outbox::Outbox;
use crate::lane::Fetched;
use crate::payload::{Message, Payloads};

/// A seek fails while the consumer is still starting to fetch the partition.
const SEEK_RETRY: Duration = Duration::from_millis(10);
/// Every transaction leaves a gap at the end of the log. A record that follows in this time spares the check.
const RECHECK_END_AFTER: Duration = Duration::from_millis(500);

/// How an item relates to the one before.
pub(super) enum Step {
    Next,
    /// The log has nothing from this offset up to the item.
    AfterGap(Offset),
    /// The same, unless the consumer has dropped it. The item is to be ignored, and will come again.
    AfterDoubtfulGap,
    /// The consumer has gone back by itself from this offset.
    Back(Offset),
}

pub(super) struct Cursor {
    /// Of the item that the consumer will deliver next.
    position: Position,
    /// The consumer must be told that position, at this time. Nothing is read from it until then.
    seek_due: Option<Instant>,
    doubt: Option<Doubt>,
    /// The position has been fetched from again, to see whether the log really has nothing below this.
    rechecked_to: Option<Offset>,
}

/// A gap at the position that has been seen once.
struct Doubt {
    end: Offset,
    /// Otherwise it reaches to the end of the log, and may grow.
    ends_at_record: bool,
    recheck_due: Instant,
}

impl Cursor {
    pub fn new(position: Position, now: Instant) -> Self {
        // librdkafka checks a leader epoch in a seek, but not in an assignment.
        let seek_due = position.leader_epoch.map(|_| now);
        Self {
            position,
            seek_due,
            doubt: None,
            rechecked_to: None,
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn is_seeking(&self) -> bool {
        self.seek_due.is_some()
    }

    /// Moves past an item, if it is the next or follows a real gap. `log_start` is as of the last fetch.
    ///
    /// When librdkafka finds a truncation, it drops all that it had fetched, messages below the cut
    /// included. So a gap is believed only if no leader was elected in it, or if it is seen twice,
    /// and is no longer the second time.
    pub fn step(
        &mut self,
        item: &Fetched<impl Message>,
        log_start: Option<Offset>,
        now: Instant,
    ) -> Step {
        let found = item.offset();
        let is_end = matches!(item, Fetched::End(_));
        let next = match item {
            Fetched::Record(message) => Position {
                offset: Some(found.next()),
                leader_epoch: message.leader_epoch(),
            },
            Fetched::End(_) => Position {
                offset: Some(found),
                ..self.position
            },
        };
        let is_same_leader = !is_end && next.leader_epoch <= self.position.leader_epoch;
        let is_believed = is_same_leader || Some(found) <= self.rechecked_to.max(log_start);
        let step = match self.position.offset.filter(|&expected| expected != found) {
            None => Step::Next,
            Some(expected) if found < expected => return Step::Back(expected),
            Some(expected) if is_believed => Step::AfterGap(expected),
            Some(_) => {
                self.doubt_gap(found, is_end, now);
                return Step::AfterDoubtfulGap;
            }
        };
        self.position = next;
        self.doubt = None;
        self.rechecked_to = None;
        step
    }

    fn doubt_gap(&mut self, found: Offset, is_end: bool, now: Instant) {
        let doubt = self.doubt.get_or_insert(Doubt {
            end: found,
            ends_at_record: false,
            recheck_due: now + RECHECK_END_AFTER,
        });
        if !doubt.ends_at_record {
            doubt.end = found;
        }
        if !is_end {
            doubt.ends_at_record = true;
            doubt.recheck_due = now;
        }
    }

    pub fn restart(&mut self, position: Position, now: Instant) {
        *self = Self::new(position, now);
        self.realign(now);
    }

    /// To another offset of the same log.
    pub fn move_to(&mut self, offset: Option<Offset>, now: Instant) {
        // Further on, the epoch may be higher.
        let leader_epoch = self
            .position
            .leader_epoch
            .filter(|_| offset <= self.position.offset);
        self.restart(
            Position {
                offset,
                leader_epoch,
            },
            now,
        );
    }

    /// Has the consumer go on from the position here, whatever its own reckoning is.
    pub fn realign(&mut self, at: Instant) {
        self.seek_due = Some(at);
    }

    pub fn seek_failed(&mut self, now: Instant) {
        self.seek_due = Some(now + SEEK_RETRY);
    }

    /// Where the consumer is to be sent, if that is due.
    pub fn take_seek<P: Payloads>(&mut self, out: &mut Outbox<P>) -> Option<Position> {
        if let Some(doubt) = self.doubt.take_if(|doubt| out.is_due(doubt.recheck_due)) {
            self.rechecked_to = Some(doubt.end);
            self.realign(out.now);
        }
        self.seek_due
            .take_if(|due| out.is_due(*due))
            .map(|_| self.position)
    }
}
