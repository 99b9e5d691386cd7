//! What the leader does: claim the lead, and keep the plan in step with the nodes. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::cluster::balancer::{self, Rules};

use super::view::constraints::Constraints;
use super::view::{LastReport, View};
use super::wire::{NodeRun, NodeState, Plan, Record};
use crate::config::{Balancer, Workload};

/// How long a write may take to show in the view. It is also longer than a deposed leader takes to notice.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);
/// How many `rebalance_interval`s the cost balancer leaves a subscription alone after a move.
const COOLDOWN_INTERVALS: u32 = 10;

/// A node that can be given work.
pub fn takes_part(last_report: &LastReport, now: i64) -> bool {
    last_report.report.facts.workload
        && matches!(
            last_report.state(now),
            NodeState::Running | NodeState::Quiet
        )
}

/// What the last plan was made from, and when.
struct PlanInputs {
    fingerprints: Vec<u64>,
    constraints: Constraints,
    at: Instant,
}

/// What was written last and is not yet in the view.
struct PendingWrite {
    /// `None` for a claim to the lead.
    plan: Option<Plan>,
    since: Instant,
}

/// A report of this node's own that it has read back.
#[derive(Clone, Copy)]
struct OwnReport {
    broker_time: i64,
    read_at: Instant,
}

pub struct Leader {
    me: NodeRun,
    config: Workload,
    planned: Option<PlanInputs>,
    awaited: Option<PendingWrite>,
    moved_at: HashMap<String, Instant>,
    /// The broker's time of this node's last report, or 0.
    last_report_at: i64,
    /// The broker's time of this node's first report after a gap in them, or 0.
    resumed_at: i64,
    last_read: Option<OwnReport>,
    pub moves: u64,
}

impl Leader {
    pub fn new(me: NodeRun, config: Workload) -> Self {
        Self {
            me,
            config,
            planned: None,
            awaited: None,
            moved_at: HashMap::new(),
            last_report_at: 0,
            resumed_at: 0,
            last_read: None,
            moves: 0,
        }
    }

    fn own_report(&self, view: &View) -> Option<i64> {
        Some(
            view.nodes
                .get(&self.me.node)
                .filter(|last_report| last_report.report.run == self.me.run)?
                .at,
        )
    }

    /// Whether this node has read a new report of its own within `dead_after`.
    pub fn reads_own_reports(&mut self, view: &View, now: Instant) -> bool {
        if let Some(broker_time) = self.own_report(view)
            && self
                .last_read
                .is_none_or(|known| known.broker_time != broker_time)
        {
            self.last_read = Some(OwnReport {
                broker_time,
                read_at: now,
            });
        }
        self.last_read
            .is_some_and(|report| now - report.read_at < self.config.dead_after.0)
    }

    /// The time by which others are judged. It is that of this node's own report, read back, so a
    /// node that is cut off calls nobody dead. After an outage the others get time to report again.
    fn clock(&mut self, view: &View) -> Option<i64> {
        let at = self.own_report(view)?;
        let dead_after = self.config.dead_after.0.as_millis() as i64;
        if self.last_report_at > 0 && at.saturating_sub(self.last_report_at) > dead_after * 2 / 3 {
            self.resumed_at = at;
        }
        self.last_report_at = at;
        (at.saturating_sub(self.resumed_at) > dead_after / 2).then_some(at)
    }

    /// Returns a record to write, if one is due.
    pub fn step(&mut self, view: &View, elected: bool, now: Instant) -> Option<Record> {
        let clock = self.clock(view);
        if !elected {
            self.planned = None;
            self.awaited = None;
            return None;
        }
        let leads = view.leader.as_ref() == Some(&self.me);
        if !leads && self.planned.take().is_some() {
            self.awaited = Some(PendingWrite {
                plan: None,
                since: now,
            });
        }
        if let Some(PendingWrite { plan, since }) = &self.awaited {
            let has_arrived = leads
                && plan
                    .as_ref()
                    .is_none_or(|plan| view.plan.as_deref() == Some(plan));
            if !has_arrived && now - *since < WRITE_TIMEOUT {
                return None;
            }
            self.planned.take_if(|_| !has_arrived);
            self.awaited = None;
        }
        if !leads {
            self.awaited = Some(PendingWrite {
                plan: None,
                since: now,
            });
            return Some(Record::Leader(self.me.clone()));
        }

        let clock = clock?;
        let nodes = Vec::from_iter(
            view.nodes
                .values()
                .filter(|last_report| takes_part(last_report, clock)),
        );
        let fingerprints = Vec::from_iter(nodes.iter().map(|last_report| last_report.fingerprint));
        let is_fresh = |inputs: &PlanInputs| {
            inputs.fingerprints == fingerprints
                && inputs.constraints == view.constraints
                && now - inputs.at < self.config.rebalance_interval.0
        };
        if self.planned.as_ref().is_some_and(is_fresh) && !view.plan_is_overwritten {
            return None;
        }
        self.planned = Some(PlanInputs {
            fingerprints,
            constraints: view.constraints.clone(),
            at: now,
        });
        let plan = self.plan(view, &nodes, &view.constraints, now);
        if view.plan.as_deref() == Some(&plan) && !view.plan_is_overwritten {
            return None;
        }
        // While the overwritten plan is in the view, an equal one would seem to have arrived already.
        let awaited = if view.plan_is_overwritten {
            Plan::default()
        } else {
            plan.clone()
        };
        self.awaited = Some(PendingWrite {
            plan: Some(awaited),
            since: now,
        });
        Some(Record::Plan(plan))
    }

