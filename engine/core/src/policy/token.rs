//! When an OAuth 2 access token is used, renewed, or not asked for yet.

use std::sync::Arc;
use std::time::{Duration, Instant};

/// The part of its life after which a token is renewed.
const RENEW_AT: f64 = 0.75;
const LIFETIMES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30 * 86_400));
/// Between token requests that fail, and between those that a 401 causes to no avail.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Next {
    Use(Arc<str>),
    /// It is still good, and nothing need wait for the next.
    UseAndRenew(Arc<str>),
    Fetch,
    /// The last token request failed for this reason, and it is too early for another.
    Fail(Arc<str>),
}

struct Token {
    value: Arc<str>,
    /// `None` if the server did not say, and the token is used until it is refused.
    renew_at: Option<Instant>,
    expires_at: Option<Instant>,
}

/// A pause that doubles each time.
#[derive(Default)]
struct Backoff {
    pause: Duration,
    until: Option<Instant>,
}

impl Backoff {
    fn is_paused(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    fn lengthen(&mut self, max: Duration, now: Instant) {
        self.pause = (2 * self.pause).clamp(FIRST_PAUSE, max);
        self.until = Some(now + self.pause);
    }
}

#[derive(Default)]
pub struct TokenCache {
    token: Option<Token>,
    failure: Option<Arc<str>>,
    after_failure: Backoff,
    after_refusal: Backoff,
}

impl TokenCache {
    pub fn next(&self, now: Instant) -> Next {
        let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        let failure = self
            .failure
            .as_ref()
            .filter(|_| self.after_failure.is_paused(now));
        match (&self.token, failure) {
            (Some(token), None) if has_come(token.renew_at) && !has_come(token.expires_at) => {
                Next::UseAndRenew(token.value.clone())
            }
            (Some(token), _) if !has_come(token.expires_at) => Next::Use(token.value.clone()),
            (_, Some(failure)) => Next::Fail(failure.clone()),
            (_, None) => Next::Fetch,
        }
    }

    /// Its life is counted from when it was `asked_at`, which is before the server made it.
    pub fn fetched(&mut self, value: Arc<str>, lifetime: Option<Duration>, asked_at: Instant) {
        let lifetime = lifetime.map(|lifetime| lifetime.clamp(LIFETIMES.0, LIFETIMES.1));
        self.failure = None;
        self.after_failure = Backoff::default();
        self.token = Some(Token {
            value,
            renew_at: lifetime.map(|lifetime| asked_at + lifetime.mul_f64(RENEW_AT)),
            expires_at: lifetime.map(|lifetime| asked_at + lifetime),
        });
    }

    pub fn fetch_failed(&mut self, reason: Arc<str>, now: Instant) {
        self.failure = Some(reason);
        self.after_failure.lengthen(MAX_PAUSE_AFTER_FAILURE, now);
    }

    /// A request with this token got a 401. It is kept until it is replaced, since other destinations may still take it.
    pub fn refused(&mut self, value: &str, now: Instant) {
        let token = self.token.as_mut().filter(|token| *token.value == *value);
        if let Some(token) = token.filter(|_| !self.after_refusal.is_paused(now)) {
            token.renew_at = Some(now);
            self.after_refusal.lengthen(MAX_PAUSE_AFTER_REFUSAL, now);
        }
    }

    /// A request that was refused has been accepted with a new token.
    pub fn renewal_helped(&mut self) {
        self.after_refusal = Backoff::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(start: Instant, seconds: f64) -> Instant {
        start + Duration::from_secs_f64(seconds)
    }

    #[test]
    fn a_token_is_renewed_before_it_expires_and_outlasts_a_failed_renewal() {
        let start = Instant::now();
        let mut cache = TokenCache::default();
        assert_eq!(cache.next(start), Next::Fetch);
        cache.fetched("a".into(), Some(Duration::from_secs(100)), start);
        assert_eq!(cache.next(at(start, 74.0)), Next::Use("a".into()));
        assert_eq!(cache.next(at(start, 75.0)), Next::UseAndRenew("a".into()));
        cache.fetch_failed("down".into(), at(start, 99.8));
        assert_eq!(cache.next(at(start, 99.9)), Next::Use("a".into()));
        assert_eq!(cache.next(at(start, 100.0)), Next::Fail("down".into()));
        assert_eq!(cache.next(at(start, 101.0)), Next::Fetch);
    }

    #[test]
    fn a_receiver_that_refuses_every_token_does_not_flood_the_token_server() {
        let start = Instant::now();
        let mut cache = TokenCache::default();
        let mut fetches = 0;
        for now in (0..6000).map(|tick| at(start, f64::from(tick) / 100.0)) {
            match cache.next(now) {
                Next::Use(token) => cache.refused(&token, now),
                _ => {
                    fetches += 1;
                    cache.fetched(fetches.to_string().into(), None, now);
                }
            }
        }
        assert_eq!(fetches, 8);
    }

    #[test]
    fn a_refused_token_serves_others_while_the_token_server_is_down() {
        let start = Instant::now();
        let mut cache = TokenCache::default();
        cache.fetched("a".into(), None, start);
        cache.refused("a", start);
        assert_eq!(cache.next(start), Next::UseAndRenew("a".into()));
        cache.fetch_failed("down".into(), start);
        assert_eq!(cache.next(start), Next::Use("a".into()));
    }

    #[test]
    fn a_late_refusal_of_the_old_token_leaves_the_new_one() {
        let start = Instant::now();
        let mut cache = TokenCache::default();
        cache.fetched("new".into(), None, start);
        cache.refused("old", start);
        assert_eq!(cache.next(start), Next::Use("new".into()));
    }
}
