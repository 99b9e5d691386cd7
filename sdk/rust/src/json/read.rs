//! Reads structs, lists, plain strings and whole numbers, of which most messages are made.
//!
//! It leaves any other value to serde_json, and has no words for a fault. What it accepts reads as it
//! does there. Its caller gives a text that it refuses to serde_json.

use std::cell::Cell;
use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};

use super::scan::{Scanner, digit_count, end_of_plain};

/// It bounds the stack. serde_json allows 128 levels more in a value that is left to it.
const MAX_DEPTH: u32 = 16;
/// Any number with so many digits fits 63 bits.
const MAX_DIGITS: usize = 18;

thread_local! {
    /// A lenient type may go on after an error, from a place that only serde_json would get right.
    static REFUSALS: Cell<u32> = const { Cell::new(0) };
}

pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    let mut reader = Reader {
        text,
        scanner: Scanner::new(text, 0),
        depth: 0,
    };
    let before = REFUSALS.get();
    let value = T::deserialize(&mut reader).ok()?;
    (REFUSALS.get() == before && reader.scanner.token().is_none()).then_some(value)
}

#[derive(Debug)]
struct Refused;

#[inline(always)]
fn refuse() -> Refused {
    REFUSALS.set(REFUSALS.get().wrapping_add(1));
    Refused
}

type Result<T> = std::result::Result<T, Refused>;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it is not the expected JSON")
    }
}

impl std::error::Error for Refused {}

impl de::Error for Refused {
    fn custom<T>(_: T) -> Self {
        refuse()
    }
}

struct Reader<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    depth: u32,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn expect(&mut self, token: u8) -> Result<()> {
        self.scanner.expect(token).ok_or_else(refuse)
    }

    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        let token = self.scanner.token().ok_or_else(refuse)?;
        self.scanner.at -= 1;
        Ok(token)
    }

    /// Takes a string, unless it has an escape.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        let mut ahead = self.scanner;
        ahead.expect(b'"')?;
        let start = ahead.at;
        let end = end_of_plain(self.text.as_bytes(), start);
        ahead.at = end;
        if !ahead.take(|byte| byte == b'"') {
            return None;
        }
        self.scanner = ahead;
        self.text.get(start..end)
    }

    /// Takes a number, if it is spelt with a few digits and perhaps a sign.
    #[inline(always)]
    fn plain_integer(&mut self) -> Option<i64> {
        let Some((length, value)) = self.scanner.next_word().and_then(short_integer) else {
            return self.long_integer();
        };
        self.scanner.at += length;
        Some(value)
    }

    #[inline(never)]
    fn long_integer(&mut self) -> Option<i64> {
        let mut ahead = self.scanner;
        let is_negative = ahead.token()? == b'-';
        let start = ahead.at - usize::from(!is_negative);
        let rest = &self.text.as_bytes()[start..];
        let mut length = 0;
        let mut magnitude = 0_i64;
        while let Some(digit @ b'0'..=b'9') = rest.get(length) {
            magnitude = magnitude
                .wrapping_mul(10)
                .wrapping_add((digit - b'0').into());
            length += 1;
        }
        // Negative zero is a float.
        let max_digits = if rest.starts_with(b"0") {
            usize::from(!is_negative)
        } else {
            MAX_DIGITS
        };
        if !(1..=max_digits).contains(&length) || continues_number(*rest.get(length)?) {
            return None;
        }
        self.scanner.at = start + length;
        Some(if is_negative { -magnitude } else { magnitude })
    }

    /// Takes any value, as it is written.
    #[inline(never)]
    fn skip(&mut self) -> Result<&'a str> {
        let mut scanner = self.scanner;
        scanner.value(0).ok_or_else(refuse)?;
        let start = std::mem::replace(&mut self.scanner, scanner).at;
        Ok(&self.text[start..scanner.at])
    }

    #[inline(never)]
    fn leave_to_serde_json<T>(
        &mut self,
        read: impl FnOnce(
            &mut serde_json::Deserializer<serde_json::de::StrRead<'a>>,
        ) -> serde_json::Result<T>,
    ) -> Result<T> {
        // The whole text is better read only once, by the caller.
        if self.depth == 0 {
            return Err(refuse());
        }
        let mut other = serde_json::Deserializer::from_str(self.skip()?);
        let value = read(&mut other).and_then(|value| other.end().map(|()| value));
        value.map_err(|_| refuse())
    }

    #[inline(always)]
    fn within<T>(
        &mut self,
        opener: u8,
        closer: u8,
        read: impl FnOnce(Entries<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        self.expect(opener)?;
        if self.depth == MAX_DEPTH {
            return Err(refuse());
        }
        self.depth += 1;
        let value = read(Entries {
            reader: self,
            is_first: true,
        })?;
        self.depth -= 1;
        self.expect(closer).map(|()| value)
    }
}

