//! One value in a JSON text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::Number;
use crate::scan::{self, Child};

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

/// A valid text whose outermost level was taken apart as it was checked, since every path starts there.
pub struct Document<'a> {
    text: &'a str,
    children: Vec<Child>,
}

impl<'a> Document<'a> {
    /// Accepts what [`Json::parse`] does.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let text = trim(text);
        let mut children = Vec::with_capacity(16);
        scan::children(text, |child| children.push(child))?;
        Ok(Self { text, children })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            text: self.text,
            children: Some(&self.children),
        }
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r'])
}

/// The text of one valid value, without whitespace around it.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    text: &'a str,
    /// If they are known already.
    children: Option<&'a [Child]>,
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self::of_valid(raw.get())
    }
}

impl<'a> Json<'a> {
    /// Checks the grammar alone: any number, any escape and any depth will do.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        Document::parse(text).map(|document| Self::of_valid(document.text))
    }

    pub(crate) fn of_valid(text: &'a str) -> Self {
        Self {
            text,
            children: None,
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
    pub fn items(self) -> Vec<Self> {
        if self.kind() != Kind::Array {
            return Vec::new();
        }
        self.map_children(|child| self.part(&child.value))
    }

    /// An object's keys and values as they were written, with those of a repeated key.
    pub fn members(self) -> Vec<(Self, Self)> {
        if self.kind() != Kind::Object {
            return Vec::new();
        }
        self.map_children(|child| (self.part(&child.key), self.part(&child.value)))
    }

    fn map_children<T>(self, make: impl Fn(&Child) -> T) -> Vec<T> {
        match self.children {
            Some(children) => children.iter().map(make).collect(),
            None => Document::parse(self.text)
                .map(|document| document.children.iter().map(make).collect())
                .unwrap_or_default(),
        }
    }

    fn part(self, range: &Range<usize>) -> Self {
        Self::of_valid(&self.text[range.clone()])
    }

    /// An object's values by key. Of a repeated key, the last counts.
    pub(crate) fn fields(self) -> BTreeMap<Cow<'a, [u8]>, Self> {
        let members = self.members().into_iter();
        members
            .filter_map(|(key, value)| Some((key.string()?, value)))
            .collect()
    }

    /// Whether the two are the same value, however they are spelt.
    pub fn equals(self, other: Json<'_>) -> Result<bool, TooDeep> {
        self.equals_at(other, 0)
    }

    fn equals_at(self, other: Json<'_>, depth: usize) -> Result<bool, TooDeep> {
        let (ours, theirs) = match (self.kind(), other.kind()) {
            _ if self.text == other.text => return Ok(true),
            (Kind::Number, Kind::Number) => return Ok(self.number() == other.number()),
            (Kind::String, Kind::String) => return Ok(self.string() == other.string()),
            (Kind::Array, Kind::Array) => (self.items(), other.items()),
            (Kind::Object, Kind::Object) => {
                let ours = self.fields();
                let theirs = other.fields();
                if !ours.keys().eq(theirs.keys()) {
                    return Ok(false);
                }
                (ours.into_values().collect(), theirs.into_values().collect())
            }
            _ => return Ok(false),
        };
        if ours.len() != theirs.len() {
            return Ok(false);
        }
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            if !ours.equals_at(theirs, TooDeep::descend(depth)?)? {
                return Ok(false);
            }
        }
        Ok(true)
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
                let items: Result<Vec<_>, _> = self.items().into_iter().map(inner).collect();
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
