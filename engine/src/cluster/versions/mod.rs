//! The cluster's side of handlers' versions: sharing their history, showing it, and deploying code.

mod deploy;
mod listing;

use serde::{Deserialize, Serialize};
use wasmill_core::cluster::versions::{Mark, MarkKind};

pub use deploy::{Deployment, NodeOutcome};
pub use listing::{Version, Versions};

use super::member::Member;
use super::view::View;
use super::wire::{HandlerReport, Record, Topic};
use crate::handler::{ClusterView, HistoryChange, Spec};

/// One mark of one version. Each has a key of its own, so that no node's write undoes another's.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct VersionMark {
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
    /// What each living node says of this subscription's handler.
    fn handlers<'a>(&'a self, name: &str, now: i64) -> Vec<(&'a str, &'a HandlerReport)> {
        let reports = self.alive(now).map(|last_report| &last_report.report);
        reports
            .filter_map(|report| Some((&*report.node, &report.subscriptions.get(name)?.handler)))
            .collect()
    }
}

impl Member {
    /// Tells each handler what the cluster knows, and the cluster what each handler has found.
    pub(super) fn share_versions(&self, is_connected: bool) {
        let link = self.link();
        let now = link.clock().as_of;
        for (config, handler) in self.node.catalog() {
            let name = &*config.name;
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
