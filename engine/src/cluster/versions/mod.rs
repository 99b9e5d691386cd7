//! The cluster's side of handlers' versions: sharing their history, showing it, and deploying code.

mod deploy;
mod listing;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_core::cluster::versions::{Mark, MarkKind};

pub use deploy::{Deployment, NodeOutcome};
pub use listing::{Version, Versions};

use super::member::Member;
use super::operator::{Operator, Refusal};
use super::view::{LastReport, View};
use super::wire::{HandlerReport, Record, Topic};
use crate::config::split_handler_name;
use crate::handler::{ClusterView, HistoryChange, Spec};

/// One mark of one version. Each has a key of its own, so that no node's write undoes another's.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct VersionMark {
    /// For a step, `SUBSCRIPTION@STEP`.
    pub subscription: String,
    pub version: String,
    pub spec: Spec,
    pub kind: MarkKind,
    #[serde(flatten)]
    pub mark: Mark,
}

impl VersionMark {
    pub fn key(subscription: &str, version: &str, kind: MarkKind) -> String {
        let kind = serde_json::json!(kind);
        format!(
            "version/{subscription}/{version}/{}",
            kind.as_str().unwrap_or_default()
        )
    }

    pub fn parse_key(key: &str) -> Option<(&str, &str, MarkKind)> {
        let (subscription, rest) = key.strip_prefix("version/")?.split_once('/')?;
        let (version, kind) = rest.split_once('/')?;
        Some((
            subscription,
            version,
            serde_json::from_value(kind.into()).ok()?,
        ))
    }
}

impl View {
    /// What each living node says of the handler of this name.
    pub(super) fn handlers<'a>(
        &'a self,
        name: &str,
        now: i64,
    ) -> Vec<(&'a str, &'a HandlerReport)> {
        let (subscription, _) = split_handler_name(name);
        let own = |last_report: &'a Arc<LastReport>| {
            let report = &last_report.report;
            let all = report
                .subscriptions
                .get(subscription)?
                .handlers(subscription);
            let (_, handler) = all.into_iter().find(|(each, _)| **each == *name)?;
            Some((&*report.node, handler))
        };
        self.alive(now).filter_map(own).collect()
    }
}

impl Operator {
    /// Fails unless a subscription has a handler of this name.
    pub(super) fn know_handler(&self, name: &str) -> Result<(), Refusal> {
        let (subscription, _) = split_handler_name(name);
        let mut names = self.know(subscription)?.handlers;
        if names.iter().any(|each| **each == *name)
            || !self
                .link
                .view()
                .handlers(name, self.link.clock().as_of)
                .is_empty()
        {
            return Ok(());
        }
        if names.len() > 1 || *names[0] != *subscription {
            names.sort();
            return Err(Refusal::Invalid(format!(
                "each step of `{subscription}` has versions of its own; name one of {}",
                names.join(", ")
            )));
        }
        Err(Refusal::Unknown(format!("`{subscription}` has no steps")))
    }
}

impl Member {
    /// Tells each handler what the cluster knows, and the cluster what each handler has found.
    pub(super) fn share_versions(&self, is_connected: bool) {
        let link = self.link();
        let now = link.clock().as_of;
        for handler in self.node.handlers() {
            let name = &**handler.name();
            let view = link.view();
            let peers = || {
                let others = view
                    .handlers(name, now)
                    .into_iter()
                    .filter(|(node, _)| *node != self.me.node);
                others.map(|(_, report)| report).collect()
            };
            let changes = handler.sync(&ClusterView {
                node: &self.me.node,
                history: view.versions.get(name),
                uploads: &view.uploads,
                peers: &peers,
            });
            drop(view);
            // What is not sent, or does not arrive, is offered again.
            for change in changes.into_iter().filter(|_| is_connected) {
                match change {
                    HistoryChange::Set(version, spec, kind, mark) => {
                        let record = VersionMark {
                            subscription: name.into(),
                            version,
                            spec: *spec,
                            kind,
                            mark,
                        };
                        tokio::spawn(self.write(&Record::VersionMark(record.into())));
                    }
                    HistoryChange::Remove(version, kind) => {
                        let key = VersionMark::key(name, &version, kind);
                        tokio::spawn(link.send(Topic::State, &key, None));
                    }
                }
            }
        }
        self.node.follow_handlers();
    }
}
