//! From Protobuf to JSON.

use prost::encoding::WireType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::wire::{Entry, Wire, take_entry, wrong_type};
use super::{NULL_VALUE, UNKNOWN_FIELDS, WellKnown};
use crate::decimal::{self, Decimal};
use crate::error::{Result, descend};
use crate::framing::from_zigzag;
use crate::output::JsonText;
use crate::time::{SECOND, Temporal};

pub(crate) fn decode(
    message: &MessageDescriptor,
    payload: &[u8],
    out: &mut JsonText,
) -> Result<()> {
    write_message(message, &[payload], 0, out)
}

/// A message's entries by number. Those of one number keep their order.
struct Entries<'a>(Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    /// A message that comes in several parts is all of them merged.
    fn of(parts: &[&'a [u8]], depth: usize, out: &JsonText) -> Result<Self> {
        let mut entries = Vec::new();
        for mut rest in parts.iter().copied() {
            while !rest.is_empty() {
                entries.push(take_entry(&mut rest, depth)?);
                out.require_room(size_of_val(&*entries))?;
            }
        }
        entries.sort_by_key(|entry| entry.number);
        Ok(Self(entries))
    }

    fn numbered(&self, number: u32) -> &[Entry<'a>] {
        let start = self.0.partition_point(|entry| entry.number < number);
        let end = self.0.partition_point(|entry| entry.number <= number);
        &self.0[start..end]
    }

    /// In a `oneof`, only those count that come after all of the other members'.
    fn in_force(&self, field: &FieldDescriptor) -> &[Entry<'a>] {
        let own = self.numbered(field.number());
        let Some(oneof) = field.containing_oneof().filter(|_| !own.is_empty()) else {
            return own;
        };
        let others = oneof.fields().filter(|other| other != field);
        let lasts = others.filter_map(|other| self.numbered(other.number()).last());
        let rival = lasts.map(|entry| entry.raw.as_ptr()).max();
        &own[own.partition_point(|entry| Some(entry.raw.as_ptr()) < rival)..]
    }

    fn last(&self, number: u32, wire_type: WireType) -> Wire<'a> {
        let last = self.numbered(number).last();
        last.map_or(Wire::zero(wire_type), |entry| entry.value)
    }

    fn integer(&self, number: u32) -> Result<i64> {
        match self.last(number, WireType::Varint) {
            Wire::Varint(value) => Ok(value as i64),
            _ => Err(wrong_type()),
        }
    }
}

fn write_message(
    message: &MessageDescriptor,
    parts: &[&[u8]],
    depth: usize,
    out: &mut JsonText,
) -> Result<()> {
    let depth = descend(depth)?;
    let entries = Entries::of(parts, depth, out)?;
    if let Some(kind) = WellKnown::of(message)
        && write_well_known(kind, message, &entries, depth, out)?
    {
        return Ok(());
    }
    out.raw("{");
    for field in message.fields() {
        let own = entries.in_force(&field);
        if own.is_empty() && field.supports_presence() {
            continue;
        }
        out.value(field.name());
        out.raw(":");
        write_field(&field, own, depth, out).map_err(|error| error.in_field(field.name()))?;
        out.raw(",");
    }
    let is_unknown = |entry: &&Entry<'_>| message.get_field(entry.number).is_none();
    let unknown = Vec::from_iter(entries.0.iter().filter(is_unknown).map(|entry| entry.raw));
    if !unknown.is_empty() {
        out.value(UNKNOWN_FIELDS);
        out.raw(":");
        out.base64(&unknown.concat());
    }
    out.close(b'}');
    out.require_room(0)
}

/// Writes nothing, and returns false, for a time that is out of range.
fn write_well_known(
    kind: WellKnown,
    message: &MessageDescriptor,
    entries: &Entries<'_>,
    depth: usize,
    out: &mut JsonText,
) -> Result<bool> {
    match kind {
        WellKnown::Wrapper | WellKnown::Value => {
            let is_set =
                |field: &_| kind == WellKnown::Wrapper || !entries.in_force(field).is_empty();
            match message.fields().find(is_set) {
                Some(field) => write_field(&field, entries.in_force(&field), depth, out)?,
                None => out.raw("null"),
            }
        }
        WellKnown::Decimal => {
            let bytes = entries.last(1, WireType::LengthDelimited).bytes()?;
            let scale = entries.integer(3)? as i32;
            decimal::write(bytes, scale.into(), out)?;
        }
        WellKnown::Timestamp | WellKnown::Duration => {
            let seconds = i128::from(entries.integer(1)?);
            let nanos = i128::from(entries.integer(2)? as i32);
            let is_valid = match kind {
                WellKnown::Timestamp => (0..SECOND).contains(&nanos),
                _ => nanos.abs() < SECOND && seconds * nanos >= 0,
            };
            let unit = |digits: usize| 10_i128.pow(9 - digits as u32);
            let digits = [0, 3, 6]
                .into_iter()
                .find(|&digits| nanos % unit(digits) == 0);
            let digits = digits.unwrap_or(9);
            let count = (seconds * SECOND + nanos) / unit(digits);
            if !is_valid || kind == WellKnown::Timestamp {
                return Ok(is_valid && Temporal::Timestamp(digits).write(count, out));
            }
            let seconds = Decimal {
                unscaled: count.into(),
                scale: digits as i64,
            };
            out.quoted(format_args!("{seconds}s"));
        }
    }
    Ok(true)
}

