//! What all lanes of a subscription share: the sink, and the right to make calls.

use super::attempt::ActiveRun;
use crate::action::outbox::Outbox;
use crate::payload::Payloads;
use crate::policy::CircuitBreaker;
use crate::policy::admission::Admission;
use crate::policy::destinations::{Destination, Destinations};
use crate::policy::retry::RetryPolicy;
use crate::sink::Sink;

/// What a lane needs besides itself.
pub(crate) struct Context<P: Payloads> {
    pub out: Outbox<P>,
    pub sink: Sink<P::Output>,
    pub admission: Admission,
    pub destinations: Destinations,
    /// The most characters that the broker takes in a commit's metadata.
    pub metadata_limit: usize,
    pub(super) payloads: P,
    pub(super) retry: RetryPolicy,
    pub(super) random: fastrand::Rng,
    pub(super) workers: usize,
    pub(super) runs_started: u64,
    /// Those of all lanes that are expected to keep a worker busy.
    pub(super) packed_runs: usize,
    /// Records of lanes that have ended take up all the room for outputs.
    pub(super) sink_is_full: bool,
}

impl<P: Payloads> Context<P> {
    /// Messages without a destination of their own share the subscription's.
    pub(super) fn breaker(&mut self, destination: Option<&Destination>) -> &mut CircuitBreaker {
        match destination {
            Some(destination) => self.destinations.breaker(destination, self.out.now),
            None => &mut self.admission.breaker,
        }
    }

    pub(super) fn run_ended(&mut self, run: &ActiveRun) {
        self.admission.ended();
        if let Some(destination) = &run.destination {
            self.destinations
                .ended(destination, run.started_at, self.out.now);
        }
    }
}
