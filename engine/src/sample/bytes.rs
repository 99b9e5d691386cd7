//! Keys, values and headers in JSON: a string is text, `null` is absent, any other JSON stands for
//! itself, and a twin key that ends in `_base64` gives binary data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use wasmill_json::{Json, Kind};

use super::object::Object;

#[derive(Clone, Debug, PartialEq)]
pub enum Bytes {
    Exact(Vec<u8>),
    /// Written as JSON. In an expectation it matches any spelling of the same JSON.
    Json(String),
}

/// Why a key, a value or the headers cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("give `{name}` or `{name}_base64`, not both")]
    BothForms { name: &'static str },
    #[error("`{name}_base64` is not base64: {error}")]
    NotBase64 {
        name: &'static str,
        error: base64::DecodeError,
    },
    #[error("`{name}` is not valid text; use `{name}_base64`")]
    NotText { name: &'static str },
    #[error(r#"`headers` must look like [{{"key":"a","value":"1"}}], ["a","1"] or {{"a":"1"}}"#)]
    MalformedHeaders,
}

impl Bytes {
    pub fn read(
        name: &'static str,
        plain: Option<&RawValue>,
        base64: Option<&str>,
    ) -> Result<Option<Self>, FieldError> {
        match (plain.map(RawValue::get), base64) {
            (Some(_), Some(_)) => Err(FieldError::BothForms { name }),
            (None, Some(base64)) => {
                let bytes = BASE64_STANDARD
                    .decode(base64)
                    .map_err(|error| FieldError::NotBase64 { name, error })?;
                Ok(Some(Self::Exact(bytes)))
            }
            (Some(json), None) if json.starts_with('"') => {
                let text: String =
                    serde_json::from_str(json).map_err(|_| FieldError::NotText { name })?;
                Ok(Some(Self::Exact(text.into())))
            }
            (json, None) => Ok(json.map(|json| Self::Json(json.into()))),
        }
    }

    pub fn as_slice(&self) -> &[u8] {
        match self {
            Self::Exact(bytes) => bytes,
            Self::Json(json) => json.as_bytes(),
        }
    }

    pub fn json(&self) -> Option<Json<'_>> {
        Json::parse(str::from_utf8(self.as_slice()).ok()?).ok()
    }

    pub fn matches(expected: Option<&Self>, actual: Option<&Self>) -> bool {
        match (expected, actual) {
            _ if expected.map(Self::as_slice) == actual.map(Self::as_slice) => true,
            (Some(expected @ Self::Json(_)), Some(actual)) => {
                let both = expected.json().zip(actual.json());
                both.is_some_and(|(expected, actual)| expected.equals(actual) == Ok(true))
            }
            _ => false,
        }
    }

    /// An object or a list as compact JSON, if that loses nothing.
    fn compact(&self) -> Option<Box<RawValue>> {
        let json = self
            .json()
            .filter(|json| matches!(json.kind(), Kind::Object | Kind::Array))?;
        let compact = json.compact().ok()?;
        let is_whole = compact.len() == self.as_slice().len() || matches!(self, Self::Json(_));
        RawValue::from_string(compact).ok().filter(|_| is_whole)
    }
}

impl Object {
    /// Objects and lists are shown as JSON where that loses nothing, and other text as a string.
    pub fn with_bytes(self, name: &str, bytes: Option<&Bytes>) -> Self {
        let Some(bytes) = bytes else {
            return self.with(name, ());
        };
        match (bytes.compact(), str::from_utf8(bytes.as_slice())) {
            (Some(json), _) => self.with(name, json),
            (None, Ok(text)) => self.with(name, text),
            (None, Err(_)) => self.with(
                &format!("{name}_base64"),
                BASE64_STANDARD.encode(bytes.as_slice()),
            ),
        }
    }
}

pub type Headers = Vec<(String, Option<Bytes>)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header<'a> {
    key: String,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
}

/// Takes a list of `{"key", "value"}`, kcat's list of keys and values in turn, or an object.
pub fn read_headers(json: Option<&RawValue>) -> Result<Headers, FieldError> {
    let json = json.map_or("[]", RawValue::get);
    let plain = |key: String, value: Option<&RawValue>| {
        Bytes::read("value", value, None).map(|value| (key, value))
    };
    if let Ok(list) = serde_json::from_str::<Vec<Header<'_>>>(json) {
        list.into_iter()
            .map(|header| {
                Ok((
                    header.key,
                    Bytes::read("value", header.value, header.value_base64.as_deref())?,
                ))
            })
            .collect()
    } else if let Ok(object) =
        serde_json::from_str::<std::collections::BTreeMap<String, Option<&RawValue>>>(json)
    {
        object
            .into_iter()
            .map(|(key, value)| plain(key, value))
            .collect()
    } else {
        let list: Vec<Option<&RawValue>> =
            serde_json::from_str(json).map_err(|_| FieldError::MalformedHeaders)?;
        let pair = |pair: &[Option<&RawValue>]| match pair {
            [Some(key), value] => plain(
                serde_json::from_str(key.get()).map_err(|_| FieldError::MalformedHeaders)?,
                *value,
            ),
            _ => Err(FieldError::MalformedHeaders),
        };
        list.chunks(2).map(pair).collect()
    }
}
