//! When to commit. One commit is under way at a time, so a retried one cannot undo a later one.

use std::time::{Duration, Instant};

use crate::kafka::{Offsets, TopicPartition};

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub struct CommitTimer {
    interval: Duration,
    due: Instant,
    not_before: Instant,
    under_way: Option<Offsets>,
    /// What the last commit held, if it failed in a way that trying again will not mend.
    refused: Offsets,
}

impl CommitTimer {
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            due: now + interval,
            not_before: now,
            under_way: None,
            refused: Offsets::new(),
        }
    }

    pub fn hurry(&mut self, now: Instant) {
        self.due = now;
    }

    /// When a commit may next start. `None` while one is under way.
    pub fn next(&self) -> Option<Instant> {
        self.under_way
            .is_none()
            .then(|| self.due.max(self.not_before))
    }

    /// The turn was taken. `sent` is `None` if there was nothing to commit.
    pub fn started(&mut self, sent: Option<Offsets>, now: Instant) {
        (self.under_way, self.due) = (sent, now + self.interval);
    }

    /// `failure` is `None` after a success, and otherwise says whether another try is futile.
    pub fn answered(&mut self, failure: Option<bool>, now: Instant) {
        self.refused = self
            .under_way
            .take()
            .filter(|_| failure == Some(true))
            .unwrap_or_default();
        if failure.is_some() {
            (self.due, self.not_before) = (now, now + RETRY_AFTER);
        }
    }

    /// Whether this very offset was refused for good, so that a hand-over need not wait for it.
    pub fn is_futile(&self, partition: &TopicPartition, offset: i64) -> bool {
        self.refused.get(partition) == Some(&offset)
    }

    /// A new assignment gives every commit a new chance.
    pub fn forget_refusal(&mut self) {
        self.refused.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_excuses_only_the_offsets_that_it_was_about() {
        let (now, partition) = (
            Instant::now(),
            TopicPartition {
                topic: "t".into(),
                partition: 0,
            },
        );
        let mut timer = CommitTimer::new(Duration::from_secs(5), now);
        timer.started(Some([(partition.clone(), 7)].into()), now);
        assert_eq!(timer.next(), None);
        timer.answered(Some(true), now);
        assert_eq!(timer.next(), Some(now + RETRY_AFTER));
        assert!(timer.is_futile(&partition, 7) && !timer.is_futile(&partition, 8));
        timer.forget_refusal();
        assert!(!timer.is_futile(&partition, 7));
    }
}
