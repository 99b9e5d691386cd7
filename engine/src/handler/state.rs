//! All that a node knows of one handler, and which versions follow from it. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use wasmill_core::PartitionId;
use wasmill_core::cluster::versions::{Choice, Entry, Mark, MarkKind, VersionId};
use wasmill_core::policy::canary::Share;
use wasmill_core::policy::probation::{Backup, Probation};

use super::code::{Sources, Upload, Wasm};
use super::store::{LastConfigured, Stored};
use super::{Availability, Refusal, Report, Spec, Version};
use crate::config::{self, Provenance, TermsError};

/// The version that the node's own config makes.
#[derive(Clone)]
pub struct Configured {
    pub(super) id: VersionId,
    pub(super) spec: Spec,
    pub(super) wasm: Wasm,
    /// `None` if it is refused, and so was not started.
    pub(super) version: Option<Arc<Version>>,
    pub(super) upload: Option<Upload>,
    /// Why its tag could not be looked up, so that this is the code that it last stood for.
    pub(super) outage: Option<String>,
}

/// Why what is configured now could not be started.
pub struct Refused {
    /// `None` if no code was found.
    pub(super) spec: Option<Spec>,
    pub(super) upload: Option<Upload>,
    pub why: Refusal,
}

/// A version that could not be loaded.
pub(super) struct Failure {
    pub at: Instant,
    pub why: String,
}

/// What the workers run.
#[derive(Clone, Default)]
pub struct Running {
    pub(super) stable: Option<Arc<Version>>,
    pub(super) canary: Option<(Arc<Version>, Share)>,
}

impl Running {
    pub fn on(&self, partition: PartitionId) -> Option<&Arc<Version>> {
        match &self.canary {
            Some((canary, share)) if share.takes(partition) => Some(canary),
            _ => self.stable.as_ref(),
        }
    }

    /// A version that was loaded again, with a renewed secret, counts as a change.
    pub(super) fn is(&self, other: &Self) -> bool {
        let identity = |running: &Self| {
            let canary = running.canary.as_ref();
            (
                running.stable.as_ref().map(Arc::as_ptr),
                canary.map(|(version, share)| (Arc::as_ptr(version), *share)),
            )
        };
        identity(self) == identity(other)
    }
}

pub(super) struct State {
    pub name: Arc<str>,
    /// The node's id. `None` until it has heard the cluster's history, or has stopped waiting for that.
    pub node: Option<String>,
    pub config: config::Handler,
    pub stored: Stored,
    pub sources: Sources,
    /// The last that could be started. It carries on when a later one cannot.
    pub configured: Option<Configured>,
    /// The history does not say yet that the node's config has changed to that.
    pub is_newly_configured: bool,
    pub refused: Option<Refused>,
    pub loaded: BTreeMap<VersionId, Arc<Version>>,
    pub failures: BTreeMap<VersionId, Failure>,
    /// `None` while there is no version to run.
    pub probation: Option<Probation<Arc<Version>>>,
    /// The last that the log has announced.
    pub announced: Option<Announced>,
    pub report: Report,
}

impl State {
    pub fn new(name: Arc<str>, config: config::Handler, stored: Stored, sources: Sources) -> Self {
        Self {
            name,
            node: None,
            config,
            stored,
            sources,
            configured: None,
            is_newly_configured: false,
            refused: None,
            loaded: BTreeMap::new(),
            failures: BTreeMap::new(),
            probation: None,
            announced: None,
            report: Report::default(),
        }
    }

    pub fn entry(&self, id: &str) -> Option<&Entry<Spec>> {
        self.stored.history.get(id)
    }

    pub fn spec(&self, id: &str) -> Option<&Spec> {
        let own = self.configured.as_ref().filter(|own| own.id == id);
        own.map(|own| &own.spec)
            .or(self.entry(id).map(|entry| &entry.spec))
    }

    pub fn current(&self) -> Option<&Arc<Version>> {
        self.probation.as_ref().map(Probation::current)
    }

    /// Why the node may not run this version of its own. `probation = 0` overrules the engine, but no operator.
    pub fn objection(&self, id: &str, config: &config::Handler) -> Option<&Mark> {
        let entry = self.entry(id)?;
        match config.probation {
            0 => entry.standing(MarkKind::RolledBack),
            _ => entry.refusal(),
        }
    }

    pub fn provenance(&self, spec: &Spec) -> Provenance {
        match self.stored.own.contains(&spec.digest()) {
            true => Provenance::ThisNode,
            false => Provenance::Cluster,
        }
    }

    /// The config that this version runs under here.
    pub fn config_of(&self, spec: &Spec) -> Result<config::Handler, TermsError> {
        self.config.with_terms(&spec.terms, self.provenance(spec))
    }

    /// Code that is in memory already.
    pub fn code(&self, sha256: &str) -> Option<Wasm> {
        let own = self.configured.iter().map(|own| &own.wasm);
        let mut all = own.chain(self.loaded.values().map(|version| &version.wasm));
        all.find(|wasm| *wasm.sha256 == *sha256).cloned()
    }

    pub fn take_configured(&mut self, read: Result<Configured, Refused>) {
        let mut configured = match read {
            Ok(configured) => configured,
            Err(refused) => return self.refused = Some(refused),
        };
        let id = configured.id.clone();
        let earlier = self.stored.configured.replace(LastConfigured {
            id: id.clone(),
            location: self.config.location.to_string(),
            sha256: configured.spec.sha256.clone(),
        });
        self.is_newly_configured |= earlier.is_some_and(|earlier| earlier.id != id);
        self.stored.own.insert(configured.spec.digest());
        self.failures.remove(&id);
        self.loaded
            .extend(configured.version.take().map(|version| (id, version)));
        self.configured = Some(configured);
        self.refused = None;
    }

