//! The runners' side of a lane.

use std::time::{Duration, Instant};

use super::{Lane, Message, OVERHEAD, Ordering, Pace, WINDOW};
use crate::cost::Cost;
use crate::started::Running;

/// With this many messages waiting for another try, no new one starts.
const MAX_FAILING: usize = 1000;
/// A lane is behind with this many messages ahead of it, or taken without meeting the end of the log.
const BEHIND: usize = 10_000;
/// With less room for outputs, a lane would stand still while they wait for their batch.
const BULK_CREDIT: usize = 1 << 20;

/// What to do next.
#[derive(Debug)]
pub enum Next<M> {
    /// Handle this message, then call [`Lane::finish`] or [`Lane::abandon`].
    Run(M, Start),
    /// Nothing can start until a message ends or fails, or the poller brings something.
    Wait,
    /// The budget would be overrun, so `freed` messages were dropped and will be fetched again.
    Stopped { freed: usize },
    /// An output was refused, so the lane went back to `offset`.
    Rewound { offset: i64, freed: usize },
    /// The lane was closed and has nothing left under way.
    Closed,
}

#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// Deliver each output alone, after earlier ones, and wait for the answer. A refusal hits a
    /// whole batch, though only one record may be to blame; and a new route could overtake an old one.
    pub careful: bool,
    pub route_epoch: u64,
}

/// Whether a message that has started may be tried now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    Go,
    /// The lane is paused.
    Wait,
    Abandon,
    /// An operator has given up on it.
    Skip,
}

