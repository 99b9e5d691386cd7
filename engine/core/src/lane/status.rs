//! What a lane shows of itself.

use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Lane;
use super::entry::Problem;
use crate::payload::{Message, Payloads};
use crate::{Offset, TopicPartition};

/// A message that waits for a retry.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Trouble")]
pub struct FailingMessage {
    pub offset: Offset,
    /// The start of its key.
    pub key: Option<String>,
    /// The attempt that failed. `None` if the message is not to blame.
    pub attempt: Option<u32>,
    pub error: String,
    /// Nothing suggests that it will end by itself.
    pub stuck: bool,
}

impl FailingMessage {
    pub fn shortened(&self) -> Self {
        Self {
            error: format!("{:.500}", self.error),
            ..self.clone()
        }
    }
}

pub struct LaneTrace {
    pub partition: TopicPartition,
    pub offset: Option<Offset>,
    pub paused: bool,
    pub buffered_bytes: usize,
    pub unacknowledged_outputs: usize,
    /// How many messages are being tried, of which `messages` may list only some.
    pub running: usize,
    pub messages: Vec<MessageTrace>,
}

pub struct MessageTrace {
    pub offset: Offset,
    pub started_at: Instant,
    pub failure: Option<FailingMessage>,
}

impl<P: Payloads> Lane<P> {
    /// Messages that are being tried, plus records that are not yet acknowledged.
    pub fn in_flight(&self) -> usize {
        self.being_tried() + self.writes.in_sink
    }

    fn being_tried(&self) -> usize {
        self.failing.len() + self.first_tries().count()
    }

    /// The message at the head of each run, unless it has failed before.
    fn first_tries(&self) -> impl Iterator<Item = (Offset, Instant)> {
        let heads = self
            .runs
            .iter()
            .filter_map(|run| Some((*run.offsets.front()?, run.started_at)));
        heads.filter(|(offset, _)| !self.failing.contains(offset))
    }

    /// The first unfinished message that it holds.
    pub fn oldest(&self) -> Option<&P::Message> {
        Some(&self.window.get(self.window.first()?)?.message)
    }

    /// One that has only waited for a timer does not count.
    pub fn failing_count(&self) -> usize {
        let counts = |&&offset: &&Offset| self.keyed.is_none() || self.problem(offset).is_some();
        self.failing.iter().filter(counts).count()
    }

    pub fn stuck_count(&self) -> usize {
        self.stuck.values().sum()
    }

    /// The message that most needs attention: the lowest that is stuck, or else the lowest that is failing.
    pub fn worst_failure(&self) -> Option<(&P::Message, FailingMessage)> {
        let is_worst = |&&offset: &&Offset| {
            self.problem(offset)
                .is_some_and(|problem| problem.stuck || self.stuck.is_empty())
        };
        let &offset = self.failing.iter().find(is_worst)?;
        Some((&self.window.get(offset)?.message, self.failure(offset)?))
    }

    fn problem(&self, offset: Offset) -> Option<&Problem> {
        self.window.get(offset)?.history.as_ref()?.problem.as_ref()
    }

    fn failure(&self, offset: Offset) -> Option<FailingMessage> {
        let problem = self.problem(offset)?;
        Some(FailingMessage {
            offset,
            key: self.window.get(offset)?.message.key_text(),
            attempt: problem.attempt,
            error: problem.error.to_string(),
            stuck: problem.stuck,
        })
    }

    pub fn trace(&self, max_messages: usize) -> LaneTrace {
        let since =
            |&offset: &Offset| Some((offset, self.window.get(offset)?.history.as_ref()?.since));
        let failing = self.failing.iter().take(max_messages).filter_map(since);
        let mut tried = Vec::from_iter(failing.chain(self.first_tries()));
        tried.sort();
        tried.truncate(max_messages);
        let describe = |(offset, started_at)| MessageTrace {
            offset,
            started_at,
            failure: self.failure(offset),
        };
        LaneTrace {
            partition: self.partition.clone(),
            offset: self.committable(),
            paused: self.paused,
            buffered_bytes: self.bytes_held(),
            unacknowledged_outputs: self.writes.in_sink,
            running: self.being_tried(),
            messages: tried.into_iter().map(describe).collect(),
        }
    }
}
