//! What the calls of one run have written, in order, so that the last ones can be taken back.

use std::sync::Arc;

use foldhash::HashMap;

use crate::state::Change;

struct Line {
    change: Arc<Change>,
    /// The line that it has replaced.
    replaces: Option<usize>,
}

pub struct Journal {
    lines: Vec<Line>,
    /// For each changelog, the last line of each key.
    latest: Vec<HashMap<Arc<[u8]>, usize>>,
}

impl Journal {
    pub fn new(changelogs: usize) -> Self {
        Self {
            lines: Vec::new(),
            latest: vec![HashMap::default(); changelogs],
        }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn get(&self, changelog: usize, key: &[u8]) -> Option<&Arc<Change>> {
        Some(&self.lines[*self.latest[changelog].get(key)?].change)
    }

    pub fn push(&mut self, change: Change) {
        let replaces = self.latest[change.changelog].insert(change.key.clone(), self.lines.len());
        let change = Arc::new(change);
        self.lines.push(Line { change, replaces });
    }

    pub fn truncate(&mut self, length: usize) {
        for Line { change, replaces } in self.lines.drain(length.min(self.lines.len())..).rev() {
            let latest = &mut self.latest[change.changelog];
            match replaces {
                Some(line) => latest.insert(change.key.clone(), line),
                None => latest.remove(&change.key),
            };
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
