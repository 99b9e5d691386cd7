//! Protobuf's wire format.

mod bundled;
mod decode;
mod encode;
mod files;
mod wire;

pub(crate) use decode::decode;
pub(crate) use encode::encode;
pub(crate) use files::{ProtoFile, compile, find_message, read_indexes, write_indexes};
pub use files::{imports_of, is_bundled};

use prost_reflect::MessageDescriptor;

/// Holds the fields that the schema does not know, in base64, so that they are not lost on the way back.
const UNKNOWN_FIELDS: &str = "@unknown";

/// The messages whose JSON is not an object of their fields.
#[derive(Clone, Copy, PartialEq)]
enum WellKnown {
    /// It is the JSON of its one field.
    Wrapper,
    /// Any JSON.
    Value,
    Timestamp,
    Duration,
    Decimal,
}

impl WellKnown {
    fn of(message: &MessageDescriptor) -> Option<Self> {
        let name = message.full_name();
        if name == "confluent.type.Decimal" {
            return Some(Self::Decimal);
        }
        match name.strip_prefix("google.protobuf.")? {
            "Value" => Some(Self::Value),
            "Timestamp" => Some(Self::Timestamp),
            "Duration" => Some(Self::Duration),
            "Struct" | "ListValue" | "BoolValue" | "BytesValue" | "StringValue" | "FloatValue"
            | "DoubleValue" | "Int32Value" | "Int64Value" | "UInt32Value" | "UInt64Value" => {
                Some(Self::Wrapper)
            }
            _ => None,
        }
    }
}

const NULL_VALUE: &str = "google.protobuf.NullValue";
