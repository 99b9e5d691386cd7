//! Tells the report and the log what has changed in a handler's state.

use tracing::{error, info, warn};
use wasmill_core::cluster::versions::{Entry, Mark, MarkKind, VersionId};

use super::state::{Announced, Failure, Refused, Running, State};
use super::{Refusal, Spec, now_millis};

impl State {
    /// Brings the report up to date, and logs what is new in it.
    pub fn announce(&mut self) {
        let Running { stable, canary } = self.running();
        let id = stable.as_ref().map(|version| version.id.clone());
        if self.report.version != id {
            self.report.since = now_millis() as u64 / 1000;
        }
        let entry = id.as_ref().and_then(|id| self.entry(id));
        self.report.label = entry.and_then(Entry::label).map(Into::into);
        self.report.version = id;
        self.report.hash = stable
            .map(|version| version.hash().into())
            .unwrap_or_default();
        self.report.location = self.config.location.to_string();
        self.report.configured = self.configured.as_ref().map(|own| own.id.clone());
        let was_rolled_back = self.node.is_some() && self.announce_version(canary.is_some());
        self.announce_refusal(was_rolled_back);
    }

    /// Returns whether the version that ran has been rolled back.
    fn announce_version(&mut self, is_canary: bool) -> bool {
        let present = self.current().map(|version| Announced {
            id: version.id.clone(),
            hash: version.hash().into(),
            is_canary,
        });
        let (handler, version) = present
            .as_ref()
            .map(|now| (now.hash.clone(), now.id.clone()))
            .unzip();
        let earlier = std::mem::replace(&mut self.announced, present);
        let Some(earlier) = earlier.filter(|earlier| Some(earlier) != self.announced.as_ref())
        else {
            return false;
        };
        let subscription = &*self.name;
        let entry = self.stored.history.get(&earlier.id);
        let is_same = version.as_ref() == Some(&earlier.id);
        let good = entry.and_then(|entry| entry.mark(MarkKind::Good));
        if let Some(refusal) = entry.and_then(Entry::refusal).filter(|_| !is_same) {
            let (refused, reason) = (&earlier.hash, &refusal.why);
            let message = "rolled back to the last good version";
            match refusal.command {
                Some(_) => warn!(subscription, refused, handler, version, reason, "{message}"),
                None => error!(subscription, refused, handler, version, reason, "{message}"),
            }
            self.report.rollbacks += 1;
            self.report
                .note("rolled_back", refused, Some(&earlier.id), reason);
            return true;
        } else if let Some(hash) = handler.as_ref().filter(|_| !is_same) {
            let previous = &earlier.hash;
            info!(
                subscription,
                handler,
                version,
                previous,
                canary = is_canary,
                "a new version of the handler runs"
            );
            self.report.loads += 1;
            self.report.note("loaded", hash, version.as_deref(), "");
        } else if let Some(Mark { why: reason, .. }) = good.filter(|_| earlier.is_canary) {
            info!(
                subscription,
                handler, version, reason, "the canary was promoted"
            );
            self.report
                .note("promoted", &earlier.hash, Some(&earlier.id), reason);
        }
        false
    }

    fn announce_refusal(&mut self, is_logged: bool) {
        let mut refusal = self.refusal();
        if let Some((warning, (_, why))) = self.fallback_problem().zip(refusal.as_mut()) {
            *why = format!("{warning}; {why}");
        }
        let waiting = self
            .probation
            .is_none()
            .then(|| match (&self.refused, &refusal) {
                (
                    Some(Refused {
                        why: why @ Refusal::NotDeployed(_),
                        ..
                    }),
                    _,
                ) => why.to_string(),
                (_, Some((_, why))) => {
                    format!("it has no version to run: {why}")
                }
                (_, None) => "no version is within reach".into(),
            });
        let subscription = &*self.name;
        if refusal != self.report.refusal
            && !is_logged
            && let Some((refused, reason)) = &refusal
        {
            let (path, handler) = (&self.report.location, &self.report.hash);
            let version = match &self.refused {
                Some(refused) => refused.spec.as_ref().map(Spec::id),
                None => self.report.configured.clone(),
            };
            if self.probation.is_some() {
                warn!(
                    subscription,
                    path,
                    refused,
                    refused_version = version,
                    handler,
                    reason,
                    "a handler was refused; the one that runs carries on"
                );
            }
            self.report
                .note("refused", refused, version.as_deref(), reason);
            self.report.refusals += 1;
        }
        self.report.refusal = refusal;
        if self.node.is_some() {
            if let Some(reason) = waiting.as_ref().filter(|_| waiting != self.report.waiting) {
                warn!(
                    subscription,
                    reason, "the subscription takes no partitions here"
                );
            }
            self.report.waiting = waiting;
        }
    }

    /// Why the version that stands in for the node's own cannot be loaded, now or after a restart.
    fn fallback_problem(&self) -> Option<String> {
        let running = self.current().map(|version| &*version.id);
        let id = running.or(self.stored.history.wanted())?;
        let is_own = self.configured.as_ref().is_some_and(|own| own.id == id);
        let Failure { why, .. } = self.failures.get(id).filter(|_| !is_own)?;
        Some(match running {
            Some(_) => format!("the fallback {id} runs, but would not after a restart: {why}"),
            None => format!("the fallback {id} cannot run: {why}"),
        })
    }

    /// The hash of what is configured, and why that is not what runs.
    fn refusal(&self) -> Option<(String, String)> {
        if let Some(Refused { spec, why, .. }) = &self.refused {
            let is_awaited = matches!(why, Refusal::NotDeployed(_)) && self.probation.is_none();
            let hash = spec.as_ref().map(Spec::hash).unwrap_or_default();
            return (!is_awaited).then(|| (hash, why.to_string()));
        }
        let own = self.configured.as_ref()?;
        let failure = |id: &VersionId| Some(self.failures.get(id)?.why.clone());
        let why = match self.objection(&own.id, &self.config) {
            Some(mark) => format!("it was rolled back: {}", mark.why),
            None => failure(&own.id).or(own.outage.clone())?,
        };
        Some((own.spec.hash(), why))
    }
}
