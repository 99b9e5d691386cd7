//! How a payload names its schema in a registry: in a prefix, or by the same bytes in a header.

use std::fmt;

use uuid::Uuid;

use crate::error::{DataError, Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl SchemaId {
    pub fn of_guid(text: &str) -> Option<Self> {
        text.parse().ok().map(Self::Guid)
    }

    /// Takes it off the start of `bytes`.
    pub fn read(bytes: &mut &[u8]) -> Result<Self> {
        match take(bytes, 1) {
            Ok([0]) => Ok(Self::Number(u32::from_be_bytes(take_array(bytes)?))),
            Ok([1]) => Ok(Self::Guid(Uuid::from_bytes(take_array(bytes)?))),
            _ => Err(DataError::invalid(
                "it does not start with the registry's magic byte and a schema id",
            )),
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Number(id) => out.extend([0].into_iter().chain(id.to_be_bytes())),
            Self::Guid(guid) => out.extend([1].into_iter().chain(guid.into_bytes())),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

#[inline]
pub(crate) fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes
        .split_off(..count)
        .ok_or_else(|| Problem::Truncated.into())
}

pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Problem::Truncated)?;
    *bytes = rest;
    Ok(*first)
}

#[inline(always)]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    match **bytes {
        [short @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Ok(short.into())
        }
        _ => take_long_varint(bytes),
    }
}

#[inline(never)]
fn take_long_varint(bytes: &mut &[u8]) -> Result<u64> {
    prost::encoding::decode_varint(bytes)
        .map_err(|_| DataError::invalid("a number is cut short, or has more than 64 bits"))
}

#[inline(always)]
pub(crate) fn take_zigzag(bytes: &mut &[u8]) -> Result<i64> {
    take_varint(bytes).map(from_zigzag)
}

pub(crate) fn from_zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put_zigzag(out: &mut Vec<u8>, value: i64) {
    put_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}
