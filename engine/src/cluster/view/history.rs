//! The command log, and each command as it is shown. [`Life`] decides what state it is in.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Serialize;
use wasmill_core::cluster::command::{Effect, Life, State, Verdict};

use crate::cluster::list;
use crate::cluster::wire::{
    Action, Answer, LetterCounts, NodeRun, PartitionOutcome, PartitionTarget, Request,
};
use crate::kafka::TopicPartition;

/// The most bytes of records that are kept in memory. The oldest commands go first.
const MAX_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Command {
    /// The offset of the request, by which the history is paged.
    pub serial: i64,
    pub state: State,
    /// What has gone wrong or is worth knowing, beyond the results.
    pub note: String,
    pub request: Request,
    pub acceptances: Vec<Answer>,
    pub results: Vec<Answer>,
    /// One for each of the request's.
    pub partitions: Vec<PartitionResult>,
    /// Of the subscription's latest redrive or discard.
    pub progress: Option<LetterCounts>,
}

#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct PartitionResult {
    pub topic: String,
    pub partition: i32,
    pub effect: Effect,
    /// The owner that has answered for it.
    pub node: Option<String>,
    pub message: String,
    /// For a seek: at most how many messages it leaves unhandled, and how many it has handled again.
    pub skipped: Option<u64>,
    pub repeated: Option<u64>,
}

/// A request with its answers so far.
pub struct Entry {
    serial: i64,
    pub request: Request,
    acceptances: Vec<Answer>,
    results: Vec<Answer>,
    life: Life,
    bytes: usize,
}

impl Entry {
    fn target(&self, run: &str) -> Option<&NodeRun> {
        self.request.targets.iter().find(|target| target.run == run)
    }

    pub fn under_way_since(&self, is_gone: impl Fn(&NodeRun) -> bool) -> Option<i64> {
        self.life
            .under_way_since(|run| self.target(run).is_none_or(&is_gone))
    }

    pub fn judge(&self, now: i64, is_gone: impl Fn(&NodeRun) -> bool) -> Command {
        let verdict = self
            .life
            .judge(now, |run| self.target(run).is_none_or(&is_gone));
        Command {
            serial: self.serial,
            state: verdict.state,
            note: self.note(&verdict),
            request: self.request.clone(),
            acceptances: self.acceptances.clone(),
            results: self.results.clone(),
            partitions: self.partitions(&verdict),
            progress: None,
        }
    }

    fn partitions(&self, verdict: &Verdict<'_>) -> Vec<PartitionResult> {
        let mut outcomes: BTreeMap<_, (&NodeRun, &PartitionOutcome)> = BTreeMap::new();
        for result in &self.results {
            for outcome in &result.outcome.partitions {
                let known = outcomes
                    .entry(outcome.id())
                    .or_insert((&result.by, outcome));
                if known.1.failed {
                    *known = (&result.by, outcome);
                }
            }
        }
        let describe = |(&id, &effect): (&&TopicPartition, &Effect)| {
            let (by, outcome) = outcomes.get(id).copied().unzip();
            let message = match (outcome, effect) {
                (Some(outcome), _) => &outcome.message,
                (None, Effect::Unowned) if is_stored(&self.request) => "stored for its next owner",
                (None, Effect::Unowned) => "not changed, since no owner has answered",
                (None, Effect::Unknown) => "not known, since a node vanished before its result",
                (None, _) => "waiting for its owner",
            };
            PartitionResult {
                topic: id.topic.to_string(),
                partition: id.partition.0,
                effect,
                node: by.map(|by| by.node.clone()),
                message: message.into(),
                skipped: outcome.and_then(|outcome| outcome.skipped),
                repeated: outcome.and_then(|outcome| outcome.repeated),
            }
        };
        verdict.partitions.iter().map(describe).collect()
    }

    fn note(&self, verdict: &Verdict<'_>) -> String {
        let nodes =
            |runs: &[&str]| list(runs.iter().filter_map(|run| Some(&self.target(run)?.node)));
        let unowned = verdict
            .partitions
            .iter()
            .filter(|(_, effect)| **effect == Effect::Unowned);
        let unowned = Vec::from_iter(unowned.map(|(id, _)| id));
        let mut notes = Vec::new();
        if !verdict.vanished.is_empty() {
            notes.push(format!(
                "{} accepted it and vanished, so what it did there is not known",
                nodes(&verdict.vanished)
            ));
        }
        if !verdict.silent.is_empty() {
            notes.push(format!("no result came from {}", nodes(&verdict.silent)));
        } else if !unowned.is_empty() {
            notes.push(format!("no node owns {}", list(unowned)));
        }
        if is_stored(&self.request) && !notes.is_empty() {
            notes.push("it is stored, and holds for whichever node runs them".into());
        }
        if verdict.state != State::Expired {
            notes.extend(self.request.warnings.iter().cloned());
        }
        notes.join("; ")
    }
}

fn is_stored(request: &Request) -> bool {
    matches!(request.action, Action::Pause { .. } | Action::Resume { .. })
}

#[derive(Default)]
pub struct History {
    entries: BTreeMap<i64, Entry>,
    serials: HashMap<String, i64>,
    bytes: usize,
}

impl History {
    /// Returns false for a request that is known already.
    pub fn add_request(&mut self, serial: i64, request: Request, bytes: usize) -> bool {
        if *self.serials.entry(request.id.clone()).or_insert(serial) != serial {
            return false;
        }
        let life = Life::new(
            request.expires_at,
            is_stored(&request),
            request.targets.iter().map(|target| target.run.clone()),
            request.partitions.iter().map(PartitionTarget::id),
        );
        let entry = Entry {
            serial,
            request,
            acceptances: Vec::new(),
            results: Vec::new(),
            life,
            bytes,
        };
        self.entries.insert(serial, entry);
        self.grow(bytes);
        true
    }

    pub fn add_acceptance(&mut self, offset: i64, answer: Answer, bytes: usize) {
        self.change(&answer.id.clone(), bytes, |entry| {
            entry.life.accepted(&answer.by.run, offset);
            replace(&mut entry.acceptances, answer);
        });
    }

    pub fn add_result(&mut self, answer: Answer, bytes: usize) {
        self.change(&answer.id.clone(), bytes, |entry| {
            let owned = answer
                .outcome
                .partitions
                .iter()
                .map(|each| (each.id(), each.failed));
            entry
                .life
                .answered(&answer.by.run, answer.outcome.failed, owned);
            replace(&mut entry.results, answer);
        });
    }

    fn change(&mut self, id: &str, bytes: usize, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self
            .serials
            .get(id)
            .and_then(|serial| self.entries.get_mut(serial))
        {
            change(entry);
            entry.bytes += bytes;
            self.grow(bytes);
        }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.entries.pop_first()
        {
            self.serials.remove(&oldest.request.id);
            self.bytes -= oldest.bytes;
        }
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(self.serials.get(id)?)
    }

    /// The newest first.
    pub fn before(&self, serial: i64) -> impl Iterator<Item = &Entry> {
        self.entries.range(..serial).rev().map(|(_, entry)| entry)
    }
}

/// A write that timed out may have arrived all the same.
fn replace(answers: &mut Vec<Answer>, answer: Answer) {
    answers.retain(|known| known.by != answer.by);
    answers.push(answer);
}
