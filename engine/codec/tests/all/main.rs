#![allow(clippy::unwrap_used)]

mod avro;
mod avro_round_trip;
mod json_schema;
mod protobuf;
mod protobuf_round_trip;

use proptest::test_runner::{Config, RngSeed};
use wasmill_codec::{Codec, Definition, EncodeOptions, Format, Schema};

const OPTIONS: EncodeOptions = EncodeOptions {
    max_bytes: 16 << 20,
    drops_unknown_fields: false,
};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn definition(format: Format, text: &str, imports: &[(&str, &str)]) -> Definition {
    Definition {
        format,
        text: text.into(),
        imports: imports
            .iter()
            .map(|&(name, text)| (name.into(), text.into()))
            .collect(),
    }
}

fn compile(format: Format, text: &str, imports: &[(&str, &str)]) -> Codec {
    let schema = Schema::compile(definition(format, text, imports)).unwrap();
    Codec::new(schema, None).unwrap()
}

fn decode(codec: &Codec, payload: &[u8]) -> Result<String, String> {
    let json = codec.decode(payload, 64 << 20);
    json.map(|json| String::from_utf8(json).unwrap())
        .map_err(|error| error.to_string())
}

fn encode(codec: &Codec, json: &str) -> Result<Vec<u8>, String> {
    let mut payload = Vec::new();
    let result = codec.encode(json.as_bytes(), OPTIONS, &mut payload);
    result.map(|()| payload).map_err(|error| error.to_string())
}

/// What a handler that follows sees of this output.
#[track_caller]
fn normalised(codec: &Codec, json: &str) -> String {
    decode(codec, &encode(codec, json).unwrap()).unwrap()
}
