//! Checks JSON's grammar and finds where values lie, without interpreting any of them.
//!
//! Under fuel, each loop costs a check and most of the registers. So a short token takes no loop, and long ones
//! have functions of their own.
//!
//! The SDK and `wasmill-json` share this file, since a project gets a copy of the SDK alone.

use std::ops::Range;

use serde::de::{Error as _, IgnoredAny};

const CHUNK: usize = 16;
/// A one in each byte.
const ONES: u64 = u64::MAX / 0xff;

/// A member of an object, or an item of an array.
#[derive(Clone, Debug)]
pub struct Entry {
    /// With its quotes. An item's is empty.
    pub key: Range<usize>,
    pub value: Range<usize>,
    /// How many of the entries that follow lie within the value.
    pub nested: usize,
}

/// Checks that `text` is one value, with any number, escape and depth. Lists what it holds, down to so many `levels`.
pub fn index(text: &str, levels: usize) -> serde_json::Result<Vec<Entry>> {
    let mut scanner = Scanner::new(text, 0);
    match scanner.value(levels) {
        Some(entries) if scanner.token().is_none() => Ok(entries),
        _ => {
            // The slower parser has words for the fault.
            let error = serde_json::from_str::<IgnoredAny>(text).err();
            Err(error.unwrap_or_else(|| serde_json::Error::custom("it is not valid JSON")))
        }
    }
}

/// The member or item that follows the bracket or comma before `at`, in a valid text. Also where the next one does.
#[allow(dead_code, reason = "the SDK has no use for it")]
#[inline(never)]
pub fn child(text: &str, at: usize, is_member: bool) -> Option<(Entry, Option<usize>)> {
    let mut scanner = Scanner::new(text, at);
    // In an empty array or object, no key or value can be read.
    let key = if is_member { scanner.key()? } else { 0..0 };
    scanner.token()?;
    scanner.at -= 1;
    let start = scanner.at;
    scanner.value(0)?;
    let entry = Entry {
        key,
        value: start..scanner.at,
        nested: 0,
    };
    Some((entry, (scanner.token()? == b',').then_some(scanner.at)))
}

/// The place after the number, `true`, `false` or `null` that starts at `at`.
#[allow(dead_code, reason = "the SDK has no use for it")]
#[inline(always)]
pub fn end_of_scalar(text: &str, at: usize) -> Option<usize> {
    let mut scanner = Scanner::new(text, at);
    match scanner.next()? {
        digit @ b'0'..=b'9' => scanner.number(digit)?,
        first => scanner.scalar(first)?,
    }
    Some(scanner.at)
}

/// The place after the string whose opening quote is at `at`.
#[allow(dead_code, reason = "the SDK has no use for it")]
#[inline(always)]
pub fn end_of_string(text: &str, at: usize) -> Option<usize> {
    let mut scanner = Scanner::new(text, at + 1);
    scanner.string().map(|()| scanner.at)
}

/// Whether a valid string, with its quotes, stands for `text`.
#[inline]
pub fn spells(quoted: &[u8], text: &str) -> bool {
    let written = &quoted[1..quoted.len() - 1];
    for (&own, other) in written.iter().zip(text.bytes()) {
        if own == b'\\' {
            return unescapes_to(quoted, text);
        } else if own != other {
            return false;
        }
    }
    written.len() == text.len()
}

#[cold]
fn unescapes_to(quoted: &[u8], text: &str) -> bool {
    serde_json::from_slice::<String>(quoted).is_ok_and(|own| own == text)
}

/// The place of the first quote, backslash or control character from `at` on, or else the length.
#[inline(always)]
pub fn end_of_plain(bytes: &[u8], at: usize) -> usize {
    // The next token has to wait for the answer, which comes sooner without SIMD.
    match bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .map(plain_length)
    {
        Some(short @ ..CHUNK) => at + short,
        _ => end_of_long_plain(bytes, at),
    }
}

