//! Frees the disk of what nobody will read: expired values, and replicas that are no longer used. It also times checkpoints.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::database::{Claim, Database, after_tag, tag};
use super::label::Label;
use super::record::{Entry, KeyBytes};
use super::replica::{ENTRY, data_key};
use super::{DiskError, checkpoint};
use crate::handler::now_millis;

const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// A crash loses the rows of this long, which are then read from the changelog again.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const TIDY_EVERY: Duration = Duration::from_secs(30);
/// A partition that comes back within this time reads only what it has missed.
const KEEP_UNUSED: Duration = Duration::from_secs(3600);
/// The same on a disk that is full, where a restart must still find its own.
const KEEP_UNUSED_IF_FULL: Duration = Duration::from_secs(60);
/// Commits wait while so many entries are deleted.
const CHUNK: usize = 2000;

/// Its threads end with the database.
pub(super) fn start(database: &Arc<Database>) -> std::io::Result<()> {
    every(MEASURE_EVERY, database, |database| database.measure())?;
    let mut janitor = Janitor::default();
    // After a failure of either, the database is replaced by whoever next needs it.
    every(CHECKPOINT_EVERY, database, |database| {
        _ = checkpoint::take(database)
    })?;
    every(TIDY_EVERY, database, move |database| {
        _ = janitor.tidy(database)
    })
}

fn every(
    period: Duration,
    database: &Arc<Database>,
    mut work: impl FnMut(&Database) + Send + 'static,
) -> std::io::Result<()> {
    let database: Weak<Database> = Arc::downgrade(database);
    let repeat = move || {
        loop {
            std::thread::sleep(period);
            let Some(database) = database.upgrade() else {
                return;
            };
            work(&database);
        }
    };
    std::thread::Builder::new()
        .name("janitor".into())
        .spawn(repeat)
        .map(drop)
}

#[derive(Default)]
struct Janitor {
    /// When each replica with a time to live was last gone through, by its id.
    expired_at: BTreeMap<u32, Instant>,
    /// Entries that were deleted since the last compaction that it has asked for.
    deleted: usize,
}

impl Janitor {
    fn tidy(&mut self, database: &Database) -> Result<(), DiskError> {
        let is_full = database.require_room().is_err();
        let keep = if is_full {
            KEEP_UNUSED_IF_FULL
        } else {
            KEEP_UNUSED
        };
        let (labels, last_id) = review_labels(database, keep)?;
        self.expired_at.retain(|id, _| labels.contains_key(id));
        let mut from = 0;
        while let Some(id) = next_id(database, from)?.filter(|&id| id <= last_id) {
            match labels.get(&id).map(|label| label.ttl_ms) {
                None => self.delete(
                    database,
                    data_key(id, 0, &[]),
                    data_key(id + 1, 0, &[]),
                    |_| true,
                )?,
                Some(Some(ttl_ms)) => self.expire(database, id, ttl_ms, is_full)?,
                Some(None) => {}
            }
            from = id + 1;
        }
        // Deleted entries take their room until they are compacted, which only more writes would start.
        if is_full && std::mem::take(&mut self.deleted) > 0 {
            database.check(database.keyspace.rotate_memtable_and_wait())?;
            database.check(database.keyspace.major_compact())?;
        }
        Ok(())
    }

    /// It reads the whole replica, and so lets a quarter of the time to live pass in between.
    fn expire(
        &mut self,
        database: &Database,
        id: u32,
        ttl_ms: i64,
        is_full: bool,
    ) -> Result<(), DiskError> {
        let pause = Duration::from_millis(ttl_ms.unsigned_abs() / 4);
        if !is_full
            && self
                .expired_at
                .get(&id)
                .is_some_and(|at| at.elapsed() < pause)
        {
            return Ok(());
        }
        self.expired_at.insert(id, Instant::now());
        let oldest = now_millis().saturating_sub(ttl_ms);
        let has_expired =
            |stored: &[u8]| Entry::decode(stored).is_some_and(|entry| entry.written_at <= oldest);
        self.delete(
            database,
            data_key(id, ENTRY, &[]),
            data_key(id, ENTRY + 1, &[]),
            has_expired,
        )
    }

