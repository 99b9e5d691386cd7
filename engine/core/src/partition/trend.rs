//! How fast a partition's lag shrinks, and so when it will have caught up.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Trend {
    /// The lag each time that the end of the log was read, the oldest first.
    samples: VecDeque<(Instant, u64)>,
}

impl Trend {
    pub fn observe(&mut self, lag: u64, now: Instant) {
        self.samples.retain(|&(at, _)| now <= at + WINDOW);
        self.samples.push_back((now, lag));
    }

    /// `None` unless the lag is 0 or has been shrinking.
    pub fn seconds_to_clear(&self, lag: u64) -> Option<f64> {
        if lag == 0 {
            return Some(0.0);
        }
        let &(first_at, first_lag) = self.samples.front()?;
        let &(last_at, last_lag) = self.samples.back()?;
        let cleared = first_lag
            .checked_sub(last_lag)
            .filter(|&cleared| cleared > 0)?;
        Some(lag as f64 * (last_at - first_at).as_secs_f64() / cleared as f64)
    }
}
