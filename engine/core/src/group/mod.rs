//! A subscription's part in its consumer group: joining, assignment, hand-over, readiness and commits.

mod commit;
mod goal;
mod membership;
mod queries;
mod rebalance;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use commit::Commits;
pub use goal::{Goal, Progress};
pub use queries::{CommittedOffsets, Start, Survey};
pub use rebalance::Deadline;

use crate::action::{Action, TopicNames};
use crate::cluster::pauses::Pauses;
use crate::config::Config;
use crate::lane::Lanes;
use crate::partition::{Partition, share_prefetch};
use crate::payload::Payloads;
use crate::{TopicId, TopicPartition};
use commit::CommitTimer;
use membership::Lapses;
use queries::Poll;
use rebalance::Rebalance;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Connecting, or waiting to be let into the group.
    Joining,
    Running,
    /// A member of the group, but the brokers did not answer the last question.
    Disconnected,
    Stopping,
}

/// What operators have said about working at all.
#[derive(Clone, Debug, Default)]
pub struct Holds {
    pub pauses: Pauses,
    pub quiet: bool,
    /// The time by which pauses end, in milliseconds since the Unix epoch.
    pub clock: i64,
}

pub(crate) struct Group<P: Payloads> {
    config: Config,
    pub partitions: BTreeMap<TopicPartition, Partition<P>>,
    /// How many there are on all nodes together. It is kept up to date only for a `rate_limit`.
    pub all_partitions: usize,
    /// Named in the config, but not there when the brokers were last asked.
    pub missing_topics: Vec<String>,
    phase: Phase,
    /// The group has moved on without this member.
    pub is_lost: bool,
    lapses: Lapses,
    subscription: TopicNames,
    subscribed_at: Option<Instant>,
    rebalances: VecDeque<Rebalance>,
    commits: CommitTimer,
    holds: Holds,
    pub goal: Option<Goal>,

    /// `None` once the consumer has subscribed.
    starting: Option<Poll>,
    /// Only with a pattern, once the consumer has subscribed.
    discovery: Option<Poll>,
    survey: Poll,
    topic_check: Poll,
    topic_check_began: Instant,
    /// The topics that the clients have used, with the id that each had then, if Kafka told.
    topics: BTreeMap<Arc<str>, Option<TopicId>>,

    pub stop: Option<Deadline>,
    /// The stop has cancelled a call, or given up on a commit.
    was_forced: bool,
}

impl<P: Payloads> Group<P> {
    pub fn new(config: Config, goal: Option<Goal>, now: Instant) -> Self {
        Self {
            config,
            partitions: BTreeMap::new(),
            all_partitions: 0,
            missing_topics: Vec::new(),
            phase: Phase::Joining,
            is_lost: false,
            lapses: Lapses::default(),
            subscription: TopicNames::new(),
            subscribed_at: None,
            rebalances: VecDeque::new(),
            commits: CommitTimer::new(now + config.commit_interval, now),
            holds: Holds::default(),
            goal,
            starting: Some(Poll::new(now)),
            discovery: None,
            survey: Poll::new(now),
            topic_check: Poll::new(now + queries::CHECK_TOPICS_EVERY),
            topic_check_began: now,
            topics: BTreeMap::new(),
            stop: None,
            was_forced: false,
        }
    }

    pub fn set_holds(&mut self, holds: Holds, lanes: &mut Lanes<P>) {
        self.holds = holds;
        self.follow_pauses(lanes);
    }

    fn follow_pauses(&mut self, lanes: &mut Lanes<P>) {
        let Holds {
            pauses,
            quiet,
            clock,
        } = &self.holds;
        for (id, partition) in &mut self.partitions {
            let paused = pauses.until(&id.topic, id.partition.0, *clock).is_some();
            partition.set_paused(paused, *quiet, lanes);
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.holds.quiet
    }

    /// Decides which lanes may work, and gives them messages.
    pub fn prepare_lanes(&mut self, is_redriving: bool, lanes: &mut Lanes<P>) {
        self.partitions
            .values_mut()
            .for_each(|partition| partition.follow_commands(lanes));
        self.rebalance(lanes);
        if let Some(deadline) = self.stop {
            self.leave(deadline, is_redriving, lanes);
        }
        lanes.divide_buffer();
        self.partitions
            .values_mut()
            .for_each(|partition| partition.feed(lanes));
    }

    /// Tells the consumer what follows from the lanes' work: where to fetch.
    pub fn steer_consumer(&mut self, prefetch_budget: usize, lanes: &mut Lanes<P>) {
        for partition in self.partitions.values_mut() {
            partition.follow_lane(lanes);
            if let Some(goal) = &mut self.goal {
                let lane = lanes.get(partition.generation);
                goal.advance(
                    &partition.id,
                    lane.committable(),
                    lane.committed().map(|committed| committed.offset),
                );
            }
        }
        share_prefetch(self.partitions.values_mut(), prefetch_budget, lanes);
        let out = &mut lanes.cx.out;
        let seek = |partition: &mut Partition<P>| {
            partition
                .take_seek(out)
                .map(|position| (partition.id.clone(), position))
        };
        let seeks = Vec::from_iter(self.partitions.values_mut().filter_map(seek));
        if !seeks.is_empty() {
            out.push(Action::Seek(seeks));
        }
        // An earlier producer's open transaction would keep the group's offsets from being read.
        if self.starting.is_none() || !lanes.cx.sink.awaits_producer() {
            self.ask_if_due(out);
        }
    }

    pub fn phase(&self) -> Phase {
        if self.stop.is_some() {
            Phase::Stopping
        } else {
            self.phase
        }
    }

    /// What it is busy with, in words.
    pub fn activity(&self) -> &'static str {
        match (self.phase(), self.rebalances.front()) {
            (Phase::Stopping, _) => "stopping",
            (_, Some(Rebalance::Assign { .. })) => "reading the offsets of new partitions",
            (_, Some(Rebalance::Revoke { .. })) => "handing partitions over",
            (Phase::Joining, _) => "joining its group",
            (Phase::Disconnected, _) => "waiting for the brokers",
            _ if self.commits.is_under_way() => "polling, with a commit under way",
            _ => "polling",
        }
    }
}
