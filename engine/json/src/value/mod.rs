//! One value in a JSON text.

mod children;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::Number;
use crate::scan::{self, Entry};
pub use children::{Child, Children};

pub(crate) const MAX_DEPTH: usize = 128;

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
    /// Accepts what [`Json::parse`] does. Values down to `depth` are noted, and others are found when a path leads there.
    pub fn parse(text: &'a str, depth: usize) -> serde_json::Result<Self> {
        // An entry can take ten times the room of its text.
        let levels = if text.len() <= 64 << 10 { depth } else { 0 };
        Ok(Self {
            entries: scan::index(text, levels)?,
            text,
        })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            entries: &self.entries,
            ..Json::of_valid(self.text)
        }
    }
}

/// One valid value, without whitespace around it.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    pub(crate) source: &'a str,
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// What it holds. Empty also if that is not known.
    pub(crate) entries: &'a [Entry],
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self::of_valid(raw.get())
    }
}

impl<'a> Json<'a> {
    /// Checks the grammar alone: any number, any escape and any depth will do.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        scan::index(text, 0).map(|_| Self::of_valid(text))
    }

    pub(crate) fn of_valid(text: &'a str) -> Self {
        Self {
            source: text,
            start: text.len() - text.trim_ascii_start().len(),
            end: text.trim_ascii_end().len(),
            entries: &[],
        }
    }

    /// The whole text that was parsed.
    pub fn source(self) -> &'a str {
        self.source
    }

    /// Its place in that.
    pub fn span(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn as_written(self) -> &'a str {
        &self.source[self.span()]
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.source.as_bytes().get(self.start) {
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            _ => Kind::Number,
        }
    }

    pub fn number(self) -> Option<Number> {
        (self.kind() == Kind::Number).then(|| Number::of_valid(self.as_written()))
    }

    /// A string's content. It is UTF-8, unless an escape names half of a surrogate pair.
    pub fn string(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.as_written().strip_prefix('"')?.strip_suffix('"')?;
        if scan::is_plain(inner.as_bytes()) {
            return Some(inner.as_bytes().into());
        }
        let unescaped =
            serde_json::Deserializer::from_str(self.as_written()).deserialize_bytes(Unescaped);
        unescaped.ok().map(Cow::Owned)
    }

    /// An array's items, and none for anything else.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children_if(Kind::Array).map(|child| child.value)
    }

    /// Visits each of an object's values that has this key.
    #[inline(always)]
    pub(crate) fn for_each_named(self, name: &str, mut visit: impl FnMut(Self)) {
        for child in self.children_if(Kind::Object) {
            if scan::spells(&self.source.as_bytes()[child.key], name) {
                visit(child.value);
            }
        }
    }

    /// An array's items, or an object's members with those of a repeated key.
    #[inline]
    pub fn children(self) -> Children<'a> {
        match self.kind() {
            Kind::Array => Children::of(self, false),
            Kind::Object => Children::of(self, true),
            _ => Children::none(),
        }
    }

    #[inline(always)]
    fn children_if(self, kind: Kind) -> Children<'a> {
        if self.kind() != kind {
            return Children::none();
        }
        Children::of(self, kind == Kind::Object)
    }

    /// An object's values by key. Of a repeated key, the last counts.
    pub(crate) fn fields(self) -> BTreeMap<Cow<'a, [u8]>, Self> {
        let key = |span: Range<usize>| Self::of_valid(&self.source[span]).string();
        self.children_if(Kind::Object)
            .filter_map(|child| Some((key(child.key)?, child.value)))
            .collect()
    }

    /// Whether the two are the same value, however they are spelt.
    pub fn equals(self, other: Json<'_>) -> Result<bool, TooDeep> {
        self.equals_at(other, 0)
    }

    fn equals_at(self, other: Json<'_>, depth: usize) -> Result<bool, TooDeep> {
        match (self.kind(), other.kind()) {
            _ if self.as_written() == other.as_written() => Ok(true),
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
            Some(Cow::Borrowed(_)) => self.source[self.start + 1..self.end - 1].into(),
            Some(Cow::Owned(bytes)) => String::from_utf8_lossy(&bytes).into_owned().into(),
            None if matches!(self.kind(), Kind::Array | Kind::Object) => self.compact()?.into(),
            None => self.as_written().into(),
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
            Kind::Null | Kind::Boolean | Kind::Number => self.as_written().into(),
        })
    }
}

impl Number {
    /// `None` unless the text is one JSON number, with nothing around it.
    pub fn parse(text: &str) -> Option<Self> {
        let json = Json::parse(text).ok()?;
        (json.kind() == Kind::Number && json.as_written() == text).then(|| Self::of_valid(text))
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
