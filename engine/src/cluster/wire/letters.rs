//! What the control topics hold about dead letters. These are stored formats.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_core::TopicId;
use wasmill_core::cluster::letters::{Chunk, ChunkId};

use super::NodeRun;
use crate::cluster::Refusal;
use crate::config::is_topic_name;
use crate::kafka::{Offset, TopicPartition};

const MAX_IDS: usize = 1000;
const MAX_TEXT_BYTES: usize = 2048;

/// Where a letter itself lies, written as `topic/partition@offset`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct LetterId {
    pub partition: TopicPartition,
    pub offset: Offset,
}

#[derive(Debug, thiserror::Error)]
#[error("a letter's id looks like orders-dead/0@17, as `wasmill dlq list` shows it")]
pub struct NotALetterId;

impl FromStr for LetterId {
    type Err = NotALetterId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (topic, rest) = text
                .trim()
                .split_once('/')
                .filter(|(topic, _)| is_topic_name(topic))?;
            let (partition, offset) = rest.split_once('@')?;
            Some(Self {
                partition: TopicPartition::new(topic, partition.parse().ok()?),
                offset: Offset(offset.parse().ok()?),
            })
        };
        parse().ok_or(NotALetterId)
    }
}

impl TryFrom<String> for LetterId {
    type Error = NotALetterId;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<LetterId> for String {
    fn from(id: LetterId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.partition, self.offset)
    }
}

/// The letters that meet all of the conditions given.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// Any of these, each as `topic/partition@offset`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<LetterId>,
    /// The error holds this text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The error is of this group, as a listing names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The letter was written at this time or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
    /// It was written before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
}

impl Selection {
    pub fn is_all(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let mut texts = [&self.error, &self.group].into_iter().flatten();
        if self.ids.len() > MAX_IDS || texts.any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Refusal::Invalid(format!(
                "letters are chosen by {MAX_IDS} ids at most, and by texts of {MAX_TEXT_BYTES} bytes at most"
            )));
        }
        // As when a script's variable is not set. It would choose every letter.
        if self.error.as_deref() == Some("") {
            return Err(Refusal::Invalid(
                "the text to look for in errors is empty".into(),
            ));
        }
        Ok(())
    }

    pub fn takes_error(&self, error: &str) -> bool {
        self.error.as_ref().is_none_or(|text| error.contains(text))
    }

    pub fn takes_group(&self, group: &str) -> bool {
        self.group.as_ref().is_none_or(|only| only == group)
    }

    pub fn takes_place(&self, partition: &TopicPartition, offset: Offset, at: Option<i64>) -> bool {
        let is_named = |id: &LetterId| id.offset == offset && id.partition == *partition;
        (self.ids.is_empty() || self.ids.iter().any(is_named))
            && self.since.is_none_or(|since| at >= Some(since))
            && self
                .until
                .is_none_or(|until| at.is_some_and(|at| at < until))
    }
}

/// How far a redrive or a discard has come.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Redrive")]
#[serde(default)]
pub struct LetterCounts {
    /// How many letters were chosen. It is not known while the topic is being read.
    pub total: Option<u64>,
    pub done: u64,
    /// They have failed again, and are new dead letters.
    pub dead_lettered: u64,
    /// They have failed again, and `on_failure` is "skip".
    pub skipped: u64,
    /// Letters without a payload, whose message is no longer in its topic. They count as discarded.
    pub missing: u64,
    pub discarded: u64,
    pub cancelled: bool,
    /// Why it ended early.
    pub error: Option<String>,
}

impl LetterCounts {
    pub fn ended(&self) -> u64 {
        let counts = [
            self.done,
            self.dead_lettered,
            self.skipped,
            self.missing,
            self.discarded,
        ];
        counts.into_iter().fold(0, u64::saturating_add)
    }
}

/// A subscription's latest redrive or discard.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LetterJob {
    pub subscription: String,
    pub command: String,
    pub by: NodeRun,
    pub has_ended: bool,
    pub counts: LetterCounts,
}

/// The marks of up to 1,024 offsets of a dead-letter topic.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LetterMarks {
    pub subscription: String,
    topic: String,
    partition: i32,
    topic_id: Option<TopicId>,
    leader_epoch: Option<i32>,
    first: Offset,
    marks: String,
}

impl LetterMarks {
    pub fn new(subscription: &str, id: &ChunkId, chunk: &Chunk) -> Self {
        Self {
            subscription: subscription.into(),
            topic: id.partition.topic.to_string(),
            partition: id.partition.partition.0,
            topic_id: chunk.topic_id,
            leader_epoch: id.leader_epoch,
            first: id.first,
            marks: String::from_utf8_lossy(&chunk.marks).into(),
        }
    }

    pub fn into_chunk(self) -> (ChunkId, Chunk) {
        let id = ChunkId {
            partition: TopicPartition::new(self.topic, self.partition),
            leader_epoch: self.leader_epoch,
            first: self.first,
        };
        let chunk = Chunk {
            topic_id: self.topic_id,
            marks: self.marks.into(),
        };
        (id, chunk)
    }

    pub fn key(&self) -> String {
        let Self {
            subscription,
            topic,
            partition,
            first,
            ..
        } = self;
        let epoch = self.leader_epoch.unwrap_or(-1);
        format!("marks/{subscription}/{topic}/{partition}/{epoch}/{first}")
    }

    /// The subscription and the chunk that a key names.
    pub fn parse_key(key: &str) -> Option<(&str, ChunkId)> {
        let ["marks", subscription, topic, partition, epoch, first] =
            Vec::from_iter(key.split('/'))[..]
        else {
            return None;
        };
        let id = ChunkId {
            partition: TopicPartition::new(topic, partition.parse().ok()?),
            leader_epoch: Some(epoch.parse().ok()?).filter(|&epoch| epoch >= 0),
            first: Offset(first.parse().ok()?),
        };
        Some((subscription, id))
    }
}
