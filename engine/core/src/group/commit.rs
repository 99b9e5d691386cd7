//! When to commit. One commit is under way at a time, so a retried one cannot undo a later one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Group;
use crate::lane::Lanes;
use crate::partition::Commit;
use crate::payload::Payloads;
use crate::pipeline::{Action, OffsetCommit};
use crate::{ClientError, ErrorKind, Offsets, TopicPartition};

const RETRY_AFTER: Duration = Duration::from_millis(100);

type Commits = BTreeMap<TopicPartition, Commit>;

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

    /// A new assignment gives every commit a new chance.
    pub fn forget_refusal(&mut self) {
        self.refused.clear();
    }
}

impl<P: Payloads> Group<P> {
    pub(super) fn commit_if_due(&mut self, lanes: &mut Lanes<P>) {
        if self.commits.is_under_way() || self.is_lost || self.partitions.is_empty() {
            return;
        }
        let is_awaited = self.goal.as_ref().is_some_and(|goal| goal.awaits_commit())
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
            return;
        }
        self.commits.due = lanes.cx.out.now + self.config.commit_interval;
        lanes.cx.out.wake_at(self.commits.due);

        let mut commits = Commits::new();
        let mut offsets = Vec::new();
        for (id, partition) in &self.partitions {
            let Some(commit) = partition.uncommitted(lanes) else {
                continue;
            };
            offsets.push(OffsetCommit {
                partition: id.clone(),
                offset: commit.checkpoint.offset,
                metadata: partition.metadata(
                    &commit,
                    self.topic_id(&id.topic),
                    lanes.cx.metadata_limit,
                ),
            });
            commits.insert(id.clone(), commit);
        }
        if let Some(longest) = offsets.iter().map(|offset| offset.metadata.len()).max() {
            self.commits.under_way = Some(commits);
            self.commits.longest_metadata = longest;
            lanes.cx.out.push(Action::Commit(offsets));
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
            "a commit failed, and will be tried again: {error}"
        )));
    }
}
