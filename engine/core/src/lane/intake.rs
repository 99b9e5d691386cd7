//! Which of the fetched messages a lane takes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::context::Context;
use super::entry::{Entry, State};
use super::iterator::TimeRoom;
use super::schedule::ChainKey;
use super::{Lane, OVERHEAD};
use crate::config::Ordering;
use crate::payload::{Message, Payloads};
use crate::policy::destinations::Destination;
use crate::sink::Serial;
use crate::{KeyHash, Offset, cpu_cache};

/// This much of messages that could run keeps a worker busy while the poller is. More buys no speed.
const AMPLE_INPUT: usize = 512 << 10;
/// Under partition ordering, all messages are one chain.
const WHOLE_PARTITION: KeyHash = KeyHash(0);

#[derive(Debug)]
pub enum Fetched<M> {
    Record(M),
    /// Every message below this offset has been fetched.
    End(Offset),
}

impl<M: Message> Fetched<M> {
    pub fn offset(&self) -> Offset {
        match self {
            Self::Record(message) => message.offset(),
            Self::End(offset) => *offset,
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Record(message) => message.size() + OVERHEAD,
            Self::End(_) => 0,
        }
    }
}

/// What was fetched, and is not yet in the lane.
pub(crate) struct Staged<M> {
    items: VecDeque<Fetched<M>>,
    bytes: usize,
}

impl<M: Message> Staged<M> {
    pub fn new() -> Self {
        Self {
            items: VecDeque::new(),
            bytes: 0,
        }
    }

    pub fn push(&mut self, item: Fetched<M>) {
        self.bytes += item.bytes();
        cpu_cache::claim_after(self.items.push_back_mut(item));
    }

    fn pop(&mut self) -> Option<Fetched<M>> {
        self.items
            .pop_front()
            .inspect(|item| self.bytes -= item.bytes())
    }

    pub fn first_offset(&self) -> Option<Offset> {
        self.items.front().map(Fetched::offset)
    }

    pub fn first_timestamp(&self) -> Option<i64> {
        self.items.iter().find_map(|item| match item {
            Fetched::Record(message) => Some(message.timestamp()),
            Fetched::End(_) => None,
        })?
    }

