//! Numbers against whole-number arithmetic, and paths against another implementation of the RFC.
#![allow(clippy::unwrap_used)]

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use wasmill_json::{Document, Json, Number, Path, TooDeep};

fn found(path: &str, document: &str) -> Result<String, TooDeep> {
    let found = path
        .parse::<Path>()
        .unwrap()
        .find(Json::parse(document).unwrap())?;
    Ok(Vec::from_iter(found.into_iter().map(Json::as_written)).join(" "))
}

#[test]
fn a_path_compares_numbers_by_their_exact_value_and_finds_them_as_written() {
    let numbers = "[89490200001234567890, 89490200001234567891, 19.90, 1E400, -0, 1e-400]";
    for (path, expected) in [
        ("[?@ == 89490200001234567891]", "89490200001234567891"),
        ("[?@ > 89490200001234567890]", "89490200001234567891 1E400"),
        ("[?@ == 1.99e1]", "19.90"),
        ("[?@ <= 0]", "-0"),
    ] {
        assert_eq!(found(path, numbers).unwrap(), expected, "{path}");
    }
}

#[test]
fn only_what_is_looked_at_can_fail() {
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);
    let document = format!(r#"{{"n":1e999,"\udc00":"\ud800","deep":{deep},"\u0061":1}}"#);
    assert_eq!(found("a", &document).unwrap(), "1");
    assert_eq!(found("..a", &document), Err(TooDeep));
}

#[test]
fn the_root_may_be_left_out() {
    for path in ["$.a", "a", "['a']", "..a", ".a", "*"] {
        assert_eq!(found(path, r#"{"a":1}"#).unwrap(), "1", "{path}");
    }
}

#[test]
fn a_pattern_matches_the_whole_or_a_part() {
    let words = r#"["ab","abc","a\nb",7]"#;
    assert_eq!(found("[?match(@, 'a.')]", words).unwrap(), r#""ab""#);
    assert_eq!(found("[?search(@, $[0])]", words).unwrap(), r#""ab" "abc""#);
}

#[test]
fn a_malformed_path_is_refused_with_the_place() {
    let nested = format!("[?{}@", "(".repeat(10_000));
    for (path, complaint) in [
        ("first-name", r#"`.` or `[` at "-name""#),
        ("a[0", "] at its end"),
        ("a[01]", "an index"),
        ("[?@.* == 1]", "a single value"),
        ("[?match(@, '(')]", "a regular expression"),
        (&nested, "32 levels"),
    ] {
        let error = path.parse::<Path>().unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

fn document() -> impl Strategy<Value = Value> {
    let scalar = select(vec![
        json!(null),
        json!(true),
        json!(1),
        json!(2),
        json!("a"),
        json!("é\""),
    ]);
    scalar.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((select(vec!["a", "b", "c"]), inner), 0..4)
                .prop_map(Value::from_iter),
        ]
    })
}

fn path() -> impl Strategy<Value = String> {
    let segment = prop_oneof![
        r"\.\.?[ab*]",
        r#"(\.\.)?\[('a'|"b"|\*|0|-1|2)(, ?('c'|1))?\]"#,
        r"\[(0|-?[1-4])?:(0|-?[1-4])?(:(0|-?[12]))?\]",
        r"\[\?!?@(\.a|\[0\]|\.\*)( (&&|\|\|) @\.b)?\]",
        r"\[\?(@|@\.a|length\(@\)|count\(@\.\*\)) ?(==|!=|<|>) ?(1|2|'a'|null|\$\.a|value\(@\.\.b\))\]",
    ];
    prop::collection::vec(segment, 0..4).prop_map(|segments| format!("${}", segments.concat()))
}

/// `units` thousandths, with the point and the exponent anywhere that keeps that value.
fn spelling(units: i128, zeros: usize, point: usize) -> String {
    let sign = if units < 0 { "-" } else { "" };
    let digits = format!("{:0>50}{}", units.unsigned_abs(), "0".repeat(zeros));
    let (whole, fraction) = digits.split_at(digits.len() - point);
    let whole = format!("{:0>1}", whole.trim_start_matches('0'));
    format!(
        "{sign}{whole}.{fraction}E{}",
        point as i64 - zeros as i64 - 3
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn numbers_are_ordered_by_value_however_they_are_spelt(
        first in prop_oneof![-20..20i128, any::<i128>()],
        step in -1..=1i128,
        zeros in [0..4usize, 0..4usize],
        points in [1..45usize, 1..45usize],
    ) {
        let second = first.saturating_add(step);
        let left = Number::parse(&spelling(first, zeros[0], points[0])).unwrap();
        let right = Number::parse(&spelling(second, zeros[1], points[1])).unwrap();
        prop_assert_eq!(left.cmp(&right), first.cmp(&second));
        prop_assert_eq!(left == right, first == second);
    }

    #[test]
    fn whitespace_changes_neither_equality_nor_the_compact_form(left in document(), right in document()) {
        let pretty = format!("{left:#}");
        let json = Json::parse(&pretty).unwrap();
        prop_assert_eq!(json.compact()?, left.to_string());
        for other in [&left, &right] {
            prop_assert_eq!(json.equals(Json::parse(&other.to_string())?)?, left == *other);
        }
    }

    #[test]
    fn a_path_finds_the_same_with_an_index_as_without(path in path(), document in document(), levels in 0..10usize) {
        let text = format!(" {}{document:#}{} ", "[".repeat(levels), "]".repeat(levels));
        let path: Path = path.replacen('$', &format!("${}", "[0]".repeat(levels)), 1).parse()?;
        let find = |root: Json<'_>| Vec::from_iter(path.find(root).unwrap().iter().map(|json| json.as_written().to_owned()));
        for depth in [1, 2, 8] {
            prop_assert_eq!(find(Document::parse(&text, depth)?.root()), find(Json::parse(&text)?));
        }
    }

    #[test]
    fn a_path_finds_what_another_implementation_does_and_widely_no_less(path in path(), document in document()) {
        let text = document.to_string();
        let (ours, root) = (path.parse::<Path>()?, Json::parse(&text)?);
        let theirs = serde_json_path::JsonPath::parse(&path)?.query(&document).all();
        let found = ours.find(root)?;
        prop_assert_eq!(
            Vec::from_iter(found.iter().map(|json| json.as_written().to_owned())),
            Vec::from_iter(theirs.into_iter().map(Value::to_string))
        );
        let wide = Vec::from_iter(ours.find_widely(root)?.into_iter().map(|json| json.as_written().as_ptr()));
        prop_assert!(found.iter().all(|json| wide.contains(&json.as_written().as_ptr())));
    }
}
