//! Where a group starts, and how far it is from the end.

use std::collections::BTreeMap;

use super::status::Progress;
use crate::config::{StartFrom, Subscription};
use crate::kafka::{Edge, Error, ErrorKind, Offsets, Queries, TopicPartition};

pub struct Start {
    /// Topics that are named in the config, but do not exist.
    pub missing: Vec<String>,
    pub partitions: usize,
    pub goal: Goal,
}

/// Commits the starting offsets of a new group. From then on a partition without an offset can
/// only be one that was added later, and so starts at the earliest.
pub fn prepare_group(
    queries: &Queries,
    config: &Subscription,
    start_from: StartFrom,
    until_end: bool,
) -> Result<Start, Error> {
    let (partitions, missing) = queries.partitions_of(&config.topics)?;
    let mut committed = queries.committed(&partitions)?;
    if committed.is_empty() && !partitions.is_empty() {
        let edge = if start_from == StartFrom::Earliest {
            Edge::Earliest
        } else {
            Edge::Latest
        };
        let mut start = queries.offsets(&partitions, edge)?;
        if let StartFrom::Time(time) = start_from {
            start.extend(queries.offsets(&partitions, Edge::Time(time))?);
        }
        committed = match queries.commit(&start, "") {
            // Another node has got there first.
            Err(error) if error.kind == ErrorKind::NotAMember => queries.committed(&partitions)?,
            result => result.map(|()| start)?,
        };
    }

    let mut goal = Goal::default();
    if until_end {
        let (earliest, ends) = (
            queries.offsets(&partitions, Edge::Earliest)?,
            queries.offsets(&partitions, Edge::Latest)?,
        );
        for (partition, end) in ends {
            let stale = committed
                .get(&partition)
                .copied()
                .filter(|&offset| offset > end);
            let resume = committed.get(&partition).filter(|_| stale.is_none());
            let start = resume
                .max(earliest.get(&partition))
                .map_or(0, |&start| start)
                .min(end);
            goal.0.insert(
                partition,
                Stretch {
                    start,
                    handled: start,
                    committed: start,
                    end,
                    stale,
                },
            );
        }
    }
    Ok(Start {
        missing,
        partitions: partitions.len(),
        goal,
    })
}

struct Stretch {
    start: i64,
    handled: i64,
    committed: i64,
    end: i64,
    /// A commit past the end, from before the topic was truncated or made anew. It proves nothing.
    stale: Option<i64>,
}

/// The offsets that `--until-end` waits for, on whichever node their partitions are.
#[derive(Default)]
pub struct Goal(BTreeMap<TopicPartition, Stretch>);

impl Goal {
    pub fn advance(
        &mut self,
        partition: &TopicPartition,
        handled: Option<i64>,
        committed: Option<i64>,
    ) {
        if let Some(stretch) = self.0.get_mut(partition) {
            let [handled, committed] =
                [handled, committed].map(|offset| offset.filter(|_| offset != stretch.stale));
            stretch.committed = committed.unwrap_or(0).clamp(stretch.committed, stretch.end);
            stretch.handled = handled
                .unwrap_or(0)
                .max(stretch.committed)
                .clamp(stretch.handled, stretch.end);
        }
    }

    pub fn advance_all(&mut self, committed: &Offsets) {
        committed
            .iter()
            .for_each(|(partition, &offset)| self.advance(partition, None, Some(offset)));
    }

    /// Whether a partition has reached its end, and lacks only the commit.
    pub fn awaits_commit(&self) -> bool {
        self.0
            .values()
            .any(|stretch| stretch.handled == stretch.end && stretch.committed < stretch.end)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &TopicPartition> {
        self.0
            .iter()
            .filter(|(_, stretch)| stretch.committed < stretch.end)
            .map(|(partition, _)| partition)
    }

    pub fn progress(&self) -> Progress {
        let left = |from: fn(&Stretch) -> i64| {
            self.0
                .values()
                .map(|stretch| stretch.end.abs_diff(from(stretch)))
                .sum()
        };
        Progress {
            total: left(|s| s.start),
            unhandled: left(|s| s.handled),
            uncommitted: left(|s| s.committed),
        }
    }
}
