//! Avro's binary encoding.

mod decode;
mod encode;
mod patch;
mod types;

pub(crate) use decode::decode;
pub(crate) use encode::encode;
pub(crate) use patch::patch;
pub(crate) use types::Types;
