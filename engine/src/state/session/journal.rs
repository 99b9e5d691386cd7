//! What the calls of one run have written, in order, so that the last ones can be taken back.

use std::sync::Arc;

use hashbrown::HashTable;

use crate::state::change::{Change, Key};

struct Line {
    change: Arc<Change>,
    /// The line that it has replaced.
    replaces: Option<usize>,
}

#[derive(Default)]
pub struct Journal {
    lines: Vec<Line>,
    /// The last line of each key of each changelog.
    latest: HashTable<usize>,
}

impl Line {
    fn is_of(&self, changelog: usize, key: Key<'_>) -> bool {
        self.change.changelog == changelog && self.change.hashed_key() == key
    }
}

impl Journal {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn get(&self, changelog: usize, key: Key<'_>) -> Option<&Arc<Change>> {
        let Self { lines, latest } = self;
        let &line = latest.find(key.hash, |&line| lines[line].is_of(changelog, key))?;
        Some(&lines[line].change)
    }

    pub fn push(&mut self, change: Change) {
        let Self { lines, latest } = self;
        let key = change.hashed_key();
        let replaces =
            match latest.find_mut(key.hash, |&line| lines[line].is_of(change.changelog, key)) {
                Some(line) => Some(std::mem::replace(line, lines.len())),
                None => {
                    latest.insert_unique(key.hash, lines.len(), |&line| lines[line].change.hash);
                    None
                }
            };
        let change = Arc::new(change);
        lines.push(Line { change, replaces });
    }

    pub fn truncate(&mut self, length: usize) {
        while self.lines.len() > length
            && let Some(Line { change, replaces }) = self.lines.pop()
            && let Ok(mut latest) = self
                .latest
                .find_entry(change.hash, |&line| line == self.lines.len())
        {
            match replaces {
                Some(line) => *latest.get_mut() = line,
                None => _ = latest.remove(),
            }
        }
    }

    /// Those of these lines that no later one among them replaces.
    pub fn net(&self, lines: std::ops::Range<usize>) -> impl Iterator<Item = &Arc<Change>> {
        let own = &self.lines[lines.clone()];
        let mut replaced = Vec::from_iter(own.iter().flat_map(|line| line.replaces));
        replaced.sort_unstable();
        let is_last = move |(_, number): &(&Line, usize)| replaced.binary_search(number).is_err();
        own.iter()
            .zip(lines)
            .filter(is_last)
            .map(|(line, _)| &line.change)
    }
}
