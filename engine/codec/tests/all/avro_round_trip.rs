//! Any value of any schema, as Apache's own library writes it, comes back as the same bytes.

use apache_avro::Schema;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use proptest::prelude::*;
use proptest::strategy::Union;
use serde_json::json;
use wasmill_codec::{Format, Projection};
use wasmill_json::{Json, Kind, Path};

use crate::{OPTIONS, compile, decode, encode, seeded};

#[derive(Clone, Debug)]
enum Shape {
    /// The type that it is stored as, and its logical type.
    Scalar(&'static str, &'static str),
    Enum,
    Array(Box<Shape>),
    Map(Box<Shape>),
    Record(Vec<Shape>),
    Union(Vec<Shape>),
}

const SCALARS: &[(&str, &str)] = &[
    ("null", ""),
    ("boolean", ""),
    ("int", ""),
    ("int", "date"),
    ("int", "time-millis"),
    ("long", ""),
    ("long", "time-micros"),
    ("long", "timestamp-millis"),
    ("long", "timestamp-nanos"),
    ("long", "local-timestamp-micros"),
    ("float", ""),
    ("double", ""),
    ("string", ""),
    ("bytes", ""),
    ("bytes", "decimal"),
];
/// Names of fields, keys and strings that could be taken for something else.
const WORDS: &[&str] = &[
    "int",
    "map",
    "string",
    "NaN",
    "A",
    "5",
    "1.00",
    "3q0=",
    "2026-01-31",
];

fn shapes() -> impl Strategy<Value = Shape> {
    let scalar =
        prop::sample::select(SCALARS).prop_map(|(stored, logical)| Shape::Scalar(stored, logical));
    prop_oneof![9 => scalar, 1 => Just(Shape::Enum)].prop_recursive(4, 30, 5, |inner| {
        prop_oneof![
            1 => inner.clone().prop_map(|item| Shape::Array(item.into())),
            1 => inner.clone().prop_map(|value| Shape::Map(value.into())),
            2 => prop::collection::vec(inner.clone(), 0..4).prop_map(Shape::Record),
            3 => prop::collection::vec(inner, 1..6).prop_map(union),
        ]
    })
}

/// Avro allows no union in a union, and each unnamed type once.
fn union(mut branches: Vec<Shape>) -> Shape {
    let mut seen = std::collections::HashSet::new();
    branches.retain(|branch| match branch {
        Shape::Scalar(stored, _) => seen.insert(*stored),
        Shape::Array(_) => seen.insert("array"),
        Shape::Map(_) => seen.insert("map"),
        Shape::Enum | Shape::Record(_) => true,
        Shape::Union(_) => false,
    });
    if branches.is_empty() {
        Shape::Enum
    } else {
        Shape::Union(branches)
    }
}

impl Shape {
    /// Without `is_logical`, the schema that has the same bytes.
    fn schema(&self, is_logical: bool, names: &mut u32) -> serde_json::Value {
        *names += 1;
        let name = format!("T{names}");
        let mut inner = |shape: &Shape| shape.schema(is_logical, names);
        match self {
            Self::Scalar(stored, logical) if logical.is_empty() || !is_logical => json!(stored),
            Self::Scalar(stored, logical) => {
                json!({ "type": stored, "logicalType": logical, "precision": 40, "scale": 2 })
            }
            Self::Enum => json!({ "type": "enum", "name": name, "symbols": ["A", "NaN"] }),
            Self::Array(item) => json!({ "type": "array", "items": inner(item) }),
            Self::Map(value) => json!({ "type": "map", "values": inner(value) }),
            Self::Record(fields) => {
                let fields = fields.iter().zip(WORDS);
                let fields = Vec::from_iter(
                    fields.map(|(each, name)| json!({ "name": name, "type": inner(each) })),
                );
                json!({ "type": "record", "name": name, "fields": fields })
            }
            Self::Union(branches) => branches.iter().map(inner).collect(),
        }
    }

    fn values(&self) -> BoxedStrategy<Value> {
        let text = || prop_oneof![".{0,5}", prop::sample::select(WORDS).prop_map(String::from)];
        let long = || (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift);
        let special = || prop::sample::select(&[f64::NAN, f64::INFINITY, -0.0, 0.5, 5.0][..]);
        match self {
            Self::Scalar("null", _) => Just(Value::Null).boxed(),
            Self::Scalar("boolean", _) => any::<bool>().prop_map(Value::Boolean).boxed(),
            Self::Scalar("int", _) => long().prop_map(|number| Value::Int(number as i32)).boxed(),
            Self::Scalar("long", _) => long().prop_map(Value::Long).boxed(),
            Self::Scalar("float", _) => {
                prop_oneof![any::<f32>(), special().prop_map(|wide| wide as f32)]
                    .prop_map(Value::Float)
                    .boxed()
            }
            Self::Scalar("double", _) => prop_oneof![any::<f64>(), special()]
                .prop_map(Value::Double)
                .boxed(),
            Self::Scalar("string", _) => text().prop_map(Value::String).boxed(),
            Self::Scalar(_, "decimal") => {
                let bytes =
                    |number| Value::Bytes(num_bigint::BigInt::from(number).to_signed_bytes_be());
                prop_oneof![any::<i128>(), long().prop_map(i128::from)]
                    .prop_map(bytes)
                    .boxed()
            }
            Self::Scalar(..) => prop::collection::vec(any::<u8>(), 0..5)
                .prop_map(Value::Bytes)
                .boxed(),
            Self::Enum => prop::sample::select(vec![
                Value::Enum(0, "A".into()),
                Value::Enum(1, "NaN".into()),
            ])
            .boxed(),
            Self::Array(item) => prop::collection::vec(item.values(), 0..3)
                .prop_map(Value::Array)
                .boxed(),
            Self::Map(value) => prop::collection::hash_map(text(), value.values(), 0..3)
                .prop_map(Value::Map)
                .boxed(),
            Self::Record(fields) => Vec::from_iter(fields.iter().map(Self::values))
                .prop_map(|values| {
                    Value::Record(WORDS.iter().map(|&name| name.into()).zip(values).collect())
                })
                .boxed(),
            Self::Union(branches) => {
                let tagged = |(each, index): (&Shape, u32)| {
                    each.values()
                        .prop_map(move |value| Value::Union(index, value.into()))
                };
                Union::new(branches.iter().zip(0..).map(tagged)).boxed()
            }
        }
    }
}

