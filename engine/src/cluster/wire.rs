//! The records of the control topics. They are stored formats, which `docs/reference/control-topics.md` describes:
//! a new field needs a default. Times are milliseconds since the Unix epoch.

use std::collections::BTreeMap;
use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::letters::wire::{LetterCounts, LetterId, LetterJob, LetterMarks, Selection};
pub use super::steps::StepReport;
pub use super::versions::VersionMark;
use crate::handler::code::Upload;
pub use crate::node::{FailingMessage, HandlerReport};
pub use crate::state::{Restoring, Standby, TableStatus};

const VERSION: u64 = 1;
/// What this release's nodes can be asked. One without it, from the first release, takes a dry run
/// for a real seek, neither reads nor writes the marks on dead letters, and knows no history of versions.
pub const COMMAND_SET: u32 = 2;
/// In place of a node's id: all nodes.
pub const ALL: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Commands,
    Reports,
    State,
    /// It holds chunks of files, and no [`Record`].
    Code,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Request(Request),
    Acceptance(Answer),
    Result(Answer),
    Report(Box<Report>),
    Pause(Pause),
    Constraint(Constraint),
    Leader(NodeRun),
    Plan(Plan),
    IdleSubscription(Box<IdleSubscription>),
    LetterJob(LetterJob),
    LetterMarks(LetterMarks),
    VersionMark(Box<VersionMark>),
    Upload(Upload),
}

/// Why the bytes of a control record cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is garbled: {:.200}", .0.to_string())]
    Garbled(serde_json::Error),
    #[error("it has the unknown version {0}")]
    UnknownVersion(u64),
}

impl Record {
    pub fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            v: u64,
            #[serde(flatten)]
            record: &'a Record,
        }
        serde_json::to_vec(&Versioned {
            v: VERSION,
            record: self,
        })
        .unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct Version {
            v: u64,
        }

        match serde_json::from_slice(bytes).map_err(DecodeError::Garbled)? {
            Version { v: VERSION } => serde_json::from_slice(bytes).map_err(DecodeError::Garbled),
            Version { v } => Err(DecodeError::UnknownVersion(v)),
        }
    }

    pub fn topic(&self) -> Topic {
        match self {
            Self::Request(_) | Self::Acceptance(_) | Self::Result(_) => Topic::Commands,
            Self::Report(_) => Topic::Reports,
            Self::Pause(_)
            | Self::Constraint(_)
            | Self::Leader(_)
            | Self::Plan(_)
            | Self::IdleSubscription(_)
            | Self::LetterJob(_)
            | Self::LetterMarks(_)
            | Self::VersionMark(_)
            | Self::Upload(_) => Topic::State,
        }
    }

    pub fn key(&self) -> String {
        match self {
            Self::Request(Request { id, .. })
            | Self::Acceptance(Answer { id, .. })
            | Self::Result(Answer { id, .. }) => id.clone(),
            Self::Report(report) => report.run.clone(),
            Self::Pause(Pause {
                subscription,
                topic,
                partition,
                ..
            }) => {
                let parts = topic
                    .iter()
                    .cloned()
                    .chain(partition.map(|partition| partition.to_string()));
                parts.fold(format!("pause/{subscription}"), |key, part| {
                    format!("{key}/{part}")
                })
            }
            Self::Constraint(constraint) => format!("constraint/{}", constraint.name),
            Self::Leader(_) => "leader".into(),
            Self::Plan(_) => "plan".into(),
            Self::IdleSubscription(idle) => format!("subscription/{}", idle.name),
            Self::LetterJob(job) => format!("letters/{}", job.subscription),
            Self::LetterMarks(marks) => marks.key(),
            Self::VersionMark(record) => {
                VersionMark::key(&record.subscription, &record.version, record.kind)
            }
            Self::Upload(upload) => format!("upload/{}", upload.id),
        }
    }
}

/// One run of a node, or of a command that acts by itself.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema, Serialize)]
#[schemars(rename = "Party")]
pub struct NodeRun {
    pub node: String,
    pub run: String,
}

