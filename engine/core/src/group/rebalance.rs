//! Taking partitions, handing them over, and leaving the group.

use std::time::{Duration, Instant};

use super::queries::{CommittedOffsets, Poll};
use super::{Group, Phase};
use crate::action::notice::Notice;
use crate::action::{Action, Ending, Position, Query};
use crate::lane::Lanes;
use crate::partition::Partition;
use crate::payload::Payloads;
use crate::{ClientError, TopicPartition};

/// A member that leaves in the middle of its first join stays in the group until its session ends, and holds the others up.
const JOIN_PATIENCE: Duration = Duration::from_secs(8);

/// The times by which partitions must be handed over.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// Calls that are still running are cancelled.
    pub calls: Instant,
    /// The partitions are let go, committed or not.
    pub commit: Instant,
}

/// A step of a rebalance that the consumer waits for an answer to. It fetches nothing meanwhile.
pub(super) enum Rebalance {
    Assign {
        partitions: Vec<TopicPartition>,
        query: Poll,
    },
    Revoke {
        partitions: Vec<TopicPartition>,
        deadline: Deadline,
    },
}

#[derive(PartialEq)]
enum HandOver {
    UnderWay,
    Done,
}

impl<P: Payloads> Group<P> {
    pub fn assigned(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        self.rebalances.push_back(Rebalance::Assign {
            partitions,
            query: Poll::new(now),
        });
    }

    pub fn revoked(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        // The safety margin is what is left for the commit, and for joining again.
        let calls = now + self.config.budget;
        let margin = self
            .config
            .max_poll_interval
            .saturating_sub(self.config.budget);
        let deadline = Deadline {
            calls,
            commit: calls + margin / 2,
        };
        self.rebalances.push_back(Rebalance::Revoke {
            partitions,
            deadline,
        });
    }

    pub(super) fn rebalance(&mut self, lanes: &mut Lanes<P>) {
        match self.rebalances.front_mut() {
            None => {}
            // A commit under way may be for one of these partitions, from an earlier assignment.
            Some(Rebalance::Assign { .. }) if self.commits.is_under_way() => {}
            Some(Rebalance::Assign { partitions, query }) => {
                let out = &mut lanes.cx.out;
                if query.start_if_due(out) {
                    out.push(Action::Query(Query::Committed(partitions.clone())));
                }
            }
            Some(Rebalance::Revoke {
                partitions,
                deadline,
            }) => {
                let partitions = partitions.clone();
                let deadline = *deadline;
                if self.hand_over(&partitions, deadline, lanes) == HandOver::Done {
                    self.unassign(partitions, lanes);
                }
            }
        }
    }

    /// Takes the answer to [`Query::Committed`], and with it the partitions.
    pub fn assign(&mut self, answer: Result<CommittedOffsets, ClientError>, lanes: &mut Lanes<P>) {
        let Some(Rebalance::Assign { partitions, query }) = self.rebalances.front_mut() else {
            return;
        };
        query.ask_again(lanes.cx.out.now);
        let ids = partitions.clone();
        let mut committed = match answer {
            Ok(committed) => committed,
            Err(error) => return lanes.cx.out.kafka_error(error),
        };
        self.watch_topics(ids.iter().map(|id| id.topic.clone()));
        if !self.check_topic_ids(&committed.topic_ids, &mut lanes.cx.out) {
            return;
        }
        let mut starts = Vec::new();
        for id in &ids {
            let metadata = committed.metadata.remove(id);
            let partition = Partition::start(
                id.clone(),
                metadata,
                self.topic_id(&id.topic),
                self.config.lane,
                lanes,
            );
            starts.push((id.clone(), partition.fetch_position()));
            if let Some(earlier) = self.partitions.insert(id.clone(), partition) {
                earlier.end(lanes);
            }
        }
        lanes.cx.out.push(Action::Assign(starts));
        self.commits.forget_refusal();
        self.phase = Phase::Running;
        self.lapses.has_lost_partitions = false;
        self.follow_pauses(lanes);
        self.end_step("assigned", ids, lanes);
    }

    fn unassign(&mut self, ids: Vec<TopicPartition>, lanes: &mut Lanes<P>) {
        ids.iter()
            .filter_map(|id| self.partitions.remove(id))
            .for_each(|partition| partition.end(lanes));
        lanes.cx.out.push(Action::Unassign(ids.clone()));
        if self.is_lost && !self.subscription.is_empty() {
            self.phase = Phase::Joining;
            self.lapses.has_lost_partitions = true;
        }
        self.end_step(if self.is_lost { "lost" } else { "revoked" }, ids, lanes);
    }

