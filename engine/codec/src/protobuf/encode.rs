//! From JSON to Protobuf, with the fields in the order of their numbers, as other encoders have them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{WireType, encode_key};
use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};
use serde_json::json;
use wasmill_json::{Json, Kind as JsonKind};

use super::wire::take_entry;
use super::{NULL_VALUE, UNKNOWN_FIELDS, WellKnown};
use crate::decimal::Decimal;
use crate::definition::not_json;
use crate::error::{DataError, Problem, Result, descend};
use crate::framing::{put_varint, put_zigzag};
use crate::input::{self, Budget, EncodeOptions};
use crate::time::{SECOND, Temporal};

pub(crate) fn encode(
    message: &MessageDescriptor,
    json: Json<'_>,
    options: EncodeOptions,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut encoder = Encoder {
        budget: Budget::new(json, options),
        drops_unknown_fields: options.drops_unknown_fields,
        out,
    };
    encoder.message(message, json, 0)?;
    encoder.budget.check_size(encoder.out)
}

struct Encoder<'a> {
    budget: Budget,
    drops_unknown_fields: bool,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    fn message(&mut self, message: &MessageDescriptor, json: Json<'_>, depth: usize) -> Result<()> {
        let depth = descend(depth)?;
        let number = match (WellKnown::of(message), json.kind()) {
            (Some(WellKnown::Wrapper), _) | (Some(WellKnown::Value), JsonKind::Null) => 1,
            (Some(WellKnown::Value), JsonKind::Number) => 2,
            (Some(WellKnown::Value), JsonKind::String) => 3,
            (Some(WellKnown::Value), JsonKind::Boolean) => 4,
            (Some(WellKnown::Value), JsonKind::Object) => 5,
            (Some(WellKnown::Value), JsonKind::Array) => 6,
            (None, _) | (_, JsonKind::Object) => return self.fields(message, json, depth),
            (Some(kind), _) => {
                let fields = well_known_fields(kind, json)?;
                return self.fields(message, Json::parse(&fields).map_err(not_json)?, depth);
            }
        };
        self.field(
            &message.get_field(number).ok_or(Problem::Unknown)?,
            json,
            depth,
        )
    }

    fn fields(&mut self, message: &MessageDescriptor, json: Json<'_>, depth: usize) -> Result<()> {
        let mut given = BTreeMap::new();
        let mut unknown = Vec::new();
        for member in input::members(json)? {
            let (key, value) = member?;
            let by_name = message.get_field_by_name(&key);
            match by_name.or_else(|| message.get_field_by_json_name(&key)) {
                Some(field) if value.kind() == JsonKind::Null && !takes_null(&field) => {}
                Some(field) if given.contains_key(&field.number()) => {
                    return Err(DataError::invalid("it is given twice").in_field(&key));
                }
                Some(field) => _ = given.insert(field.number(), value),
                None if self.drops_unknown_fields => {}
                None if key == UNKNOWN_FIELDS => {
                    let read = unknown_fields(message, value, depth);
                    unknown = read.map_err(|error| error.in_field(&key))?;
                }
                None => return Err(DataError::from(Problem::Unknown).in_field(&key)),
            }
        }
        for field in message.fields() {
            let is_rival =
                |other: FieldDescriptor| other != field && given.contains_key(&other.number());
            let written = match (given.get(&field.number()), field.containing_oneof()) {
                (None, _) if field.is_required() => Err(DataError::invalid("it is missing")),
                (None, _) => Ok(()),
                (_, Some(oneof)) if oneof.fields().any(is_rival) => {
                    Err(DataError::invalid("another field of its oneof is set too"))
                }
                (Some(&value), _) => self.field(&field, value, depth),
            };
            written.map_err(|error| error.in_field(field.name()))?;
        }
        self.out.extend(unknown);
        Ok(())
    }

    fn field(&mut self, field: &FieldDescriptor, json: Json<'_>, depth: usize) -> Result<()> {
        let (start, kind) = (self.out.len(), field.kind());
        if let Some(entry) = kind.as_message().filter(|_| field.is_map()) {
            return self.map(field.number(), entry, json, depth);
        }
        if field.is_list() {
            for (index, item) in input::items(json)?.enumerate() {
                let written = match field.is_packed() {
                    true => self.value(&kind, item, depth),
                    false => self.tagged(field, item, depth).map(drop),
                };
                written.map_err(|error| error.in_item(index))?;
            }
            if field.is_packed() && self.out.len() > start {
                self.delimit(start, Some(field.number()));
            }
            return Ok(());
        }
        let value_start = self.tagged(field, json, depth)?;
        let is_default = self.out[value_start..].iter().all(|&byte| byte == 0);
        if is_default && !field.supports_presence() {
            self.out.truncate(start);
        }
        Ok(())
    }

    fn map(
        &mut self,
        number: u32,
        entry: &MessageDescriptor,
        json: Json<'_>,
        depth: usize,
    ) -> Result<()> {
        let key_field = entry.map_entry_key_field();
        let value_field = entry.map_entry_value_field();
        for (index, member) in input::members(json)?.enumerate() {
            let (key, value) = member?;
            let key_json = match key_field.kind() {
                Kind::Bool if matches!(&*key, "true" | "false") => key.to_string(),
                _ => json!(key).to_string(),
            };
            let start = self.out.len();
            self.tagged(&key_field, Json::parse(&key_json).map_err(not_json)?, depth)
                .and_then(|_| self.tagged(&value_field, value, depth))
                .map_err(|error| error.in_item(index))?;
            self.delimit(start, Some(number));
        }
        Ok(())
    }

    /// Returns where the value starts, after its tag.
    fn tagged(&mut self, field: &FieldDescriptor, json: Json<'_>, depth: usize) -> Result<usize> {
        let kind = field.kind();
        let group = kind.as_message().filter(|_| field.is_group());
        let wire_type = group.map_or(kind.wire_type(), |_| WireType::StartGroup);
        encode_key(field.number(), wire_type, self.out);
        let start = self.out.len();
        if let Some(group) = group {
            self.message(group, json, depth)?;
            encode_key(field.number(), WireType::EndGroup, self.out);
        } else {
            self.value(&kind, json, depth)?;
        }
        Ok(start)
    }

    fn value(&mut self, kind: &Kind, json: Json<'_>, depth: usize) -> Result<()> {
        self.budget.spend(json, self.out)?;
        let (start, out) = (self.out.len(), &mut *self.out);
        match kind {
            Kind::Bool => out.push(input::boolean(json)?.into()),
            Kind::Int32 => put_varint(out, input::integer::<i32>(json)? as u64),
            Kind::Int64 => put_varint(out, input::integer::<i64>(json)? as u64),
            Kind::Uint32 => put_varint(out, input::integer::<u32>(json)?.into()),
            Kind::Uint64 => put_varint(out, input::integer(json)?),
            Kind::Sint32 => put_zigzag(out, input::integer::<i32>(json)?.into()),
            Kind::Sint64 => put_zigzag(out, input::integer(json)?),
            Kind::Fixed32 => out.extend(input::integer::<u32>(json)?.to_le_bytes()),
            Kind::Fixed64 => out.extend(input::integer::<u64>(json)?.to_le_bytes()),
            Kind::Sfixed32 => out.extend(input::integer::<i32>(json)?.to_le_bytes()),
            Kind::Sfixed64 => out.extend(input::integer::<i64>(json)?.to_le_bytes()),
            Kind::Float => out.extend(input::float::<f32>(json)?.to_le_bytes()),
            Kind::Double => out.extend(input::float::<f64>(json)?.to_le_bytes()),
            Kind::Enum(choices) => put_varint(out, enum_number(choices, json)? as u64),
            Kind::String => out.extend(input::string(json, "a string")?.as_bytes()),
            Kind::Bytes => out.extend(input::bytes(json)?),
            Kind::Message(message) => self.message(message, json, depth)?,
        }
        if kind.wire_type() == WireType::LengthDelimited {
            self.delimit(start, None);
        }
        Ok(())
    }

    /// Puts its length before all that was written from `start` on, and before that any tag.
    fn delimit(&mut self, start: usize, number: Option<u32>) {
        let length = self.out.len() - start;
        if let Some(number) = number {
            encode_key(number, WireType::LengthDelimited, self.out);
        }
        put_varint(self.out, length as u64);
        self.out[start..].rotate_left(length);
    }
}

