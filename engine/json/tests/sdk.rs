//! The Rust SDK's view, reader and writer, against serde_json.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use wasmill_sdk::{Failure, Message, Output, View, from_json};

fn view(text: &str) -> View {
    Message::new(text).view().unwrap()
}

fn text(view: View) -> String {
    String::from_utf8(view.into()).unwrap()
}

fn written(value: &impl Serialize) -> Option<Vec<u8>> {
    Output::default().with_json(value).ok()?.value
}

#[test]
fn untouched_fields_keep_their_bytes() {
    let source = r#" {"n": 1E999, "s":"\ud800\/", "a":[ 19.90 ], "old":1} "#;
    assert_eq!(text(view(source)), source);
    let mut changed = view(source);
    changed.set("old", "é\n").unwrap();
    changed.set("a\"b", &[1]).unwrap();
    assert_eq!(changed.get::<String>("old").unwrap(), "é\n");
    assert_eq!(
        text(changed),
        r#"{"n": 1E999,"s":"\ud800\/","a":[ 19.90 ],"old":"é\n","a\"b":[1]}"#
    );
}

#[test]
fn a_repeated_or_escaped_key_cannot_hide_an_old_value() {
    let source = r#"{"a":1,"\u0061":2,"b":0,"a":3,"\\u0061":4}"#;
    assert_eq!(view(source).get("a"), Ok(3));
    assert_eq!(view(source).get(r"\u0061"), Ok(4));
    let mut masked = view(source);
    masked.set("a", "***").unwrap();
    assert_eq!(text(masked), r#"{"a":"***","b":0,"\\u0061":4}"#);
    let mut removed = view(source);
    removed.remove("a");
    assert_eq!(text(removed), r#"{"b":0,"\\u0061":4}"#);
}

#[test]
fn what_can_never_be_read_is_rejected_with_the_cause() {
    let reason = |failure| match failure {
        Failure::Reject { reason } => reason,
        other => panic!("{other:?}"),
    };
    for (message, cause) in [
        (Message::tombstone(), "tombstone"),
        (Message::new([0xff]), "not UTF-8"),
        (Message::new(r#"{"a":[1,]}"#), "line 1 column 9"),
        (Message::new("[1]"), "not a JSON object"),
    ] {
        let reason = reason(message.view().unwrap_err());
        assert!(reason.contains(cause), "{reason}");
    }
    let order = view(r#"{"id":"7"}"#);
    assert!(reason(order.get::<u32>("id").unwrap_err()).contains(r#"field "id""#));
    assert!(reason(order.get::<u32>("sum").unwrap_err()).contains(r#"no field "sum""#));
    assert_eq!(order.get::<Option<u32>>("sum"), Ok(None));
}

#[test]
fn any_depth_will_do() {
    let deep = "[{\"a\":".repeat(100_000) + "0" + &"}]".repeat(100_000);
    assert_eq!(view(&format!(r#"{{"deep":{deep},"a":1}}"#)).get("a"), Ok(1));
}

#[test]
fn every_shape_is_written_as_serde_json_writes_it() {
    #[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
    enum Variant {
        Unit,
        Newtype(i128),
        Tuple(u8, char),
        Struct { a: Option<bool>, b: () },
    }
    #[derive(Serialize)]
    struct Nothing;
    #[derive(Serialize)]
    struct Pair(f32, f64);
    #[derive(Serialize)]
    struct All {
        #[serde(rename = "a\"b")]
        variants: [Variant; 4],
        others: (Nothing, Pair, Box<RawValue>, Vec<u8>),
        numbered: BTreeMap<i8, BTreeMap<bool, BTreeMap<Variant, Value>>>,
    }
    let all = All {
        variants: [
            Variant::Unit,
            Variant::Newtype(i128::MIN),
            Variant::Tuple(1, '\t'),
            Variant::Struct { a: None, b: () },
        ],
        others: (
            Nothing,
            Pair(0.1, f64::NAN),
            RawValue::from_string("[ 1.10 ]".into()).unwrap(),
            Vec::new(),
        ),
        numbered: [(-1, [(true, [(Variant::Unit, "x".into())].into())].into())].into(),
    };
    assert_eq!(written(&all), Some(serde_json::to_vec(&all).unwrap()));
    assert_eq!(written(&BTreeMap::from([((1, 2), 3)])), None);
}

#[derive(Debug, Deserialize, PartialEq)]
enum Status {
    New,
    Paid { by: String },
}

#[derive(Debug, Deserialize, PartialEq)]
struct Id(i64);

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Typed<'a> {
    id: Option<Id>,
    count: u32,
    large: u64,
    price: f64,
    paid: bool,
    #[serde(borrow)]
    name: Option<&'a str>,
    note: String,
    status: Vec<Status>,
    pair: (u8, char),
    tags: BTreeMap<u8, Value>,
    #[serde(deserialize_with = "raw")]
    raw: String,
    #[serde(borrow)]
    parts: Vec<Typed<'a>>,
}

fn raw<'a, D: serde::Deserializer<'a>>(json: D) -> Result<String, D::Error> {
    <&RawValue>::deserialize(json).map(ToString::to_string)
}

const TYPED: &str = r#"{"id":-12,"count":1234567,"large":18446744073709551615,"price":1.5e1,"paid":true,"name":"ä b",
  "other": [{"a":[]}, 0], "parts" : [ {"id":null, "paid":false, "count":0,"large":123456789012 }, {} ],
  "note":"a\n\u00e4, and a long enough tail","status":["New",{"Paid":{"by":"card"}}],"pair":[1,"x"],"tags":{"7":[1]},"raw": [ 1.10 ]}"#;

#[track_caller]
fn assert_read_as_by_serde_json<'a, T: Deserialize<'a> + PartialEq + std::fmt::Debug>(
    text: &'a str,
) {
    let expected = serde_json::from_str::<T>(text)
        .map_err(|error| Failure::reject(format!("the value is not the expected JSON: {error}")));
    assert_eq!(from_json::<T>(text), expected, "{text}");
}

#[test]
fn a_struct_is_read_as_serde_json_reads_it_whichever_byte_is_changed() {
    assert_eq!(
        from_json::<Typed>(TYPED).unwrap().parts[0].large,
        123_456_789_012
    );
    for (place, old) in TYPED.char_indices() {
        for new in [
            "", " ", "\0", "\"", "\\", ",", ":", "{", "}", "[", "]", "-", ".", "0", "9", "e", "n",
        ] {
            for end in [place, place + old.len_utf8()] {
                assert_read_as_by_serde_json::<Typed>(
                    &[&TYPED[..place], new, &TYPED[end..]].concat(),
                );
            }
        }
    }
    for depth in [7, 8, 9, 70] {
        assert_read_as_by_serde_json::<Typed>(
            &(r#"{"parts":["#.repeat(depth) + &"]}".repeat(depth)),
        );
    }
}

#[test]
fn a_type_that_goes_on_after_an_error_is_read_as_serde_json_reads_it() {
    #[derive(Debug, PartialEq)]
    struct Lenient<T>(Result<T, String>);
    impl<'a, T: Deserialize<'a>> Deserialize<'a> for Lenient<T> {
        fn deserialize<D: serde::Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
            Ok(Self(
                T::deserialize(json).map_err(|error| error.to_string()),
            ))
        }
    }
    for text in [
        "[1,1,1,true]",
        "[0,1,0]",
        "[[1],300]",
        r#"[{"count":-1},{}]"#,
    ] {
        assert_read_as_by_serde_json::<Vec<Lenient<bool>>>(text);
        assert_read_as_by_serde_json::<Vec<Lenient<u8>>>(text);
        assert_read_as_by_serde_json::<Vec<Lenient<Typed>>>(text);
    }
}

#[test]
fn whole_numbers_of_every_length_are_read_and_written_exactly() {
    let powers = (0..=20).map(|digits| 10_i128.pow(digits));
    let edges = powers.flat_map(|power| [power - 1, power, 12_345_678_901_234_567_890 % power]);
    for number in edges.chain((0..100_000_000).step_by(9973)) {
        for text in [format!("[{number},1,1,1,1]"), format!("[-{number}]")] {
            assert_read_as_by_serde_json::<Vec<i64>>(&text);
            assert_read_as_by_serde_json::<Vec<u64>>(&text);
        }
        assert_eq!(
            written(&[number, -number]).unwrap(),
            format!("[{number},{}]", -number).as_bytes()
        );
    }
}

#[test]
fn an_escape_is_written_wherever_it_is_in_a_string() {
    for length in 0..40 {
        for place in 0..=length {
            for special in ['"', '\\', '\n'] {
                let mut text = "a".repeat(length);
                text.insert(place, special);
                assert_eq!(written(&text), serde_json::to_vec(&text).ok());
            }
        }
    }
}

fn key() -> impl Strategy<Value = String> {
    "[ab\"\\\\\né]{0,2}"
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[ -~]{0,20}[\\x00-\\xff]?[!#-\\[]{0,20}".prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn object() -> impl Strategy<Value = Map<String, Value>> {
    prop::collection::vec((key(), value()), 0..5).prop_map(Map::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_value_is_written_as_serde_json_writes_it(value in value()) {
        prop_assert_eq!(written(&value), Some(serde_json::to_vec(&value)?));
    }

    #[test]
    fn a_view_takes_what_serde_json_takes(
        object in object(),
        damage in prop::collection::vec((any::<Index>(), 0..2usize, select(b" \t\x0c\0\"\\,:{}[]-+.0eEu1".to_vec())), 1..3),
    ) {
        let mut bytes = serde_json::to_vec(&object)?;
        for (place, replaced, byte) in damage {
            let place = place.index(bytes.len());
            bytes.splice(place..place + replaced, [byte]);
        }
        let is_object = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok() && text.trim_start().starts_with('{');
        prop_assert_eq!(Message::new(&*bytes).view().is_ok(), str::from_utf8(&bytes).is_ok_and(is_object));
    }

    #[test]
    fn a_view_changes_as_a_map_does(
        mut object in object(),
        changes in prop::collection::vec((key(), prop::option::of(value())), 0..4),
    ) {
        let mut view = view(&serde_json::to_string_pretty(&object)?);
        for (key, change) in changes {
            prop_assert_eq!(view.get::<Value>(&key).unwrap(), object.remove(&key).unwrap_or_default());
            match change {
                Some(value) => {
                    view.set(&key, &value).unwrap();
                    object.insert(key, value);
                }
                None => view.remove(&key),
            }
        }
        prop_assert_eq!(serde_json::from_str::<Map<_, _>>(&text(view))?, object);
    }
}
