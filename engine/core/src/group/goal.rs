//! How far a group is from the offsets that `--until-end` waits for, on whichever node their partitions are.

use std::collections::BTreeMap;

use crate::{Offset, TopicPartition};

/// Counted in offsets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub total: u64,
    pub unhandled: u64,
    pub uncommitted: u64,
}

#[derive(Debug)]
struct Stretch {
    start: Offset,
    handled: Offset,
    committed: Offset,
    end: Offset,
    /// A commit from before the topic was truncated or recreated. It proves nothing.
    stale: Option<Offset>,
}

#[derive(Debug, Default)]
pub struct Goal(BTreeMap<TopicPartition, Stretch>);

impl Goal {
    /// `is_of_this_topic` is false for a commit of an earlier topic of the same name.
    pub fn add(
        &mut self,
        partition: TopicPartition,
        log: std::ops::Range<Offset>,
        committed: Option<Offset>,
        is_of_this_topic: bool,
    ) {
        let stale = committed.filter(|&offset| offset > log.end || !is_of_this_topic);
        let resume = committed.filter(|_| stale.is_none());
        let start = resume
            .map_or(log.start, |resume| resume.max(log.start))
            .min(log.end);
        self.0.insert(
            partition,
            Stretch {
                start,
                handled: start,
                committed: start,
                end: log.end,
                stale,
            },
        );
    }

    pub(super) fn advance(
        &mut self,
        partition: &TopicPartition,
        handled: Option<Offset>,
        committed: Option<Offset>,
    ) {
        let Some(stretch) = self.0.get_mut(partition) else {
            return;
        };
        let stale = stretch.stale;
        let trusted =
            |offset: Option<Offset>| offset.filter(|_| offset != stale).unwrap_or_default();
        stretch.committed = trusted(committed).clamp(stretch.committed, stretch.end);
        stretch.handled = trusted(handled)
            .max(stretch.committed)
            .clamp(stretch.handled, stretch.end);
    }

    /// Whether a partition has reached its end, and lacks only the commit.
    pub(super) fn awaits_commit(&self) -> bool {
        self.0
            .values()
            .any(|stretch| stretch.handled == stretch.end && stretch.committed < stretch.end)
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &TopicPartition> {
        self.0
            .iter()
            .filter(|(_, stretch)| stretch.committed < stretch.end)
            .map(|(partition, _)| partition)
    }

    pub fn progress(&self) -> Progress {
        let left = |from: fn(&Stretch) -> Offset| {
            self.0
                .values()
                .map(|stretch| stretch.end.since(from(stretch)))
                .sum()
        };
        Progress {
            total: left(|stretch| stretch.start),
            unhandled: left(|stretch| stretch.handled),
            uncommitted: left(|stretch| stretch.committed),
        }
    }
}
