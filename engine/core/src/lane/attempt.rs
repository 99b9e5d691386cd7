//! A run that is under way, and one try of a message in it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Offset;
use crate::policy::acceptance::Acceptance;
use crate::policy::destinations::{Contact, Destination};
use crate::run::RunId;

/// A run that a worker has, or will get.
pub(super) struct ActiveRun {
    pub id: RunId,
    /// The messages that are not reported on yet.
    pub offsets: VecDeque<Offset>,
    pub started_at: Instant,
    /// Since when it could have started, for all that the lane's other runs are concerned.
    pub ready_at: Instant,
    pub in_calls: Duration,
    pub reported: usize,
    pub is_probe: bool,
    /// That of all its messages.
    pub destination: Option<Arc<Destination>>,
    /// What was known of the destination when it began.
    pub acceptance: Acceptance,
    /// It has waited long for its destination.
    pub is_slow: bool,
    pub second_opinion: bool,
    /// It has several messages, and is expected to keep a worker busy until it ends.
    pub is_packed: bool,
}

/// What is known of the try that a result is from.
pub(super) struct Try<'a, V> {
    pub version: &'a V,
    pub second_opinion: bool,
    pub waited: bool,
    pub age: Option<f64>,
    pub contact: Contact,
    /// For the backoff. The messages of a batch share theirs, so that they are due together.
    pub jitter: Option<f64>,
}

impl<'a, V> Try<'a, V> {
    /// For a failure that is not a call's own result.
    pub fn of(version: &'a V) -> Self {
        Self {
            version,
            second_opinion: false,
            waited: false,
            age: None,
            contact: Contact::None,
            jitter: None,
        }
    }
}
