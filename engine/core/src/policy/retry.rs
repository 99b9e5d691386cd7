//! What happens to a message after a try that did not succeed.

use std::time::{Duration, Instant};

use super::breaker::MAX_PROBE_GAP;

/// A backoff is shortened or stretched by up to this part, so that lanes do not retry in step.
const JITTER: f64 = 0.2;
/// After this many failures a message waits at least so long, or a tiny backoff would make a busy loop.
const FLOOR: (u32, Duration) = (10, Duration::from_millis(10));

/// What to do with a message that has no tries left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    DeadLetter,
    Skip,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    /// Tries in all. `None` is unlimited.
    pub attempts: Option<u32>,
    pub backoff: Duration,
    pub multiplier: f64,
    pub max_backoff: Duration,
    /// Counted from the first try, unless [`Tries::set_age`] says otherwise.
    pub ttl: Option<Duration>,
    pub on_failure: OnFailure,
}

impl RetryPolicy {
    /// The wait after `failures` failures. `random` lies in `0.0..1.0`.
    fn backoff(&self, failures: u32, random: f64) -> Duration {
        let max = self.max_backoff.as_secs_f64();
        let grown =
            self.backoff.as_secs_f64() * self.multiplier.powf(f64::from(failures - 1)).min(1e18);
        let jittered = grown.min(max) * (1.0 + JITTER * (2.0 * random - 1.0));
        let wait = Duration::try_from_secs_f64(jittered.min(max)).unwrap_or(self.max_backoff);
        if failures > FLOOR.0 {
            wait.max(FLOOR.1.min(self.max_backoff))
        } else {
            wait
        }
    }
}

/// How a try went wrong. `after` is a wait that the handler asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandlerFailure {
    /// The handler asked for another try, or faulted.
    Retry {
        after: Option<Duration>,
    },
    Reject,
    Unavailable {
        after: Option<Duration>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    RetryAfter(Duration),
    /// The message holds its partition, which shows as stuck, and is tried again after this long.
    BlockFor(Duration),
    DeadLetter,
    Skip,
}

/// The history of one message.
#[derive(Clone, Copy, Debug)]
pub struct Tries {
    first: Instant,
    /// How much of the ttl had passed by then.
    prior_age: Duration,
    spent: u32,
    unavailable: u32,
}

impl Tries {
    pub fn new(first: Instant) -> Self {
        Self {
            first,
            prior_age: Duration::ZERO,
            spent: 0,
            unavailable: 0,
        }
    }

