//! What each try of a subscription must get past: `inflight`, probing, and `rate_limit`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tracing::{info, warn};
use wasmill_core::rate::Pace;
use wasmill_core::throttle::{CircuitBreaker, Suspicion};

use crate::config;

pub struct Gate {
    config: Arc<config::Subscription>,
    slots: Arc<Semaphore>,
    throttle: Mutex<CircuitBreaker>,
    /// Mirrors the throttle, so that a healthy subscription never takes its lock.
    probing: AtomicBool,
    /// The last call that found the handler unavailable had waited on the host, as for a request.
    outage_is_remote: AtomicBool,
    /// Wakes the try that waits to be a probe.
    recovered: Notify,
    /// Tries queue at this lock, so each gets its turn.
    pace: tokio::sync::Mutex<Pace>,
    /// The bits of this node's part of the rate.
    share: AtomicU64,
}

impl Gate {
    pub fn new(config: Arc<config::Subscription>) -> Self {
        let (throttle, probing, outage_is_remote, recovered, pace, share) = Default::default();
        Self {
            slots: Semaphore::new(config.inflight).into(),
            config,
            throttle,
            probing,
            outage_is_remote,
            recovered,
            pace,
            share,
        }
    }

    pub fn is_probing(&self) -> bool {
        self.probing.load(Relaxed)
    }

    /// Whether a slot is all that a try needs.
    pub fn is_open(&self) -> bool {
        self.config.rate_limit.is_none() && !self.is_probing()
    }

    pub fn set_share(&self, own_partitions: usize, all: usize) {
        self.share.store(
            (own_partitions as f64 / all.max(own_partitions).max(1) as f64).to_bits(),
            Relaxed,
        );
    }

    /// The tries a second that this node may make.
    pub fn rate(&self) -> Option<f64> {
        self.config
            .rate_limit
            .map(|rate| rate * f64::from_bits(self.share.load(Relaxed)))
    }

    /// Returns a slot, and whether the try is a probe. The slot comes first, or tries that had
    /// waited their turn could bunch up behind it.
    pub async fn pass(&self) -> (Option<OwnedSemaphorePermit>, bool) {
        let slot = self.slots.clone().acquire_owned().await.ok();
        if self.is_open() {
            return (slot, false);
        }
        let mut pace = self.pace.lock().await;
        loop {
            let recovered = self.recovered.notified();
            let Err(next_probe) = self.throttle.lock().admit(Instant::now()) else {
                break;
            };
            let _ = tokio::time::timeout_at(next_probe.into(), recovered).await;
        }
        while let Some(Err(due)) = self.rate().map(|rate| pace.admit(rate, Instant::now())) {
            // The share may grow meanwhile.
            tokio::time::sleep_until(due.min(Instant::now() + Duration::from_millis(250)).into())
                .await;
        }
        (slot, self.is_probing())
    }

    /// A probe got through. A call from before the outage would prove nothing, and nor does one that
    /// never `waited` for the service, such as a message that a filter drops.
    pub fn note_available(&self, waited: bool) {
        let mut throttle = self.throttle.lock();
        if !waited && self.outage_is_remote.load(Relaxed) {
            throttle.refund(Instant::now());
            return self.recovered.notify_waiters();
        }
        self.probing.store(false, Relaxed);
        if throttle.succeeded() {
            info!(
                subscription = &*self.config.name,
                "the handler is available again; back to full speed"
            );
            self.recovered.notify_waiters();
        }
    }

    /// Returns whether the message is alone in finding the handler unavailable, and so slows nothing.
    pub fn note_unavailable(&self, suspicion: &mut Suspicion, waited: bool, reason: &str) -> bool {
        let mut throttle = self.throttle.lock();
        if throttle.is_alone(suspicion) {
            return true;
        }
        self.probing.store(true, Relaxed);
        self.outage_is_remote.store(waited, Relaxed);
        if throttle.unavailable(Instant::now()) {
            warn!(
                subscription = &*self.config.name,
                reason, "the handler is unavailable; slowing down to probes"
            );
        }
        false
    }
}
