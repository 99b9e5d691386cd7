//! A record's key, value and headers as the API shows them: as text where they are text, and cut.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;

use crate::format::View;
use crate::kafka::Record;

pub const MAX_FIELD_BYTES: usize = 64 << 10;
const MAX_HEADER_BYTES: usize = 1024;
const MAX_HEADERS: usize = 100;

#[derive(JsonSchema, Serialize)]
pub struct Payload {
    /// The first 64 KiB of each at most.
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// The first 100, each a name and the first 1 KiB of its value.
    pub headers: Vec<(String, Option<Bytes>)>,
}

#[derive(JsonSchema, Serialize)]
pub struct Bytes {
    /// One of these two is given.
    pub text: Option<String>,
    pub base64: Option<String>,
    /// Of the whole, in bytes.
    pub size: usize,
    /// For a key or a value that has a schema: what a handler would see, or why it would not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decoded: Option<Decoded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decode_error: Option<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Decoded {
    /// JSON, of which this is the first 64 KiB at most.
    pub text: String,
    pub size: usize,
    /// Such as `Avro shop.Order, id 7`.
    pub schema: String,
}

impl Payload {
    pub fn of(record: &Record, [key, value]: &[View; 2]) -> Self {
        let header = |(key, value): (&[u8], Option<&[u8]>)| {
            let name = format!("{:.200}", String::from_utf8_lossy(key));
            (name, value.map(|value| Bytes::cut(value, MAX_HEADER_BYTES)))
        };
        Self {
            key: record.key().map(|bytes| Bytes::viewed(bytes, key)),
            value: record.value().map(|bytes| Bytes::viewed(bytes, value)),
            headers: record.headers().take(MAX_HEADERS).map(header).collect(),
        }
    }
}

impl Bytes {
    pub fn cut(all: &[u8], most: usize) -> Self {
        let text = str::from_utf8(all).ok();
        let text = text.map(|text| text[..text.floor_char_boundary(most)].to_owned());
        let base64 = text
            .is_none()
            .then(|| BASE64_STANDARD.encode(&all[..all.len().min(most)]));
        Self {
            text,
            base64,
            size: all.len(),
            decoded: None,
            decode_error: None,
        }
    }

    fn viewed(all: &[u8], view: &View) -> Self {
        let mut bytes = Self::cut(all, MAX_FIELD_BYTES);
        match view {
            View::Plain => {}
            View::Failed(error) => bytes.decode_error = Some(error.clone()),
            View::Decoded { json, schema } => {
                bytes.decoded = Some(Decoded {
                    text: Self::cut(json, MAX_FIELD_BYTES).text.unwrap_or_default(),
                    size: json.len(),
                    schema: schema.clone(),
                });
            }
        }
        bytes
    }
}
