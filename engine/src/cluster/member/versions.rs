//! A node shares its handlers' history of versions with the cluster.

use super::Member;
use crate::cluster::wire::{Record, Topic, VersionMark};
use crate::handler::{ClusterView, HistoryChange};

impl Member {
    /// Tells each handler what the cluster knows, and the cluster what each handler has found.
    pub fn share_versions(&self, is_connected: bool) {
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
