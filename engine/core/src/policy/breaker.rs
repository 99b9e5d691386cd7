//! Slows calls to single probes while something that they need is down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::acceptance::Acceptance;

const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
/// The longest time between probes, and so the longest that a recovery goes unnoticed.
pub(crate) const MAX_PROBE_GAP: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct CircuitBreaker {
    outage: Option<Outage>,
    recoveries: u64,
    pub acceptance: Acceptance,
}

#[derive(Clone, Debug)]
pub struct Outage {
    pub since: Instant,
    /// That of the last call which failed.
    pub reason: Arc<str>,
    next_probe: Instant,
    gap: Duration,
    /// The last call that failed had waited on the host, as for a request.
    is_remote: bool,
}

/// What [`CircuitBreaker::is_alone`] remembers about one message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Suspicion {
    recoveries: Option<u64>,
    times: u32,
}

impl CircuitBreaker {
    pub fn outage(&self) -> Option<&Outage> {
        self.outage.as_ref()
    }

    /// Whether it has nothing to remember.
    pub fn is_blank(&self) -> bool {
        self.outage.is_none() && self.recoveries == 0 && self.acceptance.is_blank()
    }

    /// `None` unless calls are slowed to probes.
    pub fn next_probe(&self) -> Option<Instant> {
        self.outage.as_ref().map(|outage| outage.next_probe)
    }

    pub fn probe_started(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.gap = (outage.gap * 2).min(MAX_PROBE_GAP);
            outage.next_probe = now + outage.gap;
        }
    }

    /// A call said `unavailable`. Returns whether that started the probing.
    pub fn unavailable(&mut self, reason: &Arc<str>, waited: bool, now: Instant) -> bool {
        let started = self.outage.is_none();
        let outage = self.outage.get_or_insert(Outage {
            since: now,
            reason: reason.clone(),
            next_probe: now + FIRST_PROBE_GAP,
            gap: FIRST_PROBE_GAP,
            is_remote: waited,
        });
        outage.is_remote = waited;
        outage.reason = reason.clone();
        started
    }

    pub fn probe_at_once(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe = now;
        }
    }

    /// A probe got an answer. Returns whether that ended the probing. One that never `waited` for a
    /// remote service, such as a message that a filter drops, proves nothing.
    pub fn probe_answered(&mut self, waited: bool, now: Instant) -> bool {
        let Some(outage) = &mut self.outage else {
            return false;
        };
        if outage.is_remote && !waited {
            outage.next_probe = now;
            return false;
        }
        self.outage = None;
        self.recoveries += 1;
        true
    }

    /// Whether a message that has just said `unavailable` is alone in that: it does so again and
    /// again, while others get through in between. Such a message must not slow the rest.
    pub fn is_alone(&self, suspicion: &mut Suspicion) -> bool {
        let seen = suspicion.recoveries.replace(self.recoveries);
        let others_got_through = seen.is_some_and(|seen| seen < self.recoveries);
        suspicion.times += u32::from(others_got_through);
        suspicion.times >= 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_thin_out_to_a_floor_and_one_success_restores_full_speed() {
        let start = Instant::now();
        let mut breaker = CircuitBreaker::default();
        assert!(breaker.unavailable(&"down".into(), true, start));
        assert!(!breaker.unavailable(&"down".into(), true, start));

        let probes = [(); 7].map(|()| {
            let due = breaker.next_probe().unwrap();
            breaker.probe_started(due);
            (due - start).as_millis()
        });
        assert_eq!(probes, [100, 300, 700, 1500, 3100, 5100, 7100]);

        assert!(
            !breaker.probe_answered(false, start),
            "it never reached the service"
        );
        assert_eq!(breaker.next_probe(), Some(start));
        assert!(breaker.probe_answered(true, start));
        assert_eq!(breaker.next_probe(), None);
    }

    #[test]
    fn a_message_is_alone_only_if_others_get_through_between_its_tries() {
        let now = Instant::now();
        let mut breaker = CircuitBreaker::default();
        let mut suspicion = Suspicion::default();
        breaker.unavailable(&"down".into(), true, now);
        assert!((0..100).all(|_| !breaker.is_alone(&mut suspicion)));
        let mut again = || {
            breaker.unavailable(&"down".into(), true, now);
            breaker.probe_answered(true, now);
            breaker.is_alone(&mut suspicion)
        };
        assert_eq!([again(), again(), again()], [false, false, true]);
    }
}