fn cases() -> impl Strategy<Value = (Shape, Value)> {
    shapes().prop_flat_map(|shape| (Just(shape.clone()), shape.values()))
}

fn written(shape: &Shape, value: Value) -> Vec<u8> {
    let stored = Schema::parse_str(&shape.schema(false, &mut 0).to_string()).unwrap();
    let writer = GenericDatumWriter::builder(&stored).build().unwrap();
    writer.write_value_to_vec(value).unwrap()
}

/// With the member at the end of `path` replaced, or removed.
fn changed(json: Json<'_>, path: &[&str], replacement: Option<&str>) -> String {
    let Some((name, rest)) = path.split_first().filter(|_| json.kind() == Kind::Object) else {
        return json.as_written().into();
    };
    let members = json.children().filter_map(|member| {
        let key = &json.source()[member.key];
        let value = match rest {
            _ if key != format!("\"{name}\"") => member.value.as_written().into(),
            [] => replacement?.into(),
            _ => changed(member.value, rest, replacement),
        };
        Some(format!("{key}:{value}"))
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_value_survives_the_way_back((shape, value) in cases()) {
        let codec = compile(Format::Avro, &shape.schema(true, &mut 0).to_string(), &[]);
        let payload = written(&shape, value);
        let json = decode(&codec, &payload).unwrap();
        prop_assert_eq!(encode(&codec, &json), Ok(payload), "{}", json);
    }

    #[test]
    fn a_projection_has_its_fields_as_they_are_and_refuses_the_same_payloads(
        (shape, value) in cases(),
        path in prop::collection::vec(prop::sample::select(&WORDS[..3]), 1..3),
        damage: Option<(prop::sample::Index, u8)>,
    ) {
        let codec = compile(Format::Avro, &shape.schema(true, &mut 0).to_string(), &[]);
        let mut payload = written(&shape, value);
        if let Some((place, byte)) = damage {
            payload.insert(place.index(payload.len() + 1), byte);
            payload.pop();
        }
        let mut projection = Projection::NOTHING;
        projection.add(&path);
        let part = codec.project(&payload, &projection, 64 << 20).map_err(|error| error.to_string());
        let whole = decode(&codec, &payload);
        prop_assert_eq!(part.as_ref().err(), whole.as_ref().err());
        if let (Ok(part), Ok(whole)) = (part, whole) {
            let path: Path = format!("$['{}']", path.join("']['")).parse().unwrap();
            let found = |json: &str| {
                let found = path.find(Json::parse(json).unwrap()).unwrap();
                Vec::from_iter(found.iter().map(|value| value.as_written().to_owned()))
            };
            prop_assert_eq!(found(str::from_utf8(&part.json).unwrap()), found(&whole));
            prop_assert_eq!(part.left_out == 0, part.json == whole.as_bytes());
        }
    }

    #[test]
    fn a_change_to_a_projection_gives_what_the_same_change_to_the_whole_does(
        (shape, value) in cases(),
        path in prop::collection::vec(prop::sample::select(&WORDS[..3]), 1..3),
        replacement in prop::option::of(prop::sample::select(vec!["null", "7", r#""***""#, "[]"])),
    ) {
        let codec = compile(Format::Avro, &shape.schema(true, &mut 0).to_string(), &[]);
        let payload = written(&shape, value);
        let mut projection = Projection::NOTHING;
        projection.add(&path);
        let part = codec.project(&payload, &projection, 64 << 20).unwrap();
        let whole = decode(&codec, &payload).unwrap();
        let change = |json: &str| changed(Json::parse(json).unwrap(), &path, replacement);
        let changed_part = change(str::from_utf8(&part.json).unwrap());
        let merged = projection.merge(whole.as_bytes(), changed_part.as_bytes()).unwrap();
        prop_assert_eq!(String::from_utf8(merged).unwrap(), change(&whole));
        if part.left_out > 0 {
            let mut patched = Vec::new();
            let result = codec.patch(&payload, &projection, changed_part.as_bytes(), OPTIONS, &mut patched);
            prop_assert_eq!(result.ok().map(|()| patched), encode(&codec, &change(&whole)).ok());
        }
    }

    #[test]
    fn a_damaged_payload_is_refused_or_gives_json((shape, value) in cases(), place: prop::sample::Index, byte: u8) {
        let codec = compile(Format::Avro, &shape.schema(true, &mut 0).to_string(), &[]);
        let mut payload = written(&shape, value);
        payload.insert(place.index(payload.len() + 1), byte);
        payload.pop();
        if let Ok(json) = decode(&codec, &payload) {
            prop_assert!(Json::parse(&json).is_ok(), "{}", json);
        }
    }
}
