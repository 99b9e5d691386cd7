//! State for `wasmill test` and `replay`: it starts empty in a temporary folder, and Kafka hears nothing of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::replica::{Content, Replica, Saving, Update};
use super::restorer::content;
use super::{Clocks, Disk, DiskError, Session, Shard, Tables, Write};
use crate::config::{self, Changelog};
use crate::kafka::{Offset, PartitionId};
use crate::sandbox::Clock;

pub struct Scratch {
    shards: BTreeMap<PartitionId, Arc<Shard>>,
    pub tables: Arc<Tables>,
    changelogs: Arc<[Changelog]>,
    /// Last, since it removes the folder.
    pub disk: Arc<Disk>,
}

impl Scratch {
    pub fn new(config: &config::State) -> Self {
        Self {
            shards: BTreeMap::new(),
            tables: Tables::new(&config.tables),
            changelogs: config.changelogs.clone(),
            disk: Disk::new(None, u64::MAX),
        }
    }

    fn replica(&self, name: String, content: Content) -> Result<Arc<Replica>, DiskError> {
        let (replica, _) = Replica::claim(&self.disk.database()?, name, content, None, |_| false)?;
        Ok(Arc::new(replica))
    }

    /// With keys and values, in the order of a topic.
    pub fn fill_table<'a>(
        &self,
        index: usize,
        records: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) -> Result<(), DiskError> {
        let replica = self.replica(format!("table/{index}"), Content::Values(None))?;
        let updates = records.map(|(key, value)| Update {
            key,
            value,
            written_at: 0,
        });
        replica.apply(updates, PartitionId(0), Offset(0), Saving::AtOnce)?;
        self.tables.serve(index, replica);
        Ok(())
    }

    pub fn session(&mut self, partition: PartitionId) -> Result<Session, DiskError> {
        if !self.changelogs.is_empty() && !self.shards.contains_key(&partition) {
            // The virtual clock is not the one by which the disk is freed of expired values.
            let lasting = |changelog: &Changelog| {
                content(&Changelog {
                    ttl: None,
                    ..changelog.clone()
                })
            };
            let replica = |changelog: &Changelog| {
                self.replica(
                    format!("{}/{partition}", changelog.topic),
                    lasting(changelog),
                )
            };
            let replicas = self
                .changelogs
                .iter()
                .map(replica)
                .collect::<Result<_, _>>()?;
            let shard = Shard::new(partition, self.changelogs.clone(), replicas, Arc::default())?;
            self.shards.insert(partition, shard);
        }
        Ok(Session::new(
            self.shards.get(&partition).cloned(),
            self.tables.clone(),
        ))
    }

    pub fn commit(writes: impl IntoIterator<Item = Write>) -> Result<(), DiskError> {
        writes.into_iter().try_for_each(|write| {
            write.publish();
            write
                .shard
                .commit(std::slice::from_ref(&write.change), Offset(0))
        })
    }

    /// The key whose timer has been due the longest, and since when.
    pub fn first_due(
        &self,
        partition: PartitionId,
        clocks: Clocks,
    ) -> Result<Option<(i64, Vec<u8>)>, DiskError> {
        let mut found = Vec::new();
        if let Some(shard) = self.shards.get(&partition) {
            for clock in Clock::BOTH {
                found.extend(shard.timers().due(clock, None, clocks.read(clock), 1)?);
            }
        }
        Ok(found.into_iter().map(|due| (due.at, due.key)).min())
    }
}
