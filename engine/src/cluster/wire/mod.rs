//! The records of the control topics. They are stored formats, which `docs/reference/control-topics.md` describes:
//! a new field needs a default. Times are milliseconds since the Unix epoch.

mod commands;
mod letters;
mod reports;
mod state;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::node::{FailingMessage, HandlerReport};
pub use commands::{
    ALL, Action, Answer, COMMAND_SET, Outcome, PartitionOutcome, PartitionTarget, Request,
};
pub use letters::{LetterCounts, LetterId, LetterJob, LetterMarks, Selection};
pub use reports::{
    DownDestination, LogLine, NodeFacts, NodeState, PartitionReport, PartitionState, Report,
    STALE_AFTER, StepReport, SubscriptionReport, Work,
};
pub use state::{Constraint, IdleSubscription, Pause, Plan, VersionMark};

use crate::handler::code::Upload;

const VERSION: u64 = 1;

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
