//! Where subscriptions would run after a change. It asks the balancer, as the leader will.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Operator;
use crate::cluster::leader::{Leader, takes_part};
use crate::cluster::refusal::Refusal;
use crate::cluster::view::View;
use crate::cluster::view::constraints::{Constraints, Subject};
use crate::cluster::wire::{Constraint, NodeRun, NodeState, Plan};
use crate::config::Workload;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// The ids of nodes to stop.
    pub stop: Vec<String>,
    pub constraints: Vec<ConstraintChange>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConstraintChange {
    /// `topic`, or `topic$subscription`.
    pub name: String,
    /// Without it, the constraint is removed.
    pub nodes: Option<NonZeroU32>,
}

#[derive(JsonSchema, Serialize)]
pub struct Forecast {
    /// Those that would move, and those that a changed constraint is about.
    pub subscriptions: Vec<Move>,
}

#[derive(JsonSchema, Serialize)]
pub struct Move {
    pub name: String,
    /// The nodes that are to run it now, and after the change. With none, nothing runs it.
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The constraint that would apply. It need not be the one that is changed.
    pub constraint: Option<String>,
}

impl Forecast {
    /// The subscriptions that run now, and would not.
    pub fn stranded(&self) -> impl Iterator<Item = &str> {
        let is_stranded = |each: &&Move| each.after.is_empty() && !each.before.is_empty();
        self.subscriptions
            .iter()
            .filter(is_stranded)
            .map(|each| &*each.name)
    }
}

impl Operator {
    pub fn forecast(&self, change: &Change) -> Result<Forecast, Refusal> {
        if !change.constraints.is_empty() {
            self.require_workload()?;
        }
        let now = self.link.clock().as_of;
        let view = self.link.view();
        let mut constraints = view.constraints.clone();
        let mut changed = Constraints::default();
        for ConstraintChange { name, nodes } in &change.constraints {
            Subject::of(name).check(name)?;
            let constraint = Constraint {
                name: name.clone(),
                nodes: nodes.map_or(1, NonZeroU32::get),
                reason: None,
            };
            constraints.0.remove(name);
            constraints
                .0
                .extend(nodes.map(|_| (name.clone(), constraint.clone())));
            changed.0.insert(name.clone(), constraint);
        }

        let staying = view
            .nodes
            .values()
            .filter(|node| takes_part(node, now) && !change.stop.contains(&node.report.node));
        let anyone = NodeRun {
            node: String::new(),
            run: String::new(),
        };
        let mut leader = Leader::new(anyone, leaders_settings(&view, self.link.config.workload));
        let plan = leader.plan(
            &view,
            &Vec::from_iter(staying),
            &constraints,
            Instant::now(),
        );
        let mut before = placements(&view, view.plan.as_deref(), &[], now);
        let mut after = placements(&view, Some(&plan), &change.stop, now);

        let mut subscriptions = Vec::new();
        for (name, listing) in view.catalog(now) {
            let topics = &listing.latest.topics;
            let each = Move {
                name: name.into(),
                before: before.remove(name).into_iter().flatten().collect(),
                after: after.remove(name).into_iter().flatten().collect(),
                constraint: constraints
                    .find(name, topics)
                    .map(|found| found.name.clone()),
            };
            if each.before != each.after || changed.find(name, topics).is_some() {
                subscriptions.push(each);
            }
        }
        Ok(Forecast { subscriptions })
    }
}

/// It is the leader's config that counts, and its plan tells two of the numbers.
fn leaders_settings(view: &View, own: Workload) -> Workload {
    let told = |read: fn(&Plan) -> u32| NonZeroU32::new(read(view.plan.as_ref()?));
    Workload {
        consumers_per_subscription: told(|plan| plan.consumers_per_subscription)
            .unwrap_or(own.consumers_per_subscription),
        max_subscriptions_per_consumer: told(|plan| plan.max_subscriptions_per_consumer)
            .unwrap_or(own.max_subscriptions_per_consumer),
        ..own
    }
}

/// The living nodes that run each subscription under a plan. A node that the plan does not cover goes on as it is.
fn placements<'a>(
    view: &'a View,
    plan: Option<&Plan>,
    stopped: &[String],
    now: i64,
) -> BTreeMap<&'a str, BTreeSet<String>> {
    let mut placements: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for node in view
        .alive(now)
        .filter(|node| node.report.state != NodeState::Stopping)
    {
        let id = &node.report.node;
        let plan = plan.filter(|plan| plan.nodes.contains(id));
        for (name, report) in &node.report.subscriptions {
            let planned = plan.and_then(|plan| plan.nodes_of(name));
            let runs = planned.map_or(report.work.is_some(), |mut nodes| {
                nodes.any(|node| node == id)
            });
            if runs && !stopped.contains(id) {
                placements.entry(&**name).or_default().insert(id.clone());
            }
        }
    }
    placements
}
