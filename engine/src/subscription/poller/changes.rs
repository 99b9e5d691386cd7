//! The changes of state in the open transaction. They go to the disk once it has committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmill_core::sink::Batch;

use crate::kafka::{Error, Offset, TopicPartition};
use crate::state::{Change, Shard};
use crate::subscription::payload::Output;

/// By changelog partition.
#[derive(Default)]
pub struct Changes(BTreeMap<TopicPartition, Log>);

struct Log {
    shard: Arc<Shard>,
    changes: Vec<Arc<Change>>,
    end: Offset,
}

impl Changes {
    /// Returns whether the batch is for a changelog.
    pub fn add(&mut self, batch: &Batch<Output>) -> bool {
        let mut writes = batch.records().map_while(Output::write).peekable();
        let Some(first) = writes.peek() else {
            return false;
        };
        let log = self
            .0
            .entry(batch.partition.clone())
            .or_insert_with(|| Log {
                shard: first.shard.clone(),
                changes: Vec::new(),
                end: Offset(0),
            });
        log.changes.extend(writes.map(|write| write.change.clone()));
        true
    }

    pub fn note_stored(&mut self, changelog: &TopicPartition, last: Offset) {
        if let Some(log) = self.0.get_mut(changelog) {
            log.end = log.end.max(last.next());
        }
    }

    /// It blocks.
    pub fn write_to_disk(self) -> Result<(), Error> {
        let mut logs = self.0.into_values();
        let written = logs.try_for_each(|log| log.shard.commit(&log.changes, log.end));
        written.map_err(|error| Error::other(error.to_string()))
    }
}
