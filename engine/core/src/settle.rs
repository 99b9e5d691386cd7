//! Tells when files have changed and then come to rest.

use std::time::{Duration, Instant};

/// How long a change must stand. It spans an editor's delete and create, and a copy's writes.
const QUIET: Duration = Duration::from_millis(100);

/// `S` is a stamp that differs whenever the files do. The first one seen counts as a change, since
/// the files may have changed between being read and being watched.
#[derive(Debug)]
pub struct Settle<S> {
    stamp: Option<S>,
    /// When the unreported change may be reported.
    due: Option<Instant>,
}

impl<S> Default for Settle<S> {
    fn default() -> Self {
        Self {
            stamp: None,
            due: None,
        }
    }
}

impl<S: PartialEq> Settle<S> {
    /// Returns true, once, when a change has come to rest. `busy` says that a writer is known to be at work.
    pub fn observe(&mut self, stamp: S, busy: bool, now: Instant) -> bool {
        if self.stamp.as_ref() != Some(&stamp) || (busy && self.due.is_some()) {
            self.stamp = Some(stamp);
            self.due = Some(now + QUIET);
        }
        self.due.take_if(|due| now >= *due).is_some()
    }

    /// When to look again, if a change is pending.
    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks every 10 ms, and returns the times of the reports.
    fn reports(file: impl Fn(u64) -> (u64, bool)) -> Vec<u64> {
        let start = Instant::now();
        let mut settle = Settle::default();
        let mut look = |millis: &u64| {
            settle.observe(
                file(*millis).0,
                file(*millis).1,
                start + Duration::from_millis(*millis),
            )
        };
        (0..3000).step_by(10).filter(&mut look).collect()
    }

    #[test]
    fn a_burst_of_writes_is_reported_once_after_its_end() {
        assert_eq!(
            reports(|millis| (millis.clamp(1000, 2000) / 50, false)),
            [100, 2100]
        );
    }

    #[test]
    fn a_writer_that_pauses_with_the_file_open_is_waited_for() {
        assert_eq!(
            reports(|millis| (u64::from(millis >= 1000), (1000..=2000).contains(&millis))),
            [100, 2100]
        );
    }
}
