//! Paths that are followed in one pass, against the search and against serde_json.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use wasmill_json::{Found, Json, Path, PathSet};

fn parse(paths: &[impl AsRef<str>]) -> Vec<Path> {
    Vec::from_iter(paths.iter().map(|path| path.as_ref().parse().unwrap()))
}

fn visits<'a>(paths: &[Path], json: &'a str) -> Option<Vec<(usize, Found<'a>)>> {
    let mut visits = Vec::new();
    let set = PathSet::new(paths.iter().zip(0..)).unwrap();
    set.find_widely(json, |path, found| {
        visits.push((path, found));
        Some(())
    })?;
    Some(visits)
}

#[test]
fn a_value_is_visited_with_its_key_and_before_what_it_holds() {
    let json = r#"{"a":[{"b":1}],"b":2}"#;
    let visits = visits(&parse(&["..b", "a[*]", "a"]), json).unwrap();
    let text = |(path, found): (_, Found<'_>)| (path, &json[found.start..found.value.span().end]);
    assert_eq!(
        Vec::from_iter(visits.into_iter().map(text)),
        [
            (2, r#""a":[{"b":1}]"#),
            (1, r#"{"b":1}"#),
            (0, r#""b":1"#),
            (0, r#""b":2"#)
        ]
    );
}

#[test]
fn names_that_differ_in_any_one_byte_are_told_apart() {
    for length in 1..40 {
        let name = "k".repeat(length);
        let other = |place| format!(r#""{}x{}":0,"#, &name[..place], &name[place + 1..]);
        let others = String::from_iter((0..length).map(other));
        let json = format!(r#"{{{others}"{name}k":0,"{}":0,"{name}":1}}"#, &name[1..]);
        let visits = visits(&parse(&[&name]), &json).unwrap();
        let values = visits.iter().map(|(_, found)| found.value.as_written());
        assert_eq!(Vec::from_iter(values), ["1"], "{name}");
    }
}

#[test]
fn what_one_pass_cannot_do_is_left_to_the_search() {
    let is_set = |paths: &[&str]| PathSet::new(parse(paths).iter().zip(0..)).is_some();
    for path in ["$", "a[0]", "a[1:]", "['a','b']", "[?@.a]"] {
        assert!(!is_set(&["a", path]), "{path}");
    }
    assert!(is_set(&["a"; 32]));
    assert!(!is_set(&["a"; 33]));

    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let paths = parse(&["a"]);
    assert!(visits(&paths, &nested(32)).is_some());
    for json in [
        &nested(33),
        r#"{"\u0061":1}"#,
        r#"{"a": 1}"#,
        " 1",
        "1 ",
        "",
    ] {
        assert!(visits(&paths, json).is_none(), "{json}");
    }
}

fn value() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        r"-?(0|[1-9][0-9]{0,12})(\.[0-9])?(e-?[0-9])?|true|false|null",
        r#""([,:{}\[\]é]|\\["\\n]|x{20}){0,3}""#,
    ];
    scalar.prop_recursive(5, 40, 4, |inner| {
        let member = (r#""(a|b|é)":"#, inner.clone()).prop_map(|(key, value)| key + &value);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
            prop::collection::vec(member, 0..4).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

fn paths() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(r"\$(\.\.?(a|b|é|\*)){1,3}", 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn one_pass_finds_what_the_search_does(paths in paths(), json in value()) {
        let paths = parse(&paths);
        let place = |path, value: Json<'_>| (value.span().start, path, value.span().end);
        let mut expected = BTreeSet::new();
        for (index, path) in paths.iter().enumerate() {
            let found = path.find_widely(Json::parse(&json).unwrap()).unwrap();
            expected.extend(found.into_iter().map(|value| place(index, value)));
        }
        let found = visits(&paths, &json).unwrap().into_iter().map(|(path, found)| place(path, found.value));
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }

    #[test]
    fn one_pass_takes_no_damaged_value(
        paths in paths(),
        json in value(),
        changes in prop::collection::vec((any::<Index>(), 0..2usize, select(&b"{}[]\",:\\ \x0109.-e"[..])), 20),
    ) {
        let paths = parse(&paths);
        for (place, replaced, byte) in changes {
            let place = place.index(json.len());
            let mut bytes = json.clone().into_bytes();
            bytes.splice(place..place + replaced, [byte]);
            let changed = String::from_utf8_lossy(&bytes);
            for text in [&changed, &changed[..changed.floor_char_boundary(place)]] {
                let is_valid = serde_json::from_str::<IgnoredAny>(text).is_ok();
                prop_assert!(is_valid || visits(&paths, text).is_none(), "{}", text);
            }
        }
    }
}
