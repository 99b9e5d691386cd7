//! Tells a request that is dropped for its size from one that meets a bad network.
//!
//! A broker does not answer a request over its `socket.request.max.bytes`: it closes the connection,
//! and the producer would send the same request on the next one, for ever.

/// Each such connection has carried the small requests that set it up.
const CONNECTIONS: u32 = 4;
/// For a size that has got through before. It may compress worse now, or the limit may have been lowered.
const CONNECTIONS_IF_STORED_BEFORE: u32 = 20;
/// No broker is taken to have a limit below this.
const MIN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct DroppedRequests {
    largest_stored: usize,
}

impl DroppedRequests {
    pub fn note_stored(&mut self, bytes: usize) {
        self.largest_stored = self.largest_stored.max(bytes);
    }

    /// For a batch that is still unanswered, after so many new connections to its broker.
    pub fn is_too_large(&self, bytes: usize, connections: u32) -> bool {
        let needed = match bytes > self.largest_stored {
            true => CONNECTIONS,
            false => CONNECTIONS_IF_STORED_BEFORE,
        };
        bytes > MIN_BYTES && connections >= needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_request_is_blamed_after_several_connections_and_a_proven_size_only_after_many() {
        let mut dropped = DroppedRequests::default();
        assert!(!dropped.is_too_large(1000, 100));
        assert!(!dropped.is_too_large(500_000, 3));
        assert!(dropped.is_too_large(500_000, 4));
        dropped.note_stored(500_000);
        dropped.note_stored(1000);
        assert!(!dropped.is_too_large(500_000, 19));
        assert!(dropped.is_too_large(500_000, 20));
        assert!(dropped.is_too_large(500_001, 4));
    }
}
