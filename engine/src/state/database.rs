//! The database itself: its keys, and the batches in which it is written.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Keyspace, KeyspaceCreateOptions};
use parking_lot::{Mutex, MutexGuard};

use super::row_cache::{ROW_BYTES, Row, RowCache, SEGMENTS};

const CACHE_BYTES: u64 = 32 << 20;

/// fjall keeps up to five of these.
const MEMTABLE_BYTES: u64 = 16 << 20;

/// The least that fjall takes. A start reads this much.
const JOURNAL_BYTES: u64 = 64 << 20;

/// What the first byte of a key says.
pub(super) mod tag {
    pub const SERIAL: u8 = 0;
    pub const LABEL: u8 = 1;
    pub const DATA: u8 = 2;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum DiskError {
    #[error("the state on disk cannot be used: {0}")]
    Failed(String),
    #[error("the state on disk takes more than `node.state_size` ({}); raise that, or keep less", bytesize::ByteSize(*.0))]
    Full(u64),
    #[error("another reader has taken over the copy on disk")]
    Superseded,
}

impl From<io::Error> for DiskError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub(super) struct Database {
    pub keyspace: Keyspace,
    database: fjall::Database,
    rows: RowCache,
    ledger: Mutex<Ledger>,
    /// Held during a checkpoint.
    pub checkpointing: Mutex<()>,
    failure: Mutex<Option<DiskError>>,
    has_failed: AtomicBool,
    pub(super) bytes: AtomicU64,
    max_bytes: u64,
}

/// It is locked for each write.
pub(super) struct Ledger {
    /// That of the last batch.
    serial: u64,
    /// The highest that a replica has had.
    pub last_id: u32,
    /// By the replica's name.
    pub claims: BTreeMap<String, Claim>,
    pub claims_made: u64,
    /// The replicas whose holders have rows that wait, each with the serial before its last batch.
    pub unsaved: BTreeMap<String, u64>,
    pub opened_at: Instant,
}

impl Ledger {
    pub fn note_unsaved(&mut self, name: &str) {
        self.unsaved.insert(name.into(), self.serial);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    /// Only the holder of this number may write. It says whether that has been level with its topic.
    Held(u64, bool),
    Released(Instant),
}

/// A batch that is being put together. No other write comes between.
pub(super) struct Batch<'a> {
    pub ledger: MutexGuard<'a, Ledger>,
    database: &'a Database,
    rows: Vec<Row>,
}

impl Database {
    pub(super) fn open(path: &Path, max_bytes: u64) -> Result<Arc<Self>, DiskError> {
        // fjall panics on some damaged files.
        let opened = std::panic::catch_unwind(|| Self::recover(path, max_bytes));
        let opened = opened.map_err(|_| DiskError::Failed("it is damaged".into()))?;
        opened
            .map(Arc::new)
            .map_err(|error| DiskError::Failed(describe(&error)))
    }

    fn recover(path: &Path, max_bytes: u64) -> fjall::Result<Self> {
        let database = fjall::Database::builder(path)
            .cache_size(CACHE_BYTES)
            .max_journaling_size(JOURNAL_BYTES)
            // The first only flushes, and spins for as long as all others are compacting.
            .worker_threads(3)
            .open()?;
        // Indexes and filters go through the cache too, or they would grow with the state.
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        };
        let keyspace = database.keyspace("state", options)?;
        // Each batch replaces the serial of the one before. A damaged journal loses batches without
        // a word, which is harmless at its end. Anywhere else, it leaves a second serial.
        let mut serials = keyspace.prefix([tag::SERIAL]).map(|entry| entry.key());
        let serial = serials.next().transpose()?;
        if serials.next().is_some() {
            return Err(io::Error::other("some of its writes are missing").into());
        }
        let last = keyspace.prefix([tag::DATA]).next_back();
        let last = last.map(|entry| entry.key()).transpose()?;
        let ledger = Ledger {
            serial: serial
                .and_then(|key| after_tag(&key))
                .map_or(0, u64::from_be_bytes),
            last_id: last
                .and_then(|key| after_tag(&key))
                .map_or(0, u32::from_be_bytes),
            claims: BTreeMap::new(),
            claims_made: 0,
            unsaved: BTreeMap::new(),
            opened_at: Instant::now(),
        };
        Ok(Self {
            bytes: keyspace.disk_space().into(),
            keyspace,
            database,
            rows: RowCache::new(ROW_BYTES),
            ledger: Mutex::new(ledger),
            checkpointing: Mutex::default(),
            failure: Mutex::default(),
            has_failed: false.into(),
            max_bytes,
        })
    }

