//! The JSON that a payload is encoded from: its scalars, and the limits on reading it.

use std::borrow::Cow;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use wasmill_json::{Child, Children, Json, Kind};

use crate::decimal::Decimal;
use crate::error::{DataError, Problem, Result};

#[derive(Clone, Copy)]
pub struct EncodeOptions {
    pub max_bytes: usize,
    /// Otherwise a field that the schema lacks is an error.
    pub drops_unknown_fields: bool,
}

/// Keeps the work of encoding in proportion to the JSON, however often unions try a value again.
pub(crate) struct Budget {
    work: usize,
    /// What defaults may still add to that.
    for_defaults: usize,
    max_bytes: usize,
}

impl Budget {
    pub fn new(json: Json<'_>, options: EncodeOptions) -> Self {
        Self {
            work: 100_000 + 8 * json.span().len(),
            for_defaults: 4 * options.max_bytes.min(1 << 24),
            max_bytes: options.max_bytes,
        }
    }

    /// Call it for each value that is looked at.
    #[inline]
    pub fn spend(&mut self, json: Json<'_>, written: &[u8]) -> Result<()> {
        let left = self.work.checked_sub(1 + json.span().len() / 64);
        self.work = left.ok_or(Problem::TooMuchWork)?;
        self.check_size(written)
    }

    /// A default makes bytes of no JSON at all, so it pays for itself, up to a few times the size limit.
    pub fn earn(&mut self, bytes: usize) {
        let earned = self.for_defaults.min(4 * bytes);
        self.for_defaults -= earned;
        self.work += earned;
    }

    #[inline]
    pub fn check_size(&self, written: &[u8]) -> Result<()> {
        if written.len() > self.max_bytes {
            return Err(Problem::TooLarge(self.max_bytes).into());
        }
        Ok(())
    }
}

pub(crate) fn text_of(json: &[u8]) -> Result<&str> {
    str::from_utf8(json).map_err(|_| DataError::invalid("it is not JSON, nor even UTF-8"))
}

pub(crate) fn object(json: Json<'_>) -> Result<Children<'_>> {
    if json.kind() != Kind::Object {
        return Err(DataError::expected("an object", json));
    }
    Ok(json.children())
}

/// An object's keys and values.
pub(crate) fn members<'a>(
    json: Json<'a>,
) -> Result<impl Iterator<Item = Result<(Cow<'a, str>, Json<'a>)>>> {
    let member = move |Child { key, value }| Ok((unquote(&json.source()[key])?, value));
    Ok(object(json)?.map(member))
}

pub(crate) fn items(json: Json<'_>) -> Result<impl Iterator<Item = Json<'_>>> {
    if json.kind() != Kind::Array {
        return Err(DataError::expected("a list", json));
    }
    Ok(json.items())
}

#[inline]
pub(crate) fn unquote(quoted: &str) -> Result<Cow<'_, str>> {
    let inner = &quoted[1..quoted.len() - 1];
    if wasmill_json::is_plain(inner.as_bytes()) {
        return Ok(inner.into());
    }
    serde_json::from_str(quoted)
        .map(Cow::Owned)
        .map_err(|_| DataError::invalid("a string has half of a surrogate pair"))
}

#[inline]
pub(crate) fn string<'a>(json: Json<'a>, expected: &'static str) -> Result<Cow<'a, str>> {
    match json.kind() {
        Kind::String => unquote(json.as_written()),
        _ => Err(DataError::expected(expected, json)),
    }
}

pub(crate) fn boolean(json: Json<'_>) -> Result<bool> {
    match json.kind() {
        Kind::Boolean => Ok(json.as_written() == "true"),
        _ => Err(DataError::expected("a boolean", json)),
    }
}

/// From a number or from a string, as which a language without 64-bit integers may keep one.
#[inline]
pub(crate) fn integer<T: FromStr>(json: Json<'_>) -> Result<T> {
    if let Ok(plain) = json.as_written().parse() {
        return Ok(plain);
    }
    let whole = decimal(json, "a whole number")?.rescaled(0);
    let whole = whole.ok_or_else(|| DataError::invalid("it is not a whole number in range"))?;
    let digits = whole.unscaled.to_string();
    digits
        .parse()
        .map_err(|_| DataError::invalid("the number is out of range for its type"))
}

pub(crate) fn decimal(json: Json<'_>, expected: &'static str) -> Result<Decimal> {
    Decimal::parse(json.as_written().trim_matches('"'))
        .ok_or_else(|| DataError::expected(expected, json))
}

pub(crate) fn float<F: Copy + FromStr + Into<f64>>(json: Json<'_>) -> Result<F> {
    let is_special = matches!(
        json.as_written(),
        "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\""
    );
    if json.kind() != Kind::Number && !is_special {
        return Err(DataError::expected("a number", json));
    }
    let value = json.as_written().trim_matches('"').parse().ok();
    value
        .filter(|&value: &F| is_special || value.into().is_finite())
        .ok_or_else(|| DataError::invalid("the number is out of range for its type"))
}

/// In either alphabet of base64, with or without padding.
pub(crate) fn bytes(json: Json<'_>) -> Result<Vec<u8>> {
    let text = string(json, "bytes in base64")?;
    let text = text.trim_end_matches('=');
    BASE64_STANDARD_NO_PAD
        .decode(text)
        .or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text))
        .map_err(|_| DataError::invalid("the string is not base64"))
}
