//! The whole cluster as `status` and the API show it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::leader::takes_part;
use super::now;
use super::operator::Operator;
use super::view::{LastReport, View};
use super::wire::{
    HandlerReport, LogLine, NodeFacts, NodeState, PartitionReport, PartitionState,
    SubscriptionReport, Work,
};

#[derive(Serialize)]
pub struct Status {
    pub cluster: String,
    pub at: i64,
    /// Why this picture may be out of date.
    pub control_error: Option<String>,
    pub leader: Option<String>,
    pub nodes: Vec<Node>,
    pub subscriptions: Vec<Subscription>,
}

#[derive(Serialize)]
pub struct Node {
    pub id: String,
    pub state: NodeState,
    pub last_seen: i64,
    #[serde(flatten)]
    pub facts: NodeFacts,
    /// The cores that its handlers take, and their messages a second.
    pub cores: f64,
    pub rate: f64,
    /// The subscriptions that it runs.
    pub subscriptions: Vec<String>,
    pub log: Vec<LogLine>,
}

#[derive(Default, Serialize)]
pub struct Subscription {
    pub name: String,
    pub topics: Vec<String>,
    pub group: String,
    pub dead_letter: Option<String>,
    pub lag: u64,
    pub rate: f64,
    pub failure_rate: f64,
    /// `None` without a plan.
    pub placement: Option<Placement>,
    pub definitions_differ: bool,
    pub handlers_differ: bool,
    /// The living nodes that have it in their config.
    pub nodes: Vec<OnNode>,
    pub partitions: Vec<Partition>,
}

#[derive(Serialize)]
pub struct Placement {
    pub nodes: Vec<String>,
    pub wanted: usize,
    pub missing: usize,
    /// The name of the constraint that applies.
    pub constraint: Option<String>,
    pub why: String,
}

#[derive(Serialize)]
pub struct OnNode {
    pub node: String,
    pub definition: String,
    pub handler: HandlerReport,
    pub work: Option<Work>,
}

#[derive(Serialize)]
pub struct Partition {
    pub owner: Option<String>,
    #[serde(flatten)]
    pub report: PartitionReport,
    pub paused: bool,
    /// `None` for a pause without end.
    pub paused_until: Option<i64>,
}

/// The cluster's totals at one time.
#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub at: i64,
    pub rate: f64,
    pub failure_rate: f64,
    pub lag: u64,
}

impl Sample {
    pub(super) fn of(view: &View, at: i64) -> Self {
        let reports = || {
            view.alive(at)
                .flat_map(|last_report| last_report.report.subscriptions.values())
        };
        let Rates { rate, failure_rate } = rates(reports().flat_map(|each| &each.work));
        Self {
            at,
            rate,
            failure_rate,
            lag: lag(reports().flat_map(|each| &each.partitions)),
        }
    }
}

#[derive(Default)]
struct Rates {
    rate: f64,
    failure_rate: f64,
}

fn rates<'a>(works: impl Iterator<Item = &'a Work>) -> Rates {
    let mut sum = Rates::default();
    for work in works {
        sum.rate += work.rate;
        sum.failure_rate += work.failure_rate;
    }
    sum
}

fn lag<'a>(partitions: impl Iterator<Item = &'a PartitionReport>) -> u64 {
    partitions
        .filter_map(|partition| partition.lag)
        .fold(0, u64::saturating_add)
}

/// Each subscription with the nodes that have it, the living ones last.
fn catalog(view: &View, now: i64) -> BTreeMap<&str, Vec<(&LastReport, &SubscriptionReport)>> {
    let mut nodes = Vec::from_iter(view.nodes.values());
    nodes.sort_by_key(|last_report| (last_report.is_alive(now), last_report.at));
    let mut catalog: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for last_report in nodes {
        last_report
            .report
            .subscriptions
            .iter()
            .for_each(|(name, report)| {
                catalog
                    .entry(&**name)
                    .or_default()
                    .push((&**last_report, report))
            });
    }
    catalog
}

pub(super) fn missing_places(view: &View, now: i64) -> usize {
    catalog(view, now)
        .iter()
        .filter_map(|(name, holders)| placement(view, name, holders, now))
        .map(|each| each.missing)
        .sum()
}

