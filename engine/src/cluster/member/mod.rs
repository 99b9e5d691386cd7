//! A node's side of the cluster: it reports, obeys commands, follows the plan, and may lead.

mod catalog;
mod election;
mod execute;
mod follow;
pub mod journal;
mod letters;
mod report;
mod versions;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::{info, warn};
use wasmill_core::cluster::command::Obeyed;

use super::leader::Leader;
use super::link::{Link, Purpose};
use super::operator::Operator;
use super::operator::status::{self, Sample};
use super::wire::{COMMAND_SET, NodeFacts, NodeRun, NodeState, Record, Report};
use super::{new_id, now};
use crate::node::Node;
use election::Election;
use follow::Follower;
use letters::RunningJobs;
use report::Reporter;

const TICK: Duration = Duration::from_millis(250);
const SAMPLE_EVERY_MS: i64 = 5000;
const SAMPLES: usize = 720;

/// For the node's metrics.
pub struct ClusterMetrics {
    pub connected: bool,
    pub errors: u64,
    pub passed_over: u64,
    pub commands: u64,
    pub leads: bool,
    pub assigned: usize,
    pub moves: u64,
    pub missing: usize,
}

pub struct Member {
    pub node: Arc<Node>,
    pub operator: Operator,
    pub(super) me: NodeRun,
    started_at: i64,
    state: Mutex<State>,
    /// Apart from `state`, since commands report too.
    reporter: Mutex<Reporter>,
    pub(super) letter_jobs: RunningJobs,
    /// Closes when the latest command has begun, or been given up.
    pub(super) last_turn: Mutex<Option<oneshot::Receiver<()>>>,
    /// Read-locked by each command that a stop ends, until its result is written.
    pub(super) exit: Arc<tokio::sync::RwLock<()>>,
}

struct State {
    election: Option<Election>,
    leader: Leader,
    follower: Follower,
    obeyed: Obeyed,
    commands: u64,
    reported: Option<SentReport>,
    samples: VecDeque<Sample>,
    ended: bool,
}

/// The last report that this node sent.
struct SentReport {
    at: Instant,
    /// [`Node::outline`] at that time. When it changes, the next report is due at once.
    outline: u64,
    write: JoinHandle<()>,
}

impl Member {
    pub fn start(node: Arc<Node>) -> std::io::Result<Arc<Self>> {
        let config = node.config().clone();
        let me = NodeRun {
            node: node.id().into(),
            run: new_id(),
        };
        let state = Mutex::new(State {
            election: None,
            leader: Leader::new(me.clone(), config.workload),
            follower: Follower::new(me.node.clone(), config.workload.dead_after.0),
            obeyed: Obeyed::default(),
            commands: 0,
            reported: None,
            samples: VecDeque::new(),
            ended: false,
        });
        let operator = Operator::new(Link::open(config, Purpose::Node)?, Some(node.clone()));
        let member = Arc::new(Self {
            node,
            operator,
            me,
            started_at: now(),
            state,
            reporter: Mutex::default(),
            letter_jobs: RunningJobs::default(),
            last_turn: Mutex::default(),
            exit: Arc::default(),
        });
        let own = member.clone();
        let mut changes = member.link().changes();
        member.step();
        tokio::spawn(async move {
            loop {
                let _ = tokio::time::timeout(TICK, changes.changed()).await;
                own.step();
            }
        });
        Ok(member)
    }

    pub(super) fn link(&self) -> &Arc<Link> {
        &self.operator.link
    }

    fn step(self: &Arc<Self>) {
        let config = self.node.config();
        let health = self.link().health();
        let state = &mut *self.state.lock();
        if state.ended {
            return;
        }
        // Subscriptions wait for the stored pauses and versions for as long as those are on their way.
        // Each step of connecting has a timeout, so one that leads nowhere ends in an error.
        let is_overdue = now() - self.started_at >= config.workload.dead_after.0.as_millis() as i64;
        let may_start = health.loaded || health.refused || (is_overdue && health.error.is_some());
        if may_start {
            self.share_versions(config.has_control() && health.loaded && health.error.is_none());
        }
        if config.commanding.active {
            let (pauses, requests) = {
                let mut view = self.link().view();
                (view.pauses.clone(), std::mem::take(&mut view.inbox))
            };
            for request in requests
                .into_iter()
                .filter(|request| request.targets.contains(&self.me))
            {
                if state.obeyed.admit(&request.id, request.expires_at, now()) {
                    state.commands += 1;
                    self.obey(request);
                }
            }
            self.node.set_pauses(pauses);
        }

        if config.workload.active {
            let patience = if health.refused {
                Duration::ZERO
            } else {
                config.workload.dead_after.0
            };
            let own = Vec::from_iter(
                self.node
                    .catalog()
                    .into_iter()
                    .map(|wanted| wanted.config.name.clone()),
            );
            state.follower.patience = patience;
            let assigned = state
                .follower
                .step(&self.link().view(), &own, Instant::now(), now());
            assigned
                .into_iter()
                .for_each(|names| self.node.assign(Some(names)));
            self.lead(state, health.loaded);
        } else if may_start {
            self.node.assign(None);
        }

        let every = (config.workload.dead_after.0 / 5).min(Duration::from_secs(2));
        let outline = self.node.outline();
        let is_due = |sent: &SentReport| {
            sent.write.is_finished() && (sent.at.elapsed() >= every || sent.outline != outline)
        };
        if health.loaded && state.reported.as_ref().is_none_or(is_due) {
            state.reported = Some(SentReport {
                at: Instant::now(),
                outline,
                write: tokio::spawn(self.report(None)),
            });
        }
        if health.loaded
            && state
                .samples
                .back()
                .is_none_or(|last| now() - last.at >= SAMPLE_EVERY_MS)
        {
            state.samples.push_back(Sample::of(&self.operator.status()));
            tokio::spawn(self.keep_catalog());
            if let Ok(mut indexes) = self.operator.indexes.try_lock() {
                indexes.drop_unused();
            }
            state
                .samples
                .drain(..state.samples.len().saturating_sub(SAMPLES));
        }
    }

