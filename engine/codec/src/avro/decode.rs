//! From Avro to JSON.

use uuid::Uuid;
use wasmill_json::Json;

use super::encode::branch_for;
use super::types::{Field, Type, TypeId, Types, Union};
use crate::Projection;
use crate::decimal;
use crate::error::{DataError, Problem, Result, descend};
use crate::framing::{put_zigzag, take, take_array, take_zigzag};
use crate::output::{JsonText, utf8};

pub(crate) fn decode(
    types: &Types,
    payload: &[u8],
    is_framed: bool,
    projection: &Projection,
    out: &mut JsonText,
) -> Result<()> {
    if is_framed && types.is_bytes() {
        let mut with_length = Vec::new();
        put_zigzag(&mut with_length, payload.len() as i64);
        with_length.extend(payload);
        return decode(types, &with_length, false, projection, out);
    }
    let mut decoder = Decoder {
        types,
        rest: payload,
        out,
    };
    decoder.value(types.root, projection, 0)?;
    match decoder.rest.len() {
        0 => Ok(()),
        left => Err(Problem::Trailing(left).into()),
    }
}

pub(super) struct Decoder<'a> {
    pub types: &'a Types,
    pub rest: &'a [u8],
    pub out: &'a mut JsonText,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, id: TypeId, part: &Projection, depth: usize) -> Result<()> {
        match &self.types[id] {
            Type::Record(fields) => self.record(fields, part, descend(depth)?),
            Type::Union(union) => self.union(union, part, depth),
            &Type::Array(item) => self.array(item, descend(depth)?),
            &Type::Map(value) => self.map(value, descend(depth)?),
            scalar => self.scalar(scalar),
        }
    }

    fn scalar(&mut self, scalar: &Type) -> Result<()> {
        let Self { rest, out, .. } = self;
        match *scalar {
            Type::Boolean => out.value(take_boolean(rest)?),
            Type::Int => out.integer(take_int(rest)?.into()),
            Type::Long => out.integer(take_zigzag(rest)?),
            Type::Float => out.float(f32::from_le_bytes(take_array(rest)?)),
            Type::Double => out.float(f64::from_le_bytes(take_array(rest)?)),
            Type::String => out.string(take_bytes(rest, None)?)?,
            Type::Bytes(size) => out.base64(take_bytes(rest, size)?),
            Type::Decimal { size, scale, .. } => {
                decimal::write(take_bytes(rest, size)?, scale, out)?;
            }
            Type::Uuid => out.quoted(Uuid::from_bytes(take_array(rest)?)),
            Type::Time(temporal) => {
                let count = take_zigzag(rest)?;
                if !temporal.write(count.into(), out) {
                    out.integer(count);
                }
            }
            Type::Enum(ref symbols) => {
                let index = take_index(rest, symbols.len(), "the enum has no such symbol")?;
                out.value(&symbols[index]);
            }
            _ => out.raw("null"),
        }
        Ok(())
    }

    fn record(&mut self, fields: &[Field], part: &Projection, depth: usize) -> Result<()> {
        self.out.raw("{");
        for field in fields {
            let Some(part) = part.of_field(&field.name) else {
                self.skip_field(field, depth)?;
                continue;
            };
            self.out.raw(&field.key);
            self.value(field.type_id, part, depth)
                .map_err(|error| error.in_field(&field.name))?;
            self.out.raw(",");
        }
        self.out.close(b'}');
        self.out.require_room(0)
    }

    /// Checks a field as decoding would, and writes nothing.
    #[inline(always)]
    fn skip_field(&mut self, field: &Field, depth: usize) -> Result<()> {
        self.out.left_out += field.key.len();
        self.skip(field.type_id, depth)
            .map_err(|error| error.in_field(&field.name))
    }

    #[inline(always)]
    pub fn skip(&mut self, mut id: TypeId, depth: usize) -> Result<()> {
        let Self { types, rest, out } = self;
        if let Type::Union(union) = &types[id] {
            id = union.branches[take_branch(rest, union)?].1;
        }
        match types[id] {
            Type::Null => {}
            Type::Boolean => _ = take_boolean(rest)?,
            Type::Int => _ = take_int(rest)?,
            Type::Long | Type::Time(_) => _ = take_zigzag(rest)?,
            Type::String => {
                let bytes = take_bytes(rest, None)?;
                if !bytes.is_ascii() {
                    utf8(bytes)?;
                }
                out.left_out += bytes.len();
            }
            Type::Decimal { size, .. } => decimal::check_size(take_bytes(rest, size)?)?,
            _ => self.skip_other(id, depth)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn skip_other(&mut self, id: TypeId, depth: usize) -> Result<()> {
        if let Type::Record(fields) = &self.types[id] {
            let depth = descend(depth)?;
            for field in fields {
                self.skip_field(field, depth)?;
            }
            return self.out.require_room(0);
        }
        let start = self.out.bytes.len();
        self.value(id, &Projection::All, depth)?;
        self.out.left_out += self.out.bytes.len() - start;
        self.out.bytes.truncate(start);
        Ok(())
    }

    fn array(&mut self, item: TypeId, depth: usize) -> Result<()> {
        self.out.raw("[");
        self.blocks(|this, index| {
            this.value(item, &Projection::All, depth)
                .map_err(|error| error.in_item(index))
        })?;
        self.out.close(b']');
        Ok(())
    }

    fn map(&mut self, value: TypeId, depth: usize) -> Result<()> {
        self.out.raw("{");
        self.blocks(|this, index| {
            let key = take_bytes(&mut this.rest, None)?;
            this.out.string(key)?;
            this.out.raw(":");
            this.value(value, &Projection::All, depth)
                .map_err(|error| error.in_item(index))
        })?;
        self.out.close(b'}');
        Ok(())
    }

    fn blocks(&mut self, mut entry: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        let mut index = 0;
        loop {
            let count = take_zigzag(&mut self.rest)?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows, which is only for skipping it.
                ..0 => _ = take_zigzag(&mut self.rest)?,
                _ => {}
            }
            let count = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
            self.out.require_room(count.saturating_mul("0,".len()))?;
            for _ in 0..count {
                entry(self, index)?;
                self.out.raw(",");
                self.out.require_room(0)?;
                index += 1;
            }
        }
    }

    fn union(&mut self, union: &Union, part: &Projection, depth: usize) -> Result<()> {
        let index = take_branch(&mut self.rest, union)?;
        let (name, id) = &union.branches[index];
        if union.is_optional() {
            return self.value(*id, part, depth);
        }
        // Whether it is wrapped in its branch's name depends on all of it.
        let start = self.out.bytes.len();
        self.value(*id, &Projection::All, depth)?;
        if !self.is_read_back(union, index, &self.out.bytes[start..]) {
            let key = format!("{{\"{name}\":");
            self.out.bytes.splice(start..start, key.bytes());
            self.out.raw("}");
        }
        Ok(())
    }

    /// Whether this bare JSON would be encoded as the branch that it is from.
    fn is_read_back(&self, union: &Union, index: usize, json: &[u8]) -> bool {
        match self.types[union.branches[index].1] {
            Type::Null | Type::Boolean | Type::Array(_) => true,
            Type::Map(_) | Type::Record(_) => {
                let starts_with = |(name, _): &(String, _)| {
                    let rest = json
                        .get(2..)
                        .and_then(|key| key.strip_prefix(name.as_bytes()));
                    rest.is_some_and(|rest| rest.starts_with(b"\":"))
                };
                self.types.objects(union).count() == 1 && !union.branches.iter().any(starts_with)
            }
            _ => {
                let json = str::from_utf8(json)
                    .ok()
                    .and_then(|text| Json::parse(text).ok());
                json.and_then(|json| branch_for(self.types, union, json)) == Some(index)
            }
        }
    }
}

#[inline]
fn take_boolean(rest: &mut &[u8]) -> Result<bool> {
    match take_array(rest)? {
        [byte @ (0 | 1)] => Ok(byte == 1),
        _ => Err(DataError::invalid("a boolean is neither 0 nor 1")),
    }
}

#[inline]
fn take_int(rest: &mut &[u8]) -> Result<i32> {
    i32::try_from(take_zigzag(rest)?)
        .map_err(|_| DataError::invalid("an int has more than 32 bits"))
}

#[inline]
pub(super) fn take_branch(rest: &mut &[u8], union: &Union) -> Result<usize> {
    take_index(rest, union.branches.len(), "the union has no such branch")
}

#[inline]
fn take_bytes<'a>(rest: &mut &'a [u8], size: Option<usize>) -> Result<&'a [u8]> {
    let size = match size {
        Some(size) => size,
        None => take_index(rest, usize::MAX, "a length is negative")?,
    };
    take(rest, size)
}

#[inline]
fn take_index(rest: &mut &[u8], count: usize, otherwise: &'static str) -> Result<usize> {
    let index = usize::try_from(take_zigzag(rest)?).ok();
    index
        .filter(|&index| index < count)
        .ok_or_else(|| DataError::invalid(otherwise))
}
