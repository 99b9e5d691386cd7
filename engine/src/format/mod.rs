//! `decode` and `encode`: which schema a key or a value has, and whose fault it is when it has none.
//! The conversions themselves are in [`wasmill_codec`].

mod decode;
mod encode;
mod registry;
mod view;

use std::sync::Arc;

pub use decode::{Decoded, Field, WriterSchema};
pub use encode::{EncodeError, Encoder, Writing};
pub use view::{View, Viewer};

use crate::config::{self, Part};
use registry::{LookupError, Registry};

/// A subscription's formats, with the registry that they need.
pub struct Formats {
    config: config::Formats,
    registry: Option<Arc<Registry>>,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// No message is to blame.
    #[error("{0}")]
    Unavailable(Arc<str>),
    /// The message or the output is.
    #[error("the {0} {1}")]
    Invalid(Part, String),
}

impl Formats {
    pub fn new(config: &config::Formats) -> Self {
        Self {
            registry: config.registry.as_ref().map(Registry::shared),
            config: config.clone(),
        }
    }

    pub fn config(&self) -> &config::Formats {
        &self.config
    }

    /// Grows whenever a schema becomes known by its id.
    pub fn schemas_learnt(&self) -> u64 {
        self.registry
            .as_ref()
            .map_or(0, |registry| registry.learnt())
    }

    fn registry(&self) -> Result<&Arc<Registry>, LookupError> {
        let absent = || LookupError::Unavailable("there is no schema registry".into());
        self.registry.as_ref().ok_or_else(absent)
    }
}
