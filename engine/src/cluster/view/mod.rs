//! What the control topics say, folded into one picture. It does no I/O.

pub mod catalog;
pub mod constraints;
pub mod history;
mod versions;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use wasmill_core::cluster::letters::Marks;
use wasmill_core::cluster::pauses::{PauseSetting, Pauses};

use super::wire::{
    COMMAND_SET, DecodeError, IdleSubscription, LetterJob, LetterMarks, NodeRun, NodeState,
    PartitionReport, Plan, Record, Report, Request, Topic, VersionMark,
};
use crate::handler;
use crate::handler::code::Uploads;
use constraints::Constraints;
use history::{Command, Entry, History};

/// By topic and partition: its last report, and the time of that.
type Released = BTreeMap<(String, i32), (PartitionReport, i64)>;

/// How long a node that has stopped or vanished stays in the picture.
pub const REMEMBER_MS: i64 = 10 * 60 * 1000;

pub struct LastReport {
    pub report: Box<Report>,
    /// The broker's time for it.
    pub at: i64,
    /// Changes when anything does that a plan depends on, costs apart.
    pub fingerprint: u64,
}

impl LastReport {
    pub fn state(&self, now: i64) -> NodeState {
        let is_silent = now.saturating_sub(self.at) > self.report.facts.dead_after_ms;
        if is_silent && self.report.state != NodeState::Stopped {
            NodeState::Vanished
        } else {
            self.report.state
        }
    }

    pub fn is_alive(&self, now: i64) -> bool {
        !matches!(self.state(now), NodeState::Stopped | NodeState::Vanished)
    }

    pub fn knows_all_commands(&self) -> bool {
        self.report.facts.command_set >= COMMAND_SET
    }

    pub fn node_run(&self) -> NodeRun {
        NodeRun {
            node: self.report.node.clone(),
            run: self.report.run.clone(),
        }
    }
}

#[derive(Default)]
pub struct View {
    /// The latest run of each node, by the node's id.
    pub nodes: BTreeMap<String, Arc<LastReport>>,
    /// By subscription: the last report of each partition that a node has given up, and its time.
    pub released: BTreeMap<String, Released>,
    pub history: History,
    /// Requests that have been read and not yet looked at.
    pub inbox: Vec<Request>,
    pub pauses: Arc<BTreeMap<String, Pauses>>,
    pub constraints: Constraints,
    pub uploads: Arc<Uploads>,
    /// These four are by subscription. A history here has the last record of each key, as compaction leaves it.
    pub versions: BTreeMap<String, Arc<handler::History>>,
    pub idle: BTreeMap<String, IdleSubscription>,
    pub letter_jobs: BTreeMap<String, LetterJob>,
    pub letter_marks: BTreeMap<String, Marks>,
    /// The last to claim the lead.
    pub leader: Option<NodeRun>,
    pub plan: Option<Arc<Plan>>,
    /// A deposed leader has written over the plan, where compaction will keep only its version.
    pub plan_is_overwritten: bool,
}

