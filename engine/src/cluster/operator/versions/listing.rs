//! A subscription's versions, as `wasmill versions` and the API show them.

use schemars::JsonSchema;
use serde::Serialize;
use wasmill_core::cluster::versions::{Entry, Mark, MarkKind};
use wasmill_core::policy::canary::Comparison;

use crate::cluster::wire::HandlerReport;
use crate::cluster::{Operator, Refusal};
use crate::handler::{History, Spec};

#[derive(JsonSchema, Serialize)]
pub struct Versions {
    pub subscription: String,
    /// The one that was last asked for or, if that is refused, the best fallback.
    pub wanted: Option<String>,
    /// Where a rollback goes that names no version.
    pub previous: Option<String>,
    pub canary: Option<Canary>,
    /// The newest first.
    pub versions: Vec<Version>,
}

#[derive(JsonSchema, Serialize)]
pub struct Canary {
    pub version: String,
    pub since: i64,
    /// Of all living nodes.
    pub traffic: Comparison,
    /// Why it is not decided yet.
    pub finding: Option<String>,
}

#[derive(Clone, Copy, PartialEq, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VersionState {
    /// It has started, and has not passed probation.
    Unproven,
    Canary,
    Good,
    /// The engine has rolled it back, or no node could start it.
    Refused,
    /// An operator has rolled it back.
    RolledBack,
}

#[derive(JsonSchema, Serialize)]
pub struct Version {
    pub id: String,
    /// Of its code.
    pub hash: String,
    pub label: Option<String>,
    pub state: VersionState,
    /// Why it is in that state.
    pub reason: String,
    /// When it was deployed, by whom and why.
    pub at: i64,
    pub who: String,
    pub why: String,
    /// The living nodes that run it.
    pub nodes: Vec<String>,
    /// The latest of each kind, the oldest first.
    pub events: Vec<VersionEvent>,
}

#[derive(JsonSchema, Serialize)]
pub struct VersionEvent {
    pub kind: MarkKind,
    #[serde(flatten)]
    pub mark: Mark,
}

type Nodes<'a> = [(&'a str, &'a HandlerReport)];

impl Operator {
    pub fn versions(&self, subscription: &str) -> Result<Versions, Refusal> {
        // A node's own copy is there without a control connection too.
        let own = self
            .node
            .as_ref()
            .and_then(|node| node.handler(subscription));
        let mut history = own.map(|handler| handler.history()).unwrap_or_default();
        let stored = self.link.view().versions.get(subscription).cloned();
        stored.inspect(|stored| history.merge(stored));
        match self.know_handler(subscription) {
            // The history outlives its subscription.
            Err(Refusal::Unknown(_)) if !history.is_empty() => {}
            known => known?,
        }
        let now = self.link.clock().as_of;
        let view = self.link.view();
        let nodes = view.handlers(subscription, now);
        let describe = |(id, entry)| version(id, entry, history.wanted() == Some(id), &nodes);
        Ok(Versions {
            subscription: subscription.into(),
            wanted: history.wanted().map(Into::into),
            previous: history.previous().map(Into::into),
            canary: canary(&history, &nodes),
            versions: history.newest_first().into_iter().map(describe).collect(),
        })
    }
}

fn canary(history: &History, nodes: &Nodes<'_>) -> Option<Canary> {
    let id = history.wanted()?;
    let mut canary = Canary {
        version: id.into(),
        since: history.get(id)?.canary()?.at,
        traffic: Comparison::default(),
        finding: None,
    };
    let reports = nodes.iter().flat_map(|(_, handler)| &handler.canary);
    for report in reports.filter(|report| report.version == id) {
        canary.traffic += report.traffic;
        canary.finding = canary.finding.or(report.finding.clone());
    }
    Some(canary)
}

fn version(id: &str, entry: &Entry<Spec>, is_wanted: bool, nodes: &Nodes<'_>) -> Version {
    let failed = entry
        .mark(MarkKind::Failed)
        .filter(|_| entry.wanted_at().is_none());
    let (state, cause) = if let Some(mark) = entry.standing(MarkKind::Refused).or(failed) {
        (VersionState::Refused, Some(mark))
    } else if let Some(mark) = entry.standing(MarkKind::RolledBack) {
        (VersionState::RolledBack, Some(mark))
    } else if entry.is_good() {
        (VersionState::Good, entry.mark(MarkKind::Good))
    } else if is_wanted && entry.canary().is_some() {
        (VersionState::Canary, None)
    } else {
        (VersionState::Unproven, None)
    };
    let origin = entry
        .mark(MarkKind::Proposed)
        .or(failed)
        .cloned()
        .unwrap_or_default();
    let event = |(&kind, mark): (_, &Mark)| VersionEvent {
        kind,
        mark: mark.clone(),
    };
    let mut events = Vec::from_iter(entry.marks.iter().map(event));
    events.sort_by_key(|event| event.mark.at);
    let running = nodes.iter().filter(|(_, handler)| handler.runs(id));
    Version {
        id: id.into(),
        hash: entry.spec.hash(),
        label: origin.label,
        state,
        reason: cause.map(|mark| mark.why.clone()).unwrap_or_default(),
        at: origin.at,
        who: origin.who,
        why: if failed.is_some() {
            String::new()
        } else {
            origin.why
        },
        nodes: running.map(|(node, _)| node.to_string()).collect(),
        events,
    }
}