#[inline(never)]
fn end_of_long_plain(bytes: &[u8], mut at: usize) -> usize {
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    while bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .is_some_and(are_plain)
    {
        at += 2 * CHUNK;
    }
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        match plain_length(chunk) {
            short @ ..CHUNK => return at + short,
            _ => at += CHUNK,
        }
    }
    while matches!(bytes.get(at), Some(&byte) if byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn are_plain(chunks: &[u8; 2 * CHUNK]) -> bool {
    use std::arch::wasm32::*;
    let special = |chunk: [u8; CHUNK]| {
        // The compiler makes one load of this.
        let all = u128::from_le_bytes(chunk);
        let bytes = u64x2(all as u64, (all >> 64) as u64);
        let quote_or_control = u8x16_lt(v128_xor(bytes, u8x16_splat(0x02)), u8x16_splat(0x21));
        v128_or(quote_or_control, u8x16_eq(bytes, u8x16_splat(b'\\')))
    };
    let (chunks, _) = chunks.as_chunks();
    !v128_any_true(v128_or(special(chunks[0]), special(chunks[1])))
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(chunk: &[u8; CHUNK]) -> usize {
    let all = u128::from_le_bytes(*chunk);
    match special(all as u64) {
        0 => 8 + special((all >> 64) as u64).trailing_zeros() as usize / 8,
        bits => bits.trailing_zeros() as usize / 8,
    }
}

/// The high bit of the first quote, backslash or control character. Later bytes may have theirs set too.
#[inline(always)]
fn special(word: u64) -> u64 {
    // Subtracting sets the high bit of a byte that was less. With bit 1 flipped, a quote becomes the
    // byte just above the control characters.
    let quote_or_control = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
    let backslash = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
    (quote_or_control | backslash) & !word & (ONES * 0x80)
}

/// Whether it has no quote, backslash or control character. For a short constant, the compiler knows.
#[inline(always)]
pub fn is_plain(bytes: &[u8]) -> bool {
    // Pieces that overlap cover any length without a loop.
    let word = if bytes.len() > CHUNK {
        return end_of_long_plain(bytes, 0) == bytes.len();
    } else if let Some((&first, &last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        return special(u64::from_le_bytes(first)) | special(u64::from_le_bytes(last)) == 0;
    } else if let Some((&first, &last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
    } else if let Some((&first, &last)) = bytes.first().zip(bytes.last()) {
        u64::from_le_bytes([
            first,
            bytes[bytes.len() / 2],
            last,
            b'a',
            b'a',
            b'a',
            b'a',
            b'a',
        ])
    } else {
        return true;
    };
    special(word) == 0
}

/// How many of these eight bytes are digits, from the first on.
#[inline(always)]
pub fn digit_count(word: u64) -> usize {
    let values = word ^ (ONES * b'0' as u64);
    // Adding sets the high bit of a byte that was over 9.
    let others = (values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80);
    others.trailing_zeros() as usize / 8
}

#[inline(never)]
fn end_of_digits(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    at
}

#[inline(never)]
fn end_of_whitespace(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// The place after the closing quote.
#[inline(never)]
fn end_of_escaped(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = end_of_plain(bytes, at);
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 1 + escape_length(bytes.get(at + 1..)?)?,
            _ => return None,
        }
    }
}

/// Its methods give `None` where the grammar is broken. They are inlined, so that `at` stays in a register.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub fn new(text: &'a str, at: usize) -> Self {
        Self {
            bytes: text.as_bytes(),
            at,
        }
    }

    #[inline(always)]
    pub fn value(&mut self, levels: usize) -> Option<Vec<Entry>> {
        let expected = if levels > 0 { self.bytes.len() / 8 } else { 0 };
        let mut entries: Vec<Entry> = Vec::with_capacity(expected.min(64));
        // The bracket that the innermost array or object owes. There is no recursion, so that any depth will do.
        let mut closer = 0;
        let mut depth = 0;
        // For each of those around it, a bit that is set for an object. Only the nearest 64 are in this word.
        let mut objects = 0_u64;
        let mut further_objects = Vec::new();
        // The place in `entries` of the innermost that is open. Its `nested` has that of the next until it closes.
        let mut open = 0;
        loop {
            let key = if closer == b'}' { self.key()? } else { 0..0 };
            let first = self.token()?;
            let start = self.at - 1;
            // In ASCII, each bracket's partner is two places on.
            let opens = if first == b'"' {
                self.string().map(|()| false)?
            } else if first.is_ascii_digit() {
                self.number(first).map(|()| false)?
            } else if first | 0x20 == b'{' {
                self.token()? != first + 2
            } else {
                self.scalar(first).map(|()| false)?
            };
            if (1..=levels).contains(&depth) {
                let nested = if opens {
                    std::mem::replace(&mut open, entries.len())
                } else {
                    0
                };
                let value = start..self.at;
                entries.push(Entry { key, value, nested });
            }
            if opens {
                self.at -= 1;
                depth += 1;
                if depth % 64 == 0 {
                    further_objects.push(objects);
                }
                objects = objects << 1 | u64::from(closer == b'}');
                closer = first + 2;
                continue;
            }
            // A value has ended, and with it perhaps those around it.
            loop {
                if depth == 0 {
                    return Some(entries);
                }
                match self.token()? {
                    b',' => break,
                    byte if byte != closer => return None,
                    _ => closer = if objects & 1 == 1 { b'}' } else { b']' },
                }
                objects = if depth % 64 == 0 {
                    further_objects.pop()?
                } else {
                    objects >> 1
                };
                depth -= 1;
                if (1..=levels).contains(&depth) {
                    let nested = entries.len() - open - 1;
                    let entry = &mut entries[open];
                    entry.value.end = self.at;
                    open = std::mem::replace(&mut entry.nested, nested);
                }
            }
        }
    }

    /// Takes the colon too.
    #[inline(always)]
    fn key(&mut self) -> Option<Range<usize>> {
        self.expect(b'"')?;
        let start = self.at - 1;
        self.string()?;
        let key = start..self.at;
        self.expect(b':').map(|()| key)
    }

    #[inline(always)]
    fn scalar(&mut self, first: u8) -> Option<()> {
        match first {
            b'-' => {
                let digit = self.next().filter(u8::is_ascii_digit)?;
                self.number(digit)
            }
            b't' => self.word(b"rue"),
            b'f' => self.word(b"alse"),
            b'n' => self.word(b"ull"),
            _ => None,
        }
    }

    /// From after the opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        self.at = end_of_plain(self.bytes, self.at);
        if !self.take(|byte| byte == b'"') {
            self.at = end_of_escaped(self.bytes, self.at)?;
        }
        Some(())
    }

    /// From after the first digit.
    #[inline(always)]
    fn number(&mut self, first: u8) -> Option<()> {
        if first != b'0' {
            self.digits();
        }
        if self.take(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.take(|byte| byte | 0x20 == b'e') {
            self.take(|byte| byte == b'+' || byte == b'-');
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        self.at = match self.next_word().map(digit_count) {
            Some(few @ ..8) => start + few,
            _ => end_of_digits(self.bytes, start),
        };
        (self.at > start).then_some(())
    }

    #[inline(always)]
    pub fn word(&mut self, rest: &[u8]) -> Option<()> {
        let is_there = self.bytes.get(self.at..)?.starts_with(rest);
        self.at += rest.len();
        is_there.then_some(())
    }

    #[inline(always)]
    pub fn expect(&mut self, wanted: u8) -> Option<()> {
        (self.take(|byte| byte == wanted) || self.token()? == wanted).then_some(())
    }

    /// Takes the next byte that is not whitespace.
    #[inline(always)]
    pub fn token(&mut self) -> Option<u8> {
        match self.next()? {
            ..=b' ' => {
                self.at = end_of_whitespace(self.bytes, self.at - 1);
                self.next()
            }
            byte => Some(byte),
        }
    }

    /// The next eight bytes, which it does not take.
    #[inline(always)]
    pub fn next_word(&self) -> Option<u64> {
        Some(u64::from_le_bytes(
            *self.bytes.get(self.at..)?.first_chunk()?,
        ))
    }

    #[inline(always)]
    pub fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
        let is_there = self.bytes.get(self.at).is_some_and(|&byte| is_wanted(byte));
        if is_there {
            self.at += 1;
        }
        is_there
    }

    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte)
    }
}

/// Of what follows a backslash.
pub fn escape_length(rest: &[u8]) -> Option<usize> {
    match rest.first()? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(1),
        b'u' => rest
            .get(1..5)?
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then_some(5),
        _ => None,
    }
}