    /// The number of the coming attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.spent.saturating_add(1)
    }

    /// Has the ttl count from a time that lies `age` back, if that is before the first try.
    pub fn set_age(&mut self, age: Duration, now: Instant) {
        self.prior_age = age.saturating_sub(now.saturating_duration_since(self.first));
    }

    /// What is left of the ttl.
    pub fn time_left(&self, policy: &RetryPolicy, now: Instant) -> Duration {
        let age = self.prior_age + now.saturating_duration_since(self.first);
        policy
            .ttl
            .map_or(Duration::MAX, |ttl| ttl.saturating_sub(age))
    }

    /// How many tries have failed, whether or not they spent an attempt.
    pub fn failures(&self) -> u32 {
        self.spent.saturating_add(self.unavailable)
    }

    /// Records a failure and decides what follows. `random` lies in `0.0..1.0`.
    pub fn judge(
        &mut self,
        policy: &RetryPolicy,
        failure: HandlerFailure,
        now: Instant,
        random: f64,
    ) -> Verdict {
        // A wait of nothing would make a busy loop.
        let asked = |after: Option<Duration>| after.filter(|wait| !wait.is_zero());
        let wait =
            match failure {
                HandlerFailure::Unavailable { after } => {
                    self.unavailable = self.unavailable.saturating_add(1);
                    Some(asked(after).unwrap_or_else(|| {
                        policy.backoff(self.unavailable, random).min(MAX_PROBE_GAP)
                    }))
                }
                HandlerFailure::Retry { after } => {
                    self.spent = self.attempt();
                    let more = policy.attempts.is_none_or(|attempts| self.spent < attempts);
                    more.then(|| asked(after).unwrap_or_else(|| policy.backoff(self.spent, random)))
                }
                HandlerFailure::Reject => {
                    self.spent = self.attempt();
                    None
                }
            };
        let time_left = self.time_left(policy, now);
        match (wait, policy.on_failure) {
            (Some(wait), _) if !time_left.is_zero() => Verdict::RetryAfter(wait.min(time_left)),
            (_, OnFailure::Block) => Verdict::BlockFor(policy.max_backoff),
            (_, OnFailure::DeadLetter) => Verdict::DeadLetter,
            (_, OnFailure::Skip) => Verdict::Skip,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY: HandlerFailure = HandlerFailure::Retry { after: None };
    const DOWN: HandlerFailure = HandlerFailure::Unavailable { after: None };
    const POLICY: RetryPolicy = RetryPolicy {
        attempts: Some(4),
        backoff: Duration::from_secs(1),
        multiplier: 2.0,
        max_backoff: Duration::from_secs(3),
        ttl: None,
        on_failure: OnFailure::DeadLetter,
    };

    fn after(millis: u64) -> Verdict {
        Verdict::RetryAfter(Duration::from_millis(millis))
    }

    /// Judges each failure at its time in seconds, with no jitter.
    fn judge(policy: RetryPolicy, failures: &[(u64, HandlerFailure)]) -> Vec<Verdict> {
        let start = Instant::now();
        let mut tries = Tries::new(start);
        let judge =
            |&(at, failure)| tries.judge(&policy, failure, start + Duration::from_secs(at), 0.5);
        failures.iter().map(judge).collect()
    }

    #[test]
    fn backoff_grows_to_its_cap_until_attempts_run_out() {
        assert_eq!(
            judge(POLICY, &[(0, RETRY); 4]),
            [after(1000), after(2000), after(3000), Verdict::DeadLetter]
        );
    }

    #[test]
    fn a_backoff_of_nothing_does_not_spin() {
        let eager = RetryPolicy {
            attempts: None,
            backoff: Duration::ZERO,
            ..POLICY
        };
        assert_eq!(judge(eager, &[(0, RETRY); 11])[9..], [after(0), after(10)]);
    }

    #[test]
    fn jitter_stays_within_a_fifth_and_under_the_cap() {
        assert_eq!(POLICY.backoff(1, 0.0), Duration::from_millis(800));
        assert_eq!(POLICY.backoff(1, 1.0), Duration::from_millis(1200));
        assert_eq!(POLICY.backoff(u32::MAX, 1.0), POLICY.max_backoff);
    }

    #[test]
    fn a_reject_goes_straight_to_the_failure_policy() {
        for (on_failure, verdict) in [
            (OnFailure::DeadLetter, Verdict::DeadLetter),
            (OnFailure::Skip, Verdict::Skip),
            (OnFailure::Block, Verdict::BlockFor(POLICY.max_backoff)),
        ] {
            assert_eq!(
                judge(
                    RetryPolicy {
                        on_failure,
                        ..POLICY
                    },
                    &[(0, HandlerFailure::Reject)]
                ),
                [verdict]
            );
        }
    }

    #[test]
    fn unavailable_spends_no_attempt() {
        let mut failures = vec![(0, DOWN); 50];
        failures.push((0, RETRY));
        assert_eq!(
            judge(POLICY, &failures)[49..],
            [Verdict::RetryAfter(MAX_PROBE_GAP), after(1000)]
        );
    }

    #[test]
    fn the_handlers_own_wait_is_obeyed() {
        let failure = HandlerFailure::Retry {
            after: Some(Duration::from_secs(60)),
        };
        assert_eq!(judge(POLICY, &[(0, failure)]), [after(60_000)]);
        assert_eq!(
            judge(
                POLICY,
                &[(
                    0,
                    HandlerFailure::Unavailable {
                        after: Some(Duration::ZERO)
                    }
                )]
            ),
            [after(1000)]
        );
    }

    #[test]
    fn the_ttl_ends_unlimited_retries_and_unavailability() {
        let policy = RetryPolicy {
            attempts: None,
            ttl: Some(Duration::from_secs(10)),
            ..POLICY
        };
        for failure in [RETRY, DOWN] {
            let verdicts = judge(policy, &[(0, failure), (9, failure), (10, failure)]);
            assert_eq!(verdicts, [after(1000), after(1000), Verdict::DeadLetter]);
        }
    }
}
