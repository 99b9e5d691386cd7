//! From JSON to Avro.

use uuid::Uuid;
use wasmill_json::{Child, Json, Kind};

use super::types::{Field, Type, TypeId, Types, Union};
use crate::decimal;
use crate::error::{DataError, Problem, Result, descend};
use crate::framing::{put_zigzag, take_zigzag};
use crate::input::{self, Budget, EncodeOptions};
use crate::time::Temporal;

pub(crate) fn encode(
    types: &Types,
    json: Json<'_>,
    is_framed: bool,
    options: EncodeOptions,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    let mut encoder = Encoder::new(types, json, options, out);
    encoder.value(types.root, json, Place::ROOT)?;
    encoder.budget.check_size(encoder.out)?;
    if is_framed && types.is_bytes() {
        let mut content = &out[start..];
        take_zigzag(&mut content)?;
        out.drain(start..out.len() - content.len());
    }
    Ok(())
}

/// The index of the branch that this scalar is encoded as.
pub(super) fn branch_for(types: &Types, union: &Union, json: Json<'_>) -> Option<usize> {
    let options = EncodeOptions {
        max_bytes: usize::MAX,
        drops_unknown_fields: false,
    };
    let mut scratch = Vec::new();
    let mut encoder = Encoder::new(types, json, options, &mut scratch);
    encoder.first_that_fits(union, json, Place::ROOT).ok()
}

/// How a value is to be read.
#[derive(Clone, Copy)]
pub(super) struct Place {
    depth: usize,
    /// Only the spelling that decoding gives will do. A union tries that first.
    is_strict: bool,
    /// It is a default from the schema, where a character stands for a byte.
    is_default: bool,
}

impl Place {
    pub const ROOT: Self = Self {
        depth: 0,
        is_strict: false,
        is_default: false,
    };

    pub fn inside(self) -> Result<Self> {
        let depth = descend(self.depth)?;
        Ok(Self { depth, ..self })
    }
}

