//! Slows a subscription to single probes while something that its handler needs is down.

use std::time::{Duration, Instant};

const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
/// The longest time between probes, and so the longest that a recovery goes unnoticed.
pub(crate) const MAX_PROBE_GAP: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct CircuitBreaker {
    /// When the next probe may start, and the gap before that.
    probing: Option<(Instant, Duration)>,
    recoveries: u64,
}

impl CircuitBreaker {
    /// Lets a call start, or says when to ask again.
    pub fn admit(&mut self, now: Instant) -> Result<(), Instant> {
        match &mut self.probing {
            None => Ok(()),
            Some((next, _)) if now < *next => Err(*next),
            Some((next, gap)) => {
                *gap = (*gap * 2).min(MAX_PROBE_GAP);
                *next = now + *gap;
                Ok(())
            }
        }
    }

    /// A call said `unavailable`. Returns whether that started the probing.
    pub fn unavailable(&mut self, now: Instant) -> bool {
        let started = self.probing.is_none();
        self.probing
            .get_or_insert((now + FIRST_PROBE_GAP, FIRST_PROBE_GAP));
        started
    }

    /// A probe showed nothing, so the next may start at once.
    pub fn refund(&mut self, now: Instant) {
        self.probing.iter_mut().for_each(|(next, _)| *next = now);
    }

    /// A probe got an answer. Returns whether that ended the probing.
    pub fn succeeded(&mut self) -> bool {
        self.probing
            .take()
            .inspect(|_| self.recoveries += 1)
            .is_some()
    }

    /// Whether a message that has just said `unavailable` is alone in that: it does so again and
    /// again, while others get through in between. Such a message must not slow the rest.
    pub fn is_alone(&self, suspicion: &mut Suspicion) -> bool {
        let others_got_through = suspicion
            .recoveries
            .replace(self.recoveries)
            .is_some_and(|seen| seen < self.recoveries);
        suspicion.times += u32::from(others_got_through);
        suspicion.times >= 3
    }
}

/// What [`CircuitBreaker::is_alone`] remembers about one message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Suspicion {
    recoveries: Option<u64>,
    times: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_thin_out_to_a_floor_and_one_success_restores_full_speed() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut throttle = CircuitBreaker::default();
        assert!(throttle.unavailable(start));
        assert!(!throttle.unavailable(start));

        let probes: Vec<u64> = (0..8000)
            .filter(|&millis| throttle.admit(at(millis)).is_ok())
            .collect();
        assert_eq!(probes, [100, 300, 700, 1500, 3100, 5100, 7100]);

        assert!(throttle.succeeded());
        assert!((0..100).all(|_| throttle.admit(at(8000)).is_ok()));
    }

    #[test]
    fn a_message_is_alone_only_if_others_get_through_between_its_tries() {
        let (mut throttle, mut suspicion) = (CircuitBreaker::default(), Suspicion::default());
        throttle.unavailable(Instant::now());
        assert!((0..100).all(|_| !throttle.is_alone(&mut suspicion)));
        let mut again = || {
            throttle.unavailable(Instant::now());
            throttle.succeeded();
            throttle.is_alone(&mut suspicion)
        };
        assert_eq!([again(), again(), again()], [false, false, true]);
    }
}
