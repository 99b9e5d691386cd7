//! The unfinished messages that a lane does not hold, and so has to read from the log.
//!
//! Usually that is all from the position on. But a lane can start from a checkpoint, and it can
//! drop messages that it held. It then reads past finished messages to get at the others.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::checkpoint::{Checkpoint, merge};
use crate::payload::Message;
use crate::{KeyHash, Offset};

#[derive(Debug, Default)]
pub(super) struct Unread {
    /// The next offset to read. `None` until a lane without a commit has seen where the log starts.
    position: Option<Offset>,
    /// Everything from here on is unread.
    frontier: Offset,
    /// The highest among the messages below the frontier.
    leader_epoch: Option<i32>,
    /// Unread offsets between the position and the frontier, in order.
    ranges: VecDeque<Range<Offset>>,
    /// Stuck keys whose messages are left in the log, from the offset given.
    deferred: BTreeMap<KeyHash, Offset>,
    /// Keys that were deferred, and whose messages are now being picked up as the position passes them.
    resumed: BTreeMap<KeyHash, Offset>,
    /// The position has moved, and the consumer does not know yet.
    seek_wanted: bool,
}

impl Unread {
    pub fn new(checkpoint: Option<&Checkpoint>) -> Self {
        let Some(checkpoint) = checkpoint else {
            return Self::default();
        };
        Self {
            position: Some(checkpoint.offset),
            frontier: checkpoint.end,
            leader_epoch: checkpoint.leader_epoch,
            ranges: checkpoint.owed.iter().cloned().collect(),
            resumed: checkpoint.owed_keys.iter().copied().collect(),
            ..Self::default()
        }
    }

    pub fn position(&self) -> Option<Offset> {
        self.position
    }

    pub fn frontier(&self) -> Offset {
        self.frontier
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        self.leader_epoch
    }

    /// The offset that no commit may pass. That includes finished messages that were not read
    /// again yet, since only reading shows that they are still the same.
    pub fn lowest(&self) -> Option<Offset> {
        self.deferred.values().copied().chain(self.position).min()
    }

    /// Whether some of the messages to come may be passed over.
    pub fn is_selective(&self) -> bool {
        !self.deferred.is_empty()
            || self
                .position
                .is_some_and(|position| position < self.frontier)
    }

    /// Whether the log no longer holds, at this message's offset, what was read there before.
    pub fn has_diverged_at(&self, message: &impl Message) -> bool {
        message.offset() < self.frontier
            && self.leader_epoch.is_some()
            && message.leader_epoch() > self.leader_epoch
    }

    /// Whether the next message of the log is one to take.
    pub fn wants(&mut self, message: &impl Message) -> bool {
        let offset = message.offset();
        self.skip_to(offset);
        if !self.is_selective() {
            return true;
        }
        let key = message.key_hash();
        let is_in = |keys: &BTreeMap<KeyHash, Offset>| {
            key.and_then(|key| keys.get(&key))
                .is_some_and(|&from| from <= offset)
        };

        !is_in(&self.deferred)
            && (offset >= self.frontier || self.is_listed(offset) || is_in(&self.resumed))
    }

    /// Whether the message at the position is owed by its offset, rather than by its key.
    pub fn is_listed(&self, offset: Offset) -> bool {
        self.ranges
            .front()
            .is_some_and(|range| range.start <= offset)
    }

    /// The message was taken, or passed over.
    pub fn pass(&mut self, message: &impl Message) {
        self.leader_epoch = self.leader_epoch.max(message.leader_epoch());
        self.skip_to(message.offset().next());
    }

    /// The log has no message between the position and `offset`.
    pub fn skip_to(&mut self, offset: Offset) {
        self.position = Some(offset);
        while self
            .ranges
            .pop_front_if(|range| range.end <= offset)
            .is_some()
        {}
        if let Some(range) = self.ranges.front_mut() {
            range.start = range.start.max(offset);
        }
        if offset >= self.frontier {
            self.frontier = offset;
            if !self.resumed.is_empty() {
                self.resumed.clear();
            }
        }
    }

    /// Gives up on the message at the position, without reading it.
    pub fn skip_next(&mut self) {
        if let Some(position) = self.position {
            if position >= self.frontier {
                // That message's may be higher.
                self.leader_epoch = None;
            }
            self.skip_to(position.next());
            self.seek_wanted = true;
        }
    }

    /// These messages were dropped, and must be read again.
    pub fn put_back(&mut self, offsets: &[Offset]) {
        let singles = offsets.iter().map(|&offset| offset..offset.next());
        self.ranges = merge(singles.chain(self.ranges.drain(..)).collect()).into();
        if let Some(first) = self.ranges.front() {
            self.go_back(first.start);
        }
    }

    /// Leaves this key's messages in the log, from `from` on.
    pub fn defer(&mut self, key: KeyHash, from: Offset) {
        self.resumed.remove(&key);
        let known = self.deferred.entry(key).or_insert(from);
        *known = from.min(*known);
    }

    pub fn resume(&mut self, key: KeyHash) {
        if let Some(from) = self.deferred.remove(&key) {
            self.go_back(from);
            self.resumed.insert(key, from);
        }
    }

    pub fn is_deferred(&self, key: KeyHash) -> bool {
        self.deferred.contains_key(&key)
    }

    pub fn deferred_keys(&self) -> impl ExactSizeIterator<Item = KeyHash> {
        self.deferred.keys().copied()
    }

    fn go_back(&mut self, offset: Offset) {
        let Some(position) = self.position.filter(|&position| offset < position) else {
            return;
        };
        // What was picked up so far must not be picked up again.
        for from in self.resumed.values_mut() {
            *from = position.max(*from);
        }
        self.position = Some(offset);
        self.seek_wanted = true;
    }

    pub fn has_moved(&self) -> bool {
        self.seek_wanted
    }

    pub fn take_seek(&mut self) -> Option<Offset> {
        let wanted = std::mem::take(&mut self.seek_wanted);
        self.position.filter(|_| wanted)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<Offset>> {
        self.ranges.iter().cloned()
    }

    /// Each key that has unread messages below the frontier, with the offset that they start from.
    pub fn keys(&self) -> BTreeMap<KeyHash, Offset> {
        let position = self.position.unwrap_or_default();
        let resumed = self
            .resumed
            .iter()
            .map(|(&key, &from)| (key, from.max(position)));
        resumed.chain(self.deferred.clone()).collect()
    }
}
