//! What the view says of versions and of deployed code.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{LastReport, View};
use crate::cluster::wire::HandlerReport;
use crate::config::split_handler_name;
use crate::handler::code::Upload;

/// An upload that is not complete by then has been given up.
const ABANDONED_AFTER_MS: i64 = 3_600_000;

/// The latest uploads of a name are kept even if no node has seen them.
const KEPT_UPLOADS: usize = 5;

impl View {
    /// What each living node says of the handler of this name.
    pub fn handlers<'a>(&'a self, name: &str, now: i64) -> Vec<(&'a str, &'a HandlerReport)> {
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

    /// Later than every upload and mark, even if this clock is behind.
    pub fn next_time(&self, now: i64) -> i64 {
        let after_uploads = self
            .uploads
            .values()
            .map(|upload| upload.at.saturating_add(1));
        let after_marks = self.versions.values().map(|history| history.next_time(now));
        after_uploads.chain(after_marks).fold(now, i64::max)
    }

    /// Those that no history has a use for and no node runs, second copies, and those that were given up.
    pub fn spent_uploads(&self, now: i64) -> Vec<Upload> {
        let specs = self
            .versions
            .values()
            .flat_map(|history| history.worth_keeping());
        let mut in_use = BTreeSet::from_iter(specs.map(|spec| spec.hash()));
        let reports = self.alive(now).flat_map(|node| &node.report.subscriptions);
        let handlers = reports.flat_map(|(name, each)| each.handlers(name));
        in_use.extend(handlers.map(|(_, handler)| handler.hash.clone()));

        let mut uploads = Vec::from_iter(self.uploads.values());
        uploads.sort_by_key(|upload| Reverse(upload.at));
        let (mut kept, mut spent): (Vec<&Upload>, _) = (Vec::new(), Vec::new());
        for upload in uploads {
            let newer = || kept.iter().filter(|newer| newer.name == upload.name);
            let is_of_use = newer().count() < KEPT_UPLOADS || in_use.contains(&upload.sha256[..12]);
            if upload.offsets.is_none() {
                let is_abandoned = now.saturating_sub(upload.at) > ABANDONED_AFTER_MS;
                spent.extend(is_abandoned.then(|| upload.clone()));
            } else if is_of_use && newer().all(|newer| newer.sha256 != upload.sha256) {
                kept.push(upload);
            } else {
                spent.push(upload.clone());
            }
        }
        spent
    }
}
