//! Redacts a value in the pass that checks it, where it has no whitespace and the paths are simple.

use std::ops::Range;

use wasmill_json::Found;

use crate::settings::{Action, Settings};

/// Most pieces between two edits are no longer than this.
const SHORT: usize = 64;

pub struct Redacted {
    pub text: Vec<u8>,
    pub fields: u64,
    /// A bit for each rule that has found something.
    pub matched: u64,
}

/// `None` leaves the value to the search, which also has the words for any fault.
pub fn redact(settings: &Settings, source: &str) -> Option<Redacted> {
    let source = source.trim_end_matches([' ', '\t', '\r', '\n']);
    let paths = settings.path_set.as_ref()?;
    let bytes = source.as_bytes();
    let mut text = Vec::with_capacity(bytes.len() + 2 * SHORT);
    let mut fields = 0;
    let mut matched = 0;
    let mut done = 0;
    paths.find_widely(
        source,
        #[inline(always)]
        |(rule, action): (usize, Action), Found { value, start }| {
            matched |= 1 << rule;
            let span = value.span();
            // A stronger edit may have had this value, or one that holds it.
            if span.start < done || !action.changes(value) {
                return Some(());
            }
            fields += 1;
            if action != Action::Drop {
                append(&mut text, bytes, done..span.start);
                text.extend_from_slice(settings.replacement(value, action).ok()?.as_bytes());
                done = span.end;
                return Some(());
            }
            // It takes the comma before it along. With no neighbour left there, it takes the one after.
            let has_comma_before = start > done && bytes[start - 1] == b',';
            let has_comma_after = !has_comma_before && *bytes.get(span.end)? == b',';
            append(
                &mut text,
                bytes,
                done..start - usize::from(has_comma_before),
            );
            done = span.end + usize::from(has_comma_after);
            Some(())
        },
    )?;
    text.extend_from_slice(&bytes[done..]);
    Some(Redacted {
        text,
        fields,
        matched,
    })
}

/// A copy of a fixed length is a few instructions, where any other is a call to the engine.
#[inline(always)]
fn append(text: &mut Vec<u8>, source: &[u8], piece: Range<usize>) {
    match source[piece.start..].first_chunk::<SHORT>() {
        Some(more) if piece.len() <= SHORT => {
            let length = text.len() + piece.len();
            text.extend_from_slice(more);
            text.truncate(length);
        }
        _ => text.extend_from_slice(&source[piece]),
    }
}
