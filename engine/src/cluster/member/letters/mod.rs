//! Which command, on which node, has a subscription's dead letters for itself.
//!
//! It is the one whose acceptance comes first in the command log, until its result or its node's end.

pub mod job;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Member;
use crate::cluster::refusal::Refusal;
use crate::cluster::view::View;
use crate::cluster::wire::{LetterCounts, LetterJob, Outcome, Record, Selection};
use job::{Job, Task};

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
