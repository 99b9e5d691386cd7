//! What the leader does: claim the lead, and keep the plan in step with the nodes. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::balancer::{self, Rules};

use super::constraints::Constraints;
use super::view::{LastReport, View};
use super::wire::{NodeRun, NodeState, Plan, Record};
use crate::config::{Balancer, Workload};

/// How long a write may take to show in the view. It is also longer than a deposed leader takes to notice.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many `rebalance_interval`s the cost balancer leaves a subscription alone after a move.
const REST: u32 = 10;

/// A node that can be given work.
pub fn takes_part(heard: &LastReport, now: i64) -> bool {
    heard.report.facts.workload && matches!(heard.state(now), NodeState::Running | NodeState::Quiet)
}

pub struct Leader {
    me: NodeRun,
    config: Workload,
    /// What the last plan was made from, and when.
    planned: Option<(Vec<u64>, Constraints, Instant)>,
    /// What was written last and is not yet in the view, or `None` for a claim.
    awaited: Option<(Option<Plan>, Instant)>,
    moved_at: HashMap<String, Instant>,
    /// The broker's time of this node's last report, and of the first since a break in them.
    reports: (i64, i64),
    /// The first of these again, and when it was read.
    heard: Option<(i64, Instant)>,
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
            reports: (0, 0),
            heard: None,
            moves: 0,
        }
    }

    fn own_report(&self, view: &View) -> Option<i64> {
        Some(
            view.nodes
                .get(&self.me.node)
                .filter(|heard| heard.report.run == self.me.run)?
                .at,
        )
    }

    /// Whether this node has read a new report of its own within `dead_after`.
    pub fn is_heard(&mut self, view: &View, now: Instant) -> bool {
        let new = self
            .own_report(view)
            .filter(|&at| self.heard.is_none_or(|(known, _)| known != at));
        self.heard = new.map(|at| (at, now)).or(self.heard);
        self.heard
            .is_some_and(|(_, read)| now - read < self.config.dead_after.0)
    }

    /// The time by which others are judged. It is that of this node's own report, read back, so a
    /// node that is cut off calls nobody dead. After an outage the others get time to report again.
    fn clock(&mut self, view: &View) -> Option<i64> {
        let at = self.own_report(view)?;
        let (dead_after, (last, resumed)) =
            (self.config.dead_after.0.as_millis() as i64, self.reports);
        self.reports = (
            at,
            if last > 0 && at.saturating_sub(last) > dead_after * 2 / 3 {
                at
            } else {
                resumed
            },
        );
        (at.saturating_sub(self.reports.1) > dead_after / 2).then_some(at)
    }

    /// Returns a record to write, if one is due.
    pub fn step(&mut self, view: &View, elected: bool, now: Instant) -> Option<Record> {
        let clock = self.clock(view);
        if !elected {
            (self.planned, self.awaited) = (None, None);
            return None;
        }
        let leads = view.leader.as_ref() == Some(&self.me);
        if !leads && self.planned.take().is_some() {
            self.awaited = Some((None, now));
        }
        if let Some((plan, since)) = &self.awaited {
            let has_arrived = leads
                && plan
                    .as_ref()
                    .is_none_or(|plan| view.plan.as_deref() == Some(plan));
            if !has_arrived && now - *since < PATIENCE {
                return None;
            }
            self.planned.take_if(|_| !has_arrived);
            self.awaited = None;
        }
        if !leads {
            self.awaited = Some((None, now));
            return Some(Record::Leader(self.me.clone()));
        }

        let clock = clock?;
        let nodes = Vec::from_iter(view.nodes.values().filter(|heard| takes_part(heard, clock)));
        let fingerprints = Vec::from_iter(nodes.iter().map(|heard| heard.fingerprint));
        let is_fresh = |(seen, constraints, at): &(Vec<u64>, Constraints, Instant)| {
            *seen == fingerprints
                && *constraints == view.constraints
                && now - *at < self.config.rebalance_interval.0
        };
        if self.planned.as_ref().is_some_and(is_fresh) && !view.plan_is_overwritten {
            return None;
        }
        self.planned = Some((fingerprints, view.constraints.clone(), now));
        let plan = self.plan(view, &nodes, now);
        if view.plan.as_deref() == Some(&plan) && !view.plan_is_overwritten {
            return None;
        }
        // While the overwritten plan is in the view, an equal one would seem to have arrived already.
        self.awaited = Some((
            Some(if view.plan_is_overwritten {
                Plan::default()
            } else {
                plan.clone()
            }),
            now,
        ));
        Some(Record::Plan(plan))
    }

    fn plan(&mut self, view: &View, nodes: &[&Arc<LastReport>], now: Instant) -> Plan {
        let Workload {
            consumers_per_subscription,
            max_subscriptions_per_consumer,
            ..
        } = self.config;
        let works = || {
            nodes.iter().flat_map(|heard| {
                heard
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
            .retain(|_, at| now - *at < self.config.rebalance_interval.0 * REST);

        let mut catalog: BTreeMap<&str, (balancer::Subscription, f64)> = BTreeMap::new();
        for (index, heard) in nodes.iter().enumerate() {
            for (name, report) in &heard.report.subscriptions {
                let (subscription, measured) = catalog.entry(name).or_insert_with(|| {
                    let wanted = view
                        .constraints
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
                subscription.able.push(index);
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
        let ids = Vec::from_iter(nodes.iter().map(|heard| heard.report.node.clone()));
        let (names, mut subscriptions): (Vec<_>, Vec<_>) = catalog
            .into_iter()
            .map(|(name, (each, _))| (name, each))
            .unzip();
        // Where there is no plan for a subscription, what runs stands in for one.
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
        let describe = |heard: &&Arc<LastReport>| balancer::Node {
            workers: heard.report.facts.workers,
            quiet: heard.report.state == NodeState::Quiet,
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
