//! The poller's part in its group: taking partitions, handing them over, and leaving.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Poller, RETRY_AFTER};
use crate::kafka::{CommitMetadata, Error, Offsets, TopicPartition};
use crate::subscription::errand::Errand;
use crate::subscription::partition::Partition;
use crate::subscription::{Deadline, Ending, Phase};

/// Leaving spares the others a session timeout, but has to wait for a rebalance under way.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(8);

/// A step of a rebalance that librdkafka waits for an answer to.
pub enum Rebalance {
    Assign {
        partitions: Vec<TopicPartition>,
        committed: Errand<(Offsets, CommitMetadata)>,
    },
    Revoke {
        partitions: Vec<TopicPartition>,
        deadline: Deadline,
    },
}

impl Poller<'_> {
    pub(super) fn rebalance(&mut self, now: Instant) -> Result<(), Error> {
        let Some(mut step) = self.rebalances.pop_front() else {
            return Ok(());
        };
        let answered = match &mut step {
            Rebalance::Assign {
                partitions,
                committed,
            } => self.assign(partitions, committed)?,
            Rebalance::Revoke {
                partitions,
                deadline,
            } => self.revoke(partitions, *deadline, now)?,
        };
        if answered {
            self.counters.rebalances += 1;
            self.survey = Errand::default();
            self.divide_shares();
            self.follow_pauses(now);
        } else {
            self.rebalances.push_front(step);
        }
        Ok(())
    }

    fn assign(
        &mut self,
        ids: &[TopicPartition],
        errand: &mut Errand<(Offsets, CommitMetadata)>,
    ) -> Result<bool, Error> {
        // A commit under way may be for one of these partitions, from an earlier assignment.
        if self.commits.next().is_none() {
            return Ok(false);
        }
        let answer = errand.poll(&self.shared.resources.control, RETRY_AFTER, || {
            let (queries, ids) = (self.consumer.queries(), ids.to_vec());
            move || queries.committed_with_metadata(&ids)
        });
        let (committed, mut notes) = match answer {
            Some(Ok(committed)) => committed,
            Some(Err(error)) => return self.take_error(error).map(|()| false),
            None => return Ok(false),
        };
        let queues = ids
            .iter()
            .map(|id| self.consumer.split(id))
            .collect::<Result<Vec<_>, _>>()?;
        self.consumer.assign(ids, &committed)?;
        self.partitions.values_mut().for_each(Partition::realign);
        for (id, queue) in ids.iter().zip(queues) {
            let mut partition = Partition::start(
                self.shared,
                &self.outlet,
                id.clone(),
                queue,
                committed.get(id).copied(),
                notes.remove(id),
            );
            if self.shared.stop.get().is_some() {
                partition.close(Instant::now());
            }
            self.partitions.insert(id.clone(), partition);
        }
        self.commits.forget_refusal();
        self.phase = Phase::Running;
        self.log_rebalance("assigned", ids);
        Ok(true)
    }

    fn revoke(
        &mut self,
        ids: &[TopicPartition],
        deadline: Deadline,
        now: Instant,
    ) -> Result<bool, Error> {
        let lost = self.consumer.is_lost();
        let Some(clean) = self.hand_over(ids, deadline, now) else {
            return Ok(false);
        };
        self.forced |= !clean && self.shared.stop.get().is_some();
        ids.iter().for_each(|id| drop(self.partitions.remove(id)));
        self.consumer.unassign(ids)?;
        self.partitions.values_mut().for_each(Partition::realign);
        if lost {
            self.phase = Phase::Joining;
        }
        self.log_rebalance(if lost { "lost" } else { "revoked" }, ids);
        Ok(true)
    }

    fn log_rebalance(&self, what: &str, ids: &[TopicPartition]) {
        if !ids.is_empty() {
            let partitions = ids
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" ");
            info!(
                subscription = &*self.shared.config.name,
                partitions, "partitions {what}"
            );
        }
    }

    /// Takes one step in closing, draining and committing partitions. Once they can be let go,
    /// returns whether all that was handled is committed.
    pub(super) fn hand_over(
        &mut self,
        ids: &[TopicPartition],
        deadline: Deadline,
        now: Instant,
    ) -> Option<bool> {
        let (subscription, lost) = (&*self.shared.config.name, self.consumer.is_lost());
        let (mut drained, mut committed, mut worth_trying) = (true, true, false);
        for id in ids {
            let Some(partition) = self.partitions.get_mut(id) else {
                continue;
            };
            partition.close(now);
            if (lost || now >= deadline.calls) && partition.cancel() {
                warn!(subscription, partition = %id, "work was cancelled to hand the partition over, and will be done again");
                self.forced |= self.shared.stop.get().is_some();
            }
            drained &= partition.is_drained();
            if let Some(offset) = partition.uncommitted() {
                committed = false;
                worth_trying |= !self.commits.is_futile(id, offset);
            }
        }
        if drained && committed {
            return Some(true);
        }
        if lost || now >= deadline.commit || (drained && !worth_trying) {
            warn!(
                subscription,
                "the last commit did not get through, so some messages will be handled again"
            );
            return Some(false);
        }
        if drained {
            self.commits.hurry(now);
        }
        None
    }

    pub(super) fn leave(mut self, clean: bool, deadline: Deadline) -> Ending {
        self.publish(Instant::now());
        self.partitions.clear();
        let answered = self.rebalances.iter().try_for_each(|step| match step {
            Rebalance::Assign { partitions, .. } => {
                self.consumer.assign(partitions, &Offsets::new())
            }
            Rebalance::Revoke { partitions, .. } => self.consumer.unassign(partitions),
        });
        if let Err(error) = answered.and_then(|()| {
            self.consumer
                .leave(deadline.commit.min(Instant::now() + LEAVE_TIMEOUT))
        }) {
            self.log_error(format!(
                "could not leave the group, which will notice at its session timeout: {error}"
            ));
        }
        if clean && !self.forced {
            Ending::Clean
        } else {
            Ending::Forced
        }
    }
}
