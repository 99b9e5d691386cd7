//! One record of a changelog, from the call that writes it until its replica has it.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::record::Entry;

/// A key with its hash, which is worked out once for all the maps that it is looked for in.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key<'a> {
    pub hash: u64,
    pub bytes: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let hash = HASHER.hash_one(bytes);
        Self { hash, bytes }
    }
}

pub struct Change {
    /// The index of its changelog.
    pub(super) changelog: usize,
    pub(super) hash: u64,
    /// The key, and then the value. Small ones need no allocation of their own.
    bytes: SmallVec<[u8; 32]>,
    key_length: usize,
    is_tombstone: bool,
    pub written_at: i64,
    /// How many timers it removes because they have fired.
    pub(super) fired: u64,
    pub(super) is_published: AtomicBool,
}

impl Change {
    pub(super) fn new(
        changelog: usize,
        key: Key<'_>,
        value: Option<&[u8]>,
        written_at: i64,
    ) -> Self {
        let mut bytes = SmallVec::with_capacity(key.bytes.len() + value.map_or(0, <[u8]>::len));
        bytes.extend_from_slice(key.bytes);
        bytes.extend_from_slice(value.unwrap_or_default());
        Self {
            changelog,
            hash: key.hash,
            bytes,
            key_length: key.bytes.len(),
            is_tombstone: value.is_none(),
            written_at,
            fired: 0,
            is_published: false.into(),
        }
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }

    pub(super) fn hashed_key(&self) -> Key<'_> {
        Key {
            hash: self.hash,
            bytes: self.key(),
        }
    }

    pub fn value(&self) -> Option<&[u8]> {
        (!self.is_tombstone).then(|| &self.bytes[self.key_length..])
    }

    /// The bytes of key and value.
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The same once more, as a record of its own.
    pub(super) fn repeated(&self) -> Arc<Self> {
        let (key, value) = (self.hashed_key(), self.value());
        Arc::new(Self::new(self.changelog, key, value, self.written_at))
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        Some(Entry {
            bytes: self.value()?.into(),
            written_at: self.written_at,
        })
    }
}
