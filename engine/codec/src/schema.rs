//! A schema of any format, and the conversion of one of its types.

use std::fmt;
use std::sync::Arc;

use prost_reflect::MessageDescriptor;
use wasmill_json::{Document, Json};

use crate::definition::{Definition, Format, not_json};
use crate::error::{DataError, Result, SchemaError};
use crate::input::{EncodeOptions, text_of};
use crate::json_schema::JsonSchema;
use crate::output::JsonText;
use crate::{Projected, Projection, avro, protobuf};

pub struct Schema {
    pub definition: Definition,
    compiled: Compiled,
}

enum Compiled {
    Avro(avro::Types),
    Protobuf(protobuf::ProtoFile),
    Json(JsonSchema),
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.definition == other.definition
    }
}

impl Schema {
    pub fn compile(definition: Definition) -> Result<Arc<Self>, SchemaError> {
        let compiled = match definition.format {
            Format::Avro => Compiled::Avro(avro::Types::parse(&definition)?),
            Format::Protobuf => Compiled::Protobuf(protobuf::compile(&definition)?),
            Format::JsonSchema => Compiled::Json(JsonSchema::compile(&definition)),
        };
        Ok(Arc::new(Self {
            definition,
            compiled,
        }))
    }
}

/// Converts payloads of one type: a schema's own, or one message of a Protobuf file.
#[derive(Clone)]
pub struct Codec {
    pub schema: Arc<Schema>,
    message: Option<MessageDescriptor>,
    /// Its payloads are in the registry's framing.
    is_framed: bool,
}

/// The same text may have been compiled twice.
impl PartialEq for Codec {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema
            && self.name() == other.name()
            && self.is_framed == other.is_framed
    }
}

impl Codec {
    /// `message` is for Protobuf, whose default is the first in the file.
    pub fn new(schema: Arc<Schema>, message: Option<&str>) -> Result<Self, SchemaError> {
        let message = match &schema.compiled {
            Compiled::Protobuf(file) => Some(protobuf::find_message(file, message)?),
            Compiled::Json(json) => json.validator().map(|_| None)?,
            Compiled::Avro(_) => None,
        };
        Ok(Self {
            schema,
            message,
            is_framed: false,
        })
    }

    pub fn framed(self) -> Self {
        Self {
            is_framed: true,
            ..self
        }
    }

    /// `framing` is what follows a schema's id. Protobuf's message indexes are taken off it.
    pub fn read_framing(schema: Arc<Schema>, framing: &mut &[u8]) -> Result<Self> {
        let message = match &schema.compiled {
            Compiled::Protobuf(file) => Some(protobuf::read_indexes(file, framing)?),
            _ => None,
        };
        Ok(Self {
            schema,
            message,
            is_framed: true,
        })
    }

    /// Adds what follows the schema's id.
    pub fn write_framing(&self, out: &mut Vec<u8>) {
        if let (Compiled::Protobuf(file), Some(message)) = (&self.schema.compiled, &self.message) {
            protobuf::write_indexes(file, message, out);
        }
    }

    /// The full name of the record or message, or a JSON Schema's title.
    pub fn name(&self) -> Option<&str> {
        match &self.schema.compiled {
            Compiled::Avro(types) => types.name(),
            Compiled::Protobuf(_) => self.message.as_ref().map(MessageDescriptor::full_name),
            Compiled::Json(json) => json.title.as_deref(),
        }
    }

    pub fn decode(&self, payload: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
        Ok(self.project(payload, &Projection::All, max_bytes)?.json)
    }

    /// Only Avro leaves fields out. They are checked all the same, so this refuses what [`Codec::decode`] does,
    /// unless a payload is too large only once its numbers and escapes are spelt out.
    pub fn project(
        &self,
        payload: &[u8],
        projection: &Projection,
        max_bytes: usize,
    ) -> Result<Projected> {
        let is_whole =
            *projection == Projection::All || self.schema.definition.format != Format::Avro;
        let mut out = JsonText::for_payload(payload, is_whole, max_bytes);
        match (&self.schema.compiled, &self.message) {
            (Compiled::Avro(types), _) => {
                avro::decode(types, payload, self.is_framed, projection, &mut out)?
            }
            (_, Some(message)) => protobuf::decode(message, payload, &mut out)?,
            _ => {
                let text = text_of(payload)?;
                Json::parse(text).map_err(not_json)?;
                out.raw(text);
            }
        }
        out.require_room(0)?;
        Ok(Projected {
            json: out.bytes,
            left_out: out.left_out,
        })
    }

    /// Adds the payload to `out`.
    pub fn encode(&self, json: &[u8], options: EncodeOptions, out: &mut Vec<u8>) -> Result<()> {
        let text = text_of(json)?;
        let document = Document::parse(text, usize::MAX).map_err(not_json)?;
        let root = document.root();
        match (&self.schema.compiled, &self.message) {
            (Compiled::Avro(types), _) => avro::encode(types, root, self.is_framed, options, out),
            (Compiled::Json(schema), _) => schema.validate(text).map(|()| out.extend(json)),
            (_, Some(message)) => protobuf::encode(message, root, options, out),
            (_, None) => Err(DataError::invalid("the schema has no message")),
        }
    }

    /// Adds the payload to `out` that `original` becomes, where `json` is its [projection](Codec::project) with some
    /// of the projected fields changed or removed. For a cause that names the field, encode the [whole](Projection::merge).
    pub fn patch(
        &self,
        original: &[u8],
        projection: &Projection,
        json: &[u8],
        options: EncodeOptions,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Compiled::Avro(types) = &self.schema.compiled else {
            return Err(DataError::invalid("only Avro has projections"));
        };
        let document = Document::parse(text_of(json)?, usize::MAX).map_err(not_json)?;
        avro::patch(types, original, projection, document.root(), options, out)
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.definition.format.fmt(f)?;
        self.name().map_or(Ok(()), |name| write!(f, " {name:.200}"))
    }
}
