//! Builds a text that is mostly pieces of another, with one copy for each stretch of neighbours.

use std::ops::Range;

pub struct Splicer<'a> {
    source: &'a str,
    text: String,
    /// What is still to be copied from the source.
    stretch: Range<usize>,
}

impl<'a> Splicer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self {
            source,
            text: String::with_capacity(source.len() + 64),
            stretch: 0..0,
        }
    }

    #[inline(always)]
    pub fn keep(&mut self, piece: Range<usize>) {
        if piece.start != self.stretch.end {
            self.flush();
            self.stretch.start = piece.start;
        }
        self.stretch.end = piece.end;
    }

    #[inline(always)]
    pub fn punctuate(&mut self, mark: u8) {
        if self.source.as_bytes().get(self.stretch.end) == Some(&mark) {
            self.stretch.end += 1;
        } else {
            self.insert(char::from(mark).encode_utf8(&mut [0; 4]));
        }
    }

    #[inline(never)]
    pub fn insert(&mut self, text: &str) {
        self.flush();
        self.text.push_str(text);
    }

    pub fn finish(mut self) -> String {
        self.flush();
        self.text
    }

    #[inline(never)]
    fn flush(&mut self) {
        if !self.stretch.is_empty() {
            self.text.push_str(&self.source[self.stretch.clone()]);
            self.stretch.start = self.stretch.end;
        }
    }
}
