//! One partition's work: what it holds, what runs next, and how far a commit may go.
//!
//! A poller feeds the lane (`feed.rs`), and runners empty it (`run.rs`). A lane lives for one
//! assignment of its partition. A *gap* is an unfinished message below one that is finished or
//! being called: unless it is finished too, a hand-over repeats the higher one.

mod feed;
mod run;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub use feed::Intake;
pub use run::{Clearance, Next, Start};

use crate::iterator::AdaptiveIterator;
use crate::offsets::OffsetTracker;
use crate::started::Started;

/// What a held message is reckoned to take beyond its payload, so that empty ones are not free.
pub const OVERHEAD: usize = 96;
/// The most messages that start past an unfinished one, and so about the most that it can cause to repeat.
pub const WINDOW: u64 = 100_000;

pub trait Message {
    fn offset(&self) -> i64;
    /// The bytes of key, value and headers.
    fn size(&self) -> usize;
    /// Equal for equal keys. `None` without a key.
    fn key_hash(&self) -> Option<u64>;
}

/// Which messages wait for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Partition,
    Key,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub ordering: Ordering,
    /// The most messages that run at once, failing ones apart, where the ordering allows several.
    pub inflight: usize,
    /// `None` switches the adaptive iterator off.
    pub budget: Option<Duration>,
    /// The time that calls get to finish when the node stops.
    pub stop: Duration,
    /// What is finished is committed before more starts.
    pub sync_marking: bool,
    /// The user has said how long outputs linger, so the lane keeps to [`Pace::Prompt`].
    pub fixed_pace: bool,
    /// A payload is freed when its message is done, rather than when its batch is.
    pub clean_after_yielding: bool,
}

/// Whether outputs go out at once, or wait for larger batches because the lane is behind anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    Prompt,
    Bulk,
}

/// A lane's shares of the node's buffer, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Credit {
    pub input: usize,
    pub output: usize,
}

#[derive(Debug)]
struct Batch<M> {
    messages: VecDeque<M>,
    polled_at: Instant,
    /// The next message entered an idle lane. It runs whatever its cost, or none ever might.
    leading: bool,
}

#[derive(Debug)]
pub struct Lane<M> {
    settings: Settings,
    credit: Credit,
    iterator: AdaptiveIterator,
    tracker: OffsetTracker,
    batches: VecDeque<Batch<M>>,
    started: Started<M>,
    serial: u64,
    /// Finished messages that are kept until their batch ends, and their bytes.
    spent: (Vec<M>, usize),
    /// The count and payload bytes of unfinished messages.
    held: (usize, usize),
    /// The next offset to fetch.
    position: Option<i64>,
    seek_wanted: bool,
    /// The poller has more, and found the lane full with this many messages that can move, of so many.
    full_at: Option<(usize, usize)>,
    /// The offset after the highest finished message, and when the last one finished.
    finished: Option<(i64, Instant)>,
    committed: Option<i64>,
    careful_through: Option<i64>,
    /// Messages whose outputs were not taken. They go alone until the first shows that the way is open again.
    probing: Option<std::ops::RangeInclusive<i64>>,
    route_epoch: u64,
    pace: Pace,
    /// Messages taken, or seen to lie ahead, since the poller last met the end of the log.
    behind_by: usize,
    /// The highest offset whose outputs took a route that has since been forgotten.
    rerouted_through: Option<i64>,
    paused: bool,
    closing: bool,
}

impl<M: Message> Lane<M> {
    pub fn new(settings: Settings, credit: Credit, committed: Option<i64>) -> Self {
        let inflight = if settings.ordering == Ordering::Partition {
            1
        } else {
            settings.inflight
        };
        Self {
            settings: Settings {
                inflight,
                ..settings
            },
            credit,
            iterator: AdaptiveIterator::new(settings.budget, inflight),
            tracker: OffsetTracker::default(),
            batches: VecDeque::new(),
            started: Started::default(),
            serial: 0,
            spent: (Vec::new(), 0),
            held: (0, 0),
            position: committed,
            seek_wanted: false,
            full_at: None,
            finished: None,
            committed,
            careful_through: None,
            probing: None,
            route_epoch: 0,
            pace: Pace::Prompt,
            behind_by: 0,
            rerouted_through: None,
            paused: false,
            closing: false,
        }
    }

