//! The time of day, for the rules that go by a message's timestamp.

use std::time::{Duration, Instant};

/// The driver tells the time of day now and then. In between, the monotonic clock carries it on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WallClock {
    /// In milliseconds since the Unix epoch.
    pub reading: i64,
    pub read_at: Instant,
}

impl WallClock {
    /// `None` without a timestamp, and for one in the future.
    pub fn age(&self, timestamp: Option<i64>, now: Instant) -> Option<Duration> {
        let elapsed = now.saturating_duration_since(self.read_at).as_millis() as i64;
        let millis = self
            .reading
            .saturating_add(elapsed)
            .checked_sub(timestamp?)?;
        millis.try_into().ok().map(Duration::from_millis)
    }
}
