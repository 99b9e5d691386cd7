//! A fuzz target for each parser of our own. `tests/fuzz/run` builds this, and names one in `WASMILL_FUZZ_TARGET`.
#![no_main]

#[path = "../../plugins/redact/src/path.rs"]
mod redact_path;

use std::sync::LazyLock;

use wasmill::fuzzing;
use wasmill_core::Offset;
use wasmill_core::partition::metadata::Metadata;
use wasmill_json::{Json, Number, Path};

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("WASMILL_FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "commit-metadata" => commit_metadata(text),
        "config-value" => fuzzing::config_value(text),
        "expansion" => fuzzing::expansion(text),
        "input-line" => fuzzing::input_line(bytes),
        "json" => json(text),
        "jsonpath" => jsonpath(text),
        "topic-pattern" => fuzzing::topic_pattern(text),
        other => panic!("there is no target {other:?}"),
    }
});

fn commit_metadata(text: &str) {
    let offset = Offset(7);
    let metadata = Metadata::decode(offset, text);
    assert_eq!(metadata.checkpoint.offset, offset);
    let again = Metadata::decode(offset, &metadata.clone().encode(usize::MAX));
    assert_eq!(again, metadata);
}

fn json(text: &str) {
    let Ok(json) = Json::parse(text) else {
        assert_eq!(Number::parse(text), None);
        return;
    };
    // Half of a surrogate pair is printed as U+FFFD.
    if let Some(compact) = json
        .compact()
        .ok()
        .filter(|text| !text.contains('\u{fffd}'))
    {
        assert!(Json::parse(&compact).is_ok_and(|again| again.equals(json) == Ok(true)));
    }
}

/// A redaction takes every path that a filter does, and finds at least as much with it.
fn jsonpath(text: &str) {
    const DOCUMENT: &str = r#"{"a":[1,{"b":2.50},[{"b":"x"}]],"b":{"a":null},"b":1e999}"#;
    let Ok(document) = Json::parse(DOCUMENT) else {
        unreachable!()
    };
    let count = |found: Result<Vec<_>, _>| found.map_or(0, |found| found.len());
    let redacted = redact_path::parse(text).map(|path| count(path.find_widely(document)));
    if let Some(path) = text.parse::<Path>().ok().filter(|path| !path.is_root()) {
        assert!(redacted.is_ok_and(|redacted| redacted >= count(path.find(document))));
    }
}
