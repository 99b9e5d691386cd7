//! A schema as text, before it is compiled.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::{DataError, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Avro,
    Protobuf,
    JsonSchema,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
            Self::JsonSchema => "JSON Schema",
        })
    }
}

/// A schema as it was written. Protobuf may also be a descriptor in base64.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Definition {
    pub format: Format,
    pub text: String,
    /// The text of each schema that it needs, directly or not, by the name that it is referred to by.
    pub imports: BTreeMap<String, String>,
}

pub(crate) fn not_json(error: serde_json::Error) -> DataError {
    Problem::Described(format!("it is not JSON: {error}")).into()
}