pub(super) struct Encoder<'a> {
    types: &'a Types,
    pub budget: Budget,
    drops_unknown_fields: bool,
    pub out: &'a mut Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(
        types: &'a Types,
        json: Json<'_>,
        options: EncodeOptions,
        out: &'a mut Vec<u8>,
    ) -> Self {
        Self {
            types,
            budget: Budget::new(json, options),
            drops_unknown_fields: options.drops_unknown_fields,
            out,
        }
    }

    fn value(&mut self, id: TypeId, json: Json<'_>, place: Place) -> Result<()> {
        self.budget.spend(json, self.out)?;
        match &self.types[id] {
            Type::Record(fields) => self.record(fields, json, place.inside()?),
            Type::Union(union) => self.union(union, json, place),
            &Type::Array(item) => self.array(item, json, place.inside()?),
            &Type::Map(value) => self.map(value, json, place.inside()?),
            scalar if place.is_strict && !is_usual_spelling(scalar, json) => {
                Err(DataError::expected("another spelling", json))
            }
            scalar => write_scalar(scalar, json, place.is_default, self.out),
        }
    }

    /// Members in the order of the schema, as they mostly come, are written as they are met.
    fn record(&mut self, mut fields: &[Field], json: Json<'_>, place: Place) -> Result<()> {
        let all = fields;
        let mut others: Vec<Option<Json<'_>>> = Vec::new();
        for Child { key, value } in input::object(json)? {
            let key = &json.source()[key];
            if others.is_empty()
                && let Some((next, rest)) = fields.split_first()
                && next.has_key(key)
            {
                self.field(next, Some(value), place)?;
                fields = rest;
                continue;
            }
            let key = input::unquote(key)?;
            let by_name = all.iter().position(|field| field.name == key);
            let has_alias = |field: &Field| field.aliases.iter().any(|alias| *alias == key);
            let Some(index) = by_name.or_else(|| all.iter().position(has_alias)) else {
                if self.drops_unknown_fields && !place.is_strict {
                    continue;
                }
                return Err(DataError::from(Problem::Unknown).in_field(&key));
            };
            others.resize(fields.len(), None);
            match index.checked_sub(all.len() - fields.len()) {
                Some(index) if others[index].is_none() => others[index] = Some(value),
                _ => return Err(DataError::invalid("it is given twice").in_field(&key)),
            }
        }
        for (index, field) in fields.iter().enumerate() {
            self.field(field, others.get(index).copied().flatten(), place)?;
        }
        Ok(())
    }

    #[inline]
    pub fn field(&mut self, field: &Field, json: Option<Json<'_>>, place: Place) -> Result<()> {
        let written = match json {
            Some(json) => self.value(field.type_id, json, place),
            None => self.absent_field(field, place),
        };
        written.map_err(|error| error.in_field(&field.name))
    }

    fn absent_field(&mut self, field: &Field, place: Place) -> Result<()> {
        let default = match (&field.default, &self.types[field.type_id]) {
            (Some(default), _) => default,
            (None, Type::Null | Type::Union(Union { null: Some(_), .. })) => "null",
            _ => return Err(Problem::Missing.into()),
        };
        let place = Place {
            is_strict: false,
            is_default: true,
            ..place
        };
        let default = Json::parse(default).map_err(|_| Problem::Missing)?;
        let start = self.out.len();
        self.value(field.type_id, default, place)
            .map_err(|error| match error.is_limit() {
                true => error,
                false => DataError::invalid("it is missing, and its default does not fit its type"),
            })?;
        self.budget.earn(self.out.len() - start);
        Ok(())
    }

    fn array(&mut self, item: TypeId, json: Json<'_>, place: Place) -> Result<()> {
        let items = input::items(json)?;
        self.begin_block(json);
        for (index, each) in items.enumerate() {
            self.value(item, each, place)
                .map_err(|error| error.in_item(index))?;
        }
        self.out.push(0);
        Ok(())
    }

    fn map(&mut self, value: TypeId, json: Json<'_>, place: Place) -> Result<()> {
        let members = input::members(json)?;
        self.begin_block(json);
        for (index, member) in members.enumerate() {
            let (key, each) = member?;
            put_bytes(self.out, key.as_bytes(), None)?;
            self.value(value, each, place)
                .map_err(|error| error.in_item(index))?;
        }
        self.out.push(0);
        Ok(())
    }

    fn begin_block(&mut self, json: Json<'_>) {
        match json.children().count() {
            0 => {}
            count => put_zigzag(self.out, count as i64),
        }
    }

    fn union(&mut self, union: &Union, json: Json<'_>, place: Place) -> Result<()> {
        let (index, json) = match (json.kind(), union.null, &union.preferred[..]) {
            (Kind::Null, Some(null), _) => (null, json),
            (Kind::Object, ..) if let Some(named) = self.named_branch(union, json, place) => named,
            (_, _, &[only]) => (only, json),
            _ if let Some(only) = self.only_container_for(union, json) => (only, json),
            _ => return self.first_that_fits(union, json, place).map(drop),
        };
        put_zigzag(self.out, index as i64);
        self.value(union.branches[index].1, json, place)
    }

    /// For `{"NAME": value}`. In an optional record or map, that is the value itself.
    fn named_branch<'j>(
        &self,
        union: &Union,
        json: Json<'j>,
        place: Place,
    ) -> Option<(usize, Json<'j>)> {
        let is_optional = union.preferred.len() == 1;
        if place.is_default || (is_optional && self.types.objects(union).count() == 1) {
            return None;
        }
        let mut members = input::members(json).ok()?;
        let (key, value) = members.next()?.ok()?;
        let index = union.branches.iter().position(|(name, _)| *name == key)?;
        members.next().is_none().then_some((index, value))
    }

    fn only_container_for(&self, union: &Union, json: Json<'_>) -> Option<usize> {
        match json.kind() {
            Kind::Array => union
                .branches
                .iter()
                .position(|(_, id)| matches!(self.types[*id], Type::Array(_))),
            Kind::Object if self.types.objects(union).count() == 1 => {
                self.types.objects(union).next()
            }
            _ => None,
        }
    }

    fn first_that_fits(&mut self, union: &Union, json: Json<'_>, place: Place) -> Result<usize> {
        let start = self.out.len();
        let passes: &[bool] = if place.is_strict {
            &[true]
        } else {
            &[true, false]
        };
        let mut reasons = Vec::new();
        for &is_strict in passes {
            for &index in &union.preferred {
                let (name, id) = &union.branches[index];
                put_zigzag(self.out, index as i64);
                match self.value(*id, json, Place { is_strict, ..place }) {
                    Ok(()) => return Ok(index),
                    Err(error) if error.is_limit() => return Err(error),
                    Err(error) if !is_strict => reasons.push(format!("{name} ({error})")),
                    Err(_) => {}
                }
                self.out.truncate(start);
            }
        }
        let reasons = reasons.join(", ");
        Err(Problem::Described(format!("it fits no type of its union: {reasons}")).into())
    }
}

