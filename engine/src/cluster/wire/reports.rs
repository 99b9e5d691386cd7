//! The records of the reports topic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::handler_name;
use crate::node::{FailingMessage, HandlerReport, Usage, Wanted};
use crate::state::{Restoring, Standby, TableStatus};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Hash, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Running,
    Quiet,
    Stopping,
    Stopped,
    /// No node reports this of itself.
    Vanished,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    pub node: String,
    pub run: String,
    pub state: NodeState,
    pub facts: NodeFacts,
    /// All that its config has.
    pub subscriptions: BTreeMap<String, SubscriptionReport>,
    pub log: Vec<LogLine>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct NodeFacts {
    pub started_at: i64,
    pub version: String,
    pub workers: u32,
    pub commanding: bool,
    pub workload: bool,
    pub dead_after_ms: i64,
    pub instances: usize,
    pub handler_memory: usize,
    /// Why its config file is not in force.
    pub config_refusal: Option<String>,
    /// Which commands it knows. It is 0 for the first release.
    #[serde(default)]
    pub command_set: u32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SubscriptionReport {
    pub topics: Vec<String>,
    /// What its patterns leave out. `{topic}` stands for any topic that it reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    pub group: String,
    pub dead_letter: Option<String>,
    /// Where its outputs may go, with `{topic}` and `*` left in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_topics: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exactly_once: bool,
    /// Each with its `ttl`, in milliseconds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stores: BTreeMap<String, Option<i64>>,
    /// Differs between nodes whose configs of it differ.
    pub definition: String,
    /// With `steps`, that of the first, except that `waiting` is that of any.
    pub handler: HandlerReport,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepReport>,
    /// `None` unless the node runs it.
    pub work: Option<Work>,
    pub partitions: Vec<PartitionReport>,
}

/// Rates are for one second, and counts since the node began to run the subscription.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Work {
    /// It is in its consumer group.
    pub ready: bool,
    pub probing: bool,
    pub rate: f64,
    pub failure_rate: f64,
    /// These two are moving averages, with a time constant of 30 seconds.
    pub cores: f64,
    pub fuel_rate: f64,
    pub done: u64,
    pub dead_lettered: u64,
    pub skipped: u64,
    pub calls: u64,
    pub failed_calls: u64,
    pub fuel: u64,
    pub call_seconds: f64,
    pub predicted_seconds: f64,
    pub actual_seconds: f64,
    pub iterator_stops: u64,
    /// How many destinations of `builtin:http-push` get only probes.
    #[serde(default)]
    pub destinations_down: u64,
    /// The first 20 of them, origins first.
    #[serde(default)]
    pub down_destinations: Vec<DownDestination>,
    #[serde(default)]
    pub tables: Vec<TableStatus>,
    /// Only with `standby`.
    #[serde(default)]
    pub standby: Option<Standby>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct DownDestination {
    /// An origin, or a URL with `...` for the parts of its path that have no placeholder.
    pub destination: String,
    /// In milliseconds since the Unix epoch.
    pub since: i64,
    pub error: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    Running,
    Retrying,
    Stuck,
    Paused,
    Quiet,
    /// No node reports this of its own partitions.
    Unowned,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct PartitionReport {
    pub topic: String,
    pub partition: i32,
    pub state: PartitionState,
    /// Every message below this offset is done.
    pub offset: Option<i64>,
    pub committed: Option<i64>,
    pub end: Option<i64>,
    pub lag: Option<u64>,
    /// The age of the oldest unhandled message.
    #[serde(default)]
    pub lag_seconds: Option<f64>,
    /// How long the lag will take to reach 0, if it goes on shrinking as in the last 10 seconds.
    #[serde(default)]
    pub catch_up_seconds: Option<f64>,
    /// When the end was last read from Kafka.
    #[serde(default)]
    pub as_of: Option<i64>,
    /// The present figures are not known. These are the last that were.
    #[serde(default)]
    pub stale: bool,
    /// Offsets a second.
    pub rate: f64,
    pub in_flight: usize,
    pub trouble: Option<FailingMessage>,
    /// It waits for its stores, or for the tables. Its `state` does not say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restoring: Option<Restoring>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct LogLine {
    pub at: i64,
    pub level: String,
    pub subscription: Option<String>,
    pub from_handler: bool,
    pub text: String,
}

/// One stage that messages pass: `decode`, one of the `steps` or the lone `handler`, or `encode`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Step")]
pub struct StepReport {
    pub name: String,
    /// Only for one of the `steps`, whose versions go by `SUBSCRIPTION@NAME`.
    #[serde(default)]
    pub handler: Option<HandlerReport>,
    /// Only for `decode` and `encode`: where the schemas are from.
    #[serde(default)]
    pub schemas: Option<String>,
    /// Since the subscription last started on this node.
    #[serde(default)]
    pub usage: Usage,
}

impl StepReport {
    /// None for a handler alone.
    pub fn all(wanted: &Wanted, usage: &[(String, Usage)]) -> Vec<Self> {
        let formats = &wanted.config.formats;
        let handlers = wanted
            .steps()
            .map(|(config, handler)| (config.step.as_ref().map(|_| handler.report()), None));
        let details = [(None, Some(formats.describe()))]
            .into_iter()
            .chain(handlers);
        let details = details.chain([(None, Some(formats.of_outputs().describe()))]);
        let describe = |(name, (handler, schemas)): (Option<&str>, _)| {
            let own = usage.iter().find(|(each, _)| Some(&**each) == name);
            Some(Self {
                name: name?.into(),
                handler,
                schemas,
                usage: own.map(|&(_, usage)| usage).unwrap_or_default(),
            })
        };
        wanted
            .config
            .stage_names()
            .into_iter()
            .zip(details)
            .filter_map(describe)
            .collect()
    }
}

impl SubscriptionReport {
    /// Each with the name that its versions go by.
    pub fn handlers(&self, subscription: &str) -> Vec<(Arc<str>, &HandlerReport)> {
        let named = |step: &StepReport| handler_name(subscription, Some(&step.name));
        let steps = self
            .steps
            .iter()
            .filter_map(|step| Some((named(step), step.handler.as_ref()?)));
        let mut all = Vec::from_iter(steps);
        if all.is_empty() {
            all.push((subscription.into(), &self.handler));
        }
        all
    }
}

/// The end of a partition is read every 2 seconds. One that is older than this is not the present one.
pub const STALE_AFTER: Duration = Duration::from_secs(10);
