//! Dead letters: listing them, and redriving or discarding those that are chosen.
//!
//! The letters stay in their topic as they were written. What has become of each is a *mark* in the
//! state topic, and only the command that owns a subscription's letters writes those.

pub mod group;
mod index;
mod list;
pub mod topic;

use std::cmp::Reverse;

pub(super) use index::Indexes;
pub use list::{LetterQuery, LetterState, Letters};

use super::Operator;
use crate::cluster::refusal::Refusal;
use crate::cluster::view::LastReport;
use crate::cluster::wire::{LetterJob, NodeRun, NodeState, Selection};

impl Operator {
    pub fn running_job(&self, subscription: &str) -> Option<LetterJob> {
        let now = self.link.clock().as_of;
        let view = self.link.view();
        let job = view.letter_jobs.get(subscription)?;
        (!job.has_ended && !view.is_gone(&job.by, now)).then(|| job.clone())
    }

    pub(in crate::cluster) fn cancel_target(
        &self,
        subscription: &str,
        command: Option<&str>,
    ) -> Result<NodeRun, Refusal> {
        self.know(subscription)?;
        let job = self
            .running_job(subscription)
            .filter(|job| command.is_none_or(|only| only == job.command));
        let none = || Refusal::Unknown("no such redrive or discard is under way".into());
        Ok(job.ok_or_else(none)?.by)
    }

    /// A redrive needs a node that is calling the handler. Any node with the subscription can discard.
    pub(in crate::cluster) fn letters_target(
        &self,
        subscription: &str,
        selection: &Selection,
        is_redrive: bool,
    ) -> Result<NodeRun, Refusal> {
        let known = self.know(subscription)?;
        known.dead_letter_topic()?;
        if is_redrive && !known.stores.is_empty() {
            return Err(Refusal::Invalid(format!(
                "`{subscription}` has stores, and a redrive runs apart from the partitions that have them; produce the messages to its input again"
            )));
        }
        selection.check()?;
        let now = self.link.clock().as_of;
        let view = self.link.view();
        let rank = |node: &LastReport| {
            let report = node.report.subscriptions.get(subscription)?;
            let can = match node.report.state {
                NodeState::Running => !is_redrive || report.work.is_some(),
                NodeState::Quiet => !is_redrive,
                _ => false,
            };
            (can && node.report.facts.commanding)
                .then_some((node.knows_all_commands(), !report.partitions.is_empty()))
        };
        // Among equals, the first by id, which is also the choice of the first release.
        let able = view.alive(now).filter_map(|node| Some((rank(node)?, node)));
        let Some((_, node)) = able.min_by_key(|&(rank, _)| Reverse(rank)) else {
            let lack = if is_redrive {
                "no node that is awake runs"
            } else {
                "no running node has"
            };
            return Err(Refusal::Unknown(format!("{lack} that subscription")));
        };
        let is_plain =
            is_redrive && selection.is_all() && !view.letter_marks.contains_key(subscription);
        if !node.knows_all_commands() && !is_plain {
            return Err(Refusal::Off(
                "only nodes of the first release have that subscription, and they cannot choose letters; upgrade one",
            ));
        }
        Ok(node.node_run())
    }
}
