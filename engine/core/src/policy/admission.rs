//! What each run of a subscription must get past: `inflight`, the circuit breaker and `rate_limit`.

use std::time::Instant;

use super::breaker::CircuitBreaker;
use super::rate::RateLimiter;

#[derive(Debug)]
pub(crate) struct Admission {
    /// A run makes one call at a time, so `inflight` counts runs.
    inflight: usize,
    runs: usize,
    pub breaker: CircuitBreaker,
    /// Tries a second, over the whole cluster.
    rate_limit: Option<f64>,
    /// This node's part of that.
    share: f64,
    limiter: RateLimiter,
}

/// Leave for one run to start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub max_messages: usize,
    /// A batch may go ahead of the rate limit by a second, and is paid for afterwards.
    pub max_batch: usize,
    pub is_probe: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Denied {
    UntilARunEnds,
    Until(Instant),
}

impl Admission {
    pub fn new(inflight: usize, rate_limit: Option<f64>) -> Self {
        Self {
            inflight,
            runs: 0,
            breaker: CircuitBreaker::default(),
            rate_limit,
            share: 0.0,
            limiter: RateLimiter::default(),
        }
    }

    pub fn set_share(&mut self, own_partitions: usize, all: usize) {
        self.share = own_partitions as f64 / all.max(own_partitions).max(1) as f64;
    }

    /// The tries a second that this node may make.
    pub fn rate(&self) -> Option<f64> {
        self.rate_limit.map(|rate| rate * self.share)
    }

    /// Asking costs nothing. Call [`Admission::started`] if a run does start.
    pub fn permit(&self, now: Instant) -> Result<Permit, Denied> {
        if self.runs >= self.inflight {
            return Err(Denied::UntilARunEnds);
        }
        let next_probe = self.breaker.next_probe();
        if let Some(due) = next_probe.filter(|&due| due > now) {
            return Err(Denied::Until(due));
        }
        let available = match self.rate() {
            Some(rate) => self.limiter.available(rate, now).map_err(Denied::Until)?,
            None => usize::MAX,
        };
        let is_probe = next_probe.is_some();
        Ok(Permit {
            max_messages: if is_probe { 1 } else { available },
            max_batch: self
                .rate()
                .map_or(usize::MAX, |rate| available.max(rate as usize)),
            is_probe,
        })
    }

    pub fn started(&mut self, messages: usize, now: Instant) {
        self.runs += 1;
        self.breaker.probe_started(now);
        if let Some(rate) = self.rate() {
            self.limiter.spend(messages, rate, now);
        }
    }

    /// A run gave these messages back untried.
    pub fn refund(&mut self, messages: usize) {
        if let Some(rate) = self.rate().filter(|&rate| rate > 0.0) {
            self.limiter.refund(messages, rate);
        }
    }

    pub fn ended(&mut self) {
        self.runs -= 1;
    }
}
