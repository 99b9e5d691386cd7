//! What a node adds to the history by itself. It does no I/O.

use tracing::info;
use wasmill_core::cluster::versions::{Entry, Mark, MarkKind};

use super::code::Upload;
use super::state::State;
use super::{Spec, now_millis};

const MAX_REASON_BYTES: usize = 2048;

impl State {
    /// A mark by this node, which is later than all that it knows of.
    pub(super) fn new_mark(&self, why: &str) -> Mark {
        Mark {
            at: self.stored.history.next_time(now_millis()),
            who: format!("node {}", self.node.as_deref().unwrap_or_default()),
            why: self.config.secrets.hide_and_cut(why, MAX_REASON_BYTES),
            ..Mark::default()
        }
    }

    pub(super) fn set_mark(&mut self, spec: &Spec, kind: MarkKind, mark: Mark) {
        self.stored.history.set(&spec.id(), spec, kind, mark);
    }

    pub(super) fn add_mark(&mut self, spec: &Spec, kind: MarkKind, why: &str) {
        self.set_mark(spec, kind, self.new_mark(why));
    }

    /// Puts the node's own version in the history, if it is new there or was asked for again.
    pub(super) fn propose(&mut self) {
        self.note_failed_start();
        let Some(own) = self.configured.clone() else {
            return;
        };
        let history = &self.stored.history;
        let entry = history.get(&own.id);
        let deployed = own
            .upload
            .as_ref()
            .filter(|upload| Some(upload.at) > history.wanted_at());
        let is_changed =
            std::mem::take(&mut self.is_newly_configured) && history.wanted() != Some(&own.id);
        let mut restored = None;
        if let Some(entry) = entry.filter(|entry| entry.refusal().is_some()) {
            // Deploying it again overrules an operator's rollback, but not what the engine has found.
            let refused_at = entry.refusal().map(|mark| mark.at);
            let overrules = |upload: &&Upload| {
                Some(upload.at) > refused_at && entry.standing(MarkKind::Refused).is_none()
            };
            let Some(upload) = deployed.filter(overrules) else {
                return;
            };
            restored = Some(upload_mark(upload));
        }
        if deployed.is_none() && !is_changed && entry.and_then(Entry::wanted_at).is_some() {
            return;
        }

        let mut mark = deployed.map_or_else(|| self.new_mark(""), upload_mark);
        mark.label = own.upload.and_then(|upload| upload.label);
        if mark.why.is_empty() {
            mark.why = match history.wanted().and_then(|id| history.get(id)) {
                Some(earlier) if earlier.spec != own.spec => own.spec.changes(&earlier.spec),
                Some(_) => "it was deployed again".into(),
                None => "it is the first version".into(),
            };
        }
        let has_baseline = history.fallbacks().any(|id| id != own.id);
        let is_new = history.wanted() != Some(&own.id);
        self.set_mark(&own.spec, MarkKind::Proposed, mark);
        if let Some(mark) = restored {
            self.set_mark(&own.spec, MarkKind::Restored, mark);
        }
        let is_good = self.entry(&own.id).is_some_and(Entry::is_good);
        if self.config.rollout.is_some() && has_baseline && is_new && !is_good {
            self.add_mark(&own.spec, MarkKind::Canary, "");
        }
    }

    /// A file may be read while it is half written, so only remote code that cannot start is history.
    fn note_failed_start(&mut self) {
        let Some(refused) = self
            .refused
            .as_ref()
            .filter(|refused| refused.why.is_of_the_code())
        else {
            return;
        };
        let Some(spec) = refused
            .spec
            .clone()
            .filter(|_| self.config.location.is_remote())
        else {
            return;
        };
        if self.entry(&spec.id()).is_none() {
            let found = self.new_mark(&refused.why.to_string());
            let mark = match &refused.upload {
                Some(upload) => Mark {
                    why: found.why,
                    ..upload_mark(upload)
                },
                None => found,
            };
            self.set_mark(&spec, MarkKind::Failed, mark);
        }
    }

    /// Returns whether it has marked the current version as good. A canary is not, until it is promoted.
    pub(super) fn note_pass(&mut self) -> bool {
        let passed = self
            .probation
            .as_ref()
            .filter(|probation| probation.remaining() == 0);
        let Some(version) = passed.map(|probation| probation.current().clone()) else {
            return false;
        };
        let is_open = |entry: &Entry<Spec>| !entry.is_good() && entry.refusal().is_none();
        if !self.entry(&version.id).is_some_and(is_open) || self.is_canary(&version.id) {
            return false;
        }
        if self.config.probation == 0 {
            self.add_mark(&version.spec, MarkKind::Good, "there is no probation");
        } else {
            let (subscription, handler) = (&*self.name, version.hash());
            info!(
                subscription,
                handler,
                version = version.id,
                "the handler has passed probation"
            );
            self.add_mark(&version.spec, MarkKind::Good, "it passed probation");
        }
        true
    }
}

/// Every node makes the same one.
fn upload_mark(upload: &Upload) -> Mark {
    Mark {
        at: upload.at,
        who: upload.who.clone(),
        why: upload.why.clone(),
        label: upload.label.clone(),
        command: None,
    }
}
