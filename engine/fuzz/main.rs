//! A fuzz target for each parser of our own. `tests/fuzz/run` builds this, and names one in `WASMILL_FUZZ_TARGET`.
#![no_main]

#[path = "../../plugins/redact/src/path.rs"]
mod redact_path;

use std::sync::LazyLock;

use wasmill::fuzzing;
use wasmill_codec::{Codec, Definition, EncodeOptions, Format, Schema};
use wasmill_core::Offset;
use wasmill_core::checkpoint::metadata::Metadata;
use wasmill_json::{Json, Number, Path, PathSet};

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
        "payload" => payload(bytes),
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

/// Whatever is encoded can be decoded, and the other way round gives JSON.
fn payload(bytes: &[u8]) {
    const AVRO: &str = r#"{"type":"record","name":"A","fields":[{"name":"a","type":["null","A","string","double",
        {"type":"long","logicalType":"timestamp-micros"},{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},
        {"type":"map","values":{"type":"array","items":["null","int","long"]}}]}]}"#;
    const PROTOBUF: &str = r#"syntax = "proto3"; import "google/protobuf/struct.proto"; import "google/protobuf/duration.proto";
        import "confluent/type/decimal.proto";
        message A { oneof one { A a = 1; google.protobuf.Value b = 2; } map<int32, confluent.type.Decimal> c = 3;
          repeated sint64 d = 4; google.protobuf.Duration e = 5; }"#;
    static CODECS: LazyLock<[Codec; 2]> = LazyLock::new(|| {
        [(Format::Avro, AVRO), (Format::Protobuf, PROTOBUF)].map(|(format, text)| {
            let definition = Definition {
                format,
                text: text.into(),
                imports: Default::default(),
            };
            let codec = Schema::compile(definition).and_then(|schema| Codec::new(schema, None));
            codec.expect("the schemas are valid")
        })
    });
    let options = EncodeOptions {
        max_bytes: 1 << 20,
        drops_unknown_fields: true,
    };
    for codec in &*CODECS {
        if let Ok(json) = codec.decode(bytes, 1 << 20) {
            assert!(str::from_utf8(&json).is_ok_and(|text| Json::parse(text).is_ok()));
        }
        let mut encoded = Vec::new();
        if codec.encode(bytes, options, &mut encoded).is_ok() {
            assert!(codec.decode(&encoded, 1 << 20).is_ok());
        }
    }
}

fn json(text: &str) {
    let mut excerpt = Vec::new();
    if wasmill_json::excerpt(text.as_bytes(), &["a".into()], usize::MAX, &mut excerpt).is_some() {
        let excerpt = String::from_utf8_lossy(&excerpt);
        assert!(Json::parse(text).is_ok() && Json::parse(&excerpt).is_ok());
    }
    static PATHS: LazyLock<Option<PathSet<()>>> =
        LazyLock::new(|| PathSet::new([(&"..a.*".parse().ok()?, ())]));
    let paths = PATHS.as_ref().expect("the path is simple");
    if paths.find_widely(text, |(), _| Some(())).is_some() {
        assert!(Json::parse(text).is_ok());
    }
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
