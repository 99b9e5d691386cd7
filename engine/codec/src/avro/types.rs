//! An Avro schema as a table of types, with every name resolved.

use std::collections::HashMap;
use std::ops::Index;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, RecordField, UuidSchema};
use serde_json::Value;

use crate::definition::Definition;
use crate::error::SchemaError;
use crate::time::Temporal;

/// The library refuses a schema for a default that does not fit its field. Registries take such
/// schemas, and reading needs no default. So it is shown them under this name.
const HIDDEN_DEFAULT: &str = "wasmill.default";

pub(super) type TypeId = usize;

pub(crate) struct Types {
    types: Vec<Type>,
    pub(super) root: TypeId,
    name: Option<String>,
}

pub(crate) enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With the size, if that is fixed.
    Bytes(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: usize,
        scale: i64,
    },
    /// In 16 bytes.
    Uuid,
    Time(Temporal),
    Enum(Vec<String>),
    Array(TypeId),
    Map(TypeId),
    Record(Vec<Field>),
    Union(Union),
}

pub(crate) struct Field {
    pub name: String,
    /// The name as it starts a member of an object.
    pub key: String,
    pub aliases: Vec<String>,
    pub type_id: TypeId,
    /// In Avro's own JSON.
    pub default: Option<String>,
}

pub(crate) struct Union {
    /// Each with its name, in the order of the schema.
    pub branches: Vec<(String, TypeId)>,
    pub null: Option<usize>,
    /// The indexes of the others, in the order in which a value tries them.
    pub preferred: Vec<usize>,
}

impl Field {
    /// Whether this is its name, as JSON without escapes.
    #[inline]
    pub fn has_key(&self, quoted: &str) -> bool {
        self.key.strip_suffix(':') == Some(quoted)
    }
}

impl Union {
    /// It has at most one branch besides `null`.
    pub fn is_optional(&self) -> bool {
        self.preferred.len() <= 1
    }
}

impl Type {
    pub fn is_object(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Record(_))
    }
}

impl Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id]
    }
}

impl Types {
    pub fn parse(definition: &Definition) -> Result<Self, SchemaError> {
        let imports = definition.imports.values().map(|text| hide_defaults(text));
        let imports: Vec<_> = imports.collect::<Result<_, _>>()?;
        let (root, imports) =
            Schema::parse_str_with_list(&hide_defaults(&definition.text)?, imports)
                .map_err(SchemaError::of)?;
        let mut table = Table::default();
        imports.iter().for_each(|import| _ = table.add(import));
        let root_id = table.add(&root);
        let types = table.types.into_iter().collect::<Option<_>>();
        Ok(Self {
            types: types.ok_or(SchemaError::of("it uses a type that it does not define"))?,
            root: root_id,
            name: root.name().map(ToString::to_string),
        })
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// In the registry's framing, such a payload has no length of its own.
    pub(super) fn is_bytes(&self) -> bool {
        matches!(
            self[self.root],
            Type::Bytes(None) | Type::Decimal { size: None, .. }
        )
    }

    /// The indexes of a union's records and maps.
    pub(super) fn objects(&self, union: &Union) -> impl Iterator<Item = usize> {
        let is_object = |&index: &usize| self[union.branches[index].1].is_object();
        (0..union.branches.len()).filter(is_object)
    }
}

fn hide_defaults(text: &str) -> Result<String, SchemaError> {
    fn hide(schema: &mut Value) {
        match schema {
            Value::Array(items) => items.iter_mut().for_each(hide),
            Value::Object(keys) => {
                let default = keys.remove("default");
                keys.values_mut().for_each(hide);
                keys.extend(default.map(|default| (HIDDEN_DEFAULT.into(), default)));
            }
            _ => {}
        }
    }
    let mut schema = serde_json::from_str(text)
        .map_err(|error| SchemaError(format!("it is not JSON: {error}")))?;
    hide(&mut schema);
    Ok(schema.to_string())
}

#[derive(Default)]
struct Table {
    /// A name may be used before it is defined.
    types: Vec<Option<Type>>,
    names: HashMap<String, TypeId>,
}

impl Table {
    fn add(&mut self, schema: &Schema) -> TypeId {
        let next = self.types.len();
        let name = schema.name().map(ToString::to_string);
        let id = name.map_or(next, |name| *self.names.entry(name).or_insert(next));
        if id == next {
            self.types.push(None);
        }
        if let Some(defined) = self.define(schema) {
            self.types[id] = Some(defined);
        }
        id
    }

