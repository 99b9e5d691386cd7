//! Keeps a handler in step with the cluster, and judges a canary by the traffic of all nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::cluster::versions::{Entry, Mark, MarkKind, VersionId};
use wasmill_core::policy::canary::{Comparison, Traffic, Verdict};

use super::code::{Uploads, latest_upload};
use super::loading::Occasion;
use super::state::State;
use super::{Handler, History, Inner, Report, Spec, Version, now_millis};
use crate::config::Location;

/// Marks that have not come back from Kafka in this time are sent again.
const RESEND_AFTER: Duration = Duration::from_secs(5);
/// A node reports a new version well within this time of proposing it.
const REPORTED_WITHIN_MS: i64 = 15_000;
const JUDGE_EVERY: Duration = Duration::from_millis(250);

/// What a node has read from the control topics. Without a control connection it is empty.
pub struct ClusterView<'a> {
    pub node: &'a str,
    pub history: Option<&'a Arc<History>>,
    pub uploads: &'a Arc<Uploads>,
    /// What the other living nodes say of this handler.
    pub peers: &'a dyn Fn() -> Vec<&'a Report>,
}

/// What the cluster's history needs to be like the node's.
pub enum HistoryChange {
    Set(VersionId, Box<Spec>, MarkKind, Mark),
    Remove(VersionId, MarkKind),
}

#[derive(Default)]
pub(super) struct Exchange {
    heard: Option<Arc<History>>,
    /// When to look for marks that the cluster lacks.
    pub send_at: Option<Instant>,
    judged_at: Option<Instant>,
    pub finding: Option<String>,
}

/// Counts calls. It is apart from the rest of the state, since every run adds to it.
#[derive(Default)]
pub(super) struct Meter {
    /// The cluster's canary, and when it began.
    pub canary: Option<(VersionId, i64)>,
    /// When this node learnt of that. A mark may be from a clock that is ahead.
    seen_at: i64,
    /// The other version that runs here.
    old: Option<VersionId>,
    pub traffic: Comparison,
}

impl Meter {
    pub fn follow(&mut self, state: &State) {
        let wanted = state.stored.history.wanted();
        let canary = wanted.and_then(|id| Some((id.to_owned(), state.entry(id)?.canary()?.at)));
        let new = canary.as_ref().map(|(id, _)| id);
        if new != self.canary.as_ref().map(|(id, _)| id) {
            let Comparison {
                old,
                mut old_before,
                ..
            } = std::mem::take(&mut self.traffic);
            old_before += old;
            self.traffic.old_before = old_before;
            self.seen_at = now_millis();
        }
        let old = state.report.version.clone().filter(|id| Some(id) != new);
        if old != self.old {
            self.traffic.old = Traffic::default();
            self.traffic.old_before = Traffic::default();
        }
        self.old = old;
        self.canary = canary;
    }
}

impl Handler {
    /// A second opinion is not to be counted.
    pub fn count(&self, version: &Version, traffic: Traffic) {
        let meter = &mut *self.meter.lock();
        if meter
            .canary
            .as_ref()
            .is_some_and(|(id, _)| *id == version.id)
        {
            meter.traffic.new += traffic;
        } else if meter.old.as_ref() == Some(&version.id) {
            meter.traffic.old += traffic;
        }
    }

    pub fn has_canary(&self) -> bool {
        self.meter.lock().canary.is_some()
    }

    /// Call it a few times a second, and whenever the view has changed. Nothing runs before the first call.
    pub fn sync(self: &Arc<Self>, view: &ClusterView<'_>) -> Vec<HistoryChange> {
        let inner = &mut *self.inner.lock();
        let is_first = inner.state.node.is_none();
        let mut has_changed = is_first;
        if is_first {
            inner.state.node = Some(view.node.into());
        }
        if view.history.map(Arc::as_ptr) != inner.exchange.heard.as_ref().map(Arc::as_ptr) {
            inner.exchange.heard = view.history.cloned();
            view.history
                .inspect(|heard| inner.state.stored.history.merge(heard));
            has_changed = true;
        }
        let has_new_upload = take_uploads(&mut inner.state, view.uploads);
        if is_first && inner.state.config.location.is_remote() {
            self.start_reading(inner, Occasion::NewConfig);
        } else if has_new_upload {
            self.start_reading(inner, Occasion::NewCode);
        }
        if inner
            .exchange
            .judged_at
            .is_none_or(|at| at.elapsed() >= JUDGE_EVERY)
        {
            inner.exchange.judged_at = Some(Instant::now());
            self.load_what_is_due(inner);
            has_changed |= self.judge_canary(inner, view);
            has_changed |= take_over_from_absent_version(&mut inner.state, view);
        }
        if has_changed {
            self.settle(inner);
        }
        changes_to_send(inner)
    }