    pub fn failure(&self) -> Option<DiskError> {
        let has_failed = self.has_failed.load(Relaxed);
        has_failed.then(|| self.failure.lock().clone())?
    }

    /// Every result of fjall's goes through this.
    pub fn check<T>(&self, result: fjall::Result<T>) -> Result<T, DiskError> {
        result.map_err(|error| self.fail(&describe(&error)))
    }

    pub fn fail(&self, why: &str) -> DiskError {
        let mut failure = self.failure.lock();
        let first = failure.get_or_insert_with(|| DiskError::Failed(why.into()));
        self.has_failed.store(true, Relaxed);
        first.clone()
    }

    pub fn read<T>(&self, key: &[u8], read: impl Fn(&[u8]) -> T) -> Result<Option<T>, DiskError> {
        if let Some(cached) = self.rows.read(key, &read) {
            return Ok(Some(cached));
        }
        Ok(self
            .check(self.keyspace.get(key))?
            .map(|value| read(&value)))
    }

    pub fn measure(&self) {
        self.bytes.store(self.keyspace.disk_space(), Relaxed);
    }

    pub fn require_room(&self) -> Result<(), DiskError> {
        match self.bytes.load(Relaxed) > self.max_bytes {
            true => Err(DiskError::Full(self.max_bytes)),
            false => Ok(()),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch {
            ledger: self.ledger(),
            database: self,
            rows: Vec::new(),
        }
    }

    /// Writes the rows that have waited so far. Other batches come between.
    pub fn save_rows(&self) -> Result<(), DiskError> {
        for segment in 0..SEGMENTS {
            let mut batch = self.batch();
            batch.rows = self.rows.take_dirty(segment);
            if !batch.rows.is_empty() {
                batch.write_to_disk()?;
            }
        }
        Ok(())
    }
}

impl Batch<'_> {
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.push(key, value, false);
    }

    /// A row that `may_wait` is read at once, but may be lost until [`Database::save_rows`].
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>, may_wait: bool) {
        self.rows.push(Row {
            key: key.into(),
            value: value.map(Into::into),
            may_wait,
        });
    }

    /// Writes all rows but those that wait. That is not synced: after a power cut the last batches may be missing, each as a whole.
    pub fn commit(mut self) -> Result<(), DiskError> {
        self.database.failure().map_or(Ok(()), Err)?;
        self.database.rows.write(&mut self.rows);
        self.write_to_disk()
    }

    fn write_to_disk(mut self) -> Result<(), DiskError> {
        let key = |serial: u64| [&[tag::SERIAL][..], &serial.to_be_bytes()].concat();
        let last = self.ledger.serial;
        self.ledger.serial += 1;
        self.set(&key(last), None);
        self.set(&key(last + 1), Some(&[]));
        // fjall takes a key only once in a batch. In order, they reach its skip list with far fewer cache misses.
        self.rows.reverse();
        self.rows.sort_by(|a, b| a.key[..].cmp(&b.key));
        self.rows.dedup_by(|a, b| a.key == b.key);
        let Database {
            database, keyspace, ..
        } = self.database;
        let mut batch = database.batch();
        for Row { key, value, .. } in self.rows {
            match value {
                Some(value) => batch.insert(keyspace, key, value),
                None => batch.remove(keyspace, key),
            }
        }
        self.database.check(batch.commit())
    }
}

/// The number that follows a key's first byte.
pub(super) fn after_tag<const N: usize>(key: &[u8]) -> Option<[u8; N]> {
    key.get(1..)?.first_chunk().copied()
}

fn describe(error: &fjall::Error) -> String {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
            error.to_string()
        }
        fjall::Error::Poisoned => "a write has failed; the disk may be full".into(),
        damage => format!("it is damaged ({damage:?})"),
    }
}
