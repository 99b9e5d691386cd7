//! Tells a request that is dropped for its size from one that meets a bad network or a slow broker.
//!
//! A broker does not answer a request over its `socket.request.max.bytes`: it closes the connection,
//! and the producer would send the same request on the next one, for ever.

use std::time::{Duration, Instant};

/// Each such connection has carried the small requests that set it up.
const DROPS: u32 = 3;
/// For a size that has got through before. It may compress worse now, or the limit may have been lowered.
const DROPS_IF_STORED_BEFORE: u32 = 20;
/// No broker is taken to have a limit below this.
const MIN_BYTES: usize = 16 << 10;
/// Longer than a retry's backoff, and far shorter than a request's timeout.
const SHORT_LIFE: Duration = Duration::from_secs(3);

/// One client's connections to one broker.
#[derive(Default)]
pub struct Connections {
    up_since: Option<Instant>,
    /// How many were closed as soon as they were set up.
    pub dropped: u32,
}

impl Connections {
    /// A connection that logs in again comes up again, without having been down.
    pub fn note_up(&mut self, now: Instant) {
        self.up_since.get_or_insert(now);
    }

    pub fn note_down(&mut self, now: Instant) {
        let up_since = self.up_since.take();
        self.dropped += u32::from(up_since.is_some_and(|since| now < since + SHORT_LIFE));
    }
}

#[derive(Default)]
pub struct DroppedRequests {
    largest_stored: usize,
}

impl DroppedRequests {
    pub fn note_stored(&mut self, bytes: usize) {
        self.largest_stored = self.largest_stored.max(bytes);
    }

    /// For a batch that is still unanswered, after its broker has dropped so many connections.
    pub fn is_too_large(&self, bytes: usize, drops: u32) -> bool {
        let needed = match bytes > self.largest_stored {
            true => DROPS,
            false => DROPS_IF_STORED_BEFORE,
        };
        bytes > MIN_BYTES && drops >= needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_request_is_blamed_after_several_drops_and_a_proven_size_only_after_many() {
        let mut dropped = DroppedRequests::default();
        assert!(!dropped.is_too_large(1000, 100));
        assert!(!dropped.is_too_large(500_000, 2));
        assert!(dropped.is_too_large(500_000, 3));
        dropped.note_stored(500_000);
        dropped.note_stored(1000);
        assert!(!dropped.is_too_large(500_000, 19));
        assert!(dropped.is_too_large(500_000, 20));
        assert!(dropped.is_too_large(500_001, 3));
    }

    #[test]
    fn neither_a_new_login_nor_a_timeout_nor_an_outage_is_a_drop() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut connections = Connections::default();
        (0..30).for_each(|second| connections.note_up(at(second)));
        (30..40).for_each(|second| connections.note_down(at(second)));
        assert_eq!(connections.dropped, 0);
        connections.note_up(at(40));
        connections.note_down(at(41));
        assert_eq!(connections.dropped, 1);
    }
}
