//! Paces the questions to a schema registry, so that messages cannot flood it with ids that it does not have.

use std::time::{Duration, Instant};

/// So many lookups may fail at once, and after them one in each gap.
const BURST: u32 = 100;
const GAP: Duration = Duration::from_millis(50);

/// A lookup that succeeds is free, since its answer is kept.
#[derive(Debug, Default)]
pub struct LookupPacer {
    /// When all failures so far are paid for.
    paid_at: Option<Instant>,
}

impl LookupPacer {
    /// How long the next lookup has to wait.
    pub fn wait(&self, now: Instant) -> Duration {
        let debt = self.paid_at.map(|at| at.saturating_duration_since(now));
        debt.unwrap_or_default().saturating_sub(GAP * (BURST - 1))
    }

    pub fn failed(&mut self, now: Instant) {
        self.paid_at = Some(self.paid_at.map_or(now, |at| at.max(now)) + GAP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_failures_are_free_and_then_twenty_a_second_until_it_has_rested() {
        let (mut pacer, start) = (LookupPacer::default(), Instant::now());
        let mut time_for = |failures, start: Instant| {
            let mut now = start;
            for _ in 0..failures {
                now += pacer.wait(now);
                pacer.failed(now);
            }
            now - start
        };
        assert_eq!(time_for(100, start), Duration::ZERO);
        assert_eq!(time_for(200, start), Duration::from_secs(10));
        assert_eq!(time_for(101, start + Duration::from_secs(3600)), GAP);
    }
}
