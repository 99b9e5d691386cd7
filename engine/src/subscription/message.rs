//! A message as the pipeline carries it.

use std::sync::Arc;

use wasmill_core::KeyHash;
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::payload::{self};

use crate::kafka::{Offset, Record, TopicPartition};

const MAX_SHOWN_KEY_BYTES: usize = 100;

#[derive(Clone, Debug)]
pub struct Message {
    /// What the handler sees.
    pub record: Record,
    /// Only for a dead letter that is redriven, or a wake-up. Their lanes have offsets of their own.
    pub place: Option<Arc<Place>>,
    /// The message time, with stores.
    pub time: i64,
}

#[derive(Debug)]
pub struct Place {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
    /// Where its message came from.
    pub source: TopicPartition,
    /// Messages with the same one run in order.
    pub chain: Option<KeyHash>,
}

impl From<Record> for Message {
    fn from(record: Record) -> Self {
        Self {
            record,
            place: None,
            time: 0,
        }
    }
}

impl Message {
    /// The partition that it was consumed from, given that of its lane.
    pub fn source<'a>(&'a self, lane: &'a TopicPartition) -> &'a TopicPartition {
        self.place.as_ref().map_or(lane, |place| &place.source)
    }

    pub fn is_wake_up(&self) -> bool {
        self.record.offset == TIMER_OFFSET
    }
}

impl payload::Message for Message {
    fn offset(&self) -> Offset {
        self.place
            .as_ref()
            .map_or(self.record.offset, |place| place.offset)
    }

    fn size(&self) -> usize {
        self.record.size()
    }

    fn key_hash(&self) -> Option<KeyHash> {
        match &self.place {
            Some(place) => place.chain,
            None => self.record.key().map(KeyHash::of),
        }
    }

    fn key_text(&self) -> Option<String> {
        let key = self.record.key()?;
        Some(String::from_utf8_lossy(&key[..key.len().min(MAX_SHOWN_KEY_BYTES)]).into_owned())
    }

    fn timestamp(&self) -> Option<i64> {
        self.record.timestamp
    }

    fn message_time(&self) -> i64 {
        self.time
    }

    fn set_message_time(&mut self, time: i64) {
        self.time = time;
    }

    fn leader_epoch(&self) -> Option<i32> {
        self.place
            .as_ref()
            .map_or(self.record.leader_epoch, |place| place.leader_epoch)
    }

    fn has_same_source(&self, other: &Self) -> bool {
        let places = self.place.as_ref().zip(other.place.as_ref());
        places.is_none_or(|(own, other)| own.source == other.source)
    }

    fn detach(&mut self) {
        self.record.detach();
    }
}