    fn define(&mut self, schema: &Schema) -> Option<Type> {
        Some(match schema {
            Schema::Ref { .. } => return None,
            Schema::Null => Type::Null,
            Schema::Boolean => Type::Boolean,
            Schema::Int => Type::Int,
            Schema::Long => Type::Long,
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::String | Schema::Uuid(UuidSchema::String) => Type::String,
            Schema::Bytes | Schema::BigDecimal | Schema::Uuid(UuidSchema::Bytes) => {
                Type::Bytes(None)
            }
            Schema::Fixed(fixed) | Schema::Duration(fixed) => Type::Bytes(Some(fixed.size)),
            Schema::Uuid(UuidSchema::Fixed(_)) => Type::Uuid,
            Schema::Decimal(decimal) => Type::Decimal {
                size: match &decimal.inner {
                    InnerDecimalSchema::Bytes => None,
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed.size),
                },
                precision: decimal.precision.get(),
                scale: decimal.scale as i64,
            },
            Schema::Date => Type::Time(Temporal::Date),
            Schema::TimeMillis => Type::Time(Temporal::TimeOfDay(3)),
            Schema::TimeMicros => Type::Time(Temporal::TimeOfDay(6)),
            Schema::TimestampMillis => Type::Time(Temporal::Timestamp(3)),
            Schema::TimestampMicros => Type::Time(Temporal::Timestamp(6)),
            Schema::TimestampNanos => Type::Time(Temporal::Timestamp(9)),
            Schema::LocalTimestampMillis => Type::Time(Temporal::LocalTimestamp(3)),
            Schema::LocalTimestampMicros => Type::Time(Temporal::LocalTimestamp(6)),
            Schema::LocalTimestampNanos => Type::Time(Temporal::LocalTimestamp(9)),
            Schema::Enum(each) => Type::Enum(each.symbols.clone()),
            Schema::Array(array) => Type::Array(self.add(&array.items)),
            Schema::Map(map) => Type::Map(self.add(&map.types)),
            Schema::Record(record) => {
                Type::Record(record.fields.iter().map(|each| self.field(each)).collect())
            }
            Schema::Union(union) => Type::Union(self.union(union.variants())),
        })
    }

    fn field(&mut self, field: &RecordField) -> Field {
        let default = field.custom_attributes.get(HIDDEN_DEFAULT);
        Field {
            name: field.name.clone(),
            key: format!("{}:", Value::from(&*field.name)),
            aliases: field.aliases.clone(),
            type_id: self.add(&field.schema),
            default: default.map(Value::to_string),
        }
    }

    fn union(&mut self, variants: &[Schema]) -> Union {
        let branch = |variant| (branch_name(variant), self.add(variant));
        let branches = Vec::from_iter(variants.iter().map(branch));
        let null = variants
            .iter()
            .position(|each| matches!(each, Schema::Null));
        let mut preferred =
            Vec::from_iter((0..variants.len()).filter(|&index| Some(index) != null));
        preferred.sort_by_key(|&index| match variants[index] {
            Schema::Int => 0,
            Schema::Long => 1,
            Schema::Float => 2,
            _ => 3,
        });
        Union {
            branches,
            null,
            preferred,
        }
    }
}

/// As in Avro's own JSON: a full name, or else the type that it is stored as.
fn branch_name(schema: &Schema) -> String {
    if let Some(name) = schema.name() {
        return name.to_string();
    }
    let name = match schema {
        Schema::Null => "null",
        Schema::Boolean => "boolean",
        Schema::Int | Schema::Date | Schema::TimeMillis => "int",
        Schema::Float => "float",
        Schema::Double => "double",
        Schema::String | Schema::Uuid(UuidSchema::String) => "string",
        Schema::Bytes | Schema::BigDecimal | Schema::Decimal(_) | Schema::Uuid(_) => "bytes",
        Schema::Array(_) => "array",
        Schema::Map(_) => "map",
        _ => "long",
    };
    name.into()
}
