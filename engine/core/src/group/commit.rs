//! When to commit. One commit is under way at a time, so a retried one cannot undo a later one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Group;
use crate::action::OffsetCommit;
use crate::lane::Lanes;
use crate::partition::{Commit, Partition};
use crate::payload::Payloads;
use crate::sink::{Serial, TransactionOutcome};
use crate::{ClientError, ErrorKind, Offsets, TopicPartition};

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) type Commits = BTreeMap<TopicPartition, Commit>;

pub(super) struct CommitTimer {
    due: Instant,
    not_before: Instant,
    under_way: Option<Commits>,
    /// The longest metadata in that.
    longest_metadata: usize,
    /// What the last commit held, if it failed in a way that trying again will not fix.
    refused: Commits,
}

impl CommitTimer {
    pub fn new(first: Instant, now: Instant) -> Self {
        Self {
            due: first,
            not_before: now,
            under_way: None,
            longest_metadata: 0,
            refused: Commits::new(),
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    /// Whether this very commit was refused for good, so that a hand-over need not wait for it.
    pub fn is_futile(&self, partition: &TopicPartition, commit: &Commit) -> bool {
        self.refused.get(partition) == Some(commit)
    }

    pub fn has_refused(&self, partition: &TopicPartition) -> bool {
        self.refused.contains_key(partition)
    }

    /// A new assignment gives every commit a new chance.
    pub fn forget_refusal(&mut self) {
        self.refused.clear();
    }
}

impl<P: Payloads> Group<P> {
    /// If so, the next interval begins.
    pub fn is_commit_due(&mut self, is_redriving: bool, lanes: &mut Lanes<P>) -> bool {
        let sink = &lanes.cx.sink;
        let has_partitions = !self.is_lost && !self.partitions.is_empty();
        let has_work = has_partitions || (is_redriving && sink.is_exactly_once());
        if self.commits.is_under_way() || !sink.can_commit() || !has_work {
            return false;
        }
        let is_awaited = sink.wants_commit()
            || self.goal.as_ref().is_some_and(|goal| goal.awaits_commit())
            || self
                .partitions
                .values()
                .any(|partition| partition.needs_commit(lanes));
        let due = if is_awaited {
            self.commits.not_before
        } else {
            self.commits.due.max(self.commits.not_before)
        };
        if !lanes.cx.out.is_due(due) {
            return false;
        }
        self.commits.due = lanes.cx.out.now + self.config.commit_interval;
        lanes.cx.out.wake_at(self.commits.due);
        true
    }

    pub fn uncommitted(&self, bound: Option<Serial>, lanes: &Lanes<P>) -> Commits {
        let owned = self.partitions.iter().filter(|_| !self.is_lost);
        let commit = |(id, partition): (&TopicPartition, &Partition<P>)| {
            Some((id.clone(), partition.uncommitted(bound, lanes)?))
        };
        owned.filter_map(commit).collect()
    }

    /// Returns what is to be sent. Unless that is nothing, it is under way from here on.
    pub fn begin_commit(&mut self, commits: Commits, lanes: &Lanes<P>) -> Vec<OffsetCommit> {
        let offset = |(id, commit): (&TopicPartition, &Commit)| OffsetCommit {
            partition: id.clone(),
            offset: commit.checkpoint.offset,
            metadata: self.partitions[id].metadata(
                commit,
                self.topic_id(&id.topic),
                lanes.cx.metadata_limit,
            ),
        };
        let offsets = Vec::from_iter(commits.iter().map(offset));
        if let Some(longest) = offsets.iter().map(|offset| offset.metadata.len()).max() {
            self.commits.under_way = Some(commits);
            self.commits.longest_metadata = longest;
        }
        offsets
    }

    pub fn take_transaction_outcome(&mut self, outcome: TransactionOutcome, lanes: &mut Lanes<P>) {
        match outcome {
            TransactionOutcome::Committed => {
                let commits = self.commits.under_way.iter().flatten();
                let stored = commits.map(|(id, commit)| (id.clone(), commit.checkpoint.offset));
                self.take_commit_answer(&stored.collect(), None, lanes);
            }
            TransactionOutcome::Aborted(None) => {
                self.commits.under_way = None;
                self.commits.due = lanes.cx.out.now;
            }
            TransactionOutcome::Aborted(refusal) => {
                self.take_commit_answer(&Offsets::new(), refusal, lanes)
            }
        }
    }

    /// `stored` is what Kafka took, and `failure` why it did not take the rest.
    pub fn take_commit_answer(
        &mut self,
        stored: &Offsets,
        failure: Option<ClientError>,
        lanes: &mut Lanes<P>,
    ) {
        let mut commits = self.commits.under_way.take().unwrap_or_default();
        for (id, commit) in commits.extract_if(.., |id, _| stored.contains_key(id)) {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.committed(commit, lanes);
            }
        }
        self.commits.refused.clear();
        let cx = &mut lanes.cx;
        let Some(error) = failure else {
            cx.out.counters.commits += 1;
            return;
        };
        match error.kind {
            ErrorKind::UnknownTopic | ErrorKind::NotAMember => self.commits.refused = commits,
            ErrorKind::MetadataTooLarge => {
                cx.metadata_limit = cx.metadata_limit.min(self.commits.longest_metadata * 3 / 4)
            }
            _ => {}
        }
        self.commits.due = cx.out.now;
        self.commits.not_before = cx.out.now + RETRY_AFTER;
        cx.out.counters.commit_failures += 1;
        cx.out.log_error(ClientError::other(format!(
            "a commit failed, and will be retried: {error}"
        )));
    }
}
