//! The records of the commands topic.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NodeRun;
use super::letters::{LetterCounts, Selection};

/// What this release's nodes can be asked. One without it, from the first release, takes a dry run
/// for a real seek, neither reads nor writes the marks on dead letters, and knows no history of versions.
pub const COMMAND_SET: u32 = 2;

/// In place of a node's id: all nodes.
pub const ALL: &str = "*";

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
pub(super) enum ResultData {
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
