//! The check of 64 bytes at a time, against serde_json.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

fn excerpt(json: impl AsRef<[u8]>) -> Option<String> {
    excerpt_within(json, usize::MAX)
}

fn excerpt_within(json: impl AsRef<[u8]>, max_bytes: usize) -> Option<String> {
    let mut bytes = b"before".to_vec();
    let place = wasmill_json::excerpt(
        json.as_ref(),
        &["a".into(), "é".into()],
        max_bytes,
        &mut bytes,
    );
    let added = String::from_utf8(bytes.strip_prefix(b"before").unwrap().into()).unwrap();
    assert_eq!(place.clone().unwrap_or(6..6), 6..bytes.len());
    place.map(|_| added)
}

/// The same object, with its tokens at each place of a block.
fn shifted(json: &str) -> impl Iterator<Item = String> {
    (0..=64).map(|count| json.replacen('{', &format!("{{{}", " ".repeat(count)), 1))
}

#[test]
fn members_are_kept_as_they_were_written_also_if_their_key_is_repeated_or_escaped() {
    let json =
        r#" {"b":{"a":0},"a":[1E999, "\ud800"],"aa":"\",\"a\":1", "é" : 2,"\u0061":3,"":4} "#;
    let expected = r#"{"a":[1E999, "\ud800"], "é" : 2,"\u0061":3}"#;
    for json in shifted(json) {
        assert_eq!(excerpt(json).as_deref(), Some(expected));
    }
    assert_eq!(excerpt("{ }").as_deref(), Some("{}"));
}

#[test]
fn nothing_is_cut_from_what_is_not_a_valid_object() {
    let values = [
        "",
        "01",
        "1.",
        "-",
        "1e",
        "1 2",
        "1x",
        "tru",
        "truee",
        "[1,]",
        "[,1]",
        "[1}",
        "[1:2]",
        "{1:2}",
        r#"{"k"}"#,
        r#"{"k":}"#,
        r#"{"k":1:2}"#,
        r#""a""b""#,
        r#""\x""#,
        r#""\u12""#,
        "\"\t\"",
        "\u{c}1",
        r#"\"1"#,
        "\"",
        "1,",
        "1}",
        "1},{\"k\":1",
        "[1",
    ];
    for json in values.map(|value| format!(r#"{{"b":{value}}}"#)) {
        for json in shifted(&json) {
            assert_eq!(excerpt(&json), None, "{json}");
        }
    }
    for json in [&b""[..], b"[]", b"1", b"\x0c{}", b"{", b"{\"b\":\"\xff\"}"] {
        assert_eq!(excerpt(json), None, "{json:?}");
    }
}

#[test]
fn an_excerpt_keeps_to_its_size() {
    let (json, expected) = (r#"{"a":1,"b":2,"a":3}"#, r#"{"a":1,"a":3}"#);
    assert_eq!(excerpt_within(json, expected.len()).unwrap(), expected);
    assert_eq!(excerpt_within(json, expected.len() - 1), None);
}

#[test]
fn nesting_is_followed_up_to_its_limit() {
    let nested = |depth: usize| {
        let [open, close] = ["[", "]"].map(|bracket| bracket.repeat(depth - 1));
        format!(r#"{{"b":{open}{close},"a":1}}"#)
    };
    assert_eq!(excerpt(nested(62)).as_deref(), Some(r#"{"a":1}"#));
    assert_eq!(excerpt(nested(63)), None);
}

fn object() -> impl Strategy<Value = String> {
    let object = |value: BoxedStrategy<String>| {
        let member = (r#"[ \n]?"(a|b|é|\\u0061|k{0,70})"\t?: ?"#, value, " {0,2}");
        let member = member.prop_map(|(key, value, after)| key + &value + &after);
        prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
    };
    let scalar = prop_oneof![
        r"-?(0|[1-9][0-9]{0,70})(\.[0-9]{1,3})?([eE][+-]?[0-9])?|true|false|null",
        r#""([ ,:{}\[\]é]|\\["\\n]|\\u00e9|x{60,140}){0,6}""#,
    ];
    let value = scalar.prop_recursive(4, 30, 4, move |inner| {
        let items = prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![
            items.prop_map(|items| format!("[{}]", items.join(","))),
            object(inner)
        ]
    });
    object(value.boxed())
}

fn named_members(json: &str) -> [Option<&str>; 2] {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap();
    ["a", "é"].map(|name| members.get(name).map(|value| value.get()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_excerpt_has_the_named_members_of_the_whole(json in object()) {
        let excerpt = excerpt(&json).unwrap();
        prop_assert_eq!(named_members(&excerpt), named_members(&json));
    }

    #[test]
    fn a_damaged_object_is_cut_only_if_it_is_still_valid(
        json in object(),
        changes in prop::collection::vec((any::<Index>(), 0..2usize, select(&b"{}[]\",:\\ \n\x0109.-e"[..])), 20),
    ) {
        for (place, replaced, byte) in changes {
            let mut bytes = json.clone().into_bytes();
            let place = place.index(bytes.len());
            bytes.splice(place..place + replaced, [byte]);
            let is_object = |text: &str| {
                text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
            };
            prop_assert_eq!(excerpt(&bytes).is_some(), str::from_utf8(&bytes).is_ok_and(is_object));
        }
    }
}