/// Whether decoding could have given this kind of JSON.
fn is_usual_spelling(scalar: &Type, json: Json<'_>) -> bool {
    let text = json.as_written();
    match scalar {
        Type::Int | Type::Long => text.parse::<i64>().is_ok(),
        Type::Decimal { .. } | Type::Time(_) => json.kind() == Kind::String,
        Type::Float | Type::Double if json.kind() == Kind::String => false,
        Type::Float => text.parse::<f32>().ok().is_none_or(|narrow| {
            narrow.to_string().parse::<f64>().ok() == text.parse::<f64>().ok()
        }),
        _ => true,
    }
}

fn write_scalar(scalar: &Type, json: Json<'_>, is_default: bool, out: &mut Vec<u8>) -> Result<()> {
    match *scalar {
        Type::Boolean => out.push(input::boolean(json)?.into()),
        Type::Int => put_zigzag(out, input::integer::<i32>(json)?.into()),
        Type::Long => put_zigzag(out, input::integer(json)?),
        Type::Float => out.extend(input::float::<f32>(json)?.to_le_bytes()),
        Type::Double => out.extend(input::float::<f64>(json)?.to_le_bytes()),
        Type::String => put_bytes(out, input::string(json, "a string")?.as_bytes(), None)?,
        Type::Bytes(size) | Type::Decimal { size, .. } if is_default => {
            put_bytes(out, &default_bytes(json)?, size)?;
        }
        Type::Uuid if is_default => put_bytes(out, &default_bytes(json)?, Some(16))?,
        Type::Bytes(size) => put_bytes(out, &input::bytes(json)?, size)?,
        Type::Decimal {
            size,
            precision,
            scale,
        } => {
            put_bytes(out, &decimal_bytes(json, size, precision, scale)?, size)?;
        }
        Type::Uuid => match input::string(json, "a UUID")?.parse::<Uuid>() {
            Ok(uuid) => out.extend(uuid.as_bytes()),
            Err(_) => return Err(DataError::invalid("the string is not a UUID")),
        },
        Type::Time(temporal) => put_zigzag(out, time_count(temporal, json)?),
        Type::Enum(ref symbols) => {
            let symbol = input::string(json, "a symbol of the enum")?;
            let index = symbols.iter().position(|each| *each == symbol);
            let unknown = || Problem::Described(format!("expected one of {}", symbols.join(", ")));
            put_zigzag(out, index.ok_or_else(unknown)? as i64);
        }
        _ if json.kind() == Kind::Null => {}
        _ => return Err(DataError::expected("null", json)),
    }
    Ok(())
}

#[inline]
fn put_bytes(out: &mut Vec<u8>, bytes: &[u8], size: Option<usize>) -> Result<()> {
    match size {
        None => put_zigzag(out, bytes.len() as i64),
        Some(size) if size == bytes.len() => {}
        Some(size) => {
            let problem = format!("expected {size} bytes, found {}", bytes.len());
            return Err(Problem::Described(problem).into());
        }
    }
    out.extend_from_slice(bytes);
    Ok(())
}

fn default_bytes(json: Json<'_>) -> Result<Vec<u8>> {
    let text = input::string(json, "a string")?;
    let bytes = text.chars().map(|character| u8::try_from(character).ok());
    Ok(bytes.collect::<Option<_>>().ok_or(Problem::Missing)?)
}

fn decimal_bytes(
    json: Json<'_>,
    size: Option<usize>,
    precision: usize,
    scale: i64,
) -> Result<Vec<u8>> {
    if size.is_none()
        && let Some(bytes) =
            decimal::plain_bytes(json.as_written().trim_matches('"'), precision, scale)
    {
        return Ok(bytes);
    }
    let decimal = input::decimal(json, "a decimal")?.rescaled(scale);
    let bytes = decimal
        .filter(|decimal| decimal.precision() <= precision)
        .and_then(|decimal| match size {
            Some(size) => decimal.to_fixed_bytes(size),
            None => Some(decimal.to_bytes()),
        });
    let misfit =
        || format!("expected at most {precision} digits, of which {scale} after the point");
    Ok(bytes.ok_or_else(|| Problem::Described(misfit()))?)
}

fn time_count(temporal: Temporal, json: Json<'_>) -> Result<i64> {
    match (json.kind(), temporal) {
        (Kind::Number, Temporal::Date | Temporal::TimeOfDay(3)) => {
            input::integer::<i32>(json).map(Into::into)
        }
        (Kind::Number, _) => input::integer(json),
        _ => {
            let count = temporal.parse(&input::string(json, temporal.example())?)?;
            i64::try_from(count)
                .map_err(|_| DataError::invalid("the time is out of range for its type"))
        }
    }
}
