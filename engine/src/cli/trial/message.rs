//! One sample message, and how it is read from a JSON object.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::config::SpanError;
use crate::sample::bytes::{Bytes, FieldError, Headers, read_headers};

#[derive(Default)]
pub struct Sample {
    /// Its line was a whole record, and not only a value.
    pub is_record: bool,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    pub attempt: Option<u32>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// Whether the key, and the value, were given in base64.
    pub is_base64: [bool; 2],
    pub headers: Headers,
    /// It is no message, and only moves the clocks on.
    pub advance: Option<Duration>,
}

impl Sample {
    /// Whether the key, and the value, were written as the JSON that a handler sees.
    pub fn is_decoded(&self) -> [bool; 2] {
        let is_json = |field: &Option<Bytes>| field.as_ref().and_then(Bytes::json).is_some();
        let [key, value] = self.is_base64;
        [!key && is_json(&self.key), !value && is_json(&self.value)]
    }

    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.headers
            .iter()
            .map(|(key, value)| (key.as_bytes(), value.as_ref().map(Bytes::as_slice)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record<'a> {
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
    #[serde(alias = "ts")]
    timestamp: Option<i64>,
    attempt: Option<std::num::NonZeroU32>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow, alias = "payload")]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
    #[serde(rename = "tstype")]
    _timestamp_type: Option<IgnoredAny>,
    #[serde(rename = "broker")]
    _broker: Option<IgnoredAny>,
}

/// Why a line of samples or of expected results cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error(
        "not JSON: {}\n  help: write each message on one line; for plain text, {{\"value\": \"the text\"}}",
        explain(.0)
    )]
    NotJson(serde_json::Error),
    #[error(
        "kcat has decoded this record, so its bytes are not those in the topic\n  help: capture it with `kcat -C -J -e`, without -s; or pass --format values to take the whole line as a value"
    )]
    DecodedByKcat,
    #[error("a record is a JSON object")]
    NotAnObject,
    #[error("{}", explain(.0))]
    WrongShape(serde_json::Error),
    #[error(
        "is `{found}` a typo for a record's `{meant}`?\n  help: fix it, or pass --format values if the lines are values"
    )]
    MisspeltKey { found: String, meant: &'static str },
    #[error("each of `timers` has a `name` and a `key`, and a message's result has neither")]
    TimerKeys,
    #[error("`advance`: {0}")]
    Advance(#[from] SpanError),
    #[error(transparent)]
    Field(#[from] FieldError),
}

/// serde's message, without its "line 1".
fn explain(error: &serde_json::Error) -> String {
    error
        .to_string()
        .replace(" at line 1 column ", " at column ")
}

pub(super) fn record(line: &str) -> Result<Sample, LineError> {
    if !line.starts_with('{') {
        return Err(LineError::NotAnObject);
    }
    let record: Record<'_> = serde_json::from_str(line).map_err(LineError::WrongShape)?;
    Ok(Sample {
        is_record: true,
        topic: record.topic,
        partition: record.partition,
        offset: record.offset,
        // kcat prints -1 for none.
        timestamp: record.timestamp.filter(|&time| time >= 0),
        attempt: record.attempt.map(Into::into),
        is_base64: [&record.key_base64, &record.value_base64].map(Option::is_some),
        key: Bytes::read("key", record.key, record.key_base64.as_deref())?,
        value: Bytes::read("value", record.value, record.value_base64.as_deref())?,
        headers: read_headers(record.headers)?,
        advance: None,
    })
}

pub(super) type Keys = BTreeMap<String, IgnoredAny>;

/// None unless the line is an object.
pub(super) fn keys(line: &str) -> Keys {
    serde_json::from_str(line).unwrap_or_default()
}
