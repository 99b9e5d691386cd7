//! Spaces tries evenly at a rate.

use std::time::{Duration, Instant};

/// A timer can be this late without any of the rate being lost. It is also the largest burst.
const SLACK: Duration = Duration::from_millis(20);

/// The rate may differ from one call to the next.
#[derive(Debug, Default)]
pub struct RateLimiter {
    /// When the last try was due.
    last: Option<Instant>,
}

impl RateLimiter {
    /// How many tries may start now, or else when to ask again.
    pub fn available(&self, per_second: f64, now: Instant) -> Result<usize, Instant> {
        let due = self.next_due(per_second, now);
        if due > now {
            return Err(due);
        }
        Ok(1 + (now - due).div_duration_f64(gap(per_second)) as usize)
    }

    pub fn spend(&mut self, tries: usize, per_second: f64, now: Instant) {
        let further = gap(per_second).mul_f64(tries.saturating_sub(1) as f64);
        self.last = Some(self.next_due(per_second, now) + further);
    }

    /// Takes back tries that were paid for and never made.
    pub fn refund(&mut self, tries: usize, per_second: f64) {
        let time = gap(per_second).mul_f64(tries as f64);
        self.last = self.last.and_then(|last| last.checked_sub(time));
    }

    fn next_due(&self, per_second: f64, now: Instant) -> Instant {
        let due = self.last.map_or(now, |last| last + gap(per_second));
        due.max(now.checked_sub(SLACK).unwrap_or(now))
    }
}

fn gap(per_second: f64) -> Duration {
    Duration::from_secs_f64((1.0 / per_second).clamp(1e-9, 1e9))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many start if a greedy caller asks at each of these milliseconds.
    fn admitted(per_second: f64, millis: impl Iterator<Item = u64>) -> usize {
        let start = Instant::now();
        let mut limiter = RateLimiter::default();
        let ask = |millis| {
            let now = start + Duration::from_millis(millis);
            let available = limiter.available(per_second, now);
            available
                .inspect(|&tries| limiter.spend(tries, per_second, now))
                .unwrap_or(0)
        };
        millis.map(ask).sum()
    }

    #[test]
    fn a_coarse_timer_still_reaches_the_rate() {
        assert_eq!(admitted(400.0, (0..=10_000).step_by(10)), 4001);
        assert_eq!(admitted(0.5, (0..60_000).step_by(10)), 30);
    }

    #[test]
    fn a_quiet_hour_saves_up_no_burst() {
        assert_eq!(admitted(400.0, [0, 3_600_000].into_iter()), 1 + 9);
    }
}