    pub fn has_records(&self) -> bool {
        self.bytes > 0
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// The log is no longer what it was, from this offset on.
pub(crate) struct Diverged(pub Offset);

impl<P: Payloads> Lane<P> {
    /// Takes messages from the front of `staged`, while there is room in bytes and in time.
    pub fn take_from(
        &mut self,
        staged: &mut Staged<P::Message>,
        cx: &mut Context<P>,
    ) -> Result<(), Diverged> {
        self.is_full = false;
        if staged.is_empty() || !self.is_open() || self.is_restoring || self.unread.has_moved() {
            return Ok(());
        }
        let moving = self.moving();
        let mut time = TimeRoom::new(
            self.iterator
                .room(moving, moving * self.unhandled.mean_size()),
        );
        let version = cx.payloads.current_version(&self.partition);
        let rules = self.settings.age;
        let mut last = None;
        while let Some(item) = staged.items.front() {
            let message = match item {
                Fetched::Record(message) if self.unread.has_diverged_at(message) => {
                    return Err(Diverged(item.offset()));
                }
                Fetched::End(end) if *end < self.unread.frontier() => return Err(Diverged(*end)),
                Fetched::Record(message) => message,
                Fetched::End(end) => {
                    self.unread.skip_to(*end);
                    self.behind_by = 0;
                    staged.pop();
                    continue;
                }
            };
            let is_wanted = self.unread.wants(message) && !self.holds_already(message.offset());
            if is_wanted {
                let mut is_early = |delay| self.delay.holds(message, delay, &mut cx.out);
                if rules.delay.is_some_and(&mut is_early) || self.keeps_out(message) {
                    break;
                }
                let takes_time = !rules.is_too_old(message, &cx.out);
                if !self.admits(message.size(), takes_time.then_some(&mut time)) {
                    self.is_full = true;
                    break;
                }
            }
            let may_be_overtaken =
                message.offset() < self.finished_end && self.unread.is_listed(message.offset());
            let is_sparse = self.unread.is_selective();
            self.unread.pass(message);
            let Some(Fetched::Record(mut message)) = staged.pop() else {
                continue;
            };
            if let Some(keyed) = &mut self.keyed {
                keyed.pass(&mut message);
            }
            if is_wanted {
                if is_sparse {
                    message.detach();
                }
                last = Some(message.offset());
                let destination = version
                    .as_ref()
                    .and_then(|version| P::destination(version, &message));
                self.add(message, destination, may_be_overtaken, cx.out.now);
            }
        }
        if let Some(entry) = last.and_then(|last| self.window.get_mut(last)) {
            entry.ends_batch = true;
        }
        Ok(())
    }

    fn holds_already(&self, offset: Offset) -> bool {
        offset < self.unread.frontier() && self.holds(offset)
    }

    /// A lane that has nothing to do takes one message, whatever it costs and however large it is.
    /// It always has time to fill a batch. `time` is `None` for a message that will not be called.
    fn admits(&self, size: usize, time: Option<&mut TimeRoom>) -> bool {
        let is_in_time = time.is_none_or(|time| time.take(size, &self.iterator))
            || self.moving() < self.least_intake();
        let fits =
            self.unhandled.count == 0 || self.bytes_held() + size + OVERHEAD <= self.credit.input;
        is_in_time && fits && !self.has_ample_input()
    }

    fn has_ample_input(&self) -> bool {
        let moving = self.moving();
        let width = if self.settings.ordering == Ordering::Partition {
            1
        } else {
            self.settings.inflight
        };
        let bytes = match self.schedule.held_up() {
            0 => self.bytes_held(),
            _ => moving * (self.unhandled.mean_size() + OVERHEAD),
        };
        let fills_batches = self.settings.batch.is_none_or(|batch| {
            moving / (2 * width) >= self.batching.size
                || moving * self.unhandled.mean_size() / (2 * width) >= batch.max_bytes
        });
        bytes >= AMPLE_INPUT && moving >= 2 * width && fills_batches
    }

    fn add(
        &mut self,
        message: P::Message,
        destination: Option<Arc<Destination>>,
        may_be_overtaken: bool,
        now: Instant,
    ) {
        self.has_destinations |= destination.is_some();
        let offset = message.offset();
        let size = message.size();
        let chain: ChainKey = match self.settings.ordering {
            Ordering::Partition => Some(WHOLE_PARTITION),
            Ordering::Key => message.key_hash(),
            Ordering::None => None,
        };
        let keyed = self.keyed.as_mut();
        let awaits_timer = keyed.is_some_and(|keyed| keyed.hold(&message));
        let entry = Entry {
            message,
            chain,
            destination,
            state: State::Waiting,
            polled_at: now,
            leading: self.moving() == 0,
            ends_batch: false,
            superseded: false,
            may_be_overtaken,
            in_sink: 0,
            serial: Serial::default(),
            charge: 0,
            version: None,
            history: None,
        };
        self.window.insert(offset, size + OVERHEAD, entry);
        if awaits_timer {
            self.await_timer(offset, now);
        } else {
            self.schedule.push(offset, chain);
        }
        self.unhandled.add(size);
        self.behind_by += 1;
    }

    /// The unhandled messages that no failing key holds up.
    pub(super) fn moving(&self) -> usize {
        match self.settings.ordering {
            Ordering::Partition => self.unhandled.count,
            _ => self.unhandled.count.saturating_sub(self.schedule.held_up()),
        }
    }

    pub fn bytes_held(&self) -> usize {
        self.unhandled.bytes + self.unhandled.count * OVERHEAD + self.spent_bytes
    }

    /// Whether it has room for as much work again as it has.
    pub fn is_hungry(&self) -> bool {
        let moving = self.moving();
        let has_time = moving < self.least_intake()
            || self.iterator.room(2 * moving, 2 * self.unhandled.bytes) >= 0.0;
        let room = self.credit.input.saturating_sub(self.bytes_held());
        let has_bytes = room >= moving * (self.unhandled.mean_size() + OVERHEAD);
        self.is_open()
            && !self.is_restoring
            && has_time
            && has_bytes
            && !self.has_ample_input()
            && !self.delay.is_waiting()
    }

    /// Notes where the log ended at the last fetch.
    pub fn see_end(&mut self, end: Offset) {
        let ahead = self
            .unread
            .position()
            .map_or(0, |position| end.since(position));
        self.behind_by = self.behind_by.max(ahead);
    }

    /// The offset to fetch from, if the position has moved by itself.
    pub fn take_seek(&mut self) -> Option<Offset> {
        let position = self.unread.take_seek()?;
        self.rewind_time(position);
        Some(position)
    }
}