    /// The offset to commit: every message below it is done.
    pub fn committable(&self) -> Option<i64> {
        self.tracker
            .lowest_open()
            .into_iter()
            .chain(self.lowest_unhandled())
            .min()
    }

    pub fn committed(&self) -> Option<i64> {
        self.committed
    }

    pub fn set_committed(&mut self, offset: i64) {
        self.committed = Some(offset);
    }

    /// Whether sync marking holds the next message until a commit is confirmed.
    pub fn awaits_commit(&self) -> bool {
        self.settings.sync_marking
            && self
                .finished
                .is_some_and(|(end, _)| self.committed < Some(end).min(self.lowest_unhandled()))
    }

    /// Starts only gaps from here on.
    pub fn close(&mut self) {
        self.closing = true;
        self.free_queued();
    }

    /// A paused lane finishes the gaps that are not failing, and then makes no calls.
    pub fn set_paused(&mut self, paused: bool, now: Instant) {
        if std::mem::replace(&mut self.paused, paused) == paused {
            return;
        }
        self.seek_wanted |= self.free_queued() > 0 || !paused;
        // A pause says nothing about how long messages take.
        for offset in Vec::from_iter(self.started.running().keys().copied()) {
            self.started
                .get_mut(offset)
                .into_iter()
                .for_each(|running| running.ready_at = now);
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// Whether a paused lane has come to a halt, with all its outputs acknowledged.
    pub fn is_at_rest(&self) -> bool {
        let moves = |(&offset, running): (_, &crate::started::Running)| {
            running.calling || self.clearance(offset) != Clearance::Wait
        };
        self.tracker.reports_due() == 0
            && !self.started.running().iter().any(moves)
            && !self
                .started
                .first_ready()
                .is_some_and(|offset| self.is_gap(offset))
    }

    /// Whether a closed lane has nothing left that could move its offset.
    pub fn is_drained(&self) -> bool {
        self.closing && self.started.lowest().is_none() && self.tracker.reports_due() == 0
    }

    /// Gives up on a message that is being tried, or on the one that a paused lane would start with.
    /// Returns false if `offset` is neither.
    pub fn skip(&mut self, offset: i64) -> bool {
        if let Some(running) = self.started.get_mut(offset) {
            running.skipped = true;
            return true;
        }
        let is_next = self.paused && !self.closing && self.position == Some(offset);
        if is_next {
            (self.position, self.seek_wanted) = (Some(offset + 1), true);
        }
        is_next
    }

    /// The messages that are being tried, and since when.
    pub fn running(&self) -> impl Iterator<Item = (i64, Instant)> {
        self.started
            .running()
            .iter()
            .map(|(&offset, running)| (offset, running.ready_at))
    }

    /// Messages that are running, plus outputs that are not yet acknowledged.
    pub fn in_flight(&self) -> usize {
        self.started.running().len() + self.tracker.reports_due()
    }

    pub fn lowest_unacknowledged(&self) -> Option<i64> {
        self.tracker.lowest_open()
    }

    pub fn bytes_held(&self) -> usize {
        self.held.1 + self.held.0 * OVERHEAD + self.spent.1
    }

    fn is_gap(&self, offset: i64) -> bool {
        let higher_is_called = || {
            self.started
                .running()
                .range(offset + 1..)
                .any(|(_, running)| running.calling)
        };
        // Past a message that was given up, all will be repeated anyway.
        Some(offset) < self.position
            && (self.finished.is_some_and(|(end, _)| offset < end) || higher_is_called())
    }

    fn lowest_unhandled(&self) -> Option<i64> {
        self.started
            .lowest()
            .into_iter()
            .chain(self.first_queued().or(self.position))
            .min()
    }

    fn first_queued(&self) -> Option<i64> {
        self.batches.front()?.messages.front().map(M::offset)
    }

    /// Drops the queue, moves the position back to its first message, and returns its length.
    fn free_queued(&mut self) -> usize {
        self.position = self.first_queued().or(self.position);
        let before = self.held.0;
        for message in self.batches.drain(..).flat_map(|batch| batch.messages) {
            self.held = (self.held.0 - 1, self.held.1 - message.size());
        }
        (self.spent, self.full_at) = ((Vec::new(), 0), None);
        before - self.held.0
    }
}
