//! Checks JSON's grammar and finds where values lie, without interpreting any of them.
//!
//! The SDK and `wasmill-json` share this file, since a project gets a copy of the SDK alone.

use std::ops::Range;

use serde::de::{Error as _, IgnoredAny};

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
    let mut scanner = Scanner {
        bytes: text.as_bytes(),
        at: 0,
    };
    let entries = scanner.value(levels);
    entries
        .filter(|_| scanner.token().is_none())
        .ok_or_else(|| {
            // The slower parser has words for the fault.
            let error = serde_json::from_str::<IgnoredAny>(text).err();
            error.unwrap_or_else(|| serde_json::Error::custom("it is not valid JSON"))
        })
}

/// The member or item that follows the bracket or comma before `at`, in a valid text. Also where the next one does.
#[allow(dead_code, reason = "the SDK has no use for it")]
#[inline(never)]
pub fn child(text: &str, at: usize, is_member: bool) -> Option<(Entry, Option<usize>)> {
    let mut scanner = Scanner {
        bytes: text.as_bytes(),
        at,
    };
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
pub fn end_of_plain(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        match special_bits(chunk) {
            0 => at += 16,
            bits => return at + bits.trailing_zeros() as usize,
        }
    }
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Subtracting sets the high bit of a byte that was less. The first such bit is exact. With
        // bit 1 flipped, a quote becomes the byte just above the control characters.
        let quote_or_control = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
        let special = (quote_or_control | backslash) & !word & (ONES * 0x80);
        if special != 0 {
            return at + special.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while matches!(bytes.get(at), Some(&byte) if byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

/// A bit for each byte that is a quote, a backslash or a control character.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn special_bits(chunk: &[u8; 16]) -> u32 {
    use std::arch::wasm32::*;
    // The compiler makes one load of this.
    let all = u128::from_le_bytes(*chunk);
    let bytes = u64x2(all as u64, (all >> 64) as u64);
    let quote_or_control = u8x16_lt(v128_xor(bytes, u8x16_splat(0x02)), u8x16_splat(0x21));
    let backslash = u8x16_eq(bytes, u8x16_splat(b'\\'));
    u8x16_bitmask(v128_or(quote_or_control, backslash)).into()
}

/// Its methods give `None` where the grammar is broken. They are inlined, so that `at` stays in a register.
struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    #[inline(always)]
    fn value(&mut self, levels: usize) -> Option<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::with_capacity(if levels > 0 { 64 } else { 0 });
        // The bracket that the innermost array or object owes, and those of the ones around it. A
        // list in place of recursion, so that any depth will do.
        let mut closer = 0;
        let mut closers = Vec::new();
        // The places in `entries` of those that are open.
        let mut open = Vec::new();
        loop {
            let key = if closer == b'}' { self.key()? } else { 0..0 };
            let first = self.token()?;
            let start = self.at - 1;
            // In ASCII, each bracket's partner is two places on.
            let opens = match first {
                b'{' | b'[' => self.token()? != first + 2,
                _ => self.scalar(first).map(|()| false)?,
            };
            if (1..=levels).contains(&closers.len()) {
                if opens {
                    open.push(entries.len());
                }
                entries.push(Entry {
                    key,
                    value: start..self.at,
                    nested: 0,
                });
            }
            if opens {
                self.at -= 1;
                closers.push(closer);
                closer = first + 2;
                continue;
            }
            // A value has ended, and with it perhaps those around it.
            loop {
                if closer == 0 {
                    return Some(entries);
                }
                match self.token()? {
                    b',' => break,
                    byte if byte == closer => closer = closers.pop()?,
                    _ => return None,
                }
                if closers.len() == open.len()
                    && let Some(place) = open.pop()
                {
                    entries[place].value.end = self.at;
                    entries[place].nested = entries.len() - place - 1;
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
            b'"' => self.string(),
            b'0'..=b'9' => self.number(first),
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
        loop {
            self.at = end_of_plain(self.bytes, self.at);
            match self.next()? {
                b'"' => return Some(()),
                b'\\' => self.at += escape_length(self.bytes.get(self.at..)?)?,
                _ => return None,
            }
        }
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
        while self.take(|byte| byte.is_ascii_digit()) {}
        (self.at > start).then_some(())
    }

    #[inline(always)]
    fn word(&mut self, rest: &[u8]) -> Option<()> {
        let is_there = self.bytes.get(self.at..)?.starts_with(rest);
        self.at += rest.len();
        is_there.then_some(())
    }

    #[inline(always)]
    fn expect(&mut self, wanted: u8) -> Option<()> {
        (self.take(|byte| byte == wanted) || self.token()? == wanted).then_some(())
    }

    /// Takes the next byte that is not whitespace.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        loop {
            let byte = self.next()?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some(byte);
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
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
fn escape_length(rest: &[u8]) -> Option<usize> {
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
