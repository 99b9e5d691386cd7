//! A node keeps the subscriptions listed that no node runs any more.

use super::Member;
use crate::cluster::wire::Topic;

impl Member {
    /// Of the living nodes, the first by id does this for all.
    pub fn keep_catalog(&self) -> impl Future<Output = ()> + use<> {
        let link = self.link().clone();
        let clock = link.clock();
        let view = link.view();
        let keeper = view
            .alive(clock.as_of)
            .find(|node| node.knows_all_commands());
        let is_keeper = link.config.has_control()
            && clock.error.is_none()
            && keeper.is_some_and(|keeper| keeper.node_run() == self.me);
        let changes = is_keeper.then(|| {
            (
                view.unrecorded_idle(clock.as_of, None),
                view.spent_idle(clock.as_of),
            )
        });
        drop(view);
        // What fails is found again the next time.
        async move {
            let (records, spent) = changes.unwrap_or_default();
            for record in records {
                let _ = link.write(&record).await;
            }
            for name in spent {
                let _ = link
                    .send(Topic::State, &format!("subscription/{name}"), None)
                    .await;
            }
        }
    }

    /// This node may be the last, so nobody else might record what it leaves idle.
    pub async fn leave_catalog(&self) {
        if !self.link().config.has_control() {
            return;
        }
        let records = self
            .link()
            .view()
            .unrecorded_idle(super::now(), Some(&self.me));
        for written in Vec::from_iter(records.iter().map(|record| self.write(record))) {
            written.await;
        }
    }
}
