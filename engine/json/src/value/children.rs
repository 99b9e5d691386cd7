//! What an array or an object holds, in the order of the text.

use std::ops::Range;

use super::Json;
use crate::scan::{self, Entry};

/// A member or an item.
pub struct Child<'a> {
    /// Its place in the source, with the quotes. An item's is empty.
    pub key: Range<usize>,
    pub value: Json<'a>,
}

pub struct Children<'a> {
    source: &'a str,
    /// Those that are left, if the document has noted them.
    entries: &'a [Entry],
    /// Otherwise, where to look for the next.
    unread: Option<usize>,
    is_object: bool,
}

impl<'a> Children<'a> {
    pub(crate) fn of(container: Json<'a>, is_object: bool) -> Self {
        Self {
            source: container.source,
            entries: container.entries,
            unread: container.entries.is_empty().then_some(container.start + 1),
            is_object,
        }
    }

    pub(crate) fn none() -> Self {
        Self {
            source: "",
            entries: &[],
            unread: None,
            is_object: false,
        }
    }

    #[inline(always)]
    fn child(&self, entry: &Entry, entries: &'a [Entry]) -> Child<'a> {
        let value = Json {
            source: self.source,
            start: entry.value.start,
            end: entry.value.end,
            entries,
        };
        Child {
            key: entry.key.clone(),
            value,
        }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Child<'a>;

    // Under fuel, a call costs more than this does.
    #[inline(always)]
    fn next(&mut self) -> Option<Child<'a>> {
        if let Some((entry, rest)) = self.entries.split_first() {
            let (nested, after) = rest.split_at(entry.nested);
            self.entries = after;
            return Some(self.child(entry, nested));
        }
        let (entry, after) = scan::child(self.source, self.unread.take()?, self.is_object)?;
        self.unread = after;
        Some(self.child(&entry, &[]))
    }
}
