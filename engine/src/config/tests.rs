//! The parsers of values: their spellings, and seeded properties.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::expand::expand;
use super::topics::Topics;
use super::values::{Brokers, Rate, Size};
use super::{HttpOrigin, Origin, Span, StartFrom, TopicScope, reach};

/// The message of a `serde_json::Error`, which cannot itself be compared.
#[derive(Debug, PartialEq)]
struct ReadError(String);

fn read<T: serde::de::DeserializeOwned>(
    value: impl Into<serde_json::Value>,
) -> Result<T, ReadError> {
    serde_json::from_value(value.into()).map_err(|error| ReadError(error.to_string()))
}

#[test]
fn common_spellings_mean_the_same() {
    for text in [
        "90s",
        " 90 s ",
        "90sec",
        "90 seconds",
        "1.5m",
        "1m30s",
        "1min 30s",
        "90000ms",
    ] {
        assert_eq!(read(text), Ok(Span::seconds(90)), "{text}");
    }
    for text in ["2MiB", "2 MiB", "2Mi", "2mib", "2048KiB", "2097152B"] {
        assert_eq!(read(text), Ok(Size(2 << 20)), "{text}");
    }
    for text in ["1.5GB", "1500 MB", "1500M", "1500mb"] {
        assert_eq!(read(text), Ok(Size(1_500_000_000)), "{text}");
    }
    for text in [
        "2026-01-31T08:00:00Z",
        "2026-01-31 08:00:00Z",
        "2026-01-31T09:00+01:00",
        "2026-01-31t08:00:00.000z",
    ] {
        assert_eq!(read(text), Ok(StartFrom::Time(1_769_846_400_000)), "{text}");
    }
    for list in [
        json!("a:1,b:2"),
        json!(" a:1, b:2,"),
        json!("a:1;b:2"),
        json!("a:1\r\n\tb:2"),
        json!(["a:1", "b:2"]),
    ] {
        assert_eq!(read(list), Ok(Brokers("a:1,b:2".into())));
    }
}

#[test]
fn an_ambiguous_spelling_is_told_how_to_write_it() {
    assert!(read::<Span>("30").unwrap_err().0.contains("\"30s\""));
    assert!(read::<Span>("5M").unwrap_err().0.contains("\"5m\""));
    assert!(read::<Size>("256").unwrap_err().0.contains("\"256MiB\""));
    for time in ["2026-01-31", "2026-01-31 08:00", "31/01/2026"] {
        assert!(
            read::<StartFrom>(time)
                .unwrap_err()
                .0
                .contains("\"2026-01-31T00:00:00Z\""),
            "{time}"
        );
    }
}

#[test]
fn rates_take_any_unit_of_time() {
    for (text, rate) in [
        ("400/s", 400.0),
        ("30 / min", 0.5),
        ("1_800/h", 0.5),
        ("100/10s", 10.0),
        ("0.5/s", 0.5),
    ] {
        assert_eq!(text.parse(), Ok(Rate(rate)));
    }
    for text in ["400", "0/s", "-1/s", "nan/s", "1/0s", "1/M", "/s"] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
}

#[test]
fn a_pattern_leaves_out_internal_topics_and_what_the_subscription_writes() {
    let found = |entries: &[&str], written: &[&str]| {
        let written = written.iter().map(|template| template.parse().unwrap());
        let topics = read::<Topics>(entries).unwrap().leaving_out(written);
        let all = "a a-out a.a b b-out _own __tool _schemas __consumer_offsets".split(' ');
        Vec::from_iter(all.filter(|topic| topics.matches(topic))).join(" ")
    };
    assert_eq!(found(&["^.*"], &[]), "a a-out a.a b b-out _own");
    assert_eq!(found(&["^_"], &[]), "_own __tool _schemas");
    assert_eq!(
        found(&["^x", "__consumer_offsets"], &[]),
        "__consumer_offsets"
    );
    assert_eq!(
        found(&["^[ab]"], &["b", "{topic}.{topic}"]),
        "a a-out b-out"
    );
    assert_eq!(found(&["^a", "^b-"], &["{topic}-out"]), "a a.a b-out");
    assert_eq!(found(&["^a", "a-out"], &["{topic}-out"]), "a a-out a.a");
}

fn expanded(text: &str) -> Option<String> {
    expand(
        text,
        &Origin::file("x.toml".as_ref()),
        &mut Vec::new(),
        &mut Vec::new(),
    )
    .ok()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_accepted_is_in_range(text in r"-?[0-9]{0,22}(\.[0-9]{0,22})?(e9)? ?/?[0-9]?(ns|s|m|y|d|B|EiB|Gi|é)?") {
        prop_assert!(read::<Span>(&*text).map_or(true, |span| span.0 <= Duration::from_secs(3653 * 86_400)));
        prop_assert!(read::<Size>(&*text).map_or(true, |size| size.0 <= 1 << 46));
        prop_assert!(read::<Rate>(&*text).map_or(true, |rate| rate.0 > 0.0 && rate.0 <= 1e9));
    }

    #[test]
    fn an_origin_reads_back_from_its_own_spelling(text in r"(https?|ftp)://[a-cA.@:\[\]1-]{0,9}/?") {
        if let Ok(origin) = text.parse::<HttpOrigin>() {
            prop_assert_eq!(origin.to_string().parse(), Ok(origin));
        }
    }

    #[test]
    fn a_list_of_brokers_reads_back_from_its_own_spelling(text in r"[ab:1,; \[\]é]{0,12}") {
        if let Ok(brokers) = read::<Brokers>(text) {
            prop_assert_eq!(read(&*brokers.0), Ok(brokers.clone()));
        }
    }

    #[test]
    fn any_text_can_be_escaped_or_be_a_default(text in "[a${}:é-]{0,12}", default in "[a:é -]{0,6}") {
        prop_assert_eq!(expanded(&text.replace("${", "$${")), Some(text.clone()));
        if !text.contains("${") {
            prop_assert_eq!(expanded(&text), Some(text));
        }
        prop_assert_eq!(expanded(&format!("<${{WASMILL_UNSET:-{default}}}>")), Some(format!("<{default}>")));
    }

    #[test]
    fn a_pattern_matches_as_written_and_within_its_acl(
        pattern in r"(a|b|-|\.|\\\.|\\d|\*|\?|\+|\||\(a\|b\)|\[a\|1\]|\[\(\]|\{0,1\}|\$){1,5}",
        names in prop::collection::vec("[ab1.-]{1,4}", 20),
    ) {
        let Ok(topics) = read::<Topics>(format!("^{pattern}")) else { return Ok(()) };
        let written = regex::Regex::new(&format!("^({pattern})"))?;
        let reach = reach::of_pattern(&pattern);
        for name in names {
            prop_assert_eq!(topics.matches(&name), written.is_match(&name), "{}", name);
            prop_assert!(!topics.matches(&name) || matches!(&reach, TopicScope::Prefix(prefix) if name.starts_with(prefix)), "{}", name);
        }
    }
}
