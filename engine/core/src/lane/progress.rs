//! How far a commit may go, and how a stuck key is kept from stopping the others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::context::Context;
use super::entry::{Entry, State};
use super::{Lane, OVERHEAD};
use crate::checkpoint::{Checkpoint, merge, metadata};
use crate::config::Ordering;
use crate::payload::{Message, Payloads};
use crate::{KeyHash, Offset};

/// From this length on, a failing key's messages are cheaper to describe by their key.
const LONG_CHAIN: usize = 6;
/// How much of its batches a few slow messages may keep in memory, before they are copied out.
const PINNED_SLACK: usize = 256 << 10;
/// Unused input credit adds up to this much, so that messages which await Kafka's answer are seldom copied.
const MAX_SPARE_SLACK: usize = 2 << 20;
const MEASURE_EVERY: Duration = Duration::from_millis(100);

/// How much of a commit's metadata the failing messages take.
#[derive(Default)]
pub(super) struct MetadataUse {
    /// No higher message starts, since a hand-over might be unable to say that it is finished.
    pub is_full: bool,
    measured: Option<Measurement>,
}

struct Measurement {
    at: Instant,
    /// With more messages held up than this, it may be full.
    safe_up_to: usize,
}

impl<P: Payloads> Lane<P> {
    /// Every message below this offset is finished.
    pub fn committable(&self) -> Option<Offset> {
        self.unread
            .lowest()
            .map(|unread| self.window.first().map_or(unread, |held| held.min(unread)))
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        // What has finished past an unacknowledged message is left out, unless it is committed already.
        // After a crash, the messages of a key are then repeated in order, and the newest comes last.
        let end = match self
            .first_unacknowledged()
            .filter(|_| !self.settings.is_exactly_once)
        {
            Some(first) => first.max(
                self.committed
                    .as_ref()
                    .map_or(first, |committed| committed.end),
            ),
            None => self.finished_end,
        };
        Some(self.describe(self.committable()?, end.min(self.finished_end), |_| true))
    }

    /// The lowest message that has a record which Kafka has not answered for.
    pub fn first_unacknowledged(&self) -> Option<Offset> {
        if self.writes.in_sink == 0 {
            return None;
        }
        self.window
            .iter()
            .find(|(_, entry)| entry.in_sink > 0)
            .map(|(offset, _)| offset)
    }

    /// A checkpoint from `offset` up to `end` at most, which owes what is unread and the held messages that `is_owed`.
    pub(super) fn describe(
        &self,
        offset: Offset,
        end: Offset,
        is_owed: impl Fn(&Entry<P>) -> bool,
    ) -> Checkpoint {
        let end = end.min(self.unread.frontier());
        if end <= offset {
            return Checkpoint {
                leader_epoch: self.unread.leader_epoch(),
                message_time: self.message_time_at(offset),
                ..Checkpoint::at(offset)
            };
        }
        let mut keys = self.unread.keys();
        for (key, from) in self.long_chains() {
            keys.entry(key)
                .and_modify(|known| *known = from.min(*known))
                .or_insert(from);
        }
        let has_owed_key = |offset, entry: &Entry<P>| {
            entry
                .chain
                .and_then(|key| keys.get(&key))
                .is_some_and(|&from| self.has_keys() && from <= offset)
        };
        let held = self.window.iter().take_while(|&(offset, _)| offset < end);
        let held = held.filter(|&(offset, entry)| is_owed(entry) && !has_owed_key(offset, entry));
        let owed = merge(
            held.map(|(offset, _)| offset..offset.next())
                .chain(self.unread.ranges())
                .collect(),
        );
        let mut checkpoint = Checkpoint {
            offset,
            end: Offset(i64::MAX),
            leader_epoch: self.unread.leader_epoch(),
            owed,
            owed_keys: keys.into_iter().collect(),
            message_time: self.message_time_at(offset),
        };
        checkpoint.truncate(end);
        checkpoint
    }

    fn has_keys(&self) -> bool {
        self.settings.ordering == Ordering::Key && self.settings.defers_keys
    }

    /// Each with the offset from which all of its messages are unfinished.
    fn long_chains(&self) -> BTreeMap<KeyHash, Offset> {
        let chains = self
            .has_keys()
            .then(|| self.schedule.long_chains(LONG_CHAIN));
        let mut chains = BTreeMap::from_iter(chains.into_iter().flatten());
        if chains.is_empty() {
            return chains;
        }
        // Those up to the last that may be overtaken are owed one by one.
        let mut overtaken = BTreeSet::new();
        for (offset, entry) in self.window.iter() {
            let Some((key, from)) = entry
                .chain
                .and_then(|key| Some((key, chains.get_mut(&key)?)))
            else {
                continue;
            };
            if entry.may_be_overtaken {
                overtaken.insert(key);
            } else if overtaken.remove(&key) {
                *from = offset.max(*from);
            }
        }
        chains.retain(|key, _| !overtaken.contains(key));
        chains
    }

    pub fn committed(&self) -> Option<&Checkpoint> {
        self.committed.as_ref()
    }

    pub fn set_committed(&mut self, checkpoint: Option<Checkpoint>) {
        self.committed_end = checkpoint
            .as_ref()
            .map_or(self.committed_end, |checkpoint| checkpoint.end);
        self.committed = checkpoint;
    }

