//! The changes of one changelog that lanes have accepted, and that its replica does not have yet.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::change::{Change, Key};

#[derive(Default)]
pub(super) struct Pending(HashTable<OfKey>);

struct OfKey {
    hash: u64,
    latest: Arc<Change>,
    /// The oldest first.
    earlier: VecDeque<Arc<Change>>,
}

impl OfKey {
    fn has(&self, key: Key<'_>) -> bool {
        self.hash == key.hash && self.latest.key() == key.bytes
    }
}

impl Pending {
    pub fn latest(&self, key: Key<'_>) -> Option<&Arc<Change>> {
        Some(&self.0.find(key.hash, |own| own.has(key))?.latest)
    }

    pub fn push(&mut self, change: &Arc<Change>) {
        let key = change.hashed_key();
        match self.0.entry(key.hash, |own| own.has(key), |own| own.hash) {
            Entry::Occupied(own) => {
                let own = own.into_mut();
                let replaced = std::mem::replace(&mut own.latest, change.clone());
                own.earlier.push_back(replaced);
            }
            Entry::Vacant(room) => {
                room.insert(OfKey {
                    hash: key.hash,
                    latest: change.clone(),
                    earlier: VecDeque::new(),
                });
            }
        }
    }

    pub fn remove(&mut self, change: &Arc<Change>) {
        let key = change.hashed_key();
        let Ok(mut found) = self.0.find_entry(key.hash, |own| own.has(key)) else {
            return;
        };
        let OfKey {
            latest, earlier, ..
        } = found.get_mut();
        if !Arc::ptr_eq(latest, change) {
            if let Some(index) = earlier.iter().position(|other| Arc::ptr_eq(other, change)) {
                earlier.remove(index);
            }
        } else if let Some(before) = earlier.pop_back() {
            *latest = before;
        } else {
            found.remove();
        }
    }
}

#[test]
fn a_key_reads_as_its_last_change_that_is_left_in_whatever_order_they_go() {
    let key = Key::new(b"k");
    let changes = [0, 1, 2].map(|time| Arc::new(Change::new(0, key, None, time)));
    for (order, expected) in [
        ([0, 1, 2], [Some(2), Some(2), None]),
        ([2, 1, 0], [Some(1), Some(0), None]),
        ([1, 2, 0], [Some(2), Some(0), None]),
    ] {
        let mut pending = Pending::default();
        changes.iter().for_each(|change| pending.push(change));
        let seen = order.map(|index| {
            pending.remove(&changes[index]);
            pending.latest(key).map(|change| change.written_at)
        });
        assert_eq!(seen, expected);
    }
}
