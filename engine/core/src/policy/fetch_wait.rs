//! How long a broker may hold a fetch that finds no messages.
//!
//! A consumer has one fetch under way for each broker, and leaves out the partitions whose prefetch
//! queues are full. If the others are idle, that fetch waits, and a partition with a backlog gets
//! nothing until it is back. So the wait must end before a full queue has run dry. So must the
//! backoff after which the consumer looks at a full queue again.

use std::time::{Duration, Instant};

/// For a consumer with little to do. A shorter one would cost idle subscriptions more requests.
pub const LONGEST_WAIT: Duration = Duration::from_millis(150);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
/// A quarter of a partition's prefetch queue may be used up during the wait.
const BYTES_DURING_WAIT: f64 = (256 << 10) as f64;
/// A queue is also full by its count of messages, so each stands for at least this much.
const LEAST_MESSAGE_BYTES: usize = 100;

#[derive(Debug)]
pub struct FetchWait {
    bytes_taken: usize,
    since: Instant,
    bytes_per_second: f64,
}

impl FetchWait {
    pub fn new(now: Instant) -> Self {
        Self {
            bytes_taken: 0,
            since: now,
            bytes_per_second: 0.0,
        }
    }

    /// A message of this size has left its prefetch queue.
    pub fn note_taken(&mut self, bytes: usize) {
        self.bytes_taken += bytes.max(LEAST_MESSAGE_BYTES);
    }

    /// The wait for the next fetches. It is meant to be asked about ten times a second.
    pub fn next(&mut self, now: Instant) -> Duration {
        let began = std::mem::replace(&mut self.since, now);
        let elapsed = now.saturating_duration_since(began).max(SHORTEST_WAIT);
        let rate = std::mem::take(&mut self.bytes_taken) as f64 / elapsed.as_secs_f64();
        // It falls slowly, since a starved partition looks idle for as long as a fetch waits.
        self.bytes_per_second = rate.max(self.bytes_per_second / 2.0);
        let seconds = BYTES_DURING_WAIT / self.bytes_per_second.max(1.0);
        Duration::from_secs_f64(seconds).clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In milliseconds, after each tenth of a second in which so many messages of `size` were taken.
    fn waits(size: usize, counts: &[usize]) -> Vec<u128> {
        let mut now = Instant::now();
        let mut wait = FetchWait::new(now);
        let after = |&count: &usize| {
            (0..count).for_each(|_| wait.note_taken(size));
            now += Duration::from_millis(100);
            wait.next(now).as_millis()
        };
        counts.iter().map(after).collect()
    }

    #[test]
    fn the_wait_shortens_with_the_rate_and_comes_back_by_steps() {
        assert_eq!(
            waits(1000, &[0, 100, 1000, 50_000, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
            [150, 150, 26, 2, 2, 2, 4, 8, 16, 33, 67, 134, 150]
        );
    }

    #[test]
    fn tiny_messages_count_by_their_number() {
        assert_eq!(waits(1, &[10_000]), [26]);
    }
}