    /// The checkpoint, if it says more than what Kafka has.
    pub fn uncommitted(&self) -> Option<Checkpoint> {
        self.checkpoint()
            .filter(|checkpoint| Some(checkpoint) != self.committed.as_ref())
    }

    /// Whether sync marking holds the next message until a commit is confirmed.
    pub fn awaits_commit(&self) -> bool {
        let committed = self.committed.as_ref().map(|committed| committed.offset);
        let has_handled = self.handled_end > Offset(0);
        self.settings.sync_marking
            && has_handled
            && (self.writes.in_sink > 0 || committed < self.committable())
    }

    pub(super) fn free_memory(&mut self) {
        let spare = self.credit.input.saturating_sub(self.bytes_held());
        let slack = PINNED_SLACK + spare.min(MAX_SPARE_SLACK);
        self.window.compact(slack, |entry| entry.message.detach());
        if !self.has_keys() {
            return;
        }
        self.resume_recovered_keys();
        // A slow key's call under way is held up too, and cannot be dropped.
        let staying = self.failing.len() + self.runs.iter().filter(|run| run.is_slow).count();
        let behind = self.schedule.held_up().saturating_sub(staying);
        let room = self.deferral_threshold() / (self.unhandled.mean_size() + OVERHEAD);
        if behind > room {
            self.defer_keys(room / 2);
        }
    }

    fn resume_recovered_keys(&mut self) {
        let moving = self
            .unread
            .deferred_keys()
            .filter(|&key| !self.schedule.is_failing(key) && !self.schedule.has_parked(key));
        for key in Vec::from_iter(moving) {
            // A try that has succeeded may still have its output refused.
            let has_key = |&offset: &Offset| {
                self.window
                    .get(offset)
                    .is_some_and(|entry| entry.chain == Some(key))
            };
            // But it may get no answer before the key's other messages are handled.
            if self.writes.has_outgrown_metadata || !self.failing.iter().any(has_key) {
                self.unread.resume(key);
            }
        }
    }

    /// Half of the room that the failing messages themselves leave.
    fn deferral_threshold(&self) -> usize {
        let failing = self.failing.len() * (self.unhandled.mean_size() + OVERHEAD);
        self.credit.input.saturating_sub(failing) / 2
    }

    /// Drops the messages that wait behind a failing one. They stay in the log until their key recovers.
    /// Slow keys keep `for_slow` messages between them, and each reads on when it has handled its own.
    fn defer_keys(&mut self, for_slow: usize) {
        let mut tails: BTreeMap<KeyHash, Vec<Offset>> = BTreeMap::new();
        for (offset, entry) in self.window.iter() {
            let Some(key) = entry.chain.filter(|&key| self.schedule.is_passed(key)) else {
                continue;
            };
            if entry.state == State::Waiting
                && entry.history.is_none()
                && entry.in_sink == 0
                && !entry.may_be_overtaken
            {
                tails.entry(key).or_default().push(offset);
            } else {
                // This one must stay, and would overtake any before it that had to be read again.
                tails.remove(&key);
            }
        }
        let is_slow = |key: &KeyHash| !self.schedule.is_failing(*key);
        let kept = for_slow / tails.keys().filter(|key| is_slow(key)).count().max(1);
        tails.retain(|key, tail| {
            if is_slow(key) {
                tail.drain(..kept.clamp(1, tail.len()));
            }
            !tail.is_empty()
        });
        let mut dropped = Vec::from_iter(tails.values().flatten().copied());
        dropped.sort();
        tails.values().for_each(|tail| self.mark_time(tail[0]));
        self.drop_waiting(&dropped);
        for (key, tail) in tails {
            self.unread.defer(key, tail[0]);
        }
    }

    pub(super) fn measure_metadata(&mut self, cx: &mut Context<P>) {
        let held_up = self.schedule.held_up() + self.unread.deferred_keys().len();
        // The rest is for the messages that are under way, and may yet fail.
        let allowed = cx.metadata_limit * 3 / 4;
        if self.settings.ordering == Ordering::Partition
            || held_up * metadata::MAX_ENTRY_LENGTH <= allowed
        {
            self.metadata_use = MetadataUse::default();
            return;
        }
        if let Some(last) = &self.metadata_use.measured {
            let has_grown = held_up > last.safe_up_to && !self.metadata_use.is_full;
            let may_have_shrunk =
                self.metadata_use.is_full && cx.out.is_due(last.at + MEASURE_EVERY);
            if !has_grown && !may_have_shrunk && cx.out.now < last.at + MEASURE_EVERY {
                return;
            }
        }
        let is_held_up = |entry: &Entry<P>| match entry.chain {
            Some(key) => self.schedule.is_passed(key),
            None => matches!(entry.state, State::Failing | State::Stalled(_)),
        };
        let length = self
            .committable()
            .map(|offset| self.describe(offset, self.started_end(), is_held_up))
            .map_or(0, |checkpoint| metadata::length(&checkpoint));
        let headroom = allowed.saturating_sub(length) / metadata::MAX_ENTRY_LENGTH;
        self.metadata_use = MetadataUse {
            is_full: length > allowed,
            measured: Some(Measurement {
                at: cx.out.now,
                safe_up_to: held_up + headroom.max(16),
            }),
        };
        if self.metadata_use.is_full {
            cx.out.wake_at(cx.out.now + MEASURE_EVERY);
        }
    }
}
