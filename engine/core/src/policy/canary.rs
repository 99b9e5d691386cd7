//! Which partitions a canary takes, and whether it is as good as the version that it would replace.

use std::ops::AddAssign;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::PartitionId;

/// A rate counts as higher only by this many standard errors. It is looked at many times, and
/// should not be condemned for one unlucky look.
const SIGNIFICANCE: f64 = 3.0;
/// Of fewer failures than this, a standard error says too little.
const MIN_FAILURES: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rollout {
    pub share: Share,
    pub duration: Duration,
    /// Of each version.
    pub min_calls: u64,
    /// How much more often the canary's calls may end so, as shares of its calls.
    pub max_extra_faults: f64,
    pub max_extra_rejects: f64,
    pub max_extra_retries: f64,
    pub max_fuel_ratio: f64,
}

/// A share of each topic's partitions, in millionths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share(u64);

impl Share {
    const WHOLE: u64 = 1_000_000;

    pub fn new(fraction: f64) -> Self {
        Self(((fraction * Self::WHOLE as f64).round() as u64).clamp(1, Self::WHOLE))
    }

    /// Of any number of partitions it takes its share, rounded up, so no node needs to know that number.
    pub fn takes(self, partition: PartitionId) -> bool {
        let taken_of = |count: u64| (count * self.0).div_ceil(Self::WHOLE);
        let index = u64::from(partition.0.unsigned_abs());
        taken_of(index + 1) > taken_of(index)
    }
}

/// How one version's calls have ended. Only a message's first try counts, so that a poisonous one counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct Traffic {
    pub calls: u64,
    pub faults: u64,
    pub rejects: u64,
    /// `unavailable` counts too.
    pub retries: u64,
    /// These two are of the calls that succeeded.
    pub fuel: u64,
    pub bytes: u64,
    /// The later attempts.
    pub repeats: u64,
}

/// The figures may come from other nodes, so they saturate.
impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.faults = self.faults.saturating_add(other.faults);
        self.rejects = self.rejects.saturating_add(other.rejects);
        self.retries = self.retries.saturating_add(other.retries);
        self.fuel = self.fuel.saturating_add(other.fuel);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.repeats = self.repeats.saturating_add(other.repeats);
    }
}

impl Traffic {
    fn fuel_per_byte(&self) -> Option<f64> {
        (self.bytes > 0 && self.fuel > 0).then(|| self.fuel as f64 / self.bytes as f64)
    }
}

/// The traffic of a canary and of its baseline, on one node or on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct Comparison {
    pub new: Traffic,
    /// Since the canary began.
    pub old: Traffic,
    /// Before that. It counts only while `old` has too few calls, as on a topic of one partition.
    pub old_before: Traffic,
}

impl AddAssign for Comparison {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.old += other.old;
        self.old_before += other.old_before;
    }
}

/// Each with its reason.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Wait(String),
    Promote(String),
    RollBack(String),
}

impl Rollout {
    /// A canary is rolled back as soon as it is clearly worse, but promoted only after its whole time.
    pub fn judge(&self, comparison: &Comparison, elapsed: Duration) -> Verdict {
        let Comparison { new, mut old, .. } = *comparison;
        if old.calls < self.min_calls {
            old += comparison.old_before;
        }
        // A canary that is stuck on its first message never gets a second.
        let tries = new.calls.saturating_add(new.repeats);
        let has_only_retried = new.calls > 0 && new.retries == new.calls && tries >= self.min_calls;
        if has_only_retried && comparison.old.calls >= self.min_calls && old.retries < old.calls / 2
        {
            return Verdict::RollBack(format!(
                "the canary has asked to retry every message in {tries} attempts, while the old version works"
            ));
        }
        if new.calls.min(old.calls) < self.min_calls {
            return Verdict::Wait(format!(
                "too little traffic to decide: the canary has had {} calls and the old version {}, and each needs {}",
                new.calls, old.calls, self.min_calls
            ));
        }
        let mut doubt = None;
        for (name, new_count, old_count, limit) in [
            ("faults", new.faults, old.faults, self.max_extra_faults),
            ("rejects", new.rejects, old.rejects, self.max_extra_rejects),
            ("retries", new.retries, old.retries, self.max_extra_retries),
        ] {
            let rates = Rates::new((new_count, new.calls), (old_count, old.calls));
            if rates.excess() <= limit {
                continue;
            }
            let finding = format!(
                "{:.1}% of the canary's calls are {name}, against {:.1}% of the old version's",
                rates.new * 100.0,
                rates.old * 100.0
            );
            if new_count >= MIN_FAILURES && rates.excess() > SIGNIFICANCE * rates.standard_error {
                return Verdict::RollBack(finding);
            }
            doubt = Some(format!("{finding}, which may yet be chance"));
        }
        let fuel = new.fuel_per_byte().zip(old.fuel_per_byte());
        let ratio = fuel.map(|(new, old)| new / old);
        if let Some(ratio) = ratio.filter(|&ratio| ratio > self.max_fuel_ratio) {
            return Verdict::RollBack(format!(
                "the canary takes {ratio:.2} times the old version's fuel for each byte, and the limit is {}",
                self.max_fuel_ratio
            ));
        }
        let cost = ratio.map(|ratio| format!(", at {ratio:.2} times the old fuel for each byte"));
        let finding = format!(
            "in {} calls the canary's faults, rejects and retries were within the limits{}",
            new.calls,
            cost.unwrap_or_default()
        );
        match (doubt, self.duration.checked_sub(elapsed)) {
            (Some(doubt), _) => Verdict::Wait(doubt),
            (None, Some(left)) => {
                Verdict::Wait(format!("{finding}; {} s to go", left.as_secs() + 1))
            }
            (None, None) => Verdict::Promote(finding),
        }
    }
}

struct Rates {
    new: f64,
    old: f64,
    /// Of their difference, were both versions alike.
    standard_error: f64,
}

impl Rates {
    /// Each is a count, and the calls that it is out of.
    fn new(new: (u64, u64), old: (u64, u64)) -> Self {
        let [(new_count, new_calls), (old_count, old_calls)] =
            [new, old].map(|(count, calls)| (count as f64, calls as f64));
        let pooled = (new_count + old_count) / (new_calls + old_calls);
        Self {
            new: new_count / new_calls,
            old: old_count / old_calls,
            standard_error: (pooled * (1.0 - pooled) * (1.0 / new_calls + 1.0 / old_calls)).sqrt(),
        }
    }

    fn excess(&self) -> f64 {
        self.new - self.old
    }
}
