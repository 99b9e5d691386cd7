//! Avro, Protobuf and JSON Schema, to and from the JSON that `docs/reference/schemas.md` describes. It does no I/O.
//!
//! Libraries read the schemas. Payloads are converted here, straight between bytes and text: the
//! libraries build a tree first, whose size a payload can dictate, and their errors name no field.

mod avro;
mod decimal;
mod definition;
mod error;
mod framing;
mod input;
mod json_schema;
mod output;
mod projection;
mod protobuf;
mod schema;
mod time;

pub use definition::{Definition, Format};
pub use error::{DataError, SchemaError};
pub use framing::SchemaId;
pub use input::EncodeOptions;
pub use projection::{Projected, Projection};
pub use protobuf::{imports_of, is_bundled};
pub use schema::{Codec, Schema};
