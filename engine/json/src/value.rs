//! One value in a JSON text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::Number;
use crate::scan::{self, Entry};

const MAX_DEPTH: usize = 128;

/// Nesting is limited only where it has to be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is nested more than {MAX_DEPTH} deep")]
pub struct TooDeep;

impl TooDeep {
    /// The depth one level further in.
    pub fn descend(depth: usize) -> Result<usize, Self> {
        (depth < MAX_DEPTH).then_some(depth + 1).ok_or(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A valid text, and the places of its values, which were noted as it was checked.
pub struct Document<'a> {
    text: &'a str,
    entries: Vec<Entry>,
}

impl<'a> Document<'a> {
    /// Accepts what [`Json::parse`] does.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        // An entry can take ten times the room of its text. Values without one are found when a path leads there.
        let levels = if text.len() <= 64 << 10 { 8 } else { 0 };
        Ok(Self {
            entries: scan::index(text, levels)?,
            text,
        })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            text: self.text.trim_ascii(),
            source: self.text,
            entries: &self.entries,
        }
    }
}

/// The text of one valid value, without whitespace around it.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    text: &'a str,
    /// What it holds, by places in `source`. Empty also if that is not known.
    entries: &'a [Entry],
    source: &'a str,
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self::of_valid(raw.get())
    }
}

impl<'a> Json<'a> {
    /// Checks the grammar alone: any number, any escape and any depth will do.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        scan::index(text, 0).map(|_| Self::of_valid(text.trim_ascii()))
    }

    pub(crate) fn of_valid(text: &'a str) -> Self {
        Self {
            text,
            entries: &[],
            source: text,
        }
    }

    /// A slice of the text that was parsed.
    pub fn as_written(self) -> &'a str {
        self.text
    }

    pub fn kind(self) -> Kind {
        match self.text.as_bytes().first() {
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            _ => Kind::Number,
        }
    }

    pub fn number(self) -> Option<Number> {
        (self.kind() == Kind::Number).then(|| Number::of_valid(self.text))
    }

    /// A string's content. It is UTF-8, unless an escape names half of a surrogate pair.
    pub fn string(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if !inner.contains('\\') {
            return Some(inner.as_bytes().into());
        }
        let unescaped = serde_json::Deserializer::from_str(self.text).deserialize_bytes(Unescaped);
        unescaped.ok().map(Cow::Owned)
    }

    /// An array's items, and none for anything else.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children_if(Kind::Array).map(|(_, item)| item)
    }

    /// Each of an object's values that has this key.
    pub(crate) fn named(self, name: &str) -> impl Iterator<Item = Self> {
        self.children_if(Kind::Object)
            .filter_map(|(key, value)| scan::spells(key.as_bytes(), name).then_some(value))
    }

    /// What an array or an object holds, in the order of the text. A key is as it was written, and an item's is empty.
    pub fn children(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.children_if(match self.kind() {
            Kind::Array => Kind::Array,
            _ => Kind::Object,
        })
    }

    fn children_if(self, kind: Kind) -> impl Iterator<Item = (&'a str, Self)> {
        let is_of_kind = self.kind() == kind;
        let mut entries = if is_of_kind { self.entries } else { &[] };
        let mut scanned = (is_of_kind && entries.is_empty()).then(|| scan::children(self.text));
        std::iter::from_fn(move || {
            let Some(entry) = entries.split_off_first() else {
                let entry = scanned.as_mut()?.next()?;
                let value = Self::of_valid(&self.text[entry.value]);
                return Some((&self.text[entry.key], value));
            };
            let value = Self {
                text: &self.source[entry.value.clone()],
                entries: entries.split_off(..entry.nested)?,
                source: self.source,
            };
            Some((&self.source[entry.key.clone()], value))
        })
    }

    /// An object's values by key. Of a repeated key, the last counts.
    pub(crate) fn fields(self) -> BTreeMap<Cow<'a, [u8]>, Self> {
        self.children_if(Kind::Object)
            .filter_map(|(key, value)| Some((Self::of_valid(key).string()?, value)))
            .collect()
    }

    /// Whether the two are the same value, however they are spelt.
    pub fn equals(self, other: Json<'_>) -> Result<bool, TooDeep> {
        self.equals_at(other, 0)
    }

    fn equals_at(self, other: Json<'_>, depth: usize) -> Result<bool, TooDeep> {
        match (self.kind(), other.kind()) {
            _ if self.text == other.text => Ok(true),
            (Kind::Number, Kind::Number) => Ok(self.number() == other.number()),
            (Kind::String, Kind::String) => Ok(self.string() == other.string()),
            (Kind::Array, Kind::Array) if self.items().count() == other.items().count() => {
                all_equal(self.items().zip(other.items()), depth)
            }
            (Kind::Object, Kind::Object) => {
                let ours = self.fields();
                let theirs = other.fields();
                Ok(ours.keys().eq(theirs.keys())
                    && all_equal(ours.into_values().zip(theirs.into_values()), depth)?)
            }
            _ => Ok(false),
        }
    }

    /// A string without its quotes, and anything else as [`Json::compact`] has it.
    pub fn text(self) -> Result<Cow<'a, str>, TooDeep> {
        Ok(match self.string() {
            Some(Cow::Borrowed(bytes)) => String::from_utf8_lossy(bytes),
            Some(Cow::Owned(bytes)) => String::from_utf8_lossy(&bytes).into_owned().into(),
            None => self.compact()?.into(),
        })
    }

    /// JSON without whitespace or needless escapes, with keys in order and numbers as written.
    pub fn compact(self) -> Result<String, TooDeep> {
        self.compact_at(0)
    }

    fn compact_at(self, depth: usize) -> Result<String, TooDeep> {
        let quoted = |bytes: &[u8]| serde_json::Value::from(String::from_utf8_lossy(bytes));
        let inner = |value: Self| value.compact_at(TooDeep::descend(depth)?);
        Ok(match self.kind() {
            Kind::String => quoted(&self.string().unwrap_or_default()).to_string(),
            Kind::Array => {
                let items: Result<Vec<_>, _> = self.items().map(inner).collect();
                format!("[{}]", items?.join(","))
            }
            Kind::Object => {
                let mut members = Vec::new();
                for (key, value) in self.fields() {
                    members.push(format!("{}:{}", quoted(&key), inner(value)?));
                }
                format!("{{{}}}", members.join(","))
            }
            Kind::Null | Kind::Boolean | Kind::Number => self.text.into(),
        })
    }
}

fn all_equal<'a, 'b>(
    pairs: impl Iterator<Item = (Json<'a>, Json<'b>)>,
    depth: usize,
) -> Result<bool, TooDeep> {
    for (ours, theirs) in pairs {
        if !ours.equals_at(theirs, TooDeep::descend(depth)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.into())
    }
}