impl<M: Message> Lane<M> {
    pub fn next(&mut self, now: Instant) -> Next<M> {
        let running = self.started.running().len();
        if self.tracker.has_refusal() {
            return (running == 0)
                .then(|| self.rewind())
                .flatten()
                .unwrap_or(Next::Wait);
        }
        if self.is_drained() {
            return Next::Closed;
        }
        // Messages that wait out a pause must not keep the gaps from their turn.
        let has_place = running - self.started.failing() < self.settings.inflight || self.paused;
        if !has_place || self.awaits_commit() || !self.tracker.has_room(self.credit.output) {
            return Next::Wait;
        }
        // Each pace has its own producer, so a change waits until no output can be overtaken.
        if running == 0 && self.pace != self.best_pace() {
            if self.tracker.reports_due() > 0 {
                return Next::Wait;
            }
            (self.pace, self.route_epoch) = (self.best_pace(), self.route_epoch + 1);
        }
        if let Some((offset, message)) = self.started.start_ready(now, self.route_epoch) {
            return self.run(offset, message);
        }
        loop {
            if let Some(next) = self.take_queued(now) {
                return next;
            }
        }
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    fn best_pace(&self) -> Pace {
        let can_wait = !(self.settings.sync_marking || self.settings.fixed_pace)
            && self.credit.output >= BULK_CREDIT;
        if can_wait && self.behind_by >= BEHIND {
            Pace::Bulk
        } else {
            Pace::Prompt
        }
    }

    /// `None` if the first queued message was parked behind its key.
    fn take_queued(&mut self, now: Instant) -> Option<Next<M>> {
        let Some(Some((size, batch))) = self
            .batches
            .front_mut()
            .map(|batch| Some((batch.messages.front()?.size(), batch)))
        else {
            return Some(Next::Wait);
        };
        if !batch.leading && !self.iterator.fits(size, batch.polled_at, now) {
            self.seek_wanted = true;
            return Some(Next::Stopped {
                freed: self.free_queued(),
            });
        }
        let (ordering, started) = (self.settings.ordering, &mut self.started);
        let is_far = |(_, lowest): (_, &Running)| self.serial - lowest.serial >= WINDOW;
        if started.running().first_key_value().is_some_and(is_far)
            || started.failing() >= MAX_FAILING
            || (ordering == Ordering::Key
                && started.has_chain_over(self.iterator.longest_chain(size, self.settings.stop)))
        {
            return Some(Next::Wait);
        }

        let (message, polled_at) = (batch.messages.pop_front()?, batch.polled_at);
        batch.leading = false;
        let is_alone = ordering == Ordering::Partition;
        let entry = Running {
            size,
            key: (ordering == Ordering::Key)
                .then(|| message.key_hash())
                .flatten(),
            serial: self.serial,
            ends_batch: self
                .batches
                .pop_front_if(|batch| batch.messages.is_empty())
                .is_some(),
            ready_at: if is_alone {
                self.finished.map_or(polled_at, |(_, at)| at.max(polled_at))
            } else {
                now
            },
            in_calls: Duration::ZERO,
            route_epoch: self.route_epoch,
            // This spares the usual message a `begin`.
            calling: is_alone,
            failing: false,
            hopeless: false,
            skipped: false,
        };
        self.serial += 1;
        let offset = message.offset();
        self.started
            .add(offset, message, entry)
            .map(|message| self.run(offset, message))
    }

    fn run(&self, offset: i64, message: M) -> Next<M> {
        let old_route_in_use = self
            .tracker
            .lowest_open()
            .is_some_and(|lowest| Some(lowest) <= self.rerouted_through);
        let is_probe = self
            .probing
            .as_ref()
            .is_some_and(|probing| offset <= *probing.end());
        let careful = Some(offset) <= self.careful_through || is_probe || old_route_in_use;
        Next::Run(
            message,
            Start {
                careful,
                route_epoch: self.route_epoch,
            },
        )
    }

    fn rewind(&mut self) -> Option<Next<M>> {
        let refusal = self.tracker.take_refused()?;
        let (first, last) = refusal.offsets.into_inner();
        let offset = self.lowest_unhandled().unwrap_or(i64::MAX).min(first);
        let freed = self.go_back(offset);
        self.careful_through = self.careful_through.max(refusal.last_suspect);
        let unfinished = self
            .probing
            .take()
            .filter(|probing| *probing.start() >= offset);
        self.probing = Some(unfinished.map_or(first..=last, |old| {
            first.min(*old.start())..=last.max(*old.end())
        }));
        self.finished = None;
        Some(Next::Rewound { offset, freed })
    }

    fn go_back(&mut self, offset: i64) -> usize {
        let (count, bytes) = self.started.free_parked(offset);
        self.held = (self.held.0 - count, self.held.1 - bytes);
        let freed = count + self.free_queued();
        (self.position, self.seek_wanted) = (self.position.min(Some(offset)), true);
        freed
    }

    pub fn clearance(&self, offset: i64) -> Clearance {
        let Some(running) = self.started.running().get(&offset) else {
            return Clearance::Abandon;
        };
        let closing = self.closing;
        let is_worth_finishing =
            || self.is_gap(offset) && !running.hopeless && !(running.failing && self.paused);
        match () {
            () if self.tracker.has_refusal() => Clearance::Abandon,
            () if running.skipped => Clearance::Skip,
            () if !(closing || self.paused) || is_worth_finishing() => Clearance::Go,
            () if closing => Clearance::Abandon,
            () => Clearance::Wait,
        }
    }

    /// Asks for clearance just before a try. Under partition ordering, `next` has given the first.
    pub fn begin(&mut self, offset: i64) -> Clearance {
        let clearance = self.clearance(offset);
        self.started
            .get_mut(offset)
            .into_iter()
            .for_each(|running| running.calling = clearance == Clearance::Go);
        clearance
    }

    /// Learns from one try, and returns the seconds that were predicted for it.
    pub fn observe(&mut self, offset: i64, cost: Cost) -> Option<f64> {
        let running = self.started.get_mut(offset)?;
        running.in_calls += cost.time();
        self.iterator.observe_call(running.size, cost)
    }

    /// The message must wait for another try. Where the ordering allows, others take its place.
    /// A hand-over waits for it unless it is `hopeless`.
    pub fn failed(&mut self, offset: i64, hopeless: bool) {
        self.started
            .get_mut(offset)
            .into_iter()
            .for_each(|running| (running.calling, running.hopeless) = (false, hopeless));
        if self.settings.ordering != Ordering::Partition {
            self.started.mark_failing(offset);
        }
    }

    pub fn handler_changed(&mut self) {
        self.iterator.handler_changed();
    }

    pub fn route_epoch(&self) -> u64 {
        self.route_epoch
    }

    /// Outputs may take another way to Kafka from here on.
    pub fn reroute(&mut self) {
        self.route_epoch += 1;
        self.rerouted_through = self.rerouted_through.max(self.tracker.highest_open());
    }

    /// `None` while outputs of lower offsets are under way, then whether Kafka has refused none.
    pub fn acknowledged_below(&self, offset: i64) -> Option<bool> {
        let refused = self.tracker.has_refusal();
        (refused
            || self
                .tracker
                .lowest_open()
                .is_none_or(|lowest| lowest >= offset))
        .then_some(!refused)
    }

    /// Announces a message's outputs. Send them before [`Lane::finish`], which lets the next of its
    /// key start. Returns false if they must not be sent, because the lane is about to rewind.
    pub fn sending(&mut self, offset: i64, outputs: usize, bytes: usize) -> bool {
        if self.tracker.has_refusal() {
            return false;
        }
        self.tracker.sent(offset, outputs, bytes);
        if self
            .started
            .running()
            .get(&offset)
            .is_some_and(|running| running.route_epoch != self.route_epoch)
        {
            self.rerouted_through = self.rerouted_through.max(Some(offset));
        }
        true
    }

    /// Ends a message, which is done once the outputs that it announced are acknowledged.
    pub fn finish(&mut self, message: M, now: Instant) {
        let (offset, width) = (
            message.offset(),
            self.started.running().len() - self.started.failing(),
        );
        let Some(running) = self.end(offset) else {
            return;
        };
        self.probing.take_if(|probing| *probing.start() == offset);
        self.finished = Some((
            self.finished
                .map_or(offset + 1, |(end, _)| end.max(offset + 1)),
            now,
        ));
        if !running.failing {
            let elapsed = now.saturating_duration_since(running.ready_at);
            self.iterator
                .observe_end(elapsed.saturating_sub(running.in_calls), width);
        }
        if running.ends_batch || self.closing || self.held.0 == self.started.blocked() {
            self.spent = (Vec::new(), 0);
        } else if !self.settings.clean_after_yielding {
            self.spent.0.push(message);
            self.spent.1 += running.size + OVERHEAD;
        }
    }

    /// Gives a message up unfinished, with all that waits above it.
    pub fn abandon(&mut self, offset: i64) {
        self.go_back(offset);
        self.end(offset);
    }

    fn end(&mut self, offset: i64) -> Option<Running> {
        let running = self.started.remove(offset)?;
        self.held = (self.held.0 - 1, self.held.1 - running.size);
        Some(running)
    }
}
