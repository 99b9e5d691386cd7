//! From a key or a value to JSON.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_codec::{Codec, Projected, Projection, SchemaId};

use super::registry::{LookupError, Question, Registered};
use super::{FormatError, Formats};
use crate::config::{Decoding, Part};

/// A key or a value as it is in Kafka.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub part: Part,
    pub bytes: &'a [u8],
    /// That of the header which names its schema.
    pub header: Option<&'a [u8]>,
}

/// The schema that a field was written with.
pub struct WriterSchema {
    pub codec: Codec,
    /// `None` for the schema of a file.
    pub(super) registered: Option<Arc<Registered>>,
    /// The bytes that name it: its id and what follows that. They are empty for a file's.
    framing: Vec<u8>,
}

pub struct Decoded<'a> {
    pub json: Vec<u8>,
    /// About so many bytes of JSON were left out by a projection.
    pub left_out: usize,
    pub schema: Arc<WriterSchema>,
    pub(super) original: Field<'a>,
    max_bytes: usize,
}

impl<'a> Field<'a> {
    /// `None` for a tombstone, or an absent key.
    pub fn of(
        part: Part,
        bytes: Option<&'a [u8]>,
        headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) -> Option<Self> {
        let named = headers.filter(|(key, _)| *key == part.header().as_bytes());
        Some(Self {
            part,
            bytes: bytes?,
            header: named.last().and_then(|(_, value)| value),
        })
    }

    /// What starts with its framing.
    fn framed(self) -> &'a [u8] {
        self.header.unwrap_or(self.bytes)
    }

    /// Its schema's id, and the rest of the framing that this is in.
    pub(super) fn schema_id(self) -> Result<(SchemaId, &'a [u8]), FormatError> {
        let mut framing = self.framed();
        match SchemaId::read(&mut framing) {
            Ok(id) => Ok((id, framing)),
            Err(error) => Err(self.invalid(format!("names no schema: {error}"))),
        }
    }

    /// Whether it has the schema that another field of its part has had.
    pub fn is_written_with(self, schema: &WriterSchema) -> bool {
        self.framed().starts_with(&schema.framing)
    }

    fn payload(self, schema: &WriterSchema) -> &'a [u8] {
        match self.header {
            Some(_) => self.bytes,
            None => &self.bytes[schema.framing.len()..],
        }
    }

    fn invalid(self, why: String) -> FormatError {
        FormatError::Invalid(self.part, why)
    }

    /// It must be [written with](Self::is_written_with) that schema.
    pub fn decode(
        self,
        schema: Arc<WriterSchema>,
        projection: &Projection,
        max_bytes: usize,
    ) -> Result<Decoded<'a>, FormatError> {
        let codec = &schema.codec;
        let Projected { json, left_out } = codec
            .project(self.payload(&schema), projection, max_bytes)
            .map_err(|error| self.invalid(format!("does not decode as {codec}: {error}")))?;
        Ok(Decoded {
            json,
            left_out,
            schema,
            original: self,
            max_bytes,
        })
    }

    fn registered_schema(
        self,
        answer: Result<Arc<Registered>, LookupError>,
    ) -> Result<Arc<WriterSchema>, FormatError> {
        let (id, mut rest) = self.schema_id()?;
        let registered = answer.map_err(|error| match error {
            LookupError::Unavailable(why) => FormatError::Unavailable(why),
            LookupError::Unknown => self.invalid(format!(
                "names the schema {id}, which the registry does not have"
            )),
            LookupError::Unusable(why) => self.invalid(format!(
                "names the schema {id}, which cannot be used: {why}"
            )),
        })?;
        let codec = Codec::read_framing(registered.schema.clone(), &mut rest).map_err(|error| {
            self.invalid(format!("does not decode with the schema {id}: {error}"))
        })?;
        let framed = self.framed();
        Ok(Arc::new(WriterSchema {
            codec,
            registered: Some(registered),
            framing: framed[..framed.len() - rest.len()].into(),
        }))
    }
}

impl<'a> Decoded<'a> {
    /// It is of a projection, and lacks some fields.
    pub fn is_partial(&self) -> bool {
        self.left_out > 0
    }

    pub(super) fn payload(&self) -> &'a [u8] {
        self.original.payload(&self.schema)
    }

    /// `output` is what a step has made of this, which is of the projection `had`. Gives both the fields that are `wanted` next.
    pub fn reproject(
        &mut self,
        output: &mut Vec<u8>,
        had: &Projection,
        wanted: &Projection,
    ) -> Result<(), FormatError> {
        let is_changed = *output != self.json;
        let wanted = if is_changed { &Projection::All } else { wanted };
        *self = self
            .original
            .decode(self.schema.clone(), wanted, self.max_bytes)?;
        if is_changed {
            let merged = had.merge(&self.json, output);
            *output = merged.map_err(|error| {
                self.original
                    .invalid(format!("cannot be completed: {error}"))
            })?;
        } else {
            output.clone_from(&self.json);
        }
        Ok(())
    }
}

impl Formats {
    pub fn decodes(&self, part: Part) -> bool {
        self.config.decode[part as usize].is_some()
    }

    /// For a part that it [decodes](Self::decodes).
    pub async fn decode<'a>(
        &self,
        field: Field<'a>,
        max_bytes: usize,
    ) -> Result<Decoded<'a>, FormatError> {
        let (schema, _) = self.schema_of(field).await?;
        field.decode(schema, &Projection::All, max_bytes)
    }

    /// `None` if the registry would have to be asked.
    pub fn decode_at_once<'a>(
        &self,
        field: Field<'a>,
        max_bytes: usize,
    ) -> Option<Result<Decoded<'a>, FormatError>> {
        let schema = self.known_schema_of(field)?;
        Some(schema.and_then(|schema| field.decode(schema, &Projection::All, max_bytes)))
    }

    /// With the time that it has waited for the registry.
    pub async fn schema_of(
        &self,
        field: Field<'_>,
    ) -> Result<(Arc<WriterSchema>, Duration), FormatError> {
        if let Some(schema) = self.known_schema_of(field) {
            return Ok((schema?, Duration::ZERO));
        }
        let question = Question::Id(field.schema_id()?.0);
        let began = Instant::now();
        let answer = async { self.registry()?.ask(&question).await };
        // Boxed, since the future is large and seldom needed.
        let answer = Box::pin(answer).await;
        Ok((field.registered_schema(answer)?, began.elapsed()))
    }

    fn known_schema_of(&self, field: Field<'_>) -> Option<Result<Arc<WriterSchema>, FormatError>> {
        if let Some(Decoding::File(codec)) = &self.config.decode[field.part as usize] {
            return Some(Ok(Arc::new(WriterSchema {
                codec: codec.clone(),
                registered: None,
                framing: Vec::new(),
            })));
        }
        let answer = match field.schema_id() {
            Ok((id, _)) => self.registry.as_ref()?.known(&Question::Id(id))?,
            Err(error) => return Some(Err(error)),
        };
        Some(field.registered_schema(answer))
    }
}
