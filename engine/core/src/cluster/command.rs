//! A command's life, from its request to its results. Times are milliseconds since the Unix epoch.
//!
//! Everyone who reads the command log folds the same records into a [`Life`], and so agrees on it.
//! Expiry needs no record: it follows from the time, and from who is alive.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use crate::TopicPartition;

/// A node acts only if Kafka has stored its acceptance before the expiry. Readers get this long to see it.
pub const GRACE_MS: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize)]
#[schemars(rename = "CommandState")]
#[serde(rename_all = "snake_case")]
pub enum State {
    Requested,
    Accepted,
    Done,
    /// Some or all of it was not done, or it is not known what was.
    Failed,
    /// It has changed nothing, and never will.
    Expired,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Requested | Self::Accepted)
    }
}

/// What became of one of a command's partitions.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Pending,
    Done,
    Failed,
    /// No node that could have had the partition acted on it.
    Unowned,
    /// A node that may have had it accepted the command, and vanished.
    Unknown,
}

/// How far one run of a node has got with a command.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Silent,
    /// With the place of its acceptance in the log.
    Accepted(i64),
    Answered {
        failed: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Life {
    expires_at: i64,
    /// A pause or a resume is cluster state, and holds whether or not any node answers.
    is_stored: bool,
    /// By run.
    targets: BTreeMap<String, Stage>,
    /// `Pending` until the owner has answered.
    partitions: BTreeMap<TopicPartition, Effect>,
}

/// A command as it stands at one time.
#[derive(Debug)]
pub struct Verdict<'a> {
    pub state: State,
    /// Once it has ended: the runs that never accepted it, and those that did and then vanished.
    pub silent: Vec<&'a str>,
    pub vanished: Vec<&'a str>,
    pub partitions: BTreeMap<&'a TopicPartition, Effect>,
}

impl Life {
    pub fn new(
        expires_at: i64,
        is_stored: bool,
        runs: impl Iterator<Item = String>,
        partitions: impl Iterator<Item = TopicPartition>,
    ) -> Self {
        Self {
            expires_at,
            is_stored,
            targets: runs.map(|run| (run, Stage::Silent)).collect(),
            partitions: partitions.map(|id| (id, Effect::Pending)).collect(),
        }
    }

    /// `order` is the place of the acceptance in the log. A second copy of it changes nothing.
    pub fn accepted(&mut self, run: &str, order: i64) {
        if let Some(stage @ Stage::Silent) = self.targets.get_mut(run) {
            *stage = Stage::Accepted(order);
        }
    }

    /// `owned` are the partitions that the run answers for, each with whether it failed there.
    pub fn answered(
        &mut self,
        run: &str,
        failed: bool,
        owned: impl Iterator<Item = (TopicPartition, bool)>,
    ) {
        let Some(stage) = self.targets.get_mut(run) else {
            return;
        };
        *stage = Stage::Answered { failed };
        for (id, failed) in owned {
            // In a hand-over two nodes may answer. It was done if either did it.
            if let Some(effect @ (Effect::Pending | Effect::Failed)) = self.partitions.get_mut(&id)
            {
                *effect = if failed { Effect::Failed } else { Effect::Done };
            }
        }
    }

    /// The place in the log since which a living node has been at work on it.
    ///
    /// Of commands that exclude each other, only the one with the lowest may act.
    pub fn under_way_since(&self, is_gone: impl Fn(&str) -> bool) -> Option<i64> {
        let since = |(run, stage): (&String, &Stage)| match stage {
            Stage::Accepted(order) if !is_gone(run) => Some(*order),
            _ => None,
        };
        self.targets.iter().filter_map(since).min()
    }

    pub fn judge(&self, now: i64, is_gone: impl Fn(&str) -> bool) -> Verdict<'_> {
        let silent = self.awaited(|stage| stage == Stage::Silent);
        let working = self.awaited(|stage| matches!(stage, Stage::Accepted(_)));
        let is_in_time = now <= self.expires_at.saturating_add(GRACE_MS);
        let may_accept = is_in_time && !silent.is_empty();
        let may_answer = working.iter().any(|run| is_in_time || !is_gone(run));
        if may_accept || may_answer {
            let is_untouched = self.targets.values().all(|&stage| stage == Stage::Silent);
            return Verdict {
                state: if is_untouched {
                    State::Requested
                } else {
                    State::Accepted
                },
                silent: Vec::new(),
                vanished: Vec::new(),
                partitions: self.effects(Effect::Pending),
            };
        }
        let (state, unanswered) = if working.is_empty() {
            (self.ending(silent.len()), Effect::Unowned)
        } else {
            (State::Failed, Effect::Unknown)
        };
        Verdict {
            state,
            silent,
            vanished: working,
            partitions: self.effects(unanswered),
        }
    }

    /// The runs at some stage. Once every partition's owner has answered, the others have nothing to add.
    fn awaited(&self, is_at: impl Fn(Stage) -> bool) -> Vec<&str> {
        if !self.partitions.is_empty() && !self.has(Effect::Pending) {
            return Vec::new();
        }
        let found = self.targets.iter().filter(|(_, stage)| is_at(**stage));
        found.map(|(run, _)| run.as_str()).collect()
    }

    /// How it has ended, given that so many runs never accepted it and all others have answered.
    fn ending(&self, silent: usize) -> State {
        let has_refusal = self
            .targets
            .values()
            .any(|&stage| stage == Stage::Answered { failed: true });
        let has_acted = if self.partitions.is_empty() {
            silent < self.targets.len()
        } else {
            self.has(Effect::Done)
        };
        if has_refusal || self.has(Effect::Failed) {
            State::Failed
        } else if silent > 0 && !has_acted && !self.is_stored {
            State::Expired
        } else if silent > 0 || (self.has(Effect::Pending) && !self.is_stored) {
            State::Failed
        } else {
            State::Done
        }
    }

    fn has(&self, effect: Effect) -> bool {
        self.partitions.values().any(|&known| known == effect)
    }

    fn effects(&self, unanswered: Effect) -> BTreeMap<&TopicPartition, Effect> {
        let effect = |known| {
            if known == Effect::Pending {
                unanswered
            } else {
                known
            }
        };
        self.partitions
            .iter()
            .map(|(id, &known)| (id, effect(known)))
            .collect()
    }
}

/// A node's side: it obeys a command once at most, and never after its expiry.
#[derive(Default)]
pub struct Obeyed {
    /// By id. A new connection reads the requests again, so each is remembered until it expires.
    expiries: HashMap<String, i64>,
}

impl Obeyed {
    pub fn admit(&mut self, id: &str, expires_at: i64, now: i64) -> bool {
        self.expiries.retain(|_, expiry| *expiry >= now);
        expires_at >= now && self.expiries.insert(id.into(), expires_at).is_none()
    }
}
