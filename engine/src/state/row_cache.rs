//! The small rows that were written last. Reading one takes a hash lookup, and one that is written
//! again and again need reach the disk only now and then.
//!
//! Rows lie end to end, and take about 10 bytes besides their own. A general cache takes ten times
//! that, which is more than a counter and its key. Only writes fill it, so it is never out of date.

use std::ops::Range;

use fjall::Slice;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::change::Key;

pub(super) const ROW_BYTES: usize = 40 << 20;
/// A checkpoint saves one segment at a time, and commits wait meanwhile.
pub(super) const SEGMENTS: usize = 64;
/// A byte each: whether the row is dirty, and the lengths of its key and its value.
const ROW_HEAD: usize = 3;

pub(super) struct Row {
    pub key: Slice,
    /// `None` deletes.
    pub value: Option<Slice>,
    /// It may be *dirty* for a while: in the cache, and not on the disk.
    pub may_wait: bool,
}

pub(super) struct RowCache {
    segments: [Mutex<Segment>; SEGMENTS],
    generation_bytes: usize,
}

/// New rows go to the young generation. When that is full, the old one is dropped, once none of it is dirty.
#[derive(Default)]
struct Segment {
    young: Generation,
    old: Generation,
    is_full: bool,
}

#[derive(Default)]
struct Generation {
    rows: Vec<u8>,
    /// Where each row starts that still counts.
    index: HashTable<u32>,
    dirty: usize,
}

/// The tables use a hash's highest bits and its lowest.
fn segment_of(hash: u64) -> usize {
    (hash >> 32) as usize % SEGMENTS
}

/// The key of the row that starts there, and the place of its value.
fn row_at(rows: &[u8], start: usize) -> (&[u8], Range<usize>) {
    let key_start = start + ROW_HEAD;
    let value_start = key_start + usize::from(rows[start + 1]);
    let value_end = value_start + usize::from(rows[start + 2]);
    (&rows[key_start..value_start], value_start..value_end)
}

impl RowCache {
    pub fn new(row_bytes: usize) -> Self {
        Self {
            segments: std::array::from_fn(|_| Mutex::default()),
            generation_bytes: row_bytes / SEGMENTS / 2,
        }
    }

    pub fn read<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let key = Key::new(key);
        let Segment { young, old, .. } = &*self.segments[segment_of(key.hash)].lock();
        old.get(key).or_else(|| young.get(key)).map(read)
    }

    /// Leaves the rows that have to go to the disk now, in their order.
    pub fn write(&self, rows: &mut Vec<Row>) {
        let hashes = rows.iter().map(|row| Key::new(&row.key).hash);
        let mut order = Vec::from_iter(hashes.zip(0..));
        order.sort_by_key(|&(hash, _)| segment_of(hash));
        for some in order.chunk_by(|a, b| segment_of(a.0) == segment_of(b.0)) {
            let mut segment = self.segments[segment_of(some[0].0)].lock();
            for &(hash, index) in some {
                let row: &mut Row = &mut rows[index];
                let key = Key {
                    hash,
                    bytes: &row.key,
                };
                row.may_wait = segment.set(
                    key,
                    row.value.as_deref(),
                    row.may_wait,
                    self.generation_bytes,
                );
            }
        }
        rows.retain(|row| !row.may_wait);
    }

    /// Those of one segment. They have to be on the disk before the next write.
    pub fn take_dirty(&self, segment: usize) -> Vec<Row> {
        let Segment { young, old, .. } = &mut *self.segments[segment].lock();
        let mut dirty = Vec::with_capacity(young.dirty + old.dirty);
        young.take_dirty(&mut dirty);
        old.take_dirty(&mut dirty);
        dirty
    }
}

impl Segment {
    /// Returns whether the row is dirty now.
    fn set(
        &mut self,
        key: Key<'_>,
        value: Option<&[u8]>,
        may_wait: bool,
        generation_bytes: usize,
    ) -> bool {
        // Rows that are always in use would otherwise keep the old generation dirty for ever.
        let old_may_wait = may_wait && !self.is_full;
        if self.old.overwrite_or_remove(key, value, old_may_wait) {
            return old_may_wait;
        } else if self.young.overwrite_or_remove(key, value, may_wait) {
            return may_wait;
        }
        let is_small = |value: &&[u8]| key.bytes.len().max(value.len()) <= u8::MAX.into();
        let Some(value) = value.filter(is_small) else {
            return false;
        };
        if self.young.rows.len() + ROW_HEAD + key.bytes.len() + value.len() > generation_bytes {
            self.is_full = self.old.dirty > 0;
            if self.is_full {
                return false;
            }
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.rows.clear();
            self.young.index.clear();
        }
        self.young
            .rows
            .reserve_exact(generation_bytes - self.young.rows.len());
        self.young.add(key, value, may_wait);
        may_wait
    }
}

