//! A subscription's history of versions, and which of them a node should run.
//!
//! All that is known of a version is its *marks*, one at most of each kind. Two histories merge by
//! keeping the later mark, so nodes agree whatever order they hear things in, and need no leader.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Older versions are forgotten. A refused one would only be refused once more.
const REMEMBERED: usize = 32;
/// How many of the latest versions keep their code, and how many of the best fallbacks.
const WITH_CODE: usize = 5;

pub type VersionId = String;

/// Marks are published in this order, so that a reader who has only some of them errs on the safe side.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Serialize,
)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    /// It takes only some partitions until it is good.
    Canary,
    /// An operator has gone back to it, which overrules the refusals before.
    Restored,
    /// It was deployed, or a node was configured with it, and it started.
    Proposed,
    /// A node could not start it. Others still try.
    Failed,
    /// It has handled a message.
    Worked,
    /// It has passed probation, or was promoted.
    Good,
    /// The engine has rolled it back.
    Refused,
    /// An operator has.
    RolledBack,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Serialize,
)]
pub struct Mark {
    /// Milliseconds since the Unix epoch, but later than every mark that its author knew of.
    pub at: i64,
    /// An operator, or a node.
    pub who: String,
    pub why: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The id of the command that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// `S` says what the version consists of.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry<S> {
    pub spec: S,
    pub marks: BTreeMap<MarkKind, Mark>,
}

impl<S> Entry<S> {
    pub fn mark(&self, kind: MarkKind) -> Option<&Mark> {
        self.marks.get(&kind)
    }

    fn at(&self, kind: MarkKind) -> Option<i64> {
        self.mark(kind).map(|mark| mark.at)
    }

    /// A mark of this kind, unless the version has been restored since.
    pub fn standing(&self, kind: MarkKind) -> Option<&Mark> {
        self.mark(kind)
            .filter(|mark| Some(mark.at) > self.at(MarkKind::Restored))
    }

    /// Why no node may run it.
    pub fn refusal(&self) -> Option<&Mark> {
        self.standing(MarkKind::Refused)
            .or(self.standing(MarkKind::RolledBack))
    }

    /// An operator has overruled the engine's refusal.
    pub fn is_forced(&self) -> bool {
        let refused_at = self.at(MarkKind::Refused);
        refused_at.is_some() && self.at(MarkKind::Restored) > refused_at
    }

    /// It needs no probation.
    pub fn is_good(&self) -> bool {
        self.at(MarkKind::Good) > self.at(MarkKind::Refused) && self.refusal().is_none()
    }

    /// The start of a canary that has been neither promoted nor rolled back.
    pub fn canary(&self) -> Option<&Mark> {
        self.standing(MarkKind::Canary)
            .filter(|_| !self.is_good() && self.refusal().is_none())
    }

    pub fn label(&self) -> Option<&str> {
        let origin = self
            .mark(MarkKind::Proposed)
            .or(self.mark(MarkKind::Failed));
        origin?.label.as_deref()
    }

    /// When it was last asked for. `None` if it has never started.
    pub fn wanted_at(&self) -> Option<i64> {
        self.at(MarkKind::Proposed).max(self.at(MarkKind::Restored))
    }

    fn changed_at(&self) -> Option<i64> {
        self.marks.values().map(|mark| mark.at).max()
    }

    fn trust(&self) -> Trust {
        if self.is_good() || (self.mark(MarkKind::Restored).is_some() && !self.is_forced()) {
            Trust::Trusted
        } else if self.mark(MarkKind::Worked).is_some() {
            Trust::Worked
        } else {
            Trust::Untried
        }
    }
}

/// Until a version has passed, one that has not must stand in, so that a quiet topic is protected too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    Untried,
    Worked,
    Trusted,
}

/// What a node should run.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub version: VersionId,
    /// What it would go back to. That one runs on the partitions that a canary does not take.
    pub backup: Option<VersionId>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct History<S>(BTreeMap<VersionId, Entry<S>>);

