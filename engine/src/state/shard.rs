//! One partition's stores and timers: its replicas, under the changes that are not committed yet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::replica::{Entry, Replica, Update};
use super::{Counters, DiskError};
use crate::config::Changelog;
use crate::kafka::{Offset, PartitionId};

/// One record of a changelog.
pub struct Change {
    /// The index of its changelog.
    pub(super) changelog: usize,
    pub key: Arc<[u8]>,
    pub value: Option<Vec<u8>>,
    pub written_at: i64,
    /// How many timers it removes because they have fired.
    pub(super) fired: u64,
    is_published: AtomicBool,
}

impl Change {
    pub(super) fn new(
        changelog: usize,
        key: Arc<[u8]>,
        value: Option<Vec<u8>>,
        written_at: i64,
    ) -> Self {
        Self {
            changelog,
            key,
            value,
            written_at,
            fired: 0,
            is_published: false.into(),
        }
    }

    /// The same once more, as a record of its own.
    pub fn repeated(&self) -> Arc<Self> {
        Arc::new(Self::new(
            self.changelog,
            self.key.clone(),
            self.value.clone(),
            self.written_at,
        ))
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        Some(Entry {
            bytes: self.value.clone()?,
            written_at: self.written_at,
        })
    }
}

/// A change on its way to Kafka. Once it is published, later calls see it until it is on disk or this
/// is dropped. So a lane that discards a call's records takes its writes back, without knowing of them.
pub struct Write {
    pub shard: Arc<Shard>,
    pub change: Arc<Change>,
}

impl Write {
    pub fn topic(&self) -> &Arc<str> {
        &self.shard.changelogs[self.change.changelog].topic
    }

    pub fn publish(&self) {
        let Self { shard, change } = self;
        if change.changelog == shard.timers_index() {
            shard.has_timers.store(true, Relaxed);
        }
        let mut pending = shard.pending[change.changelog].lock();
        pending
            .entry(change.key.clone())
            .or_default()
            .push_back(change.clone());
        change.is_published.store(true, Relaxed);
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        self.shard.retract(&self.change);
    }
}

impl PartialEq for Write {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.change, &other.change)
    }
}

/// For each key, the oldest first.
type Pending = HashMap<Arc<[u8]>, VecDeque<Arc<Change>>>;

pub struct Shard {
    pub partition: PartitionId,
    /// The stores', and then the timers'. The next two are in the same order.
    pub(super) changelogs: Arc<[Changelog]>,
    replicas: Vec<Arc<Replica>>,
    pending: Vec<Mutex<Pending>>,
    /// Until it has, no message needs to look for any.
    has_timers: AtomicBool,
    counters: Arc<Counters>,
}

impl Shard {
    pub(super) fn new(
        partition: PartitionId,
        changelogs: Arc<[Changelog]>,
        replicas: Vec<Arc<Replica>>,
        counters: Arc<Counters>,
    ) -> Result<Arc<Self>, DiskError> {
        let shard = Self {
            partition,
            changelogs,
            pending: replicas.iter().map(|_| Mutex::default()).collect(),
            replicas,
            has_timers: false.into(),
            counters,
        };
        shard.has_timers.store(!shard.timers().is_empty()?, Relaxed);
        Ok(Arc::new(shard))
    }

    pub(super) fn timers_index(&self) -> usize {
        self.replicas.len() - 1
    }

    pub(super) fn timers(&self) -> &Replica {
        &self.replicas[self.timers_index()]
    }

    pub(super) fn has_timers(&self) -> bool {
        self.has_timers.load(Relaxed)
    }

    pub(super) fn is_empty(&self) -> Result<bool, DiskError> {
        let mut replicas = self.replicas.iter();
        replicas.try_fold(true, |so_far, replica| Ok(so_far && replica.is_empty()?))
    }

    pub fn failure(&self) -> Option<DiskError> {
        self.timers().database.failure()
    }

    pub(super) fn require_room(&self) -> Result<(), DiskError> {
        self.timers().database.require_room()
    }

    pub(super) fn uncommitted(&self, changelog: usize, key: &[u8]) -> Option<Arc<Change>> {
        self.pending[changelog].lock().get(key)?.back().cloned()
    }

    pub(super) fn committed(
        &self,
        changelog: usize,
        key: &[u8],
    ) -> Result<Option<Entry>, DiskError> {
        self.replicas[changelog].get(key)
    }

    /// Kafka has committed these changes of one changelog, which then ended at `end` or later. It blocks.
    pub fn commit(&self, changes: &[Arc<Change>], end: Offset) -> Result<(), DiskError> {
        let Some(first) = changes.first() else {
            return Ok(());
        };
        let updates = changes.iter().map(|change| Update {
            key: &change.key,
            value: change.value.as_deref(),
            written_at: change.written_at,
        });
        self.replicas[first.changelog].apply(updates, self.partition, end)?;
        changes.iter().for_each(|change| self.retract(change));
        let fired = changes.iter().map(|change| change.fired).sum();
        self.counters.timers_fired.fetch_add(fired, Relaxed);
        Ok(())
    }

    fn retract(&self, change: &Arc<Change>) {
        if !change.is_published.swap(false, Relaxed) {
            return;
        }
        let mut pending = self.pending[change.changelog].lock();
        let Some(own) = pending.get_mut(&change.key) else {
            return;
        };
        if let Some(index) = own.iter().position(|other| Arc::ptr_eq(other, change)) {
            own.remove(index);
        }
        if own.is_empty() {
            pending.remove(&change.key);
        }
    }
}
