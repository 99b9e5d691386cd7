//! Spaces tries evenly at a rate.

use std::time::{Duration, Instant};

/// A timer can be this late without any of the rate being lost. It is also the largest burst.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Pace {
    /// When the last try was due.
    last: Option<Instant>,
}

impl Pace {
    /// Lets a try start, or says when to ask again. The rate may differ from one call to the next.
    pub fn admit(&mut self, per_second: f64, now: Instant) -> Result<(), Instant> {
        let gap = Duration::from_secs_f64((1.0 / per_second).min(1e9));
        let due = self.last.map_or(now, |last| last + gap);
        if due > now {
            return Err(due);
        }
        self.last = Some(due.max(now.checked_sub(SLACK).unwrap_or(now)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many start if a greedy caller asks at each of these milliseconds.
    fn admitted(per_second: f64, millis: impl Iterator<Item = u64>) -> usize {
        let (start, mut pace) = (Instant::now(), Pace::default());
        let ask = |millis| {
            (0..)
                .take_while(|_| {
                    pace.admit(per_second, start + Duration::from_millis(millis))
                        .is_ok()
                })
                .count()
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