fn placement(
    view: &View,
    name: &str,
    holders: &[(&LastReport, &SubscriptionReport)],
    now: i64,
) -> Option<Placement> {
    let plan = view.plan.as_ref()?;
    let nodes = Vec::from_iter(plan.nodes_of(name)?.map(String::from));
    let able = Vec::from_iter(
        holders
            .iter()
            .filter(|(last_report, _)| takes_part(last_report, now)),
    );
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

fn subscription(
    view: &View,
    name: &str,
    holders: &[(&LastReport, &SubscriptionReport)],
    now: i64,
) -> Option<Subscription> {
    let (_, latest) = *holders.last()?;
    let alive = || {
        holders
            .iter()
            .filter(|(last_report, _)| last_report.is_alive(now))
    };
    // Only stopped nodes know it, so it has been removed from every live node's config.
    if alive().next().is_none()
        && holders
            .iter()
            .all(|(last_report, _)| last_report.state(now) == NodeState::Stopped)
        && view.alive(now).next().is_some()
    {
        return None;
    }
    let mut partitions = BTreeMap::new();
    let released = view
        .released
        .get(name)
        .into_iter()
        .flat_map(BTreeMap::values)
        .map(|(report, _)| (None, report));
    let reported = holders.iter().flat_map(|(last_report, report)| {
        report.partitions.iter().map(|report| {
            (
                last_report
                    .is_alive(now)
                    .then(|| last_report.report.node.clone()),
                report,
            )
        })
    });
    for (owner, report) in released.chain(reported) {
        let until = view
            .pauses
            .get(name)
            .and_then(|pauses| pauses.until(&report.topic, report.partition, now));
        let unowned = || PartitionReport {
            state: PartitionState::Unowned,
            rate: 0.0,
            in_flight: 0,
            trouble: None,
            ..report.clone()
        };
        let key = (&report.topic, report.partition);
        let report = if owner.is_some() {
            report.clone()
        } else {
            unowned()
        };
        partitions.insert(
            key,
            Partition {
                owner,
                report,
                paused: until.is_some(),
                paused_until: until.filter(|&until| until < i64::MAX),
            },
        );
    }
    let on_node = |(last_report, report): &(&LastReport, &SubscriptionReport)| OnNode {
        node: last_report.report.node.clone(),
        definition: report.definition.clone(),
        handler: report.handler.clone(),
        work: report.work.clone(),
    };
    let mut nodes = Vec::from_iter(alive().map(on_node));
    nodes.sort_by(|a, b| a.node.cmp(&b.node));
    let differ =
        |read: fn(&OnNode) -> &String| BTreeSet::from_iter(nodes.iter().map(read)).len() > 1;
    let Rates { rate, failure_rate } = rates(nodes.iter().flat_map(|node| &node.work));
    Some(Subscription {
        name: name.into(),
        topics: latest.topics.clone(),
        group: latest.group.clone(),
        dead_letter: latest.dead_letter.clone(),
        lag: lag(partitions.values().map(|partition| &partition.report)),
        rate,
        failure_rate,
        placement: placement(view, name, holders, now),
        definitions_differ: differ(|node| &node.definition),
        handlers_differ: differ(|node| &node.handler.hash),
        nodes,
        partitions: partitions.into_values().collect(),
    })
}

fn node(last_report: &LastReport, now: i64) -> Node {
    let running = || {
        last_report
            .report
            .subscriptions
            .iter()
            .filter(|_| last_report.is_alive(now))
            .filter_map(|(name, each)| Some((name, each.work.as_ref()?)))
    };
    Node {
        id: last_report.report.node.clone(),
        state: last_report.state(now),
        last_seen: last_report.at,
        facts: last_report.report.facts.clone(),
        cores: running().fold(0.0, |sum, (_, work)| sum + work.cores),
        rate: rates(running().map(|(_, work)| work)).rate,
        subscriptions: running().map(|(name, _)| name.clone()).collect(),
        log: last_report.report.log.clone(),
    }
}

impl Operator {
    pub fn status(&self) -> Status {
        let control_error = self.link.health().error;
        let view = self.link.view();
        let now = now();
        let leader = view.leader.as_ref().filter(|leader| {
            view.alive(now)
                .any(|last_report| last_report.node_run() == **leader)
        });
        Status {
            cluster: self.link.config.node.cluster.0.clone(),
            at: now,
            control_error,
            leader: leader.map(|leader| leader.node.clone()),
            nodes: view
                .nodes
                .values()
                .map(|last_report| node(last_report, now))
                .collect(),
            subscriptions: catalog(&view, now)
                .iter()
                .filter_map(|(name, holders)| subscription(&view, name, holders, now))
                .collect(),
        }
    }

    /// Adds the subscriptions of the config that no node has reported.
    pub fn add_configured(&self, status: &mut Status) {
        let reported =
            BTreeSet::from_iter(status.subscriptions.iter().map(|each| each.name.clone()));
        let unreported = self
            .link
            .config
            .subscriptions
            .iter()
            .filter(|(name, _)| !reported.contains(*name));
        status
            .subscriptions
            .extend(unreported.map(|(name, config)| {
                Subscription {
                    name: name.clone(),
                    topics: config.topics.as_written().map(Into::into).collect(),
                    group: config.group.clone(),
                    dead_letter: config
                        .dead_letter
                        .as_ref()
                        .map(|template| template.as_str().to_owned()),
                    ..Subscription::default()
                }
            }));
    }

    /// Asks the brokers about a subscription whose partitions no living node reports on.
    pub async fn complete(&self, subscription: &mut Subscription) {
        let Ok(ranges) = self.ranges(&subscription.name).await else {
            return;
        };
        let pauses = self
            .link
            .view()
            .pauses
            .get(&subscription.name)
            .cloned()
            .unwrap_or_default();
        let partition = |range: super::seek::Range| {
            let until = pauses.until(&range.topic, range.partition.0, now());
            let offset = range.committed.max(range.earliest);
            let lag = range.end.zip(offset).map(|(end, offset)| end.since(offset));
            let report = PartitionReport {
                topic: range.topic,
                partition: range.partition.0,
                state: PartitionState::Unowned,
                offset: offset.map(i64::from),
                committed: range.committed.map(i64::from),
                end: range.end.map(i64::from),
                lag,
                rate: 0.0,
                in_flight: 0,
                trouble: None,
            };
            Partition {
                owner: None,
                report,
                paused: until.is_some(),
                paused_until: until.filter(|&until| until < i64::MAX),
            }
        };
        subscription.partitions = ranges.into_iter().map(partition).collect();
        subscription.lag = lag(subscription
            .partitions
            .iter()
            .map(|partition| &partition.report));
    }
}
