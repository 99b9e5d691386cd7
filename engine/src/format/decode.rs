//! From a key or a value to JSON.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_codec::{Codec, SchemaId};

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

pub struct Decoded<'a> {
    pub json: Vec<u8>,
    pub codec: Codec,
    /// The time that it has waited for the registry.
    pub waited: Duration,
    pub(super) original: Field<'a>,
    /// `None` for the schema of a file.
    pub(super) registered: Option<Arc<Registered>>,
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

    /// Its schema's id, and the rest of the framing that this is in.
    pub(super) fn schema_id(self) -> Result<(SchemaId, &'a [u8]), FormatError> {
        let mut framing = self.header.unwrap_or(self.bytes);
        match SchemaId::read(&mut framing) {
            Ok(id) => Ok((id, framing)),
            Err(error) => Err(self.invalid(format!("names no schema: {error}"))),
        }
    }

    fn invalid(self, why: String) -> FormatError {
        FormatError::Invalid(self.part, why)
    }

    fn decode(
        self,
        codec: Codec,
        payload: &[u8],
        max_bytes: usize,
    ) -> Result<Decoded<'a>, FormatError> {
        let json = codec.decode(payload, max_bytes);
        Ok(Decoded {
            json: json
                .map_err(|error| self.invalid(format!("does not decode as {codec}: {error}")))?,
            codec,
            waited: Duration::ZERO,
            original: self,
            registered: None,
        })
    }

    fn decode_framed(
        self,
        answer: Result<Arc<Registered>, LookupError>,
        max_bytes: usize,
    ) -> Result<Decoded<'a>, FormatError> {
        let (id, mut framing) = self.schema_id()?;
        let registered = answer.map_err(|error| match error {
            LookupError::Unavailable(why) => FormatError::Unavailable(why),
            LookupError::Unknown => self.invalid(format!(
                "names the schema {id}, which the registry does not have"
            )),
            LookupError::Unusable(why) => self.invalid(format!(
                "names the schema {id}, which cannot be used: {why}"
            )),
        })?;
        let codec =
            Codec::read_framing(registered.schema.clone(), &mut framing).map_err(|error| {
                self.invalid(format!("does not decode with the schema {id}: {error}"))
            })?;
        let payload = self.header.map_or(framing, |_| self.bytes);
        Ok(Decoded {
            registered: Some(registered),
            ..self.decode(codec, payload, max_bytes)?
        })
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
        if let Some(result) = self.decode_at_once(field, max_bytes) {
            return result;
        }
        let question = Question::Id(field.schema_id()?.0);
        let began = Instant::now();
        let answer = async { self.registry()?.ask(&question).await };
        // Boxed, since the future is large and seldom needed.
        let answer = Box::pin(answer).await;
        Ok(Decoded {
            waited: began.elapsed(),
            ..field.decode_framed(answer, max_bytes)?
        })
    }

    /// `None` if the registry would have to be asked.
    pub fn decode_at_once<'a>(
        &self,
        field: Field<'a>,
        max_bytes: usize,
    ) -> Option<Result<Decoded<'a>, FormatError>> {
        if let Some(Decoding::File(codec)) = &self.config.decode[field.part as usize] {
            return Some(field.decode(codec.clone(), field.bytes, max_bytes));
        }
        let answer = match field.schema_id() {
            Ok((id, _)) => self.registry.as_ref()?.known(&Question::Id(id))?,
            Err(error) => return Some(Err(error)),
        };
        Some(field.decode_framed(answer, max_bytes))
    }
}
