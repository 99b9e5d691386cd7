//! JSON's tokens and the rules for their order, as masks.

use fearless_simd::Simd;

use super::block::{BLOCK, Block, Follower, all_if, between, places};
use super::nesting::Containers;
use crate::scan;

#[derive(Default)]
pub struct Strings {
    /// Whether the last block has ended in a string, and in the backslash of an escape.
    is_open: bool,
    is_escaped: bool,
}

impl Strings {
    /// Whether the block is all plain text within one string.
    #[inline(always)]
    pub fn covers<S: Simd>(&self, block: Block<S>) -> bool {
        let special = block.find(b'"') | block.find(b'\\') | block.controls();
        special | all_if(self.is_escaped || !self.is_open) == 0
    }

    /// The block's quotes, and each string up to its closing one. `rest` is the text from the block's start on.
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, block: Block<S>, rest: &[u8]) -> Option<(u64, u64)> {
        let mut escaped = u64::from(std::mem::take(&mut self.is_escaped));
        // One outside a string is refused later, as a scalar.
        for place in places(block.find(b'\\')) {
            if escaped >> place & 1 == 0 {
                scan::escape_length(&rest[place + 1..])?;
                escaped |= 2 << place;
                self.is_escaped = place == BLOCK - 1;
            }
        }
        let quotes = block.find(b'"') & !escaped;
        let in_strings = between(quotes) ^ all_if(self.is_open);
        self.is_open = in_strings >> (BLOCK - 1) == 1;

        let controls = block.controls();
        if controls != 0 {
            let whitespace = block.find(b'\t') | block.find(b'\n') | block.find(b'\r');
            if controls != whitespace & !in_strings {
                return None;
            }
        }
        Some((quotes, in_strings))
    }
}

pub struct Tokens {
    string_starts: u64,
    /// Without the opening quotes and the closing ones.
    contents: u64,
    whitespace: u64,
    pub brackets: u64,
    colons: u64,
    pub commas: u64,
    /// Every byte of what must be numbers, `true`, `false` and `null`.
    scalars: u64,
}

impl Tokens {
    #[inline(always)]
    pub fn find<S: Simd>(block: Block<S>, quotes: u64, in_strings: u64) -> Self {
        let outside = !(in_strings | quotes);
        let whitespace = block.blanks() & outside;
        let brackets = block.brackets() & outside;
        let colons = block.find(b':') & outside;
        let commas = block.find(b',') & outside;
        Self {
            string_starts: quotes & in_strings,
            contents: in_strings & !quotes,
            whitespace,
            brackets,
            colons,
            commas,
            scalars: outside & !(whitespace | brackets | colons | commas),
        }
    }
}

#[derive(Default)]
pub struct Grammar {
    scalars: Follower,
    separators: Follower,
    opens: Follower,
    before_keys: Follower,
    key_starts: Follower,
    key_ends: Follower,
}

impl Grammar {
    /// A text starts as if after a comma.
    pub fn new() -> Self {
        Self {
            separators: Follower { is_pending: true },
            ..Self::default()
        }
    }

    /// A key or value starts after each colon, comma and opening bracket, and nowhere else. Only a key is
    /// followed by a colon. Returns where the scalars start.
    #[inline(always)]
    pub fn check(&mut self, tokens: &Tokens, containers: &Containers) -> Option<u64> {
        let &Tokens {
            string_starts,
            whitespace,
            colons,
            commas,
            scalars,
            ..
        } = tokens;
        let opens = containers.opens;
        let closes = tokens.brackets & !opens;

        let scalar_starts = scalars & !self.scalars.after(scalars, 0);
        let starts = string_starts | scalar_starts | opens;
        let needed_starts = self.separators.after(colons | commas, whitespace)
            | self.opens.after(opens, whitespace) & !closes;

        let before_keys = (opens | commas) & containers.in_objects;
        let keys = self.before_keys.after(before_keys, whitespace) & !closes;
        let key_ends = self.key_starts.after(keys, tokens.contents);
        let needed_colons = self.key_ends.after(key_ends, whitespace);

        let faults = (starts ^ needed_starts) | (keys & !string_starts) | (colons ^ needed_colons);
        (faults == 0).then_some(scalar_starts)
    }
}

/// The `starts` of the scalars that need the scanner: all but positive integers that end in this block.
#[inline(always)]
pub fn doubtful_scalars<S: Simd>(block: Block<S>, tokens: &Tokens, starts: u64) -> u64 {
    let digits = block.digits() & tokens.scalars;
    let whole = starts & digits & !block.find(b'0');
    let (carried, runs_on) = digits.overflowing_add(whole);
    if carried & tokens.scalars & !digits != 0 {
        return starts;
    }
    let last = if runs_on { 1 << whole.ilog2() } else { 0 };
    starts & !whole | last
}
