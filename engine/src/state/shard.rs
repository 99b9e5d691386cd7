//! One partition's stores and timers: its replicas, under the changes that are not committed yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::change::{Change, Key};
use super::pending::Pending;
use super::record::Entry;
use super::replica::{Replica, Saving, Update};
use super::{Counters, DiskError};
use crate::config::Changelog;
use crate::kafka::{Offset, PartitionId};

/// Calls wait while so many committed changes are forgotten.
const CHANGES_PER_LOCK: usize = 256;
/// With fewer changes in a commit, writing them costs too little to be worth a longer restore after a crash.
const BUSY: usize = 100;

/// A change on its way to Kafka. Once it is published, later calls see it until its replica has it or this
/// is dropped. So a lane that discards a call's records takes its writes back, without knowing of them.
pub struct Write {
    pub shard: Arc<Shard>,
    pub change: Arc<Change>,
    /// The bytes of its key and value.
    pub size: usize,
}

impl Write {
    pub(super) fn new(shard: Arc<Shard>, change: Arc<Change>) -> Self {
        let size = change.size();
        Self {
            shard,
            change,
            size,
        }
    }

    /// The same once more, as a record of its own.
    pub fn repeated(&self) -> Self {
        Self::new(self.shard.clone(), self.change.repeated())
    }

    pub fn topic(&self) -> &Arc<str> {
        &self.shard.changelogs[self.change.changelog].topic
    }

    pub fn publish(&self) {
        let Self { shard, change, .. } = self;
        if change.changelog == shard.timers_index() {
            shard.has_timers.store(true, Relaxed);
        }
        let mut pending = shard.pending[change.changelog].lock();
        pending.push(change);
        change.is_published.store(true, Relaxed);
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        let Self { shard, change, .. } = self;
        if change.is_published.load(Relaxed) {
            shard.pending[change.changelog].lock().remove(change);
        }
    }
}

impl PartialEq for Write {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.change, &other.change)
    }
}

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

    pub(super) fn uncommitted(&self, changelog: usize, key: Key<'_>) -> Option<Arc<Change>> {
        self.pending[changelog].lock().latest(key).cloned()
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
            key: change.key(),
            value: change.value(),
            written_at: change.written_at,
        });
        let saving = if changes.len() >= BUSY {
            Saving::AtCheckpoint
        } else {
            Saving::AtOnce
        };
        self.replicas[first.changelog].apply(updates, self.partition, end, saving)?;
        for some in changes.chunks(CHANGES_PER_LOCK) {
            let mut pending = self.pending[first.changelog].lock();
            for change in some {
                pending.remove(change);
                change.is_published.store(false, Relaxed);
            }
        }
        let fired = changes.iter().map(|change| change.fired).sum();
        self.counters.timers_fired.fetch_add(fired, Relaxed);
        Ok(())
    }
}
