//! The poller's side of a lane.

use std::time::Instant;

use super::{Batch, Credit, Lane, Message, OVERHEAD};
use crate::iterator::AdaptiveIterator;
use crate::offsets::Delivery;

/// Decides how many messages one poll may hand to a lane.
#[derive(Debug)]
pub struct Intake {
    iterator: AdaptiveIterator,
    seconds: f64,
    bytes: usize,
    /// The lane holds nothing that can move, and nothing at all.
    idle: bool,
    empty: bool,
}

impl Intake {
    /// Whether one more message fits. An empty lane takes one, whatever it is.
    pub fn admit(&mut self, size: usize) -> bool {
        let estimate = self.iterator.estimate(size);
        let seconds = self.seconds - estimate;
        let bytes = self.bytes.checked_sub(size + OVERHEAD);
        let admitted = (self.idle || (seconds >= 0.0 && self.iterator.is_brief(estimate)))
            && (self.empty || bytes.is_some());
        if admitted {
            (self.seconds, self.bytes, self.idle, self.empty) =
                (seconds, bytes.unwrap_or(0), false, false);
        }
        admitted
    }
}

impl<M: Message> Lane<M> {
    pub fn set_credit(&mut self, credit: Credit) {
        self.credit = credit;
    }

    /// What the lane can take now, or `None` when it takes nothing from the present position.
    pub fn intake(&self) -> Option<Intake> {
        let (moving, (count, bytes)) = (self.moving(), self.held);
        self.is_open().then(|| Intake {
            iterator: self.iterator.clone(),
            seconds: self.iterator.room(moving, bytes / count.max(1) * moving),
            bytes: self.credit.input.saturating_sub(self.bytes_held()),
            idle: moving == 0,
            empty: count == 0,
        })
    }

    /// Adds messages in offset order. Returns false, and drops them, if the lane has stopped or
    /// closed since [`Lane::intake`].
    pub fn push(&mut self, messages: Vec<M>, polled_at: Instant) -> bool {
        if !self.is_open() {
            return false;
        }
        if let Some(last) = messages.last() {
            self.position = Some(last.offset() + 1);
            let leading = self.moving() == 0;
            self.behind_by += messages.len();
            self.held.0 += messages.len();
            self.held.1 += messages.iter().map(M::size).sum::<usize>();
            self.batches.push_back(Batch {
                messages: messages.into(),
                polled_at,
                leading,
            });
        }
        true
    }

    /// Notes that the log has no message between the last one pushed and `offset`. This is how a
    /// commit gets past transaction markers and aborted records.
    pub fn skip_to(&mut self, offset: i64) {
        if self.is_open() {
            self.position = self.position.max(Some(offset));
        }
    }

    /// Notes that the lane holds, or has handled, all that the log had a moment ago.
    pub fn reach_end(&mut self) {
        self.behind_by = 0;
    }

    /// Notes where the log ended at the last fetch.
    pub fn see_end(&mut self, end: i64) {
        let ahead = self
            .position
            .and_then(|position| usize::try_from(end.saturating_sub(position)).ok());
        self.behind_by = self.behind_by.max(ahead.unwrap_or(0));
    }

    /// Asks to be told, by [`Lane::take_refill`], when the lane is half empty.
    pub fn want_refill(&mut self) {
        self.full_at = self
            .full_at
            .filter(|at| at.0 > 0)
            .or(Some((self.moving(), self.held.0)));
    }

    /// Whether the poller should be woken to bring more.
    pub fn take_refill(&mut self) -> bool {
        let (moving, held) = (self.moving(), self.held.0);
        let has_room = |&mut (was_moving, was_held): &mut (usize, usize)| match was_moving {
            // It was full of blocked messages.
            0 => moving > 0 || held < was_held || held == 0,
            _ => moving <= was_moving / 2,
        };
        self.full_at.take_if(has_room).is_some()
    }

    /// The next offset to fetch, if it is known.
    pub fn position(&self) -> Option<i64> {
        self.position
    }

    /// The offset that the poller must seek to, before it brings anything more.
    pub fn take_seek(&mut self) -> Option<i64> {
        let wanted = std::mem::take(&mut self.seek_wanted);
        self.position.filter(|_| wanted)
    }

    pub fn report(&mut self, offset: i64, bytes: usize, delivery: Delivery) {
        self.tracker.report(offset, bytes, delivery);
    }

    fn moving(&self) -> usize {
        self.held.0 - self.started.blocked()
    }

    fn is_open(&self) -> bool {
        !self.closing && !self.paused && !self.tracker.has_refusal() && !self.seek_wanted
    }
}