    fn end_step(
        &mut self,
        change: &'static str,
        mut partitions: Vec<TopicPartition>,
        lanes: &mut Lanes<P>,
    ) {
        let out = &mut lanes.cx.out;
        self.rebalances.pop_front();
        self.survey.hurry(out.now);
        out.counters.rebalances += 1;
        out.wake_at(out.now);
        // librdkafka has paused and resumed the others too, at a position of its own reckoning.
        partitions.sort();
        let others = self
            .partitions
            .values_mut()
            .filter(|other| partitions.binary_search(&other.id).is_err());
        others.for_each(|other| other.realign(out.now));
        if !partitions.is_empty() {
            out.notice(Notice::Rebalanced { change, partitions });
        }
    }

    /// Takes one step in closing, draining and committing partitions.
    fn hand_over(
        &mut self,
        ids: &[TopicPartition],
        deadline: Deadline,
        lanes: &mut Lanes<P>,
    ) -> HandOver {
        let is_late = self.is_lost || lanes.cx.out.is_due(deadline.calls);
        let mut is_at_rest = true;
        for id in ids {
            let Some(partition) = self.partitions.get_mut(id) else {
                continue;
            };
            let (lane, cx) = lanes.get_mut(partition.generation);
            // Its records would wait for a commit that cannot succeed.
            let is_late = is_late || (cx.sink.is_exactly_once() && self.commits.has_refused(id));
            if !is_late {
                lane.send_open_batch();
            }
            lane.close(cx);
            let has_cancelled = is_late && (lane.cancel(cx) | partition.timers.cancel(lanes));
            if has_cancelled {
                let notice = Notice::CancelledForHandOver(id.clone());
                lanes.cx.out.notice(notice);
                self.was_forced |= self.stop.is_some();
            }
            partition.timers.feed(lanes);
            is_at_rest &=
                lanes.get(partition.generation).is_at_rest() && partition.timers.is_at_rest(lanes);
        }
        if !is_at_rest {
            return HandOver::UnderWay;
        }
        // A seek that was waiting for its lane has its own commit to make first.
        for id in ids {
            self.partitions
                .get_mut(id)
                .into_iter()
                .for_each(|partition| partition.follow_commands(lanes));
        }
        let uncommitted = ids
            .iter()
            .filter_map(|id| Some((id, self.partitions.get(id)?.uncommitted(None, lanes)?)));
        let futile =
            Vec::from_iter(uncommitted.map(|(id, commit)| self.commits.is_futile(id, &commit)));
        if futile.is_empty() {
            return HandOver::Done;
        }
        if !self.is_lost && futile.contains(&false) && !lanes.cx.out.is_due(deadline.commit) {
            return HandOver::UnderWay;
        }
        lanes.cx.out.notice(Notice::LastCommitFailed);
        self.was_forced |= self.stop.is_some();
        HandOver::Done
    }

    /// Hands all partitions over, and then leaves the group.
    pub(super) fn leave(&mut self, deadline: Deadline, is_redriving: bool, lanes: &mut Lanes<P>) {
        let all = Vec::from_iter(self.partitions.keys().cloned());
        if self.hand_over(&all, deadline, lanes) == HandOver::UnderWay {
            return;
        }
        std::mem::take(&mut self.partitions)
            .into_values()
            .for_each(|partition| partition.end(lanes));
        let out = &mut lanes.cx.out;
        // Left open, it would hold readers up until it expires.
        if lanes.cx.sink.has_open_transaction() && !out.is_due(deadline.commit) {
            return;
        }
        let is_joining = self.phase == Phase::Joining
            && self
                .subscribed_at
                .is_some_and(|at| !out.is_due(at + JOIN_PATIENCE));
        if (is_redriving || is_joining) && !out.is_due(deadline.calls) {
            return;
        }
        for step in self.rebalances.drain(..) {
            out.push(match step {
                Rebalance::Assign { partitions, .. } => Action::Assign(
                    partitions
                        .into_iter()
                        .map(|id| (id, Position::default()))
                        .collect(),
                ),
                Rebalance::Revoke { partitions, .. } => Action::Unassign(partitions),
            });
        }
        let is_clean = !self.was_forced && !is_redriving;
        out.end(Ending::Leave {
            is_clean,
            by: deadline.commit,
        });
    }
}
