//! From a payload, and a changed projection of it, to a new payload. What the projection leaves out is copied.

use wasmill_json::Json;

use super::decode::{Decoder, take_branch};
use super::encode::{Encoder, Place};
use super::types::{Field, Type, TypeId, Types};
use crate::Projection;
use crate::error::{DataError, Result};
use crate::input::{self, EncodeOptions};
use crate::output::JsonText;

/// `original` is known to decode.
pub(crate) fn patch(
    types: &Types,
    original: &[u8],
    projection: &Projection,
    json: Json<'_>,
    options: EncodeOptions,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut patcher = Patcher {
        original: Decoder {
            types,
            rest: original,
            out: &mut JsonText::unused(),
        },
        encoder: Encoder::new(types, json, options, out),
    };
    if !patcher.value(types.root, projection, Some(json), Place::ROOT)? {
        return Err(DataError::invalid("it is not a projection of a record"));
    }
    patcher.encoder.budget.check_size(patcher.encoder.out)
}

struct Patcher<'a> {
    original: Decoder<'a>,
    encoder: Encoder<'a>,
}

impl<'a> Patcher<'a> {
    /// Returns false, and does nothing, for a value that a projection has whole.
    fn value(
        &mut self,
        mut id: TypeId,
        part: &Projection,
        json: Option<Json<'_>>,
        place: Place,
    ) -> Result<bool> {
        let types = self.original.types;
        let mut rest = self.original.rest;
        if let Type::Union(union) = &types[id]
            && union.is_optional()
        {
            id = union.branches[take_branch(&mut rest, union)?].1;
        }
        let (Type::Record(fields), Projection::Fields(_), Some(json)) = (&types[id], part, json)
        else {
            return Ok(false);
        };
        let before = std::mem::replace(&mut self.original.rest, rest);
        self.copy_since(before);
        self.record(fields, part, json, place.inside()?)?;
        Ok(true)
    }

    fn record(
        &mut self,
        fields: &[Field],
        part: &Projection,
        json: Json<'_>,
        place: Place,
    ) -> Result<()> {
        let mut members = input::object(json)?.peekable();
        let mut uncopied = self.original.rest;
        for field in fields {
            let Some(part) = part.of_field(&field.name) else {
                self.original.skip(field.type_id, 0)?;
                continue;
            };
            self.copy_since(uncopied);
            let member =
                members.next_if(|member| field.has_key(&json.source()[member.key.clone()]));
            let value = member.map(|member| member.value);
            if !self.value(field.type_id, part, value, place)? {
                self.original.skip(field.type_id, 0)?;
                self.encoder.field(field, value, place)?;
            }
            uncopied = self.original.rest;
        }
        self.copy_since(uncopied);
        match members.next() {
            Some(_) => Err(DataError::invalid(
                "it has a field that its projection lacks",
            )),
            None => Ok(()),
        }
    }

    fn copy_since(&mut self, before: &[u8]) {
        let length = before.len() - self.original.rest.len();
        self.encoder.out.extend_from_slice(&before[..length]);
    }
}
