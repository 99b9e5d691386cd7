//! Which messages of a partition are finished. It is what a commit stores.

pub mod metadata;

use std::ops::Range;

use crate::{KeyHash, Offset};

/// Every message below `offset` is finished. So is every one from there up to `end` that neither
/// `owed` nor `owed_keys` names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub offset: Offset,
    pub end: Offset,
    /// The highest among the messages below `end`. A message there with a higher one was written
    /// after a truncation, and is not the one that was finished.
    pub leader_epoch: Option<i32>,
    /// In order, and apart from each other.
    pub owed: Vec<Range<Offset>>,
    /// All messages of these keys are unfinished, from the offset given. However many pile up
    /// behind a stuck key, they take one entry.
    pub owed_keys: Vec<(KeyHash, Offset)>,
    /// The message time at `offset`. Only a checkpoint that belongs with the stores' changelogs has one.
    pub message_time: Option<i64>,
}

impl Checkpoint {
    /// Nothing is finished from `offset` on.
    pub fn at(offset: Offset) -> Self {
        Self {
            offset,
            end: offset,
            ..Self::default()
        }
    }

    /// The same state, with nothing finished from `offset` on.
    pub fn moved_to(&self, offset: Offset) -> Self {
        Self {
            message_time: self.message_time,
            ..Self::at(offset)
        }
    }

    pub fn is_finished(&self, offset: Offset, key: Option<KeyHash>) -> bool {
        let after = self.owed.partition_point(|range| range.end <= offset);
        let is_listed = self
            .owed
            .get(after)
            .is_some_and(|range| range.start <= offset);
        let has_owed_key = self
            .owed_keys
            .iter()
            .any(|&(owed, from)| Some(owed) == key && from <= offset);
        offset < self.offset || (offset < self.end && !is_listed && !has_owed_key)
    }

    /// The same for a record that was just read, in a checkpoint without keys.
    pub fn has_finished(&self, offset: Offset, leader_epoch: Option<i32>) -> bool {
        let is_rewritten = offset >= self.offset
            && self.leader_epoch.is_some()
            && leader_epoch > self.leader_epoch;
        self.is_finished(offset, None) && !is_rewritten
    }

    /// The message at `offset` is finished too, and none between the present end and it.
    pub(crate) fn append(&mut self, offset: Offset) {
        if self.end < offset {
            self.owed.push(self.end..offset);
        }
        self.end = offset.next();
    }

    /// Forgets that anything is finished from `end` on.
    pub fn truncate(&mut self, end: Offset) {
        if end <= self.offset {
            *self = self.moved_to(end);
        } else if end < self.end {
            self.end = end;
            self.owed.retain_mut(|range| {
                range.end = range.end.min(end);
                range.start < end
            });
            self.owed_keys.retain(|&(_, from)| from < end);
        }
    }
}

/// Sorts ranges, and joins those that touch.
pub fn merge(mut ranges: Vec<Range<Offset>>) -> Vec<Range<Offset>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}
