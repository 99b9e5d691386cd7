//! The node's copy of one changelog partition, or of a table's whole topic.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wasmill_core::TopicId;

use super::database::{Batch, Claim, Database, tag};
use super::label::{Label, Progress};
use super::record::{Entry, KeyBytes, join};
use super::{DiskError, Timers};
use crate::handler::now_millis;
use crate::kafka::{Offset, PartitionId};
use crate::sandbox::Clock;

/// fjall panics on a key of more than 64 KiB. No call can ask for one that is longer than this.
const MAX_KEY_BYTES: usize = 32 << 10;
/// What follows a replica's id in a key: an entry, or else a key's earliest timer on one of the clocks.
pub(super) const ENTRY: u8 = 0;
const FIRST_CLOCK: u8 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// With their time to live.
    Values(Option<Duration>),
    Timers,
}

/// When records reach the disk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Saving {
    AtOnce,
    /// Where the row cache has room. After a crash they are read from the topic again.
    AtCheckpoint,
}

/// A record of the topic.
pub(super) struct Update<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    pub written_at: i64,
}

/// A key, and when its earliest timer on one clock is due.
#[derive(Clone)]
pub(super) struct Due {
    pub at: i64,
    pub key: Vec<u8>,
}

pub(super) struct Replica {
    pub database: Arc<Database>,
    name: String,
    claim: u64,
    pub id: u32,
    content: Content,
    /// For each clock, no timer is due before this.
    earliest: [AtomicI64; 2],
}

pub(super) fn data_key(id: u32, kind: u8, rest: &[u8]) -> KeyBytes {
    let [a, b, c, d] = id.to_be_bytes();
    join([&[tag::DATA, a, b, c, d, kind], rest])
}

impl Replica {
    /// Takes the copy of that name from whoever had it, or an empty one unless it `is_usable`.
    pub fn claim(
        database: &Arc<Database>,
        name: String,
        content: Content,
        topic_id: Option<TopicId>,
        is_usable: impl Fn(&Label) -> bool,
    ) -> Result<(Self, Label), DiskError> {
        let mut batch = database.batch();
        let ledger = &mut *batch.ledger;
        let is_usable = |label: &Label| is_usable(label) && is_usable(&label.furthest());
        let mut label = match Label::read(database, &name)?.filter(is_usable) {
            Some(label) => label,
            None => Label {
                id: ledger.last_id + 1,
                topic_id,
                progress: Progress {
                    positions: BTreeMap::new(),
                    level_at: now_millis(),
                },
                ttl_ms: None,
                ahead: None,
            },
        };
        if let Content::Values(ttl) = content {
            label.ttl_ms = ttl.map(|ttl| ttl.as_millis() as i64);
        }
        ledger.last_id = ledger.last_id.max(label.id);
        ledger.unsaved.remove(&name);
        ledger.claims_made += 1;
        let claim = ledger.claims_made;
        ledger
            .claims
            .insert(name.clone(), Claim::Held(claim, false));
        label.write(&name, &mut batch);
        // This keeps the id taken while the replica is empty.
        batch.set(&data_key(label.id, u8::MAX, &[]), Some(&[]));
        batch.commit()?;
        let replica = Self {
            database: database.clone(),
            name,
            claim,
            id: label.id,
            content,
            earliest: [0, 0].map(AtomicI64::new),
        };
        Ok((replica, label))
    }

