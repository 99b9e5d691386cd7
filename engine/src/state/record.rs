//! The keys of a store's changelog. They are a stored format, which `docs/reference/state.md` describes.

pub const MAX_KEY_BYTES: usize = 16 << 10;
pub const MAX_NAME_BYTES: usize = 1 << 10;

/// What the keys of all of this message key's values start with.
pub fn key_prefix(key: &[u8]) -> Vec<u8> {
    value_key(key, "")
}

/// `key` is at most [`MAX_KEY_BYTES`] long.
pub fn value_key(key: &[u8], name: &str) -> Vec<u8> {
    [&(key.len() as u16).to_be_bytes(), key, name.as_bytes()].concat()
}

/// The name in a record's key, if that has this [prefix](key_prefix).
pub fn split_name(record_key: &[u8], prefix: &[u8]) -> Option<String> {
    let name = record_key.strip_prefix(prefix)?;
    Some(String::from_utf8_lossy(name).into_owned())
}

#[test]
fn a_key_is_never_taken_for_the_start_of_a_longer_one() {
    assert_eq!(value_key(b"ab", "c"), b"\0\x02abc");
    assert_eq!(split_name(&value_key(b"a", "bc"), &key_prefix(b"ab")), None);
    assert_eq!(split_name(b"\0\x02abc", &key_prefix(b"ab")).unwrap(), "c");
}