/// For any other field, null means that it is not set.
fn takes_null(field: &FieldDescriptor) -> bool {
    match field.kind() {
        _ if field.is_list() => false,
        Kind::Message(message) => WellKnown::of(&message) == Some(WellKnown::Value),
        Kind::Enum(choices) => choices.full_name() == NULL_VALUE,
        _ => false,
    }
}

fn enum_number(choices: &EnumDescriptor, json: Json<'_>) -> Result<i32> {
    match json.kind() {
        JsonKind::Null if choices.full_name() == NULL_VALUE => return Ok(0),
        JsonKind::Number => return input::integer(json),
        _ => {}
    }
    let choice = choices.get_value_by_name(&input::string(json, "a name of the enum")?);
    let unknown = || {
        let names = Vec::from_iter(choices.values().map(|each| each.name().to_owned()));
        Problem::Described(format!("expected one of {}", names.join(", ")))
    };
    Ok(choice.ok_or_else(unknown)?.number())
}

/// One that has the number of a field in `message` would be read as that field, in place of its value.
fn unknown_fields(message: &MessageDescriptor, json: Json<'_>, depth: usize) -> Result<Vec<u8>> {
    let bytes = input::bytes(json)?;
    let mut rest = &*bytes;
    while !rest.is_empty() {
        if let Some(field) = message.get_field(take_entry(&mut rest, depth)?.number) {
            let (number, name) = (field.number(), field.name());
            let why = format!("it holds a field {number}, which in this schema is `{name}`");
            return Err(Problem::Described(why).into());
        }
    }
    Ok(bytes)
}

/// A time or a decimal as an object of its message's fields.
fn well_known_fields(kind: WellKnown, json: Json<'_>) -> Result<String> {
    let (seconds, nanos) = match kind {
        WellKnown::Timestamp => {
            let temporal = Temporal::Timestamp(9);
            let nanos = temporal.parse(&input::string(json, temporal.example())?)?;
            (nanos.div_euclid(SECOND), nanos.rem_euclid(SECOND))
        }
        WellKnown::Duration => {
            let expected = "a duration such as \"1.5s\"";
            let text = input::string(json, expected)?;
            let nanos = || {
                i128::try_from(
                    Decimal::parse(text.strip_suffix('s')?)?
                        .rescaled(9)?
                        .unscaled,
                )
                .ok()
            };
            let nanos = nanos().ok_or(Problem::Expected(expected, "another string"))?;
            (nanos / SECOND, nanos % SECOND)
        }
        _ => {
            let decimal = input::decimal(json, "a decimal")?;
            let value = BASE64_STANDARD.encode(decimal.to_bytes());
            let fields =
                json!({ "value": value, "precision": decimal.precision(), "scale": decimal.scale });
            return Ok(fields.to_string());
        }
    };
    Ok(format!(r#"{{"seconds":{seconds},"nanos":{nanos}}}"#))
}
