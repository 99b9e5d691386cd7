//! Makes the edits. The objects and lists that hold one lose their whitespace, and the rest is copied as it was written.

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
        let values = values.into_iter().filter(|&value| action.changes(value));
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
        writer.value(root, 0)?;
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
                Some(action) => self.text.insert(&self.settings.replacement(child, action)?),
                None => self.value(child, depth)?,
            }
        }
        self.text.keep(span.end - 1..span.end);
        Ok(())
    }
}
