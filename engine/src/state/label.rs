//! How far a replica has read. It is written in the same batch as the records up to there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_core::TopicId;

use super::DiskError;
use super::database::{Batch, Database, tag};
use crate::kafka::{Offset, PartitionId};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Label {
    /// Its entries' keys start with this. Those of an id without a label are garbage.
    pub id: u32,
    pub topic_id: Option<TopicId>,
    pub progress: Progress,
    pub ttl_ms: Option<i64>,
    /// Later rows may be only in memory, so whoever claims the replica next reads on from here.
    pub checkpoint: Option<Progress>,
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
            // One from before there were checkpoints lacks that last field, which a zero stands in for.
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

    /// As far as the disk is sure to have got.
    pub fn rewound(mut self) -> Self {
        self.progress = self.checkpoint.take().unwrap_or(self.progress);
        self
    }
}