/// Why a control record was ignored.
#[derive(Debug, thiserror::Error)]
pub enum InvalidRecord {
    #[error(transparent)]
    Undecodable(#[from] DecodeError),
    #[error("it does not belong under this topic and key")]
    Misplaced,
    #[error("it asks for no nodes")]
    ConstraintWithoutNodes,
    #[error("its digest, id or size cannot be right")]
    Inconsistent,
}

impl View {
    /// `at` is the broker's time for the record. An invalid record changes nothing.
    pub fn apply(
        &mut self,
        topic: Topic,
        offset: i64,
        at: i64,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), InvalidRecord> {
        let key = String::from_utf8_lossy(key);
        let Some(value) = value else {
            if topic == Topic::State {
                self.remove(&key);
            }
            return Ok(());
        };
        let record = Record::decode(value)?;
        if record.topic() != topic || record.key() != key {
            return Err(InvalidRecord::Misplaced);
        }
        match record {
            Record::Request(request) => {
                if self
                    .history
                    .add_request(offset, request.clone(), value.len())
                {
                    self.inbox.push(request);
                }
            }
            Record::Acceptance(answer) => self.history.add_acceptance(offset, answer, value.len()),
            Record::Result(answer) => self.history.add_result(answer, value.len()),
            Record::Report(report) => self.add_report(report, at),
            Record::Pause(pause) => {
                let setting = PauseSetting {
                    order: offset,
                    until: pause.until.unwrap_or(i64::MAX),
                };
                let pauses = Arc::make_mut(&mut self.pauses)
                    .entry(pause.subscription)
                    .or_default();
                pauses
                    .0
                    .insert(pause.topic.map(|topic| (topic, pause.partition)), setting);
            }
            Record::Constraint(constraint) if constraint.nodes == 0 => {
                return Err(InvalidRecord::ConstraintWithoutNodes);
            }
            Record::Constraint(constraint) => {
                _ = self
                    .constraints
                    .0
                    .insert(constraint.name.clone(), constraint)
            }
            Record::IdleSubscription(idle) => _ = self.idle.insert(idle.name.clone(), *idle),
            Record::LetterJob(job) => _ = self.letter_jobs.insert(job.subscription.clone(), job),
            Record::LetterMarks(record) => {
                let marks = self
                    .letter_marks
                    .entry(record.subscription.clone())
                    .or_default();
                let (id, chunk) = record.into_chunk();
                marks.0.insert(id, chunk);
            }
            Record::VersionMark(record) if !record.spec.has_id(&record.version) => {
                return Err(InvalidRecord::Inconsistent);
            }
            Record::VersionMark(record) => {
                let history = Arc::make_mut(self.versions.entry(record.subscription).or_default());
                history.set(&record.version, &record.spec, record.kind, record.mark);
            }
            Record::Upload(upload) if !upload.is_valid() => {
                return Err(InvalidRecord::Inconsistent);
            }
            Record::Upload(upload) => {
                _ = Arc::make_mut(&mut self.uploads).insert(upload.id.clone(), upload)
            }
            Record::Leader(node_run) => self.leader = Some(node_run),
            // A plan with no leader record before it is accepted: compaction has removed that
            // record in favour of a later one.
            Record::Plan(plan) => {
                self.plan_is_overwritten = self
                    .leader
                    .as_ref()
                    .is_some_and(|leader| leader.run != plan.leader);
                if !self.plan_is_overwritten {
                    self.plan = Some(plan.into());
                }
            }
        }
        Ok(())
    }

    /// Follows a tombstone in the state topic.
    fn remove(&mut self, key: &str) {
        if let Some(name) = key.strip_prefix("constraint/") {
            self.constraints.0.remove(name);
        } else if let Some(name) = key.strip_prefix("subscription/") {
            self.idle.remove(name);
        } else if let Some(id) = key.strip_prefix("upload/") {
            Arc::make_mut(&mut self.uploads).remove(id);
        } else if let Some((subscription, version, kind)) = VersionMark::parse_key(key)
            && let Some(history) = self.versions.get_mut(subscription)
        {
            Arc::make_mut(history).remove(version, kind);
        } else if let Some((subscription, id)) = LetterMarks::parse_key(key)
            && let Some(marks) = self.letter_marks.get_mut(subscription)
        {
            marks.0.remove(&id);
        }
    }

    pub fn add_report(&mut self, report: Box<Report>, at: i64) {
        let mut hasher = DefaultHasher::new();
        (&report.run, report.state).hash(&mut hasher);
        report
            .subscriptions
            .iter()
            .for_each(|(name, subscription)| {
                (
                    name,
                    &subscription.topics,
                    subscription.handler.waiting.is_some(),
                )
                    .hash(&mut hasher)
            });
        self.nodes
            .retain(|_, last_report| at.saturating_sub(last_report.at) < REMEMBER_MS);
        self.note_released(&report, at);
        // A late report from a node's earlier run must not replace that of its present run.
        let is_outdated = |known: &Arc<LastReport>| {
            known.report.facts.started_at > report.facts.started_at && known.is_alive(at)
        };
        if !self.nodes.get(&report.node).is_some_and(is_outdated) {
            self.nodes.insert(
                report.node.clone(),
                Arc::new(LastReport {
                    report,
                    at,
                    fingerprint: hasher.finish(),
                }),
            );
        }
    }

