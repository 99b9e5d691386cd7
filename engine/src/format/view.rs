//! Decodes records for people, where a failure is only a note.

use tokio::runtime::Handle;

use super::{Field, Formats};
use crate::config::{self, Part};
use crate::kafka::Record;

const MAX_JSON_BYTES: usize = 16 << 20;

pub struct Viewer(Formats);

pub enum View {
    /// It has no schema.
    Plain,
    Decoded {
        json: Vec<u8>,
        schema: String,
    },
    Failed(String),
}

impl View {
    pub fn json(&self) -> Option<&[u8]> {
        match self {
            Self::Decoded { json, .. } => Some(json),
            _ => None,
        }
    }
}

impl Viewer {
    pub fn new(formats: &config::Formats) -> Self {
        Self(Formats::new(formats))
    }

    /// The key's and the value's. It blocks, so call it on one of the runtime's threads for that.
    pub fn view(&self, record: &Record) -> [View; 2] {
        [(Part::Key, record.key()), (Part::Value, record.value())].map(|(part, bytes)| {
            let field = Field::of(part, bytes, record.headers());
            let Some(field) = field.filter(|_| self.0.decodes(part)) else {
                return View::Plain;
            };
            match Handle::current().block_on(self.0.decode(field, MAX_JSON_BYTES)) {
                Ok(decoded) => View::Decoded {
                    schema: match decoded
                        .schema
                        .registered
                        .as_ref()
                        .and(field.schema_id().ok())
                    {
                        Some((id, _)) => format!("{}, id {id}", decoded.schema.codec),
                        None => decoded.schema.codec.to_string(),
                    },
                    json: decoded.json,
                },
                Err(super::FormatError::Invalid(..)) if self.0.config.is_guess => View::Plain,
                Err(error) => View::Failed(error.to_string()),
            }
        })
    }
}
