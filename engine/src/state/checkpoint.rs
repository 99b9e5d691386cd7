//! Saves the rows that have waited in memory, and notes in their labels how far the disk has got.

use super::DiskError;
use super::database::Database;
use super::label::Label;

/// It blocks for up to a second. Commits go on meanwhile.
pub(super) fn take(database: &Database) -> Result<(), DiskError> {
    let _one_at_a_time = database.checkpointing.lock();
    let mut before = Vec::new();
    for (name, &serial) in &database.ledger().unsaved {
        let label = Label::read(database, name)?;
        before.extend(label.map(|label| (name.clone(), serial, label.furthest())));
    }
    if before.is_empty() {
        return Ok(());
    }
    database.save_rows()?;
    let mut batch = database.batch();
    for (name, serial, saved) in before {
        // Otherwise it has been claimed since, and its records are being read again.
        let Some(&latest) = batch.ledger.unsaved.get(&name) else {
            continue;
        };
        if latest == serial {
            batch.ledger.unsaved.remove(&name);
        }
        if let Some(mut label) = Label::read(database, &name)?.filter(|label| label.id == saved.id)
        {
            label.note_saved(saved.progress);
            label.write(&name, &mut batch);
        }
    }
    batch.commit()
}

/// Spares the next holder of this replica from reading again what an earlier one has left in memory.
pub(super) fn take_before_claim(database: &Database, name: &str) -> Result<(), DiskError> {
    let is_unsaved = database.ledger().unsaved.contains_key(name);
    if is_unsaved { take(database) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::super::replica::{Content, Replica, Saving, Update};
    use super::*;
    use crate::kafka::{Offset, PartitionId};

    const PARTITION: PartitionId = PartitionId(0);

    /// With the offset to read on from. A copy is usable if it is not past the end of the log.
    fn open(path: &Path, log_end: i64) -> (Replica, Option<i64>) {
        let database: Arc<Database> = Database::open(path, u64::MAX).unwrap();
        let position = |label: &Label| {
            label
                .progress
                .positions
                .get(&PARTITION)
                .map(|offset| offset.0)
        };
        let is_usable = |label: &Label| position(label) <= Some(log_end);
        let (replica, label) = Replica::claim(
            &database,
            "a".into(),
            Content::Values(None),
            None,
            is_usable,
        )
        .unwrap();
        (replica, position(&label))
    }

    fn put(replica: &Replica, offset: i64, key: &[u8], saving: Saving) {
        let update = Update {
            key,
            value: Some(b"v"),
            written_at: offset,
        };
        replica
            .apply([update].into_iter(), PARTITION, Offset(offset + 1), saving)
            .unwrap();
    }

    fn offsets(replica: &Replica) -> [Option<i64>; 2] {
        [b"a", b"b"].map(|key| replica.get(key).unwrap().map(|entry| entry.written_at))
    }

    #[test]
    fn after_a_crash_it_reads_on_from_the_first_row_that_may_be_lost() {
        let folder = tempfile::tempdir().unwrap();
        let (replica, _) = open(folder.path(), 0);
        put(&replica, 0, b"a", Saving::AtCheckpoint);
        take(&replica.database).unwrap();
        put(&replica, 1, b"b", Saving::AtOnce);
        put(&replica, 2, b"a", Saving::AtCheckpoint);
        put(&replica, 3, b"b", Saving::AtOnce);
        assert_eq!(offsets(&replica), [Some(2), Some(3)]);
        drop(replica);

        let (replica, position) = open(folder.path(), 4);
        assert_eq!((position, offsets(&replica)), (Some(2), [Some(0), Some(3)]));
        put(&replica, 2, b"a", Saving::AtOnce);
        put(&replica, 3, b"b", Saving::AtOnce);
        put(&replica, 4, b"b", Saving::AtCheckpoint);
        take(&replica.database).unwrap();
        drop(replica);

        let (replica, position) = open(folder.path(), 5);
        assert_eq!((position, offsets(&replica)), (Some(5), [Some(2), Some(4)]));
    }

    #[test]
    fn a_copy_that_has_records_which_the_log_has_lost_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let (replica, _) = open(folder.path(), 0);
        put(&replica, 0, b"a", Saving::AtCheckpoint);
        put(&replica, 1, b"b", Saving::AtOnce);
        drop(replica);
        // A start in between, that ends before it has read anything, must not hide that.
        drop(open(folder.path(), 2));
        let (replica, position) = open(folder.path(), 1);
        assert_eq!((position, offsets(&replica)), (None, [None, None]));
    }

    #[test]
    fn a_checkpoint_outlives_a_process_that_is_killed() {
        let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (replica, _) = open(folder.path(), 0);
        put(&replica, 0, b"a", Saving::AtCheckpoint);
        take(&replica.database).unwrap();
        let mut copying = std::process::Command::new("cp");
        assert!(
            copying
                .arg("-R")
                .arg(folder.path().join("."))
                .arg(copy.path())
                .status()
                .unwrap()
                .success()
        );
        let (survivor, position) = open(copy.path(), 1);
        assert_eq!((position, offsets(&survivor)), (Some(1), [Some(0), None]));
    }

    #[test]
    fn a_label_that_ends_before_its_last_field_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path(), u64::MAX).unwrap();
        let mut batch = database.batch();
        batch.set(b"\x01a", Some(&[7, 0, 1, 0, 18, 0, 0]));
        batch.commit().unwrap();
        drop(database);
        let (replica, position) = open(folder.path(), 9);
        assert_eq!((replica.id, position), (7, Some(9)));
    }
}
