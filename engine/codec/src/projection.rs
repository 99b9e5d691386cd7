//! The fields of a payload that a reader needs.

use wasmill_json::{Child, Document, Json, Kind};

use crate::definition::not_json;
use crate::error::Result;
use crate::input::{text_of, unquote};

#[derive(Clone, Debug, PartialEq)]
pub enum Projection {
    All,
    /// Of a record. Any other value is kept whole.
    Fields(Vec<(String, Projection)>),
}

impl Projection {
    pub const NOTHING: Self = Self::Fields(Vec::new());

    /// Adds all that lies at the end of these names.
    pub fn add(&mut self, path: &[&str]) {
        let Self::Fields(fields) = self else { return };
        let Some((first, rest)) = path.split_first() else {
            *self = Self::All;
            return;
        };
        let known = fields.iter().position(|(name, _)| name == first);
        let index = known.unwrap_or_else(|| {
            fields.push((first.to_string(), Self::NOTHING));
            fields.len() - 1
        });
        fields[index].1.add(rest);
    }

    /// The `whole` JSON of a payload, with the changes that were made to the projected fields in `part`.
    pub fn merge(&self, whole: &[u8], part: &[u8]) -> Result<Vec<u8>> {
        let mut merged = String::with_capacity(whole.len() + part.len());
        let whole = Document::parse(text_of(whole)?, usize::MAX).map_err(not_json)?;
        let part = Document::parse(text_of(part)?, usize::MAX).map_err(not_json)?;
        self.merge_value(whole.root(), part.root(), &mut merged)?;
        Ok(merged.into())
    }

    fn merge_value(&self, whole: Json<'_>, part: Json<'_>, merged: &mut String) -> Result<()> {
        if *self == Self::All || whole.kind() != Kind::Object || part.kind() != Kind::Object {
            merged.push_str(part.as_written());
            return Ok(());
        }
        // Its members are in the same order. Those of a map are all there, unless they were removed.
        let mut members = part.children().peekable();
        let mut separator = "";
        merged.push('{');
        for Child { key, value } in whole.children() {
            let key = &whole.source()[key];
            let member = members.next_if(|member| part.source()[member.key.clone()] == *key);
            let projection = self.of_field(&unquote(key)?);
            if projection.is_some() && member.is_none() {
                continue;
            }
            merged.extend([std::mem::replace(&mut separator, ","), key, ":"]);
            match projection.zip(member) {
                Some((projection, member)) => {
                    projection.merge_value(value, member.value, merged)?
                }
                None => merged.push_str(value.as_written()),
            }
        }
        merged.push('}');
        Ok(())
    }

    #[inline]
    pub(crate) fn of_field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Fields(fields) => fields
                .iter()
                .find(|(own, _)| own == name)
                .map(|(_, part)| part),
        }
    }
}

/// JSON that has at least the fields of a projection.
pub struct Projected {
    pub json: Vec<u8>,
    /// About so many bytes more would have all fields. It is 0 only if none is missing.
    pub left_out: usize,
}