    fn lead(&self, state: &mut State, topics_exist: bool) {
        // A leader that cannot read its own reports would never notice a dead node.
        let reads_own_reports = topics_exist
            && state
                .leader
                .reads_own_reports(&self.link().view(), Instant::now());
        if self.node.is_stopping() || !reads_own_reports {
            state.election.take_if(|election| election.resign());
        } else if state.election.as_ref().is_none_or(Election::has_ended) {
            state.election = Election::join(self.link().clone())
                .inspect_err(|error| warn!(%error, "cannot stand for leader"))
                .ok();
        }
        let elected = state.election.as_ref().is_some_and(Election::is_won);
        let record = state
            .leader
            .step(&self.link().view(), elected, Instant::now());
        match &record {
            Some(Record::Plan(plan)) => {
                info!(
                    nodes = plan.nodes.len(),
                    subscriptions = plan.subscriptions.len(),
                    "a new plan was made"
                )
            }
            Some(_) => info!("this node leads"),
            None => {}
        }
        record.map(|record| tokio::spawn(self.write(&record)));
    }

    pub(super) fn write(&self, record: &Record) -> impl Future<Output = ()> + use<> {
        let link = self.link().clone();
        let written = self.link().write(record);
        async move {
            written
                .await
                .unwrap_or_else(|error| link.report_error(error.to_string(), false))
        }
    }

    /// The report is queued at once.
    pub(super) fn report(&self, state: Option<NodeState>) -> impl Future<Output = ()> + use<> {
        let config = self.node.config();
        let snapshot = self.node.snapshot();
        let catalog = self.node.catalog();
        let present = if self.node.is_stopping() {
            NodeState::Stopping
        } else if snapshot.quiet {
            NodeState::Quiet
        } else {
            NodeState::Running
        };
        let report = Box::new(Report {
            node: self.me.node.clone(),
            run: self.me.run.clone(),
            state: state.unwrap_or(present),
            subscriptions: self
                .reporter
                .lock()
                .subscriptions(&catalog, &snapshot, Instant::now()),
            facts: NodeFacts {
                started_at: self.started_at,
                version: env!("CARGO_PKG_VERSION").into(),
                workers: snapshot.workers as u32,
                commanding: config.commanding.active,
                workload: config.workload.active,
                dead_after_ms: config.workload.dead_after.0.as_millis() as i64,
                instances: snapshot.instances,
                handler_memory: snapshot.handler_memory,
                config_refusal: snapshot.config.refusal,
                command_set: COMMAND_SET,
            },
            log: journal::lines(),
        });
        let written = if config.has_control() {
            Some(self.write(&Record::Report(report)))
        } else {
            self.link().view().add_report(report, now());
            None
        };
        async move {
            if let Some(written) = written {
                written.await;
            }
        }
    }

    /// Says that the node has stopped, as far as that can be done within `patience`.
    pub async fn leave(&self, patience: Duration) {
        self.state.lock().ended = true;
        self.state.lock().election.as_ref().map(Election::resign);
        if !self.link().health().loaded {
            return;
        }
        let announce = async {
            drop(self.exit.write().await);
            self.share_versions(self.link().config.has_control());
            self.report(Some(NodeState::Stopped)).await;
            self.leave_catalog().await;
            while !self
                .state
                .lock()
                .election
                .as_ref()
                .is_none_or(Election::resign)
            {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = tokio::time::timeout(patience, announce).await;
    }

    /// The cluster's totals over the last hour, as this node saw them.
    pub fn samples(&self) -> Vec<Sample> {
        self.state.lock().samples.iter().copied().collect()
    }

    pub fn figures(&self) -> ClusterMetrics {
        let state = self.state.lock();
        let link = self.link();
        let health = link.health();
        let view = link.view();
        let leads = state.election.as_ref().is_some_and(Election::is_won)
            && view.leader.as_ref() == Some(&self.me);
        let planned = view.plan.iter().flat_map(|plan| {
            plan.subscriptions
                .keys()
                .filter_map(|name| plan.nodes_of(name))
        });
        ClusterMetrics {
            connected: link.config.has_control() && health.loaded && health.error.is_none(),
            errors: link.errors.load(Relaxed),
            passed_over: link.passed_over.load(Relaxed),
            commands: state.commands,
            leads,
            assigned: planned
                .flatten()
                .filter(|node| *node == self.me.node)
                .count(),
            moves: state.leader.moves,
            missing: if leads {
                status::missing_places(&view, now())
            } else {
                0
            },
        }
    }
}