#[inline(always)]
fn continues_number(byte: u8) -> bool {
    byte == b'.' || byte | 0x20 == b'e'
}

/// The length and the value of the whole number that these eight bytes start with, if it ends within them.
#[inline(always)]
fn short_integer(word: u64) -> Option<(usize, i64)> {
    let length = digit_count(word);
    let max_digits = if word as u8 == b'0' { 1 } else { 7 };
    if !(1..=max_digits).contains(&length) || continues_number((word >> (8 * length)) as u8) {
        return None;
    }
    // With zeros in front there are eight digits. Each step joins neighbours.
    let digits = (word << (64 - 8 * length)) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let all = (fours & 0xffff) * 10_000 + (fours >> 32);
    Some((length, all as i64))
}

macro_rules! integers {
    ($($method:ident),*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            match self.plain_integer() {
                Some(negative @ ..0) => visitor.visit_i64(negative),
                Some(other) => visitor.visit_u64(other as u64),
                None => self.leave_to_serde_json(|json| json.$method(visitor)),
            }
        }
    )*};
}

macro_rules! strings {
    ($($method:ident),*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            match self.plain_string() {
                Some(text) => visitor.visit_borrowed_str(text),
                None => self.leave_to_serde_json(|json| json.$method(visitor)),
            }
        }
    )*};
}

macro_rules! left_to_serde_json {
    ($($method:ident($($name:ident: $type:ty),*)),*) => {$(
        fn $method<V: Visitor<'a>>(self, $($name: $type,)* visitor: V) -> Result<V::Value> {
            self.leave_to_serde_json(|json| json.$method($($name,)* visitor))
        }
    )*};
}

impl<'a> de::Deserializer<'a> for &mut Reader<'a> {
    type Error = Refused;

    integers!(
        deserialize_i8,
        deserialize_i16,
        deserialize_i32,
        deserialize_i64
    );
    integers!(
        deserialize_u8,
        deserialize_u16,
        deserialize_u32,
        deserialize_u64
    );
    strings!(deserialize_str, deserialize_string, deserialize_identifier);
    left_to_serde_json!(
        deserialize_any(),
        deserialize_map(),
        deserialize_unit(),
        deserialize_char()
    );
    left_to_serde_json!(
        deserialize_f32(),
        deserialize_f64(),
        deserialize_i128(),
        deserialize_u128()
    );
    left_to_serde_json!(deserialize_bytes(), deserialize_byte_buf(), deserialize_tuple(length: usize));
    left_to_serde_json!(deserialize_unit_struct(name: &'static str), deserialize_tuple_struct(name: &'static str, length: usize));
    left_to_serde_json!(deserialize_enum(name: &'static str, variants: &'static [&'static str]));

    #[inline]
    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let is_true = self.peek()? == b't';
        let found = if is_true {
            self.scanner.word(b"true")
        } else {
            self.scanner.word(b"false")
        };
        found.ok_or_else(refuse)?;
        visitor.visit_bool(is_true)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.peek()? != b'n' {
            return visitor.visit_some(self);
        }
        self.scanner.word(b"null").ok_or_else(refuse)?;
        visitor.visit_none()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        // serde_json passes off a `RawValue` as one of these.
        if name.starts_with('$') {
            return self.leave_to_serde_json(|json| json.deserialize_newtype_struct(name, visitor));
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.within(b'[', b']', |entries| visitor.visit_seq(entries))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.within(b'{', b'}', |entries| visitor.visit_map(entries))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }
}

/// Those of an array or an object.
struct Entries<'r, 'a> {
    reader: &'r mut Reader<'a>,
    is_first: bool,
}

impl Entries<'_, '_> {
    /// Takes the comma before it.
    #[inline(always)]
    fn has_next(&mut self, closer: u8) -> Result<bool> {
        let token = self.reader.peek()?;
        if std::mem::take(&mut self.is_first) {
            return Ok(token != closer);
        }
        self.reader.scanner.at += usize::from(token == b',');
        Ok(token == b',')
    }
}

impl<'a> de::SeqAccess<'a> for Entries<'_, 'a> {
    type Error = Refused;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next(b']')? {
            return Ok(None);
        }
        seed.deserialize(&mut *self.reader).map(Some)
    }
}

impl<'a> de::MapAccess<'a> for Entries<'_, 'a> {
    type Error = Refused;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next(b'}')? {
            return Ok(None);
        }
        let key = self.reader.plain_string().ok_or_else(refuse)?;
        seed.deserialize(BorrowedStrDeserializer::new(key))
            .map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        self.reader.expect(b':')?;
        seed.deserialize(&mut *self.reader)
    }
}