    fn note_released(&mut self, report: &Report, at: i64) {
        for (name, new) in &report.subscriptions {
            let old = self
                .nodes
                .get(&report.node)
                .and_then(|last_report| last_report.report.subscriptions.get(name));
            let released = self.released.entry(name.clone()).or_default();
            let key = |partition: &PartitionReport| (partition.topic.clone(), partition.partition);
            let before = old
                .filter(|old| old.topics == new.topics)
                .into_iter()
                .flat_map(|old| &old.partitions);
            released.extend(before.map(|partition| (key(partition), (partition.clone(), at))));
            new.partitions
                .iter()
                .for_each(|partition| _ = released.remove(&key(partition)));
            released.retain(|_, (_, since)| at.saturating_sub(*since) < REMEMBER_MS);
        }
        self.released.retain(|_, released| !released.is_empty());
    }

    pub fn alive(&self, now: i64) -> impl Iterator<Item = &Arc<LastReport>> {
        self.nodes
            .values()
            .filter(move |last_report| last_report.is_alive(now))
    }

    pub fn is_gone(&self, node_run: &NodeRun, now: i64) -> bool {
        let last_report = self.nodes.get(&node_run.node);
        !last_report.is_some_and(|last_report| {
            last_report.report.run == node_run.run && last_report.is_alive(now)
        })
    }

    pub fn judge(&self, entry: &Entry, now: i64) -> Command {
        let request = &entry.request;
        let job = request
            .action
            .letters_of()
            .and_then(|name| self.letter_jobs.get(name));
        Command {
            progress: job
                .filter(|job| job.command == request.id)
                .map(|job| job.counts.clone()),
            ..entry.judge(now, |node_run| self.is_gone(node_run, now))
        }
    }

    /// The command that owns a subscription's dead letters: of those under way, the first to be accepted.
    pub fn letters_owner(&self, subscription: &str, now: i64) -> Option<&Request> {
        let claims = self.history.before(i64::MAX);
        let claims = claims.filter(|entry| entry.request.action.letters_of() == Some(subscription));
        let under_way = claims.filter_map(|entry| {
            let since = entry.under_way_since(|node_run| self.is_gone(node_run, now))?;
            Some((since, &entry.request))
        });
        under_way
            .min_by_key(|&(since, _)| since)
            .map(|(_, request)| request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(view: &mut View, record: &Record) {
        view.apply(
            record.topic(),
            0,
            0,
            record.key().as_bytes(),
            Some(&record.encode()),
        )
        .unwrap();
    }

    #[test]
    fn a_plan_from_a_deposed_leader_is_ignored() {
        let claim = |run: &str| {
            Record::Leader(NodeRun {
                node: run.into(),
                run: run.into(),
            })
        };
        let plan = |run: &str| {
            Record::Plan(Plan {
                leader: run.into(),
                ..Plan::default()
            })
        };
        let mut view = View::default();
        [claim("a"), plan("a"), claim("b"), plan("b"), plan("a")]
            .iter()
            .for_each(|record| feed(&mut view, record));
        assert_eq!(
            (
                &*view.plan.as_ref().unwrap().leader,
                view.plan_is_overwritten
            ),
            ("b", true)
        );
    }

    #[test]
    fn a_record_that_cannot_be_trusted_changes_nothing() {
        let mut view = View::default();
        for (value, why) in [
            (&b"\xff"[..], "garbled"),
            (br#"{"v":1,"type":"leader"}"#, "garbled"),
            (
                br#"{"v":2,"type":"leader","node":"a","run":"a"}"#,
                "unknown version 2",
            ),
            (
                br#"{"v":1,"type":"constraint","name":"t","nodes":1}"#,
                "does not belong",
            ),
        ] {
            assert!(
                view.apply(Topic::State, 0, 0, b"leader", Some(value))
                    .unwrap_err()
                    .to_string()
                    .contains(why)
            );
        }
        assert!(view.leader.is_none() && view.constraints.0.is_empty());
    }
}
