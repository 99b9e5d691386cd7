//! The fields of a message as they are on the wire, before a schema gives them a meaning.

use prost::encoding::WireType;

use crate::error::{DataError, Result, descend};
use crate::framing::{take, take_array, take_varint};

#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    /// Also the content of a group.
    Bytes(&'a [u8]),
}

pub struct Entry<'a> {
    pub number: u32,
    pub value: Wire<'a>,
    /// With its tag.
    pub raw: &'a [u8],
}

impl<'a> Wire<'a> {
    /// What a field that is not there stands for.
    pub fn zero(wire_type: WireType) -> Self {
        match wire_type {
            WireType::Varint => Self::Varint(0),
            WireType::ThirtyTwoBit => Self::Fixed32(0),
            WireType::SixtyFourBit => Self::Fixed64(0),
            _ => Self::Bytes(&[]),
        }
    }

    pub fn take(rest: &mut &'a [u8], wire_type: WireType) -> Result<Self> {
        Ok(match wire_type {
            WireType::Varint => Self::Varint(take_varint(rest)?),
            WireType::ThirtyTwoBit => Self::Fixed32(u32::from_le_bytes(take_array(rest)?)),
            WireType::SixtyFourBit => Self::Fixed64(u64::from_le_bytes(take_array(rest)?)),
            WireType::LengthDelimited => {
                let length = usize::try_from(take_varint(rest)?).unwrap_or(usize::MAX);
                Self::Bytes(take(rest, length)?)
            }
            WireType::StartGroup | WireType::EndGroup => {
                return Err(DataError::invalid("a group ends that has not begun"));
            }
        })
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(wrong_type()),
        }
    }
}

pub fn wrong_type() -> DataError {
    DataError::invalid("its wire type is not that of the schema")
}

fn take_tag(rest: &mut &[u8]) -> Result<(u32, WireType)> {
    prost::encoding::decode_key(rest).map_err(|_| DataError::invalid("a field's tag is not valid"))
}

pub fn take_entry<'a>(rest: &mut &'a [u8], depth: usize) -> Result<Entry<'a>> {
    let start = *rest;
    let (number, value) = match take_tag(rest)? {
        (number, WireType::StartGroup) => (number, take_group(rest, number, descend(depth)?)?),
        (number, wire_type) => (number, Wire::take(rest, wire_type)?),
    };
    let raw = &start[..start.len() - rest.len()];
    Ok(Entry { number, value, raw })
}

fn take_group<'a>(rest: &mut &'a [u8], number: u32, depth: usize) -> Result<Wire<'a>> {
    let start = *rest;
    loop {
        let mut after = *rest;
        if take_tag(&mut after)? == (number, WireType::EndGroup) {
            let content = &start[..start.len() - rest.len()];
            *rest = after;
            return Ok(Wire::Bytes(content));
        }
        take_entry(rest, depth)?;
    }
}