    fn choose(&self, is_at_hand: impl Fn(&str) -> bool) -> Option<Choice> {
        let own = self.configured.as_ref().map(|own| &*own.id);
        let own = own.filter(|id| self.objection(id, &self.config).is_none());
        self.stored.history.choose(own, is_at_hand)
    }

    /// Of the best choice among some versions, those that must be in memory. A good one needs no backup.
    fn needed(&self, is_at_hand: impl Fn(&str) -> bool) -> Vec<VersionId> {
        let Some(Choice { version, backup }) = self.choose(is_at_hand) else {
            return Vec::new();
        };
        let backup = backup.filter(|_| self.successes_owed(&version) > 0);
        [version].into_iter().chain(backup).collect()
    }

    fn successes_owed(&self, id: &str) -> u32 {
        match self.entry(id) {
            Some(entry) if entry.is_good() => 0,
            _ => self.config.probation,
        }
    }

    fn may_be_at_hand(&self, id: &str) -> bool {
        self.loaded.contains_key(id) || !self.failures.contains_key(id)
    }

    /// Whether it is loaded, with the present secrets.
    fn is_fresh(&self, id: &str) -> bool {
        self.loaded.get(id).is_some_and(|version| {
            let config = self.config_of(&version.spec);
            config.is_ok_and(|config| config.runs_alike(version.config()))
        })
    }

    /// The version to load next.
    pub fn next_to_load(&self) -> Option<VersionId> {
        let mut needed = self.needed(|id| self.may_be_at_hand(id)).into_iter();
        needed.find(|id| !self.failures.contains_key(id) && !self.is_fresh(id))
    }

    /// Of the versions that the node would rather have, the one that failed to load longest ago.
    pub fn next_to_retry(&self) -> Option<(VersionId, Instant)> {
        if self.failures.is_empty() {
            return None;
        }
        let mut better = self.needed(|_| true);
        better.extend(self.needed(|id| self.may_be_at_hand(id)));
        let failed = better
            .into_iter()
            .filter_map(|id| Some((self.failures.get(&id)?.at, id)));
        failed.min().map(|(at, id)| (id, at))
    }

    /// Goes over to the best choice among the versions that are loaded, and drops those of no more use.
    pub fn switch(&mut self) {
        let choice = self.choose(|id| self.loaded.contains_key(id));
        let mut kept = self.needed(|id| self.may_be_at_hand(id));
        if let Some(Choice { version, backup }) = choice {
            let successes = self.successes_owed(&version);
            let current = self.loaded[&version].clone();
            let second = self.backup_of(&version, backup.as_deref());
            match &mut self.probation {
                Some(probation) => probation.switch(current, second, successes),
                none => *none = Some(Probation::new(current, second, successes)),
            }
            kept.extend([version].into_iter().chain(backup));
        } else {
            self.probation = None;
        }
        self.loaded.retain(|id, _| kept.contains(id));
        let Stored {
            history,
            own,
            configured,
        } = &mut self.stored;
        let is_known = |id: &VersionId| {
            history.get(id).is_some() || configured.as_ref().is_some_and(|last| last.id == *id)
        };
        own.retain(|digest| is_known(&Spec::id_of(digest)));
        self.failures.retain(|id, _| is_known(id));
    }

    fn backup_of(&self, id: &str, backup: Option<&str>) -> Backup<Arc<Version>> {
        match backup.and_then(|backup| self.loaded.get(backup)).cloned() {
            Some(version) if self.is_canary(id) => Backup::Baseline(version),
            Some(version) => Backup::Ready(version),
            None if self.stored.history.has_good_besides(id) => Backup::OutOfReach,
            None => Backup::None,
        }
    }

    pub fn is_canary(&self, id: &str) -> bool {
        self.config.rollout.is_some() && self.entry(id).and_then(Entry::canary).is_some()
    }

    pub fn running(&self) -> Running {
        let Some(probation) = &self.probation else {
            return Running::default();
        };
        let current = probation.current().clone();
        match (probation.backup(), self.config.rollout) {
            (Backup::Baseline(baseline), Some(rollout)) => Running {
                stable: Some(baseline.clone()),
                canary: Some((current, rollout.share)),
            },
            _ => Running {
                stable: Some(current),
                canary: None,
            },
        }
    }

    /// Once nothing is loading.
    pub fn availability(&self) -> Availability {
        match (
            &self.probation,
            self.refused.as_ref().map(|refused| &refused.why),
        ) {
            (Some(_), _) => Availability::Ready,
            (None, Some(Refusal::NotDeployed(_))) => Availability::NotDeployed,
            (None, _) => Availability::Lacking,
        }
    }

    /// The last one that was read, whether it started or not.
    pub fn last_upload(&self) -> Option<&Upload> {
        match &self.refused {
            Some(Refused {
                why: Refusal::Unreachable(_),
                ..
            }) => None,
            Some(refused) => refused.upload.as_ref(),
            None => self.configured.as_ref()?.upload.as_ref(),
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Announced {
    pub(super) id: VersionId,
    pub(super) hash: String,
    pub(super) is_canary: bool,
}