impl Generation {
    fn get(&self, key: Key<'_>) -> Option<&[u8]> {
        let row = |&start: &u32| row_at(&self.rows, start as usize);
        let start = self
            .index
            .find(key.hash, |start| row(start).0 == key.bytes)?;
        Some(&self.rows[row(start).1])
    }

    fn add(&mut self, key: Key<'_>, value: &[u8], is_dirty: bool) {
        let Self { rows, index, dirty } = self;
        let start = rows.len() as u32;
        rows.extend([is_dirty.into(), key.bytes.len() as u8, value.len() as u8]);
        rows.extend_from_slice(key.bytes);
        rows.extend_from_slice(value);
        index.insert_unique(key.hash, start, |&start| {
            Key::new(row_at(rows, start as usize).0).hash
        });
        *dirty += usize::from(is_dirty);
    }

    /// Returns whether the value has taken the place of one of the same length.
    fn overwrite_or_remove(&mut self, key: Key<'_>, value: Option<&[u8]>, is_dirty: bool) -> bool {
        let Self { rows, index, dirty } = self;
        let has_key = |&start: &u32| row_at(rows, start as usize).0 == key.bytes;
        let Ok(found) = index.find_entry(key.hash, has_key) else {
            return false;
        };
        let start = *found.get() as usize;
        let (_, place) = row_at(rows, start);
        let fitting = value.filter(|value| value.len() == place.len());
        match fitting {
            Some(value) => rows[place].copy_from_slice(value),
            None => _ = found.remove(),
        }
        *dirty -= usize::from(rows[start]);
        rows[start] = (is_dirty && fitting.is_some()).into();
        *dirty += usize::from(rows[start]);
        fitting.is_some()
    }

    fn take_dirty(&mut self, taken: &mut Vec<Row>) {
        let mut start = 0;
        while self.dirty > 0 {
            let is_dirty = std::mem::take(&mut self.rows[start]) > 0;
            let (key, value) = row_at(&self.rows, start);
            start = value.end;
            if is_dirty {
                self.dirty -= 1;
                taken.push(Row {
                    key: key.into(),
                    value: Some(self.rows[value].into()),
                    may_wait: false,
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_write_is_in_the_cache_or_on_the_disk_and_on_the_disk_once_it_is_saved() {
        const BYTES: usize = 128 << 10;
        let cache = RowCache::new(BYTES);
        let mut random = fastrand::Rng::with_seed(1);
        let mut written = BTreeMap::new();
        let mut disk = BTreeMap::new();
        let mut spared = 0;
        let contents = |row: &Row| (row.key.clone(), row.value.clone());
        for round in 1..=2000 {
            let mut rows = Vec::from_iter((0..20).map(|_| {
                let key = random.u16(..4000).to_string();
                let length = *random
                    .choice(&[None, Some(0), Some(8), Some(8), Some(255), Some(256)])
                    .unwrap();
                Row {
                    key: key.repeat(if key.ends_with("00") { 100 } else { 1 }).into(),
                    value: length.map(|length| vec![random.u8(..); length].into()),
                    may_wait: random.u8(..4) > 0,
                }
            }));
            written.extend(rows.iter().map(contents));
            cache.write(&mut rows);
            spared += 20 - rows.len();
            disk.extend(rows.iter().map(contents));
            if round % 50 == 0 {
                for (key, value) in &written {
                    let cached = cache.read(key, |value| Slice::from(value));
                    assert_eq!(&cached.or_else(|| disk[key].clone()), value);
                }
            }
            if round % 100 == 0 {
                let dirty =
                    Vec::from_iter((0..SEGMENTS).flat_map(|segment| cache.take_dirty(segment)));
                disk.extend(dirty.iter().map(contents));
                assert_eq!(disk, written);
            }
        }
        assert!(spared > 2000, "{spared}");
        let capacity = |segment: &Mutex<Segment>| {
            let Segment { young, old, .. } = &*segment.lock();
            young.rows.capacity() + old.rows.capacity()
        };
        assert_eq!(cache.segments.iter().map(capacity).sum::<usize>(), BYTES);
    }
}