    fn delete(
        &mut self,
        database: &Database,
        start: KeyBytes,
        end: KeyBytes,
        is_garbage: impl Fn(&[u8]) -> bool,
    ) -> Result<(), DiskError> {
        let mut start = Bound::Included(start);
        loop {
            let mut last = None;
            let mut garbage = Vec::new();
            for entry in database
                .keyspace
                .range((start, Bound::Excluded(end.clone())))
                .take(CHUNK)
            {
                let (key, value) = database.check(entry.into_inner())?;
                garbage.extend(is_garbage(&value).then(|| key.to_vec()));
                last = Some(key);
            }
            let Some(last) = last else { return Ok(()) };
            start = Bound::Excluded(KeyBytes::from_slice(&last));
            if garbage.is_empty() {
                continue;
            }
            let mut batch = database.batch();
            for key in garbage {
                // It may have been written again since.
                if database.read(&key, &is_garbage)? == Some(true) {
                    batch.set(&key, None);
                    self.deleted += 1;
                }
            }
            batch.commit()?;
        }
    }
}

/// Removes the labels that nobody has claimed for so long. Returns the others by their ids, and the highest id so far.
fn review_labels(
    database: &Database,
    keep: Duration,
) -> Result<(BTreeMap<u32, Label>, u32), DiskError> {
    let mut batch = database.batch();
    let mut kept = BTreeMap::new();
    for entry in database.keyspace.prefix([tag::LABEL]) {
        let key = database.check(entry.key())?;
        let name = String::from_utf8_lossy(&key[1..]);
        let claim = batch.ledger.claims.get(&*name).copied();
        let claim = claim.unwrap_or(Claim::Released(batch.ledger.opened_at));
        let is_unused = matches!(claim, Claim::Released(since) if since.elapsed() >= keep);
        let Some(mut label) = Label::read(database, &name)?.filter(|_| !is_unused) else {
            batch.ledger.claims.remove(&*name);
            batch.set(&key, None);
            continue;
        };
        // One that nothing is written to must not seem to have fallen behind.
        if matches!(claim, Claim::Held(_, true)) && label.ahead.is_none() {
            label.progress.level_at = now_millis();
            label.write(&name, &mut batch);
        }
        kept.insert(label.id, label);
    }
    let last_id = batch.ledger.last_id;
    batch.commit()?;
    Ok((kept, last_id))
}

/// The lowest id from there on that has any data.
fn next_id(database: &Database, from: u32) -> Result<Option<u32>, DiskError> {
    let first = database.keyspace.range(data_key(from, 0, &[])..).next();
    let key = database.check(first.map(|entry| entry.key()).transpose())?;
    Ok(key.and_then(|key| after_tag(&key)).map(u32::from_be_bytes))
}

#[cfg(test)]
mod tests {
    use super::super::Disk;
    use super::super::replica::{Content, Replica, Saving, Update};
    use super::*;
    use crate::kafka::{Offset, PartitionId};

    #[test]
    fn what_has_expired_or_was_replaced_is_deleted_and_nothing_else() {
        let disk = Disk::new(None, u64::MAX);
        let database = disk.database().unwrap();
        let claim = |name: &str, ttl| {
            let (replica, _) =
                Replica::claim(&database, name.into(), Content::Values(ttl), None, |_| {
                    false
                })
                .unwrap();
            let updates = [(b"old", 0), (b"new", now_millis())].map(|(key, written_at)| Update {
                key,
                value: Some(b"v"),
                written_at,
            });
            replica
                .apply(
                    updates.into_iter(),
                    PartitionId(0),
                    Offset(2),
                    Saving::AtOnce,
                )
                .unwrap();
            replica
        };
        let all = [
            claim("a", None),
            claim("a", None),
            claim("b", Some(KEEP_UNUSED)),
        ];
        Janitor::default().tidy(&database).unwrap();
        let has =
            |replica: &Replica| [b"old", b"new"].map(|key| replica.get(key).unwrap().is_some());
        assert_eq!(
            all.each_ref().map(has),
            [[false, false], [true, true], [false, true]]
        );
        let late = all[0].apply(
            std::iter::empty(),
            PartitionId(0),
            Offset(9),
            Saving::AtOnce,
        );
        assert!(matches!(late, Err(DiskError::Superseded)));
    }
}
