//! The JSON text that a payload is decoded into.

use std::fmt::Display;
use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use crate::error::{DataError, Problem, Result};

/// JSON may be this many times as long as its payload, and this much more. Field names take far
/// less. Only items that take no bytes, as a list of nulls has, can claim more.
const MAX_GROWTH: usize = 256;
const MAX_EXTRA_BYTES: usize = 1 << 20;

pub(crate) struct JsonText {
    pub bytes: Vec<u8>,
    /// The least that the fields outside a projection would take. It counts against the limit.
    pub left_out: usize,
    max_bytes: usize,
}

impl JsonText {
    pub fn for_payload(payload: &[u8], is_whole: bool, max_bytes: usize) -> Self {
        let likely_bytes = if is_whole {
            payload.len() * 2 + 512
        } else {
            256
        };
        Self {
            bytes: Vec::with_capacity(likely_bytes),
            left_out: 0,
            max_bytes: max_bytes.min(payload.len() * MAX_GROWTH + MAX_EXTRA_BYTES),
        }
    }

    /// For going through a payload that has decoded before.
    pub fn unused() -> Self {
        Self {
            bytes: Vec::new(),
            left_out: 0,
            max_bytes: usize::MAX,
        }
    }

    /// Fails unless so many more bytes would fit.
    #[inline]
    pub fn require_room(&self, more: usize) -> Result<()> {
        if (self.bytes.len() + self.left_out).saturating_add(more) > self.max_bytes {
            return Err(Problem::TooLarge(self.max_bytes).into());
        }
        Ok(())
    }

    #[inline]
    pub fn raw(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Ends a list or an object whose entries were each followed by a comma.
    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.bytes.pop_if(|last| *last == b',');
        self.bytes.push(bracket);
    }

    #[inline]
    pub fn value(&mut self, value: impl Serialize) {
        // Neither a vector nor a number nor a string can fail.
        let _ = serde_json::to_writer(&mut self.bytes, &value);
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.raw(itoa::Buffer::new().format(value));
    }

    /// For text that needs no escapes.
    pub fn quoted(&mut self, text: impl Display) {
        let _ = write!(self.bytes, "\"{text}\"");
    }

    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> Result<()> {
        if wasmill_json::is_plain(bytes) && bytes.is_ascii() {
            self.bytes.reserve(bytes.len() + 2);
            self.bytes.push(b'"');
            self.bytes.extend_from_slice(bytes);
            self.bytes.push(b'"');
            return Ok(());
        }
        self.value(utf8(bytes)?);
        Ok(())
    }

    pub fn base64(&mut self, bytes: &[u8]) {
        self.quoted(Base64Display::new(bytes, &BASE64_STANDARD));
    }

    pub fn float<F: Copy + Into<f64> + Serialize>(&mut self, value: F) {
        match value.into() {
            f64::INFINITY => self.quoted("Infinity"),
            f64::NEG_INFINITY => self.quoted("-Infinity"),
            wide if wide.is_nan() => self.quoted("NaN"),
            _ => self.value(value),
        }
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| DataError::invalid("a string is not UTF-8"))
}