impl<S> Default for History<S> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<S: Clone> History<S> {
    pub fn get(&self, id: &str) -> Option<&Entry<S>> {
        self.0.get(id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one that was last asked for, or failed, comes first.
    pub fn newest_first(&self) -> Vec<(&str, &Entry<S>)> {
        let mut entries = Vec::from_iter(self.0.iter().map(|(id, entry)| (&**id, entry)));
        entries.sort_by_key(|(_, entry)| Reverse(entry.wanted_at().or(entry.changed_at())));
        entries
    }

    /// The time for a new mark, which must count as the latest even if this clock is behind.
    pub fn next_time(&self, now: i64) -> i64 {
        let latest = self.0.values().filter_map(Entry::changed_at).max();
        latest.map_or(now, |latest| now.max(latest.saturating_add(1)))
    }

    /// When any version was last asked for.
    pub fn wanted_at(&self) -> Option<i64> {
        self.0.values().filter_map(Entry::wanted_at).max()
    }

    /// Replaces the mark of this kind, as compaction does.
    pub fn set(&mut self, id: &str, spec: &S, kind: MarkKind, mark: Mark) {
        let entry = self.0.entry(id.into()).or_insert_with(|| Entry {
            spec: spec.clone(),
            marks: BTreeMap::new(),
        });
        entry.marks.insert(kind, mark);
    }

    pub fn remove(&mut self, id: &str, kind: MarkKind) {
        if let Some(entry) = self.0.get_mut(id) {
            entry.marks.remove(&kind);
        }
        self.0.retain(|_, entry| !entry.marks.is_empty());
    }

    /// The marks that `other` lacks, or has only older ones of, in the order to publish them in.
    pub fn news_for(&self, other: &Self) -> Vec<(&str, &S, MarkKind, &Mark)> {
        let mut news = Vec::new();
        for (id, entry) in &self.0 {
            let known = other.get(id);
            for (&kind, mark) in &entry.marks {
                if known.and_then(|known| known.mark(kind)) < Some(mark) {
                    news.push((&**id, &entry.spec, kind, mark));
                }
            }
        }
        news.sort_by_key(|&(_, _, kind, _)| kind);
        news
    }

    pub fn merge(&mut self, other: &Self) {
        for (id, spec, kind, mark) in other.news_for(&self.clone()) {
            self.set(id, spec, kind, mark.clone());
        }
        let newest = self.newest_first().into_iter().map(|(id, _)| id);
        let kept = newest
            .take(REMEMBERED)
            .chain(self.fallbacks().take(WITH_CODE));
        let kept = BTreeSet::from_iter(kept.map(String::from));
        self.0.retain(|id, _| kept.contains(id));
    }

    /// What is to run where the configured version cannot, the best first.
    pub fn fallbacks(&self) -> impl Iterator<Item = &str> {
        let mut entries = self.newest_first();
        entries.retain(|(_, entry)| {
            entry.wanted_at().is_some() && entry.refusal().is_none() && entry.canary().is_none()
        });
        entries.sort_by_key(|(_, entry)| Reverse(entry.trust()));
        entries.into_iter().map(|(id, _)| id)
    }

    /// The version that was last asked for or, if that is refused, the best fallback.
    pub fn wanted(&self) -> Option<&str> {
        let started = self
            .0
            .iter()
            .filter(|(_, entry)| entry.wanted_at().is_some());
        let (id, latest) = started.max_by_key(|(_, entry)| entry.wanted_at())?;
        match latest.refusal() {
            None => Some(id),
            Some(_) => self.fallbacks().next(),
        }
    }

    /// Where a rollback goes that names no version.
    pub fn previous(&self) -> Option<&str> {
        let proposed_at = |id: &str| self.get(id)?.at(MarkKind::Proposed);
        let present = proposed_at(self.wanted()?);
        self.fallbacks().find(|id| proposed_at(id) < present)
    }

    /// The version that this command has given a mark of this kind.
    pub fn marked_by(&self, command: &str, kind: MarkKind) -> Option<&str> {
        let is_marked = |entry: &Entry<S>| {
            entry
                .mark(kind)
                .is_some_and(|mark| mark.command.as_deref() == Some(command))
        };
        let (id, _) = self.0.iter().find(|(_, entry)| is_marked(entry))?;
        Some(id)
    }

    pub fn has_good_besides(&self, id: &str) -> bool {
        self.0
            .iter()
            .any(|(other, entry)| other != id && entry.is_good())
    }

    /// The versions whose code should stay at hand.
    pub fn worth_keeping(&self) -> impl Iterator<Item = &S> {
        let newest = self.newest_first().into_iter().map(|(id, _)| id);
        let ids = newest
            .take(WITH_CODE)
            .chain(self.fallbacks().take(WITH_CODE));
        ids.filter_map(|id| Some(&self.get(id)?.spec))
    }

    /// A node runs its own version, if it has one that it may run, whichever is wanted. So nodes
    /// whose files differ never pull each other back and forth. Only a forced version comes before its
    /// own, which is not refused then, since the forced one may well fail again.
    pub fn choose(&self, own: Option<&str>, is_at_hand: impl Fn(&str) -> bool) -> Option<Choice> {
        let wanted = self.wanted();
        let forced = wanted.filter(|id| self.get(id).is_some_and(Entry::is_forced));
        let mut candidates = [forced, own, wanted]
            .into_iter()
            .flatten()
            .chain(self.fallbacks());
        let version = candidates.find(|id| is_at_hand(id))?;
        let backups = || {
            self.fallbacks()
                .filter(|&id| id != version && is_at_hand(id))
        };
        // A fault is blamed on the message if the backup fails too, so no less than a good one will do where one exists.
        let backup = match self.has_good_besides(version) {
            true => backups().find(|id| self.get(id).is_some_and(Entry::is_good)),
            false => backups().next(),
        };
        Some(Choice {
            version: version.into(),
            backup: backup.map(Into::into),
        })
    }
}
