//! Redacts a value in the pass that checks it, where it has no whitespace and the paths are simple.

use wasmill_json::Found;

use crate::settings::{Action, Settings};

pub struct Redacted {
    pub text: String,
    pub fields: u64,
    /// A bit for each rule that has found something.
    pub matched: u64,
}

/// `None` leaves the value to the search, which also has the words for any fault.
pub fn redact(settings: &Settings, source: &str) -> Option<Redacted> {
    let source = source.trim_end_matches([' ', '\t', '\r', '\n']);
    let paths = settings.path_set.as_ref()?;
    let mut text = String::with_capacity(source.len() + 64);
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
                text.push_str(&source[done..span.start]);
                text.push_str(&settings.replacement(value, action).ok()?);
                done = span.end;
                return Some(());
            }
            // It takes the comma before it along. With no neighbour left there, it takes the one after.
            let bytes = source.as_bytes();
            let has_comma_before = start > done && bytes[start - 1] == b',';
            let has_comma_after = !has_comma_before && *bytes.get(span.end)? == b',';
            text.push_str(&source[done..start - usize::from(has_comma_before)]);
            done = span.end + usize::from(has_comma_after);
            Some(())
        },
    )?;
    text.push_str(&source[done..]);
    Some(Redacted {
        text,
        fields,
        matched,
    })
}
