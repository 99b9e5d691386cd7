//! Which command, on which node, has a subscription's dead letters for itself.
//!
//! It is the one whose acceptance comes first in the command log, until its result or its node's end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::job::{Job, Task};
use super::wire::{LetterCounts, LetterJob, Selection};
use crate::cluster::member::Member;
use crate::cluster::operator::{Operator, Refusal};
use crate::cluster::view::{LastReport, View};
use crate::cluster::wire::{NodeRun, NodeState, Outcome, Record};

/// A node's redrives and discards, by subscription: each command's id, and its switch for cancelling it.
#[derive(Default)]
pub struct RunningJobs(Mutex<BTreeMap<String, (String, watch::Sender<bool>)>>);

impl RunningJobs {
    /// The job has ended once the receiver is dropped.
    fn add(&self, subscription: &str, command: &str) -> watch::Receiver<bool> {
        let (switch, cancelled) = watch::channel(false);
        self.0
            .lock()
            .insert(subscription.into(), (command.into(), switch));
        cancelled
    }

    pub fn cancel(
        &self,
        subscription: &str,
        command: Option<&str>,
    ) -> impl Future<Output = Outcome> + use<> {
        let job = self.0.lock().get(subscription).cloned();
        let job = job.filter(|(id, switch)| {
            command.is_none_or(|only| only == id) && switch.send(true).is_ok()
        });
        async move {
            let Some((id, switch)) = job else {
                return Outcome::failed("it had ended already");
            };
            switch.closed().await;
            Outcome::done(format!("the command {id} has ended"))
        }
    }
}

impl Operator {
    pub(super) fn running_job(&self, subscription: &str) -> Option<LetterJob> {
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

impl Member {
    pub(in crate::cluster) async fn work_on_letters(
        self: Arc<Self>,
        task: Task,
        command: String,
        subscription: String,
        selection: Selection,
        limit: Option<u64>,
    ) -> Outcome {
        let record = LetterJob {
            subscription,
            command,
            by: self.me.clone(),
            has_ended: false,
            counts: LetterCounts::default(),
        };
        let cancelled = match self.claim_letters(&record).await {
            Ok(cancelled) => cancelled,
            Err(refusal) => return Outcome::failed(refusal),
        };
        let subscription = record.subscription.clone();
        let job = Job::new(self.clone(), record, cancelled);
        match self
            .operator
            .ask(&subscription, move |known| {
                Ok(job.run(known, task, &selection, limit))
            })
            .await
        {
            Ok(counts) => outcome(task, &counts),
            Err(refusal) => Outcome::failed(refusal),
        }
    }

    async fn claim_letters(&self, job: &LetterJob) -> Result<watch::Receiver<bool>, Refusal> {
        let link = self.link();
        let unread = || {
            Refusal::Unavailable("it cannot read the control topics, and so cannot tell whether another redrive is under way".into())
        };
        let is_accepted = |view: &View| {
            let entry = view.history.get(&job.command);
            entry.is_some_and(|entry| entry.under_way_since(|_| false).is_some())
        };
        if !link.read_back(is_accepted).await {
            return Err(unread());
        }
        let now = link.clock().as_of;
        let owner = link.view().letters_owner(&job.subscription, now).cloned();
        let owner = owner.ok_or_else(unread)?;
        if owner.id != job.command {
            let node = owner.targets.first().map_or("", |target| &target.node);
            return Err(Refusal::Unavailable(format!(
                "another redrive or discard is under way: the command {}, on {node}",
                owner.id
            )));
        }
        let cancelled = self.letter_jobs.add(&job.subscription, &job.command);
        // The last owner's marks lie before this record, so the view has them once it has this.
        let written = link.write(&Record::LetterJob(job.clone())).await;
        let is_there = |view: &View| {
            view.letter_jobs
                .get(&job.subscription)
                .is_some_and(|known| known.command == job.command)
        };
        if written.is_ok() && link.read_back(is_there).await {
            return Ok(cancelled);
        }
        // Otherwise it might seem to run for as long as this node does.
        self.deliver(Record::LetterJob(LetterJob {
            has_ended: true,
            ..job.clone()
        }))
        .await;
        Err(unread())
    }
}

fn outcome(task: Task, counts: &LetterCounts) -> Outcome {
    let LetterCounts {
        done,
        dead_lettered,
        skipped,
        missing,
        discarded,
        ..
    } = counts;
    let summary = match task {
        Task::Redrive => format!(
            "{done} done, {dead_lettered} dead-lettered again, {skipped} skipped, {missing} no longer in their topic"
        ),
        Task::Discard => format!("{discarded} discarded"),
    };
    let outcome = match (&counts.error, counts.total) {
        (None, _) => Outcome::done(summary),
        (Some(error), None) => Outcome::failed(format!("{error}; no letter was touched")),
        (Some(error), Some(total)) => {
            let left = total.saturating_sub(counts.ended());
            Outcome::failed(format!(
                "{error}; before that, {summary}; {left} are still waiting"
            ))
        }
    };
    Outcome {
        data: serde_json::json!(counts),
        ..outcome
    }
}