fn write_field(
    field: &FieldDescriptor,
    entries: &[Entry<'_>],
    depth: usize,
    out: &mut JsonText,
) -> Result<()> {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => write_map(&entry, entries, depth, out),
        kind if field.is_list() => write_list(&kind, entries, depth, out),
        kind => write_single(&kind, entries, depth, out),
    }
}

/// Of a scalar's entries the last counts, and a message's are merged.
fn write_single(
    kind: &Kind,
    entries: &[Entry<'_>],
    depth: usize,
    out: &mut JsonText,
) -> Result<()> {
    if let Kind::Message(message) = kind {
        let parts = entries.iter().map(|entry| entry.value.bytes());
        return write_message(message, &parts.collect::<Result<Vec<_>>>()?, depth, out);
    }
    let last = entries.last().map(|entry| entry.value);
    write_scalar(kind, last.unwrap_or(Wire::zero(kind.wire_type())), out)
}

fn write_list(kind: &Kind, entries: &[Entry<'_>], depth: usize, out: &mut JsonText) -> Result<()> {
    out.raw("[");
    for (index, entry) in entries.iter().enumerate() {
        match entry.value {
            Wire::Bytes(mut packed) if kind.wire_type() != WireType::LengthDelimited => {
                while !packed.is_empty() {
                    write_scalar(kind, Wire::take(&mut packed, kind.wire_type())?, out)?;
                    out.raw(",");
                }
            }
            _ => {
                write_single(kind, std::slice::from_ref(entry), depth, out)
                    .map_err(|error| error.in_item(index))?;
                out.raw(",");
            }
        }
    }
    out.close(b']');
    Ok(())
}

fn write_map(
    entry_type: &MessageDescriptor,
    entries: &[Entry<'_>],
    depth: usize,
    out: &mut JsonText,
) -> Result<()> {
    let key_kind = entry_type.map_entry_key_field().kind();
    let value_kind = entry_type.map_entry_value_field().kind();
    let quote = if key_kind == Kind::String { "" } else { "\"" };
    out.raw("{");
    for entry in entries {
        let pair = Entries::of(&[entry.value.bytes()?], depth, out)?;
        out.raw(quote);
        write_single(&key_kind, pair.numbered(1), depth, out)?;
        out.raw(quote);
        out.raw(":");
        write_single(&value_kind, pair.numbered(2), depth, out)?;
        out.raw(",");
    }
    out.close(b'}');
    Ok(())
}

fn write_scalar(kind: &Kind, value: Wire<'_>, out: &mut JsonText) -> Result<()> {
    match (kind, value) {
        (Kind::Bool, Wire::Varint(value)) => out.value(value != 0),
        (Kind::Int32, Wire::Varint(value)) => out.value(value as i32),
        (Kind::Uint32, Wire::Varint(value)) => out.value(value as u32),
        (Kind::Sint32, Wire::Varint(value)) => out.value(from_zigzag((value as u32).into())),
        (Kind::Sint64, Wire::Varint(value)) => out.value(from_zigzag(value)),
        (Kind::Int64, Wire::Varint(value)) | (Kind::Sfixed64, Wire::Fixed64(value)) => {
            out.value(value as i64);
        }
        (Kind::Uint64, Wire::Varint(value)) | (Kind::Fixed64, Wire::Fixed64(value)) => {
            out.value(value);
        }
        (Kind::Fixed32, Wire::Fixed32(value)) => out.value(value),
        (Kind::Sfixed32, Wire::Fixed32(value)) => out.value(value as i32),
        (Kind::Float, Wire::Fixed32(bits)) => out.float(f32::from_bits(bits)),
        (Kind::Double, Wire::Fixed64(bits)) => out.float(f64::from_bits(bits)),
        (Kind::String, Wire::Bytes(bytes)) => out.string(bytes)?,
        (Kind::Bytes, Wire::Bytes(bytes)) => out.base64(bytes),
        (Kind::Enum(choices), Wire::Varint(number)) => match choices.get_value(number as i32) {
            _ if choices.full_name() == NULL_VALUE => out.raw("null"),
            Some(choice) => out.value(choice.name()),
            None => out.value(number as i32),
        },
        _ => return Err(wrong_type()),
    }
    out.require_room(0)
}
