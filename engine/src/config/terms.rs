//! A handler's `settings`, `allow` and `limits`, in the form that is kept in `node.state_dir`.
//! It is a stored format: a new field needs a default.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values::{Size, Span};
use super::{Handler, Limits};

#[derive(Deserialize, Serialize)]
pub struct Terms {
    settings: String,
    secrets: Vec<String>,
    allow_topics: Vec<String>,
    allow_http: Vec<String>,
    timeout_micros: u64,
    fuel: Option<NonZeroU64>,
    memory_bytes: usize,
    output_bytes: usize,
    log_bytes: usize,
    http_bytes: usize,
}

impl Handler {
    pub fn terms(&self) -> Terms {
        let Limits {
            timeout,
            fuel,
            memory,
            output,
            log,
            http,
        } = self.limits;
        Terms {
            settings: self.settings.clone(),
            secrets: self.secrets.values().into(),
            allow_topics: self
                .allowed_topics
                .iter()
                .map(|glob| glob.as_str().into())
                .collect(),
            allow_http: self
                .allowed_origins
                .iter()
                .map(ToString::to_string)
                .collect(),
            timeout_micros: timeout.0.as_micros() as u64,
            fuel,
            memory_bytes: memory.0,
            output_bytes: output.0,
            log_bytes: log.0,
            http_bytes: http.0,
        }
    }

    /// This handler as it once was. `None` if the terms are damaged.
    pub fn with_terms(&self, terms: Terms) -> Option<Self> {
        let size = |bytes: usize| format!("{bytes}B").parse::<Size>().ok();
        let limits = Limits {
            timeout: Span(Duration::from_micros(terms.timeout_micros)),
            fuel: terms.fuel,
            memory: size(terms.memory_bytes)?,
            output: size(terms.output_bytes)?,
            log: size(terms.log_bytes)?,
            http: size(terms.http_bytes)?,
        };
        let allowed_topics = terms
            .allow_topics
            .iter()
            .map(|glob| glob.parse().ok())
            .collect::<Option<_>>()?;
        Some(Self {
            settings: terms.settings,
            limits,
            allowed_topics,
            allowed_origins: terms
                .allow_http
                .iter()
                .map(|origin| origin.parse().ok())
                .collect::<Option<_>>()?,
            secrets: terms.secrets.into_iter().collect(),
            ..self.clone()
        })
    }

    /// Whether the same file would make the same version under both.
    pub fn same_terms(&self, other: &Self) -> bool {
        (
            &self.settings,
            self.limits,
            &self.allowed_topics,
            &self.allowed_origins,
        ) == (
            &other.settings,
            other.limits,
            &other.allowed_topics,
            &other.allowed_origins,
        )
    }
}
