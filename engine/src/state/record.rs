//! Keys and values as they are stored. `docs/reference/state.md` describes the format of a changelog's.

use smallvec::SmallVec;

pub const MAX_KEY_BYTES: usize = 16 << 10;
pub const MAX_NAME_BYTES: usize = 1 << 10;

/// Several are put together for each message, and most are short.
pub type KeyBytes = SmallVec<[u8; 64]>;

pub(super) fn join<const N: usize>(parts: [&[u8]; N]) -> KeyBytes {
    let mut bytes = KeyBytes::new();
    for part in parts {
        bytes.extend_from_slice(part);
    }
    bytes
}

/// What the keys of all of this message key's values start with.
pub fn key_prefix(key: &[u8]) -> Vec<u8> {
    value_key(key, "").into_vec()
}

/// `key` is at most [`MAX_KEY_BYTES`] long.
pub fn value_key(key: &[u8], name: &str) -> KeyBytes {
    join([&(key.len() as u16).to_be_bytes(), key, name.as_bytes()])
}

/// The name in a record's key, if that has this [prefix](key_prefix).
pub fn split_name(record_key: &[u8], prefix: &[u8]) -> Option<String> {
    let name = record_key.strip_prefix(prefix)?;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// A value as it is read.
pub(super) struct Entry {
    pub bytes: Vec<u8>,
    pub written_at: i64,
}

impl Entry {
    /// From its form on the disk.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        let (time, bytes) = stored.split_first_chunk()?;
        Some(Self {
            bytes: bytes.into(),
            written_at: i64::from_be_bytes(*time),
        })
    }
}

#[test]
fn a_key_is_never_taken_for_the_start_of_a_longer_one() {
    assert_eq!(*value_key(b"ab", "c"), *b"\0\x02abc");
    assert_eq!(split_name(&value_key(b"a", "bc"), &key_prefix(b"ab")), None);
    assert_eq!(split_name(b"\0\x02abc", &key_prefix(b"ab")).unwrap(), "c");
}
