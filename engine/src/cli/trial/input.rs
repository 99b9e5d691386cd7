//! Sample messages, in JSON Lines.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::value::RawValue;

use super::kcat;
use super::lines::{self, Line};
use super::message::{Keys, LineError, Sample, keys, record};
use crate::cli::{Error, note};
use crate::config::{Span, SpanError, closest};
use crate::sample::bytes::Bytes;

const VALUE_KEYS: [&str; 3] = ["value", "payload", "value_base64"];
const OTHER_KEYS: [&str; 11] = [
    "key",
    "key_base64",
    "headers",
    "topic",
    "partition",
    "offset",
    "timestamp",
    "ts",
    "tstype",
    "broker",
    "attempt",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A line is a record if it has `value`, `payload` or `value_base64`, and no key that a record cannot have. A lone `payload` is a value
    Auto,
    /// Each line is a message's value
    Values,
    /// Each line is a whole record
    Records,
}

/// Says on stderr how the lines were read. Only `has_clocks` lets a line move those on.
pub fn samples(
    path: &Path,
    format: Format,
    has_clocks: bool,
) -> Result<Vec<(usize, Sample)>, Error> {
    let samples = lines::read(path, |line| {
        match has_clocks.then(|| advance(line)).flatten() {
            Some(span) => Ok(Sample {
                advance: Some(span?.0),
                ..Sample::default()
            }),
            None => sample(line, format),
        }
    })?;
    let messages = || {
        samples
            .iter()
            .filter(|(_, sample)| sample.advance.is_none())
    };
    let records = messages().filter(|(_, sample)| sample.is_record).count();
    let reading = match (messages().count() - records, records) {
        (0, 0) => {
            return Err(Error::Usage(format!(
                "{} holds no messages",
                path.display()
            )));
        }
        (_, 0) => "each line is read as a value".into(),
        (0, _) => "each line is read as a whole record".into(),
        (values, _) => {
            format!("of its lines, {values} read as values and {records} as whole records")
        }
    };
    note(format!("{}: {reading}", path.display()));
    Ok(samples)
}

/// `None` unless the line has `advance` and nothing else.
pub(super) fn advance(line: Line<'_>) -> Option<Result<Span, SpanError>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(line.text().ok()?).ok()?;
    let span = members.get("advance").filter(|_| members.len() == 1)?;
    Some(span.get().trim_matches('"').parse())
}

pub fn sample(line: Line<'_>, format: Format) -> Result<Sample, LineError> {
    let line = match line {
        Line::Binary(bytes) if format != Format::Values => return kcat::binary_record(bytes),
        line => line.text()?,
    };
    let json: &RawValue = serde_json::from_str(line).map_err(LineError::NotJson)?;
    let keys = keys(line);
    if format != Format::Values && kcat::is_decoded(&keys) {
        return Err(LineError::DecodedByKcat);
    }
    if format == Format::Records || (format == Format::Auto && is_record(&keys)?) {
        return record(line);
    }
    Ok(Sample {
        value: Some(Bytes::Json(json.get().into())),
        ..Sample::default()
    })
}

pub(super) fn is_record(keys: &Keys) -> Result<bool, LineError> {
    // Debezium writes values like this, and kcat never prints `payload` alone.
    let is_lone_payload = keys.keys().eq(["payload"]);
    if is_lone_payload || !VALUE_KEYS.iter().any(|key| keys.contains_key(*key)) {
        return Ok(false);
    }
    let known = || VALUE_KEYS.into_iter().chain(OTHER_KEYS);
    let foreign: Vec<&String> = keys
        .keys()
        .filter(|key| !known().any(|known| known == *key))
        .collect();
    // A typo in one key must not quietly turn the whole record into a value.
    if let [only] = foreign[..]
        && let Some(meant) =
            closest(only, known()).filter(|meant| strsim::damerau_levenshtein(only, meant) <= 1)
    {
        return Err(LineError::MisspeltKey {
            found: only.clone(),
            meant,
        });
    }
    Ok(foreign.is_empty())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&str] = &[
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "null",
        "-1",
        "1e999",
        r#""\ud800""#,
        r#""é""#,
        r#""value""#,
        r#""key""#,
        r#""headers""#,
        r#""value_base64""#,
        r#"{"value":1,"#,
        r#""headers":["#,
        r#""attempt":0"#,
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_line_is_taken_as_a_value_exactly_if_it_is_json(pieces in prop::collection::vec(prop::sample::select(PIECES), 1..8)) {
            let line = pieces.concat();
            let is_json = serde_json::from_str::<&RawValue>(&line).is_ok();
            prop_assert_eq!(sample(Line::Text(&line), Format::Values).is_ok(), is_json);
            prop_assert!(is_json || [Format::Auto, Format::Records].iter().all(|&format| sample(Line::Text(&line), format).is_err()));
        }

        #[test]
        fn what_kcat_prints_gives_the_bytes_that_were_in_the_topic(key: Vec<u8>, value: Vec<u8>, header: Vec<u8>) {
            let escape = |&byte: &u8| match byte {
                b'"' | b'\\' => vec![b'\\', byte],
                ..0x20 => format!("\\u{byte:04X}").into(),
                _ => vec![byte],
            };
            let quoted = |bytes: &[u8]| [vec![b'"'], bytes.iter().flat_map(escape).collect(), vec![b'"']].concat();
            let start = br#"{"topic":"t","partition":0,"offset":1,"tstype":"create","ts":1,"broker":1,"headers":["h","#;
            let line = [&start[..], &quoted(&header), br#"],"key":"#, &quoted(&key), br#","payload":"#, &quoted(&value), b"}\r"].concat();
            let found = sample(Line::new(&line).unwrap(), Format::Auto)?;
            prop_assert!(found.headers().eq([(&b"h"[..], Some(&header[..]))]));
            prop_assert_eq!((found.key, found.value), (Some(Bytes::Exact(key)), Some(Bytes::Exact(value))));
        }

        #[test]
        fn a_record_keeps_its_bytes(key in ".*", value: Vec<u8>, headers: Vec<(String, Option<String>)>) {
            let listed = Vec::from_iter(headers.iter().map(|(key, value)| serde_json::json!({ "key": key, "value": value })));
            let line = serde_json::json!({ "key": key, "value_base64": BASE64_STANDARD.encode(&value), "headers": listed });
            let found = sample(Line::Text(&line.to_string()), Format::Auto)?;
            let wanted = headers.iter().map(|(key, value)| (key.as_bytes(), value.as_deref().map(str::as_bytes)));
            prop_assert!(found.headers().eq(wanted));
            prop_assert_eq!((found.key, found.value), (Some(Bytes::Exact(key.into())), Some(Bytes::Exact(value))));
        }
    }
}
