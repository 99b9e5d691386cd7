//! JSON at the speed that a sandbox allows.
//!
//! serde_json goes through text in small steps, and under fuel every call and every turn of a loop is
//! counted. So the usual values are checked, read and written here, and the others are left to it.

mod read;
mod scan;
mod spelling;
mod view;
mod write;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use crate::{OrFail, Result};
pub use view::View;

const UNWRITABLE: &str = "the value cannot be written as JSON";

thread_local! {
    /// A handler's outputs tend to be of one size, so a buffer that starts at this is seldom outgrown.
    static LAST_LENGTH: Cell<usize> = const { Cell::new(0) };
}

/// Reads as `serde_json::from_str` does, but faster. Text that does not fit `T` is rejected.
pub fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    parse(text).or_reject("the value is not the expected JSON")
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    read::read(text).map_or_else(|| serde_json::from_str(text), Ok)
}

/// The JSON form of `value`, for `with_value`. Use it for a struct that borrows from the message, and otherwise `with_json`.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    write(value, &[])
}

/// `source` is the text that `value` may have been read from.
pub(crate) fn write(value: &(impl Serialize + ?Sized), source: &[u8]) -> Result<Vec<u8>> {
    let mut buffer = Vec::with_capacity(source.len().max(LAST_LENGTH.get()) + 64);
    write::append(&mut buffer, value, source).or_reject(UNWRITABLE)?;
    LAST_LENGTH.set(buffer.len().min(64 << 10));
    Ok(buffer)
}
