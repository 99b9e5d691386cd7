//! How far a replica has read. It is written with the records up to there, or after them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_core::TopicId;

use super::DiskError;
use super::database::{Batch, Database, tag};
use crate::handler::now_millis;
use crate::kafka::{Offset, PartitionId};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Label {
    /// Its entries' keys start with this. Those of an id without a label are garbage.
    pub id: u32,
    pub topic_id: Option<TopicId>,
    /// All records up to here are on the disk. Whoever claims the replica reads on from here.
    pub progress: Progress,
    pub ttl_ms: Option<i64>,
    /// Some records up to here are on the disk too. The others are in memory, or were lost with it.
    pub ahead: Option<Progress>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Progress {
    /// The next offset to read.
    pub positions: BTreeMap<PartitionId, Offset>,
    /// It has every tombstone that was written before this time.
    pub level_at: i64,
}

impl Label {
    fn key(name: &str) -> Vec<u8> {
        [&[tag::LABEL], name.as_bytes()].concat()
    }

    pub fn read(database: &Database, name: &str) -> Result<Option<Self>, DiskError> {
        let label = database.read(&Self::key(name), |bytes| {
            // A label may end before `ahead`. The added zero then reads as `None`.
            postcard::from_bytes(&[bytes, &[0]].concat()).ok()
        });
        Ok(label?.flatten())
    }

    pub fn write(&self, name: &str, batch: &mut Batch<'_>) {
        batch.set(
            &Self::key(name),
            postcard::to_allocvec(self).ok().as_deref(),
        );
    }

    /// As it would be if the disk had every record.
    pub fn furthest(&self) -> Self {
        Self {
            progress: self.ahead.as_ref().unwrap_or(&self.progress).clone(),
            ahead: None,
            ..*self
        }
    }

    /// All records up to there are on the disk now.
    pub fn note_saved(&mut self, saved: Progress) {
        if saved.has_reached(&self.progress) {
            self.progress = saved;
        }
        self.ahead.take_if(|ahead| self.progress.has_reached(ahead));
    }
}

impl Progress {
    pub fn advance(&mut self, partition: PartitionId, position: Offset, is_level: bool) {
        let known = self.positions.entry(partition).or_default();
        *known = position.max(*known);
        if is_level {
            self.level_at = now_millis();
        }
    }

    fn has_reached(&self, other: &Self) -> bool {
        let mut positions = other.positions.iter();
        positions.all(|(partition, position)| self.positions.get(partition) >= Some(position))
    }
}