    pub fn plan(
        &mut self,
        view: &View,
        nodes: &[&Arc<LastReport>],
        constraints: &Constraints,
        now: Instant,
    ) -> Plan {
        let Workload {
            consumers_per_subscription,
            max_subscriptions_per_consumer,
            ..
        } = self.config;
        let works = || {
            nodes.iter().flat_map(|last_report| {
                last_report
                    .report
                    .subscriptions
                    .values()
                    .flat_map(|each| &each.work)
            })
        };
        // Running time swells on a crowded node, and fuel misses the host's work, so each counts half.
        let price = works().map(|work| work.cores).sum::<f64>()
            / works().map(|work| work.fuel_rate).sum::<f64>().max(1.0);
        self.moved_at
            .retain(|_, at| now - *at < self.config.rebalance_interval.0 * COOLDOWN_INTERVALS);

        let mut catalog: BTreeMap<&str, (balancer::Subscription, f64)> = BTreeMap::new();
        for (index, last_report) in nodes.iter().enumerate() {
            for (name, report) in &last_report.report.subscriptions {
                let (subscription, measured) = catalog.entry(name).or_insert_with(|| {
                    let wanted = constraints
                        .find(name, &report.topics)
                        .map_or(consumers_per_subscription.get(), |found| found.nodes);
                    (
                        balancer::Subscription {
                            wanted: wanted as usize,
                            resting: self.moved_at.contains_key(name),
                            ..Default::default()
                        },
                        0.0,
                    )
                });
                subscription
                    .able
                    .extend(report.handler.waiting.is_none().then_some(index));
                if let Some(work) = &report.work {
                    *measured += 1.0;
                    subscription.cost += ((work.cores + work.fuel_rate * price).clamp(0.0, 1e6)
                        / 2.0
                        - subscription.cost)
                        / *measured;
                    subscription.nodes.push(index);
                }
            }
        }
        let ids = Vec::from_iter(
            nodes
                .iter()
                .map(|last_report| last_report.report.node.clone()),
        );
        let (names, mut subscriptions): (Vec<_>, Vec<_>) = catalog
            .into_iter()
            .map(|(name, (each, _))| (name, each))
            .unzip();
        // Start from the last plan. A subscription that it lacks starts from the nodes that run it.
        for (name, subscription) in names.iter().zip(&mut subscriptions) {
            if let Some(planned) = view.plan.as_ref().and_then(|plan| plan.nodes_of(name)) {
                subscription.nodes = planned
                    .filter_map(|node| ids.binary_search_by(|id| id.as_str().cmp(node)).ok())
                    .collect();
            }
        }
        let before = Vec::from_iter(
            subscriptions
                .iter()
                .map(|subscription| subscription.nodes.clone()),
        );
        let describe = |last_report: &&Arc<LastReport>| balancer::Node {
            workers: last_report.report.facts.workers,
            quiet: last_report.report.state == NodeState::Quiet,
        };
        let rules = Rules {
            max_per_node: max_subscriptions_per_consumer.get() as usize,
            by_cost: self.config.balancer == Balancer::Cost,
        };
        balancer::balance(
            &Vec::from_iter(nodes.iter().map(describe)),
            &mut subscriptions,
            rules,
        );

        for ((name, subscription), before) in names.iter().zip(&subscriptions).zip(before) {
            let arrivals = subscription
                .nodes
                .iter()
                .filter(|node| !before.contains(node))
                .count();
            if arrivals > 0
                && view.plan.as_ref().is_some_and(|plan| {
                    plan.subscriptions
                        .get(*name)
                        .is_some_and(|old| !old.is_empty())
                })
            {
                self.moves += arrivals as u64;
                self.moved_at.insert((*name).into(), now);
            }
        }
        Plan {
            leader: self.me.run.clone(),
            consumers_per_subscription: consumers_per_subscription.get(),
            max_subscriptions_per_consumer: max_subscriptions_per_consumer.get(),
            nodes: ids,
            subscriptions: names
                .into_iter()
                .map(Into::into)
                .zip(subscriptions.into_iter().map(|each| each.nodes))
                .collect(),
        }
    }
}
