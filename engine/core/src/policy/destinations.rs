//! Keeps one destination that is down, or slow, from holding up the messages for the others.
//!
//! Each destination has a circuit breaker, and so has each origin, for failures to connect.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{CircuitBreaker, Outage};

/// A destination that has its share of the calls is waited for this long, and then passed over.
const PATIENCE: Duration = Duration::from_millis(250);
/// A destination may have this part of `inflight` in calls beyond those that it has lately answered
/// at once. So one that stops answering takes up little more than it had.
const GROWTH_PART: usize = 20;
const MIN_GROWTH: usize = 2;
const LATELY: Duration = Duration::from_secs(1);
/// For this long after two destinations were called, neither gets more than half of `inflight`.
const SHARED_FOR: Duration = Duration::from_secs(10);
/// One that no message has gone to for this long is no longer known to be down.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// Where a message is sent. Both names are fit to be shown.
#[derive(Debug, PartialEq, Eq)]
pub struct Destination {
    pub name: Arc<str>,
    pub origin: Arc<str>,
}

/// How a call's last HTTP request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contact {
    /// There was none, or it was not allowed.
    #[default]
    None,
    Answered,
    /// A 403, which may be about the message or about the credential.
    Forbidden,
    /// It was sent, and no response came.
    Unanswered,
    /// No connection could be made.
    Unreachable,
}

/// A destination, or a whole origin, that gets only probes.
#[derive(Clone, Debug)]
pub struct DownDestination {
    pub name: Arc<str>,
    pub outage: Outage,
}

/// Why a message cannot be sent now.
#[derive(Debug)]
pub(crate) enum Hold<'a> {
    Down {
        outage: &'a Outage,
        until: Instant,
    },
    /// It has its share of the calls, and they take long.
    Slow {
        until: Instant,
    },
    /// It has its share of the calls, and an answer is expected before then.
    Busy {
        until: Instant,
    },
}

#[derive(Debug)]
struct Health {
    breaker: CircuitBreaker,
    /// When each call under way began, the oldest first.
    running: VecDeque<Instant>,
    /// The most that were under way when one of them ended, lately, and when that was.
    width: usize,
    width_at: Instant,
    used_at: Instant,
}

impl Health {
    fn new(now: Instant) -> Self {
        Self {
            breaker: CircuitBreaker::default(),
            running: VecDeque::new(),
            width: 0,
            width_at: now,
            used_at: now,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Destinations {
    inflight: usize,
    /// Only those that are being called, or have lately been busy or failed.
    destinations: BTreeMap<Arc<str>, Health>,
    origins: BTreeMap<Arc<str>, Health>,
    last_called: Option<Arc<str>>,
    shared_until: Option<Instant>,
    pruned_at: Instant,
}

impl Destinations {
    pub fn new(inflight: usize, now: Instant) -> Self {
        Self {
            inflight,
            destinations: BTreeMap::new(),
            origins: BTreeMap::new(),
            last_called: None,
            shared_until: None,
            pruned_at: now,
        }
    }

    /// `None` if a call may start.
    pub fn hold(&self, destination: &Destination, now: Instant) -> Option<Hold<'_>> {
        let own = self.destinations.get(&destination.name);
        let origin = self.origins.get(&destination.origin);
        let down = [origin, own].into_iter().flatten().find_map(|health| {
            let until = health.breaker.next_probe().filter(|&due| due > now)?;
            let outage = health.breaker.outage()?;
            Some(Hold::Down { outage, until })
        });
        down.or_else(|| self.over_share(own?, now))
    }

    fn over_share(&self, health: &Health, now: Instant) -> Option<Hold<'static>> {
        let until = *health.running.front()? + PATIENCE;
        let share = match self.shared_until {
            Some(until) if now < until => {
                (health.width + self.growth()).min(self.inflight.div_ceil(2))
            }
            _ => 2 * health.width + self.growth(),
        };
        let is_over = health.running.len() >= share;
        is_over.then(|| match until > now {
            true => Hold::Busy { until },
            false => Hold::Slow {
                until: now + PATIENCE,
            },
        })
    }

    fn growth(&self) -> usize {
        (self.inflight / GROWTH_PART).max(MIN_GROWTH)
    }

    /// Returns whether the call is a probe.
    pub fn started(&mut self, destination: &Destination, now: Instant) -> bool {
        let before = self.last_called.replace(destination.name.clone());
        if before.is_some_and(|before| before != destination.name) {
            self.shared_until = Some(now + SHARED_FOR);
        }
        let own = self.destinations.entry(destination.name.clone());
        let own = own.or_insert_with(|| Health::new(now));
        own.running.push_back(now);
        let mut is_probe = false;
        for health in std::iter::once(own).chain(self.origins.get_mut(&destination.origin)) {
            is_probe |= health.breaker.outage().is_some();
            health.breaker.probe_started(now);
            health.used_at = now;
        }
        is_probe
    }

    /// The call that began at `started_at` has ended, or was cancelled.
    pub fn ended(&mut self, destination: &Destination, started_at: Instant, now: Instant) {
        let growth = self.growth();
        let Some(health) = self.destinations.get_mut(&destination.name) else {
            return;
        };
        if health.running.len() >= health.width || now >= health.width_at + LATELY {
            health.width = health.running.len();
            health.width_at = now;
        }
        if let Ok(index) = health.running.binary_search(&started_at) {
            health.running.remove(index);
        }
        health.used_at = now;
        if health.running.is_empty() && health.width < growth && health.breaker.is_blank() {
            self.destinations.remove(&destination.name);
        }
    }

    pub fn breaker(&mut self, destination: &Destination, now: Instant) -> &mut CircuitBreaker {
        let health = self.destinations.entry(destination.name.clone());
        &mut health.or_insert_with(|| Health::new(now)).breaker
    }

    pub fn origin_breaker(
        &mut self,
        destination: &Destination,
        now: Instant,
    ) -> &mut CircuitBreaker {
        let health = self.origins.entry(destination.origin.clone());
        &mut health.or_insert_with(|| Health::new(now)).breaker
    }

    /// A probe made no request, and so has proved nothing.
    pub fn probe_origin_at_once(&mut self, destination: &Destination, now: Instant) {
        if let Some(origin) = self.origins.get_mut(&destination.origin) {
            origin.breaker.probe_at_once(now);
        }
    }

    /// A probe has reached the origin. Returns whether that was down.
    pub fn origin_reached(&mut self, destination: &Destination) -> bool {
        self.origins.remove(&destination.origin).is_some()
    }

    pub fn prune(&mut self, now: Instant) {
        if now < self.pruned_at + FORGET_AFTER / 10 {
            return;
        }
        self.pruned_at = now;
        for known in [&mut self.destinations, &mut self.origins] {
            known.retain(|_, health| {
                !health.running.is_empty() || now < health.used_at + FORGET_AFTER
            });
        }
    }

    /// Origins come first.
    pub fn down(&self) -> Vec<DownDestination> {
        let all = self.origins.iter().chain(&self.destinations);
        let down = all.filter_map(|(name, health)| {
            Some(DownDestination {
                name: name.clone(),
                outage: health.breaker.outage()?.clone(),
            })
        });
        down.collect()
    }
}
