//! Splices changes into a document. The rest is copied as it was written.

use std::cmp::Reverse;

use serde_json::Result;
use wasmill_json::{Json, Kind};

use crate::settings::{Action, Settings};

/// What to do with values of one document.
#[derive(Default)]
pub struct Edits<'a>(Vec<(Json<'a>, Action)>);

fn address(value: Json<'_>) -> usize {
    value.as_written().as_ptr().addr()
}

impl<'a> Edits<'a> {
    pub fn add(&mut self, values: Vec<Json<'a>>, action: Action) {
        let changes = |value: &Json<'_>| action == Action::Drop || value.kind() != Kind::Null;
        let values = values.into_iter().filter(changes);
        self.0.extend(values.map(|value| (value, action)));
    }

    /// The redacted document, and the number of fields that changed.
    pub fn apply(mut self, document: Json<'a>, settings: &Settings) -> Result<(String, u64)> {
        let source = document.as_written();
        let mut text = String::with_capacity(source.len() + 64);
        let mut copied = 0;
        let mut fields = 0;
        self.0
            .sort_unstable_by_key(|&(value, action)| (address(value), Reverse(action)));
        for (value, action) in self.0 {
            let start = address(value) - address(document);
            // A stronger action has had this value, or one around it.
            if start < copied {
                continue;
            }
            let before = &source[copied..start];
            copied = start + value.as_written().len();
            fields += 1;
            if action != Action::Drop {
                text.push_str(before);
                text.push_str(&replacement(value, action, settings)?);
                continue;
            }
            // A comma goes with it: the one before, or for the first the one after.
            let before = without_key(before);
            match before.strip_suffix(',') {
                Some(kept) => text.push_str(kept),
                None => {
                    text.push_str(before);
                    let after = source[copied..].trim_ascii_start().strip_prefix(',');
                    copied = after.map_or(copied, |after| source.len() - after.len());
                }
            }
        }
        text.push_str(&source[copied..]);
        Ok((text, fields))
    }
}

/// The text before a value, less the value's key if it has one, and less whitespace at the end.
fn without_key(before: &str) -> &str {
    let before = before.trim_ascii_end();
    let Some(keyed) = before.strip_suffix(':') else {
        return before;
    };
    // Within a key, every quote has a backslash before it.
    let bytes = keyed.trim_ascii_end().as_bytes();
    let is_opening = |&at: &usize| bytes[at] == b'"' && !bytes[..at].ends_with(b"\\");
    let opening = (0..bytes.len() - 1).rfind(is_opening);
    before[..opening.unwrap_or(0)].trim_ascii_end()
}

fn replacement(value: Json<'_>, action: Action, settings: &Settings) -> Result<String> {
    let json = value.as_written();
    match action {
        Action::Hash if value.kind() == Kind::String => {
            serde_json::to_string(&settings.hash(&serde_json::from_str::<String>(json)?))
        }
        Action::Hash => serde_json::to_string(&settings.hash(json)),
        Action::Mask | Action::Drop => serde_json::to_string(&settings.mask),
    }
}
