//! The whole cluster as `status` and the API show it.

mod subscription;
mod survey;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

pub use subscription::missing_places;
pub(super) use survey::Surveys;

use super::Operator;
use crate::cluster::link::{Clock, Purpose};
use crate::cluster::now;
use crate::cluster::view::LastReport;
use crate::cluster::wire::{HandlerReport, LogLine, NodeFacts, NodeState, PartitionReport, Work};
use crate::config::Config;

#[derive(JsonSchema, Serialize)]
pub struct Status {
    pub cluster: String,
    pub at: i64,
    /// Kafka cannot be reached, so this is the last known state: that of `as_of`.
    pub stale: bool,
    pub as_of: i64,
    /// Why Kafka cannot be reached.
    pub control_error: Option<String>,
    pub leader: Option<String>,
    pub nodes: Vec<Node>,
    pub subscriptions: Vec<Subscription>,
}

#[derive(JsonSchema, Serialize)]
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

#[derive(Default, JsonSchema, Serialize)]
pub struct Subscription {
    pub name: String,
    pub topics: Vec<String>,
    pub group: String,
    pub dead_letter: Option<String>,
    pub exactly_once: bool,
    pub stores: Vec<String>,
    /// Some living node runs it.
    pub running: bool,
    /// Topics that it names, and that do not exist.
    pub missing_topics: Vec<String>,
    /// Over the partitions whose lag is known. It is not given if that of none is.
    pub lag: Option<u64>,
    /// The greatest among the partitions, if that of each is known.
    pub lag_seconds: Option<f64>,
    /// It is given only if every partition has caught up or is catching up.
    pub catch_up_seconds: Option<f64>,
    /// The present figures of some partition are not known. The oldest that are used are those of `as_of`.
    pub stale: bool,
    pub as_of: Option<i64>,
    pub rate: f64,
    pub failure_rate: f64,
    /// It is not given without a plan.
    pub placement: Option<Placement>,
    pub definitions_differ: bool,
    pub handlers_differ: bool,
    /// The living nodes that have it in their config.
    pub nodes: Vec<OnNode>,
    pub partitions: Vec<Partition>,
}

#[derive(JsonSchema, Serialize)]
pub struct Placement {
    pub nodes: Vec<String>,
    pub wanted: usize,
    pub missing: usize,
    /// The name of the constraint that applies.
    pub constraint: Option<String>,
    pub why: String,
}

#[derive(JsonSchema, Serialize)]
pub struct OnNode {
    pub node: String,
    pub definition: String,
    /// With `steps`, that of the first.
    pub handler: HandlerReport,
    /// Empty for a handler alone, with neither `decode` nor `encode`.
    pub steps: Vec<crate::cluster::wire::StepReport>,
    pub work: Option<Work>,
}

#[derive(JsonSchema, Serialize)]
pub struct Partition {
    pub owner: Option<String>,
    #[serde(flatten)]
    pub report: PartitionReport,
    pub paused: bool,
    /// It is not given for a pause without end.
    pub paused_until: Option<i64>,
}

/// The cluster's totals at one time.
#[derive(Clone, Copy, JsonSchema, Serialize)]
pub struct Sample {
    pub at: i64,
    pub rate: f64,
    pub failure_rate: f64,
    pub lag: u64,
    /// Some figures were not known then, and their last values stand in.
    pub stale: bool,
}

impl Sample {
    pub fn of(status: &Status) -> Self {
        let all = || status.subscriptions.iter();
        Self {
            at: status.at,
            rate: all().fold(0.0, |sum, each| sum + each.rate),
            failure_rate: all().fold(0.0, |sum, each| sum + each.failure_rate),
            lag: all()
                .filter_map(|each| each.lag)
                .fold(0, u64::saturating_add),
            stale: status.stale || all().any(|each| each.stale),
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
    /// From the nodes' reports, and from what the brokers last said of partitions without an owner.
    pub fn status(&self) -> Status {
        let Clock { as_of, error } = self.link.clock();
        let view = self.link.view();
        let leader = view
            .leader
            .as_ref()
            .filter(|leader| !view.is_gone(leader, as_of));
        let describe = |(name, listing)| subscription::describe(&view, name, &listing, as_of);
        let mut status = Status {
            cluster: self.link.config.node.cluster.0.clone(),
            at: now(),
            as_of,
            stale: error.is_some(),
            control_error: error,
            leader: leader.map(|leader| leader.node.clone()),
            nodes: view
                .nodes
                .values()
                .map(|last_report| node(last_report, as_of))
                .collect(),
            subscriptions: view.catalog(as_of).into_iter().map(describe).collect(),
        };
        // A node's own report has its config, which may have been reloaded since.
        if self.link.purpose != Purpose::Node {
            add_configured(&mut status, &self.link.config);
        }
        for each in &mut status.subscriptions {
            self.surveys.fill_in(each, status.at);
            each.sum_up(view.pauses.get(&each.name), status.at, status.stale);
        }
        status
    }
}

/// Adds the subscriptions of the config that no node has reported.
fn add_configured(status: &mut Status, config: &Config) {
    let reported = BTreeSet::from_iter(status.subscriptions.iter().map(|each| each.name.clone()));
    for (name, config) in config
        .subscriptions
        .iter()
        .filter(|(name, _)| !reported.contains(*name))
    {
        status.subscriptions.push(Subscription {
            name: name.clone(),
            topics: config.topics.as_written().map(Into::into).collect(),
            group: config.group.clone(),
            dead_letter: config
                .dead_letter
                .as_ref()
                .map(|template| template.as_str().into()),
            exactly_once: config.is_exactly_once,
            ..Subscription::default()
        });
    }
}