    /// Every node that runs the canary judges it. They read the same reports, and a refusal prevails.
    fn judge_canary(
        &self,
        Inner {
            state, exchange, ..
        }: &mut Inner,
        view: &ClusterView<'_>,
    ) -> bool {
        exchange.finding = None;
        let (canary, mut traffic) = {
            let meter = self.meter.lock();
            (
                meter
                    .canary
                    .clone()
                    .map(|(id, at)| (id, at.min(meter.seen_at))),
                meter.traffic,
            )
        };
        let (Some((id, began_at)), Some(rollout), Some(probation)) =
            (canary, state.config.rollout, &state.probation)
        else {
            return false;
        };
        let version = probation.current().clone();
        if version.id != id {
            return false;
        }
        let peers = (view.peers)();
        let canaries = peers.iter().flat_map(|peer| &peer.canary);
        canaries
            .filter(|canary| canary.version == id)
            .for_each(|canary| traffic += canary.traffic);
        let has_old = peers
            .iter()
            .copied()
            .chain([&state.report])
            .any(|report| report.version.as_ref() != Some(&id) && !report.hash.is_empty());
        let elapsed = Duration::from_millis(now_millis().saturating_sub(began_at).max(0) as u64);
        let (kind, why) = match rollout.judge(&traffic, elapsed) {
            Verdict::RollBack(why) => (MarkKind::Refused, why),
            Verdict::Promote(why) => (MarkKind::Good, why),
            Verdict::Wait(_) if !has_old && probation.remaining() == 0 => (
                MarkKind::Good,
                "it passed probation, and no node has the old version to compare it with".into(),
            ),
            Verdict::Wait(why) => {
                exchange.finding = Some(why);
                return false;
            }
        };
        state.add_mark(&version.spec, kind, &why);
        true
    }
}

/// Returns whether the handler's own code has been deployed again.
fn take_uploads(state: &mut State, uploads: &Arc<Uploads>) -> bool {
    let earlier = std::mem::replace(&mut state.sources.uploads, uploads.clone());
    match &state.config.location {
        Location::Cluster(name) if !Arc::ptr_eq(&earlier, uploads) => {
            latest_upload(&earlier, name) != latest_upload(uploads, name)
        }
        _ => false,
    }
}

/// When nodes with empty disks replace those of a later version, no node has seen its own config change.
fn take_over_from_absent_version(state: &mut State, view: &ClusterView<'_>) -> bool {
    let (Some(own), Some(wanted)) = (&state.configured, state.stored.history.wanted()) else {
        return false;
    };
    let wanted_at = state
        .entry(wanted)
        .and_then(Entry::wanted_at)
        .unwrap_or_default();
    let has_it = |peer: &&Report| peer.configured.as_deref() == Some(wanted) || peer.runs(wanted);
    let takes_over = own.id != wanted
        && state.current().is_some_and(|current| current.id == own.id)
        && state.refused.is_none()
        && state
            .entry(&own.id)
            .is_some_and(|entry| entry.refusal().is_none())
        && now_millis().saturating_sub(wanted_at) > REPORTED_WITHIN_MS
        && !(view.peers)().iter().any(has_it);
    state.is_newly_configured |= takes_over;
    takes_over
}

/// This also gives the history back to a cluster that has lost its state topic.
fn changes_to_send(
    Inner {
        state, exchange, ..
    }: &mut Inner,
) -> Vec<HistoryChange> {
    let now = Instant::now();
    if exchange.send_at.take_if(|at| *at <= now).is_none() {
        return Vec::new();
    }
    let (own, heard) = (
        &state.stored.history,
        exchange.heard.clone().unwrap_or_default(),
    );
    let news = own.news_for(&heard).into_iter();
    let mut changes = Vec::from_iter(news.map(|(id, spec, kind, mark)| {
        HistoryChange::Set(id.into(), spec.clone().into(), kind, mark.clone())
    }));
    let forgotten = heard
        .news_for(own)
        .into_iter()
        .filter(|(id, ..)| own.get(id).is_none());
    changes.extend(forgotten.map(|(id, _, kind, _)| HistoryChange::Remove(id.into(), kind)));
    exchange.send_at = (!changes.is_empty()).then(|| now + RESEND_AFTER);
    changes
}
