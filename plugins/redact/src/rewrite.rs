//! Makes the edits. The objects and lists that hold one lose their whitespace, and the rest is copied as it was written.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::de::Error as _;
use serde_json::{Error, Result};
use wasmill_json::{Child, Document, Json, Kind, TooDeep};

use crate::settings::{Action, Settings};
use crate::splicer::Splicer;

/// What to do with values of one document.
#[derive(Default)]
pub struct Edits<'a>(Vec<(Json<'a>, Action)>);

impl<'a> Edits<'a> {
    pub fn add(&mut self, values: Vec<Json<'a>>, action: Action) {
        self.0.reserve(values.len());
        let changes = |value: &Json<'_>| action == Action::Drop || value.kind() != Kind::Null;
        let values = values.into_iter().filter(changes);
        self.0.extend(values.map(|value| (value, action)));
    }

    /// The redacted document, and the number of fields that changed.
    pub fn apply(mut self, document: &Document<'_>, settings: &Settings) -> Result<(String, u64)> {
        self.0
            .sort_unstable_by_key(|&(value, action)| (value.span().start, Reverse(action)));
        let root = document.root();
        let mut writer = Writer {
            edits: &self.0,
            settings,
            text: Splicer::new(root.source()),
            fields: 0,
        };
        if document.is_compact() {
            writer.splice(root.source().as_bytes())?;
        } else {
            writer.value(root, 0)?;
        }
        Ok((writer.text.finish(), writer.fields))
    }
}

struct Writer<'a> {
    /// Those that lie ahead, in the document's order. Of those for one value, the strongest is first.
    edits: &'a [(Json<'a>, Action)],
    settings: &'a Settings,
    text: Splicer<'a>,
    fields: u64,
}

impl<'a> Writer<'a> {
    /// With no whitespace to take out, only the edits themselves need a visit.
    fn splice(&mut self, source: &[u8]) -> Result<()> {
        let mut done = 0;
        for &(value, action) in self.edits {
            let span = value.span();
            // A stronger edit has had this value, or one that holds it.
            if span.start < done {
                continue;
            }
            self.fields += 1;
            if action != Action::Drop {
                self.text.keep(done..span.start);
                self.replace(value, action)?;
                done = span.end;
                continue;
            }
            // It takes the comma before it along. With no neighbour left there, it takes the one after.
            let start = start_with_key(source, span.start);
            let has_comma_before = start > done && source[start - 1] == b',';
            let has_comma_after = !has_comma_before && source[span.end] == b',';
            self.text.keep(done..start - usize::from(has_comma_before));
            done = span.end + usize::from(has_comma_after);
        }
        self.text.keep(done..source.len());
        Ok(())
    }

    /// The next edit, if it is of `value` or of something in it.
    fn edit_within(&self, value: Json<'_>) -> Option<(usize, Action)> {
        let &(edited, action) = self.edits.first()?;
        let start = edited.span().start;
        (start < value.span().end).then_some((start, action))
    }

    /// The action on `value` itself. It overrides all others on it, and on what it holds.
    #[inline(always)]
    fn take_action(&mut self, value: Json<'_>) -> Option<Action> {
        let edit = self.edit_within(value);
        let (_, action) = edit.filter(|&(at, _)| at == value.span().start)?;
        while self.edit_within(value).is_some() {
            self.edits = &self.edits[1..];
        }
        self.fields += 1;
        Some(action)
    }

    #[inline(always)]
    fn value(&mut self, value: Json<'a>, depth: usize) -> Result<()> {
        if self.edit_within(value).is_some() {
            return self.rebuild(value, depth);
        }
        self.text.keep(value.span());
        Ok(())
    }

    fn rebuild(&mut self, container: Json<'a>, depth: usize) -> Result<()> {
        let depth = TooDeep::descend(depth).map_err(Error::custom)?;
        let is_object = container.kind() == Kind::Object;
        let span = container.span();
        self.text.keep(span.start..span.start + 1);
        let mut is_first = true;
        for Child { key, value: child } in container.children() {
            let action = self.take_action(child);
            if action == Some(Action::Drop) {
                continue;
            }
            if !std::mem::take(&mut is_first) {
                self.text.punctuate(b',');
            }
            if is_object {
                self.text.keep(key);
                self.text.punctuate(b':');
            }
            match action {
                Some(action) => self.replace(child, action)?,
                None => self.value(child, depth)?,
            }
        }
        self.text.keep(span.end - 1..span.end);
        Ok(())
    }

    #[inline(never)]
    fn replace(&mut self, value: Json<'_>, action: Action) -> Result<()> {
        if action != Action::Hash {
            self.text.insert(&self.settings.mask);
            return Ok(());
        }
        let json = value.as_written();
        let hash = match value.string() {
            Some(Cow::Borrowed(plain)) => self.settings.hash(plain),
            Some(Cow::Owned(_)) => self
                .settings
                .hash(serde_json::from_str::<String>(json)?.as_bytes()),
            None => self.settings.hash(json.as_bytes()),
        };
        self.text.insert(&hash);
        Ok(())
    }
}

/// Where the member or item begins whose value does at `start`, in a text without whitespace.
#[inline(always)]
fn start_with_key(source: &[u8], start: usize) -> usize {
    let Some(up_to_key) = source[..start].strip_suffix(b"\":") else {
        return start;
    };
    // A quote within the key has a backslash before it.
    let is_opening = |pair: &[u8]| pair[1] == b'"' && pair[0] != b'\\';
    up_to_key
        .windows(2)
        .rposition(is_opening)
        .map_or(start, |before| before + 1)
}
