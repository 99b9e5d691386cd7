//! One subscription's status, from the reports of all nodes that have it.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_core::cluster::pauses::Pauses;

use super::{OnNode, Partition, Placement, Rates, Subscription, rates};
use crate::cluster::leader::takes_part;
use crate::cluster::view::catalog::Listing;
use crate::cluster::view::{LastReport, View};
use crate::cluster::wire::{PartitionReport, PartitionState, SubscriptionReport};

pub fn missing_places(view: &View, now: i64) -> usize {
    let catalog = view.catalog(now);
    let placements = catalog
        .iter()
        .filter_map(|(name, listing)| placement(view, name, &listing.holders, now));
    placements.map(|each| each.missing).sum()
}

fn placement(
    view: &View,
    name: &str,
    holders: &[(&LastReport, &SubscriptionReport)],
    now: i64,
) -> Option<Placement> {
    let plan = view.plan.as_ref()?;
    let nodes = Vec::from_iter(plan.nodes_of(name)?.map(String::from));
    let able = Vec::from_iter(holders.iter().filter(|(last_report, report)| {
        takes_part(last_report, now) && report.handler.waiting.is_none()
    }));
    let constraint = view.constraints.find(
        name,
        &able
            .iter()
            .min_by_key(|(last_report, _)| &last_report.report.node)?
            .1
            .topics,
    );
    let wanted = constraint.map_or(plan.consumers_per_subscription, |constraint| {
        constraint.nodes
    }) as usize;
    let missing = wanted.min(able.len()).saturating_sub(nodes.len());
    let source = constraint.map_or("`consumers_per_subscription`".into(), |found| {
        format!("the constraint on {}", found.name)
    });
    let mut why = format!("{source} asks for {wanted}");
    why.extend(
        constraint
            .and_then(|found| found.reason.as_ref())
            .map(|reason| format!(" ({reason})")),
    );
    why.extend((able.len() < wanted).then(|| format!("; only {} can run it", able.len())));
    let limit = plan.max_subscriptions_per_consumer;
    why.extend((missing > 0).then(|| {
        format!("; {missing} missing, as the other nodes are quiet or at their limit of {limit}")
    }));
    Some(Placement {
        nodes,
        wanted,
        missing,
        constraint: constraint.map(|found| found.name.clone()),
        why,
    })
}

impl Partition {
    /// `report` was made at `at`. Without an owner, it is only the last that was known.
    pub(super) fn new(owner: Option<String>, report: &PartitionReport, at: i64) -> Self {
        let mut report = report.clone();
        report.as_of.get_or_insert(at);
        if owner.is_none() {
            report = PartitionReport {
                state: PartitionState::Unowned,
                rate: 0.0,
                in_flight: 0,
                trouble: None,
                restoring: None,
                catch_up_seconds: None,
                stale: true,
                ..report
            };
        }
        Self {
            owner,
            report,
            paused: false,
            paused_until: None,
        }
    }
}

/// Its totals are left to [`Subscription::sum_up`].
pub(super) fn describe(view: &View, name: &str, listing: &Listing<'_>, now: i64) -> Subscription {
    let released = view
        .released
        .get(name)
        .into_iter()
        .flat_map(BTreeMap::values);
    let mut partitions =
        Vec::from_iter(released.map(|(report, at)| Partition::new(None, report, *at)));
    for (holder, report) in &listing.holders {
        let owner = holder.is_alive(now).then(|| holder.report.node.clone());
        partitions.extend(
            report
                .partitions
                .iter()
                .map(|report| Partition::new(owner.clone(), report, holder.at)),
        );
    }
    // Of the reports on one partition, the last counts.
    let key = |partition: Partition| {
        (
            (partition.report.topic.clone(), partition.report.partition),
            partition,
        )
    };
    let partitions: BTreeMap<_, _> = partitions.into_iter().map(key).collect();

    let alive = || {
        listing
            .holders
            .iter()
            .filter(|(holder, _)| holder.is_alive(now))
    };
    let on_node = |(holder, report): &(&LastReport, &SubscriptionReport)| OnNode {
        node: holder.report.node.clone(),
        definition: report.definition.clone(),
        handler: report.handler.clone(),
        steps: report.steps.clone(),
        work: report.work.clone(),
    };
    let mut nodes = Vec::from_iter(alive().map(on_node));
    nodes.sort_by(|a, b| a.node.cmp(&b.node));
    let differ =
        |read: fn(&OnNode) -> &String| BTreeSet::from_iter(nodes.iter().map(read)).len() > 1;
    let versions = BTreeSet::from_iter(nodes.iter().flat_map(|node| &node.handler.version));
    let of_steps = BTreeSet::from_iter(nodes.iter().map(|node| {
        let handlers = node.steps.iter().flat_map(|step| &step.handler);
        Vec::from_iter(handlers.map(|handler| handler.version.clone()))
    }));
    let missing = BTreeSet::from_iter(alive().flat_map(|(_, report)| &report.missing_topics));
    let Rates { rate, failure_rate } = rates(nodes.iter().flat_map(|node| &node.work));
    Subscription {
        name: name.into(),
        topics: listing.latest.topics.clone(),
        group: listing.latest.group.clone(),
        dead_letter: listing.latest.dead_letter.clone(),
        exactly_once: listing.latest.exactly_once,
        stores: listing.latest.stores.keys().cloned().collect(),
        running: nodes.iter().any(|node| node.work.is_some()),
        missing_topics: missing.into_iter().cloned().collect(),
        rate,
        failure_rate,
        placement: placement(view, name, &listing.holders, now),
        definitions_differ: differ(|node| &node.definition),
        handlers_differ: differ(|node| &node.handler.hash)
            || versions.len() > 1
            || of_steps.len() > 1,
        nodes,
        partitions: partitions.into_values().collect(),
        ..Subscription::default()
    }
}

impl Subscription {
    /// Marks the paused partitions, and works out the totals.
    pub(super) fn sum_up(&mut self, pauses: Option<&Pauses>, now: i64, is_cut_off: bool) {
        for Partition {
            report,
            paused,
            paused_until,
            ..
        } in &mut self.partitions
        {
            let until =
                pauses.and_then(|pauses| pauses.until(&report.topic, report.partition, now));
            *paused = until.is_some();
            *paused_until = until.filter(|&until| until < i64::MAX);
            report.stale |= is_cut_off;
        }
        let reports = || self.partitions.iter().map(|partition| &partition.report);
        let lags = || reports().map(|report| report.lag);
        let greatest = |read: fn(&PartitionReport) -> Option<f64>| {
            let most = reports().try_fold(0.0, |most: f64, report| Some(most.max(read(report)?)));
            most.filter(|_| !self.partitions.is_empty())
        };
        // With no partition to go by, only the brokers' word shows that there is none.
        let is_empty = self.partitions.is_empty() && self.as_of.is_some();
        self.lag = lags()
            .flatten()
            .reduce(u64::saturating_add)
            .or(is_empty.then_some(0));
        self.lag_seconds = greatest(|report| report.lag_seconds);
        self.catch_up_seconds = greatest(|report| report.catch_up_seconds);
        self.stale = is_cut_off
            || self.lag.is_none()
            || reports().any(|report| report.stale || report.lag.is_none());
        self.as_of = reports()
            .filter_map(|report| report.as_of)
            .min()
            .or(self.as_of);
    }
}
