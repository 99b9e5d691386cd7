//! Checks a JSON object and cuts some of its members out, 64 bytes at a time.
//!
//! The scanner cannot start on a token before it has found the end of the last. Here the grammar is a
//! few equations between bit masks, and only brackets are taken one by one. That pays with a CPU's own
//! vectors, and hardly in WebAssembly.

mod block;
mod grammar;
mod nesting;

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use crate::scan;
use block::{BLOCK, Block, places};
use grammar::{Grammar, Strings, Tokens};
use nesting::Nesting;

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// Appends to `buffer` an object with at least those members of `json` that have one of the `names`, as they
/// were written. Returns its place.
///
/// Appends nothing if that would be more than `max_bytes`, or unless `json` is a valid object that is nested
/// less than 63 deep.
pub fn excerpt(
    json: &[u8],
    names: &[String],
    max_bytes: usize,
    buffer: &mut Vec<u8>,
) -> Option<Range<usize>> {
    let text = simdutf8::basic::from_utf8(json)
        .ok()?
        .trim_matches(WHITESPACE);
    if !text.starts_with('{') {
        return None;
    }
    let start = buffer.len();
    buffer.push(b'{');
    let take = |member: &[u8]| {
        if may_be_named(member, names) {
            buffer.extend((buffer.len() > start + 1).then_some(b','));
            if buffer.len() - start + member.len() >= max_bytes {
                return None;
            }
            buffer.extend_from_slice(member);
        }
        Some(())
    };
    if dispatch!(Level::new(), simd => members(simd, text, take)).is_none() {
        buffer.truncate(start);
        return None;
    }
    buffer.push(b'}');
    Some(start..buffer.len())
}

/// A key with an escape may be any.
#[inline(always)]
fn may_be_named(member: &[u8], names: &[String]) -> bool {
    let Some(rest) = member.trim_ascii_start().strip_prefix(b"\"") else {
        return false;
    };
    let end = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'));
    let (key, after) = rest.split_at(end.unwrap_or(0));
    after.starts_with(b"\\") || names.iter().any(|name| name.as_bytes() == key)
}

/// Visits what lies between the commas of the outermost object, until a fault or a visit gives `None`.
#[inline(always)]
fn members<S: Simd>(simd: S, text: &str, mut visit: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
    let bytes = text.as_bytes();
    let (whole, rest) = bytes.as_chunks();
    let mut padded = [b' '; BLOCK];
    padded[..rest.len()].copy_from_slice(rest);

    let mut strings = Strings::default();
    let mut nesting = Nesting::new();
    let mut grammar = Grammar::new();
    let mut member_start = 1;
    for start in (0..bytes.len()).step_by(BLOCK) {
        let own = whole.get(start / BLOCK).unwrap_or(&padded);
        let block = Block::new(simd, own);
        if strings.covers(block) {
            continue;
        }
        let (quotes, in_strings) = strings.find(block, &bytes[start..])?;
        let tokens = Tokens::find(block, quotes, in_strings);
        let containers = nesting.follow(own, tokens.brackets, bytes.len() - start)?;
        let scalar_starts = grammar.check(&tokens, &containers)?;
        for place in places(grammar::doubtful_scalars(block, &tokens, scalar_starts)) {
            let after = bytes.get(scan::end_of_scalar(text, start + place)?)?;
            // A control character is refused with its block.
            if !matches!(after, b',' | b']' | b'}' | ..=b' ') {
                return None;
            }
        }
        for place in places(tokens.commas & containers.outermost) {
            visit(&bytes[member_start..start + place])?;
            member_start = start + place + 1;
        }
    }
    nesting
        .has_ended()
        .then(|| visit(&bytes[member_start..bytes.len() - 1]))?
}
