//! Writes the same bytes as serde_json, to which it leaves fractions and escapes, but spells numbers as they were read.

use serde::ser::{self, Error as _, Serialize};
use serde_json::{Error, Result};

use super::scan::is_plain;
use super::spelling::Spellings;

/// serde_json passes off a `Number` and a `RawValue` as structs of these names, whose one field is the text.
const NUMBER: &str = "$serde_json::private::Number";
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// `source` is the text that `value` may have been read from.
pub fn append(
    buffer: &mut Vec<u8>,
    value: &(impl Serialize + ?Sized),
    source: &[u8],
) -> Result<()> {
    let mut writer = Writer {
        out: std::mem::take(buffer),
        spellings: Spellings::of(source),
        next_text: Text::String,
    };
    value.serialize(&mut writer)?;
    *buffer = writer.out;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Text {
    String,
    Number,
    Json,
}

struct Writer<'a> {
    out: Vec<u8>,
    spellings: Spellings<'a>,
    /// What the next `&str` stands for.
    next_text: Text,
}

impl<'a> Writer<'a> {
    #[inline(never)]
    fn leave_to_serde_json(&mut self, value: impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.out, &value)
    }

    #[inline(always)]
    fn string(&mut self, text: &str) -> Result<()> {
        if !is_plain(text.as_bytes()) {
            return self.leave_to_serde_json(text);
        }
        self.out.reserve(text.len() + 2);
        self.out.push(b'"');
        self.out.extend_from_slice(text.as_bytes());
        self.out.push(b'"');
        Ok(())
    }

    #[inline(always)]
    fn integer(&mut self, value: impl itoa::Integer + TryInto<u64>) -> Result<()> {
        let Ok(short @ ..100_000_000) = value.try_into() else {
            self.long_integer(value);
            return Ok(());
        };
        // A copy of unknown length is a call out of the sandbox, which costs more than a few digits.
        let (digits, length) = spell(short);
        let end = self.out.len() + length;
        self.out.extend_from_slice(&digits);
        self.out.truncate(end);
        Ok(())
    }

    #[inline(never)]
    fn long_integer(&mut self, value: impl itoa::Integer) {
        self.out
            .extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    #[inline(always)]
    fn open(&mut self, opener: u8, closer: &'static [u8]) -> Result<Compound<'_, 'a>> {
        self.out.push(opener);
        Ok(Compound {
            writer: self,
            is_empty: true,
            closer,
        })
    }

    /// An enum's variant is an object with one key.
    fn open_variant(&mut self, variant: &str) -> Result<()> {
        self.out.push(b'{');
        self.string(variant)?;
        self.out.push(b':');
        Ok(())
    }
}

/// The digits of a number that has at most eight, and how many they are. Each step splits all parts in two.
#[inline(always)]
fn spell(number: u64) -> ([u8; 8], usize) {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    let digits = tens | ((pairs - 10 * tens) << 8);
    let zeros = (digits.trailing_zeros() as usize / 8).min(7);
    let text = (digits | u64::from_le_bytes([b'0'; 8])) >> (8 * zeros);
    (text.to_le_bytes(), 8 - zeros)
}

macro_rules! scalars {
    ($how:ident: $($method:ident($type:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            self.$how(value)
        }
    )*};
}