    /// Says whether it has all of its topic, and gets what comes.
    pub fn set_level(&self, now_is: bool) {
        if let Some(Claim::Held(claim, is_level)) =
            self.database.ledger().claims.get_mut(&self.name)
            && *claim == self.claim
        {
            *is_level = now_is;
        }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Entry>, DiskError> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(None);
        }
        let key = data_key(self.id, ENTRY, key);
        Ok(self.database.read(&key, Entry::decode)?.flatten())
    }

    pub fn is_empty(&self) -> Result<bool, DiskError> {
        let first = self
            .database
            .keyspace
            .prefix(data_key(self.id, ENTRY, &[]))
            .next();
        let first = self
            .database
            .check(first.map(|entry| entry.key()).transpose())?;
        Ok(first.is_none())
    }

    /// Takes records in the order of their log, and the offset after them.
    pub fn apply<'a>(
        &self,
        updates: impl Iterator<Item = Update<'a>>,
        partition: PartitionId,
        position: Offset,
        saving: Saving,
    ) -> Result<(), DiskError> {
        let updates = updates.filter(|update| update.key.len() <= MAX_KEY_BYTES);
        let mut batch = self.database.batch();
        let is_level = match batch.ledger.claims.get(&self.name) {
            Some(&Claim::Held(claim, is_level)) if claim == self.claim => is_level,
            _ => return Err(DiskError::Superseded),
        };
        // Timers are found by going through the disk.
        let may_wait = saving == Saving::AtCheckpoint && self.content != Content::Timers;
        let mut timers = BTreeMap::new();
        for update in updates {
            let stored = update
                .value
                .map(|value| join([&update.written_at.to_be_bytes(), value]));
            batch.push(
                &data_key(self.id, ENTRY, update.key),
                stored.as_deref(),
                may_wait,
            );
            if self.content == Content::Timers {
                timers.insert(update.key, update);
            }
        }
        for update in timers.values() {
            self.index_timers(update, &mut batch)?;
        }
        let label = Label::read(&self.database, &self.name)?;
        let mut label = label.ok_or_else(|| self.database.fail("a label is missing"))?;
        if may_wait || batch.ledger.unsaved.contains_key(&self.name) {
            let ahead = label.ahead.get_or_insert_with(|| label.progress.clone());
            ahead.advance(partition, position, is_level);
            batch.ledger.note_unsaved(&self.name);
        } else {
            let mut saved = label.progress.clone();
            saved.advance(partition, position, is_level);
            label.note_saved(saved);
        }
        label.write(&self.name, &mut batch);
        batch.commit()
    }

    fn index_timers(&self, update: &Update<'_>, batch: &mut Batch<'_>) -> Result<(), DiskError> {
        let old = self.get(update.key)?;
        let [old, new] = [old.as_ref().map(|old| &old.bytes[..]), update.value]
            .map(|bytes| bytes.and_then(Timers::decode).unwrap_or_default());
        for clock in Clock::BOTH {
            let (old, new) = (old.earliest(clock), new.earliest(clock));
            if let Some(at) = old.filter(|_| old != new) {
                batch.set(&self.due_key(clock, at, update.key), None);
            }
            if let Some(at) = new.filter(|_| old != new) {
                batch.set(&self.due_key(clock, at, update.key), Some(&[]));
                self.earliest[clock as usize].fetch_min(at, Relaxed);
            }
        }
        Ok(())
    }

    fn due_key(&self, clock: Clock, at: i64, key: &[u8]) -> KeyBytes {
        let rest = [&at.max(0).to_be_bytes(), key].concat();
        data_key(self.id, FIRST_CLOCK + clock as u8, &rest)
    }

    pub fn may_be_due(&self, clock: Clock, now: i64) -> bool {
        self.earliest[clock as usize].load(Relaxed) <= now
    }

    /// The first so many keys with a timer that is due, from the start or after one that was found before.
    pub fn due(
        &self,
        clock: Clock,
        after: Option<&Due>,
        now: i64,
        limit: usize,
    ) -> Result<Vec<Due>, DiskError> {
        let start = match after {
            Some(due) => Bound::Excluded(self.due_key(clock, due.at, &due.key)),
            None => {
                // Starting there passes the tombstones of all that have fired.
                let _no_write = self.database.ledger();
                let earliest = &self.earliest[clock as usize];
                let from = Bound::Included(self.due_key(clock, earliest.load(Relaxed), &[]));
                let first = self.index(clock, from).next().transpose()?;
                let first = first.map_or(i64::MAX, |first| first.at);
                earliest.store(first, Relaxed);
                Bound::Included(self.due_key(clock, first, &[]))
            }
        };
        let due = self.index(clock, start);
        let due = due.take_while(|due| !due.as_ref().is_ok_and(|due| due.at > now));
        due.take(limit).collect()
    }

    fn index(
        &self,
        clock: Clock,
        start: Bound<KeyBytes>,
    ) -> impl Iterator<Item = Result<Due, DiskError>> {
        let end = data_key(self.id, FIRST_CLOCK + clock as u8 + 1, &[]);
        let prefix_length = end.len();
        let entries = self.database.keyspace.range((start, Bound::Excluded(end)));
        entries.map(move |entry| {
            let key = self.database.check(entry.key())?;
            let parts = key[prefix_length..].split_first_chunk();
            let (at, key) = parts.ok_or_else(|| self.database.fail("a timer is garbled"))?;
            Ok(Due {
                at: i64::from_be_bytes(*at),
                key: key.into(),
            })
        })
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let mut ledger = self.database.ledger();
        let own = ledger.claims.get_mut(&self.name);
        if let Some(own) =
            own.filter(|own| matches!(own, Claim::Held(claim, _) if *claim == self.claim))
        {
            *own = Claim::Released(Instant::now());
        }
    }
}