/// An option that is not understood must not be ignored, so unknown fields are refused here.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Trace {
        node: String,
    },
    Quiet {
        node: String,
    },
    Wake {
        node: String,
    },
    Stop {
        node: String,
    },
    Pause {
        subscription: String,
        topic: Option<String>,
        partition: Option<i32>,
        /// 0 is without end.
        #[serde(default)]
        for_ms: u64,
        #[serde(default)]
        keep_existing: bool,
    },
    Resume {
        subscription: String,
        topic: Option<String>,
        partition: Option<i32>,
        #[serde(default)]
        reset_attempts: bool,
    },
    Seek {
        subscription: String,
        topic: Option<String>,
        partition: Option<i32>,
        /// An offset, a time, `earliest` or `latest`.
        to: String,
        #[serde(default)]
        dry_run: bool,
        #[serde(default)]
        resume: bool,
        #[serde(default)]
        unless_past: bool,
    },
    Skip {
        subscription: String,
        topic: Option<String>,
        partition: Option<i32>,
        offset: i64,
    },
    Rollback {
        subscription: String,
        /// A version's id, its label, or the hash of its code. Without it, the one before the wanted one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<String>,
        /// Goes to it even if the engine has refused it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        force: bool,
    },
    /// Ends a canary or a probation, and trusts the wanted version.
    Promote {
        subscription: String,
        /// With it, the command fails if another version is wanted by then.
        version: Option<String>,
    },
    Redrive {
        subscription: String,
        limit: Option<u64>,
        #[serde(default, skip_serializing_if = "Selection::is_all")]
        letters: Selection,
    },
    Discard {
        subscription: String,
        limit: Option<u64>,
        #[serde(default)]
        letters: Selection,
    },
    /// Ends a redrive or a discard early.
    Cancel {
        subscription: String,
        /// The id of the command to end. Without it, whichever is under way.
        command: Option<String>,
    },
}

impl Action {
    /// The subscription whose dead letters it needs for itself alone.
    pub fn letters_of(&self) -> Option<&str> {
        match self {
            Self::Redrive { subscription, .. } | Self::Discard { subscription, .. } => {
                Some(subscription)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Request {
    pub id: String,
    pub at: i64,
    /// No node accepts it after this.
    pub expires_at: i64,
    pub who: String,
    pub why: String,
    pub action: Action,
    pub targets: Vec<NodeRun>,
    /// For a partition command, what it was resolved to when it was sent.
    pub partitions: Vec<PartitionTarget>,
    /// What the sender saw that it would also do.
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Place")]
pub struct PartitionTarget {
    pub topic: String,
    pub partition: i32,
    /// Where a seek goes, or what a skip gives up on.
    pub offset: Option<i64>,
}

/// An acceptance or a result. In an acceptance, `outcome` is empty.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Answer {
    pub id: String,
    pub by: NodeRun,
    pub at: i64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct Outcome {
    pub failed: bool,
    pub message: String,
    /// Those that this run owns.
    pub partitions: Vec<PartitionOutcome>,
    /// A trace, or the counts of a redrive or a discard.
    #[schemars(with = "Option<ResultData>")]
    pub data: serde_json::Value,
}

/// For the API's description alone: a result may come from another release, so it is kept as it is.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code)]
enum ResultData {
    Trace(crate::node::Trace),
    Letters(LetterCounts),
}

impl Outcome {
    pub fn done(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            ..Self::default()
        }
    }

    pub fn failed(reason: impl Display) -> Self {
        Self {
            failed: true,
            message: reason.to_string(),
            ..Self::default()
        }
    }
}

impl<T: Display, E: Display> From<Result<T, E>> for Outcome {
    fn from(result: Result<T, E>) -> Self {
        match result {
            Ok(message) => Self::done(message),
            Err(reason) => Self::failed(reason),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct PartitionOutcome {
    pub topic: String,
    pub partition: i32,
    pub failed: bool,
    pub message: String,
    /// For a seek: at most how many messages it leaves unhandled, and how many it has handled again.
    #[serde(default)]
    pub skipped: Option<u64>,
    #[serde(default)]
    pub repeated: Option<u64>,
}

/// A pause or a resume. Of those that cover a partition, the last in the log holds.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pause {
    pub subscription: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// `None` is without end, and 0 is a resume.
    pub until: Option<i64>,
    /// The id of the command.
    pub command: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Constraint {
    /// `topic`, or `topic$subscription`.
    pub name: String,
    pub nodes: u32,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct Plan {
    /// The run that made it.
    pub leader: String,
    pub consumers_per_subscription: u32,
    pub max_subscriptions_per_consumer: u32,
    pub nodes: Vec<String>,
    /// Indexes into `nodes`.
    pub subscriptions: BTreeMap<String, Vec<usize>>,
}

impl Plan {
    pub fn nodes_of(&self, subscription: &str) -> Option<impl Iterator<Item = &str>> {
        Some(
            self.subscriptions
                .get(subscription)?
                .iter()
                .filter_map(|&index| self.nodes.get(index).map(String::as_str)),
        )
    }
}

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

/// A subscription that no living node has in its config.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct IdleSubscription {
    pub name: String,
    /// The nodes that last had it, and the time of their last report.
    pub nodes: Vec<String>,
    pub last_seen: i64,
    /// An operator has said that it is gone for good.
    pub forgotten: bool,
    pub report: SubscriptionReport,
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
