//! What `kcat -J` prints where a record is not plain text.

use super::message::{Keys, LineError, Sample, keys, record};
use crate::sample::bytes::Bytes;

/// kcat adds one of these when `-s` has had it decode a key or a value.
const DECODER_KEYS: [&str; 4] = [
    "key_schema_id",
    "value_schema_id",
    "key_error",
    "payload_error",
];

fn is_envelope(keys: &Keys) -> bool {
    ["topic", "partition", "offset", "payload"]
        .iter()
        .all(|key| keys.contains_key(*key))
}

/// Such a line no longer has the bytes that were in the topic.
pub fn is_decoded(keys: &Keys) -> bool {
    is_envelope(keys) && DECODER_KEYS.iter().any(|key| keys.contains_key(*key))
}

/// kcat escapes control characters, and copies every other byte into the JSON string as it is. So
/// the line is read with one character for each byte.
pub fn binary_record(line: &[u8]) -> Result<Sample, LineError> {
    let text = String::from_iter(line.iter().copied().map(char::from));
    let keys = keys(&text);
    if is_decoded(&keys) {
        return Err(LineError::DecodedByKcat);
    } else if !is_envelope(&keys) {
        return Err(LineError::NotUtf8);
    }
    let sample = record(&text)?;
    let field = |field: Option<Bytes>| {
        let restored = field.map(|field| restore(&String::from_utf8_lossy(field.as_slice())));
        restored.transpose().map(|bytes| bytes.map(Bytes::Exact))
    };
    let mut headers = Vec::new();
    for (key, value) in sample.headers {
        headers.push((
            String::from_utf8_lossy(&restore(&key)?).into(),
            field(value)?,
        ));
    }
    Ok(Sample {
        key: field(sample.key)?,
        value: field(sample.value)?,
        headers,
        ..sample
    })
}

/// A character above 255 comes from an escape that kcat does not write.
fn restore(text: &str) -> Result<Vec<u8>, LineError> {
    let bytes: Result<_, _> = text.chars().map(u8::try_from).collect();
    bytes.map_err(|_| LineError::NotUtf8)
}