impl<'w, 'a> ser::Serializer for &'w mut Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'w, 'a>;
    type SerializeTuple = Compound<'w, 'a>;
    type SerializeTupleStruct = Compound<'w, 'a>;
    type SerializeTupleVariant = Compound<'w, 'a>;
    type SerializeMap = Compound<'w, 'a>;
    type SerializeStruct = Compound<'w, 'a>;
    type SerializeStructVariant = Compound<'w, 'a>;

    scalars!(integer: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128));
    scalars!(integer: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128));
    scalars!(leave_to_serde_json: serialize_bool(bool), serialize_f32(f32), serialize_f64(f64));
    scalars!(leave_to_serde_json: serialize_char(char), serialize_bytes(&[u8]));

    fn serialize_str(self, text: &str) -> Result<()> {
        let json = match std::mem::replace(&mut self.next_text, Text::String) {
            Text::String => return self.string(text),
            Text::Number => self.spellings.restore(text),
            Text::Json => text,
        };
        self.out.extend_from_slice(json.as_bytes());
        Ok(())
    }

    fn serialize_unit(self) -> Result<()> {
        self.out.extend_from_slice(b"null");
        Ok(())
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit_struct(self, _: &str) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<()> {
        self.open_variant(variant)?;
        value.serialize(&mut *self)?;
        self.out.push(b'}');
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'w, 'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'w, 'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Compound<'w, 'a>> {
        self.open(b'[', b"]")
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'w, 'a>> {
        self.open_variant(variant)?;
        self.open(b'[', b"]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'w, 'a>> {
        self.open(b'{', b"}")
    }

    #[inline(always)]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Compound<'w, 'a>> {
        self.next_text = match name {
            NUMBER => Text::Number,
            RAW_VALUE => Text::Json,
            _ => return self.open(b'{', b"}"),
        };
        Ok(Compound {
            writer: self,
            is_empty: true,
            closer: b"",
        })
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'w, 'a>> {
        self.open_variant(variant)?;
        self.open(b'{', b"}}")
    }
}

/// An array or an object that is open.
struct Compound<'w, 'a> {
    writer: &'w mut Writer<'a>,
    is_empty: bool,
    /// Empty for text that only poses as a struct.
    closer: &'static [u8],
}

impl Compound<'_, '_> {
    #[inline(always)]
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.separate();
        value.serialize(&mut *self.writer)
    }

    /// Inlined into a struct's own code, where the key is a constant, and so is checked at compile time.
    #[inline(always)]
    fn field(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        if !self.closer.is_empty() {
            self.key(key)?;
        }
        value.serialize(&mut *self.writer)
    }

    /// A short one becomes one constant, with the comma before it and the colon after it.
    #[inline(always)]
    fn key(&mut self, key: &str) -> Result<()> {
        let mut text = [b'"'; 20];
        let end = key.len() + 4;
        if end > text.len() || !is_plain(key.as_bytes()) {
            self.separate();
            self.writer.string(key)?;
            self.writer.out.push(b':');
            return Ok(());
        }
        text[0] = b',';
        text[2..end - 2].copy_from_slice(key.as_bytes());
        text[end - 1] = b':';
        match std::mem::take(&mut self.is_empty) {
            true => self.writer.out.extend_from_slice(&text[1..end]),
            false => self.writer.out.extend_from_slice(&text[..end]),
        }
        Ok(())
    }

    #[inline(always)]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.writer.out.push(b',');
        }
    }

    #[inline(always)]
    fn close(self) -> Result<()> {
        for &bracket in self.closer {
            self.writer.out.push(bracket);
        }
        Ok(())
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($key:ident)?) => $how:ident;)*) => {$(
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<()> {
                self.$how($($key,)? value)
            }

            #[inline(always)]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => item;
    SerializeTuple::serialize_element() => item;
    SerializeTupleStruct::serialize_field() => item;
    SerializeTupleVariant::serialize_field() => item;
    SerializeStruct::serialize_field(key) => field;
    SerializeStructVariant::serialize_field(key) => field;
}

impl ser::SerializeMap for Compound<'_, '_> {
    type Ok = ();
    type Error = Error;

    /// A number or a boolean is put in quotes.
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.separate();
        let start = self.writer.out.len();
        key.serialize(&mut *self.writer)?;
        let out = &mut self.writer.out;
        match out.get(start) {
            Some(b'"') => {}
            Some(b'-' | b'0'..=b'9' | b't' | b'f') => {
                out.insert(start, b'"');
                out.push(b'"');
            }
            _ => return Err(Error::custom("key must be a string")),
        }
        out.push(b':');
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        value.serialize(&mut *self.writer)
    }

    fn end(self) -> Result<()> {
        self.close()
    }
}
