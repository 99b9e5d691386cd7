//! A handler's `settings`, `allow` and `limits`, in the form that is kept in Kafka and in `node.state_dir`.
//!
//! It is a stored format, and a version's id is a hash of it. So a new field needs a default, and must be
//! left out while it has that.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{AllowedOrigin, Handler, HttpOrigin, Limits, Secrets, TopicGlob, references};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Terms {
    /// JSON, with `null` at each of `references`.
    settings: String,
    #[serde(default)]
    references: BTreeSet<String>,
    allow_topics: Vec<String>,
    allow_http: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reaches_url: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allow_networks: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    batched: bool,
    timeout_micros: u64,
    fuel: Option<NonZeroU64>,
    memory_bytes: usize,
    output_bytes: usize,
    log_bytes: usize,
    http_bytes: usize,
}

/// Whose config some terms are from.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    ThisNode,
    /// They were read from Kafka, and get no more than this node's `allow`.
    Cluster,
}

/// Why a node cannot run a version with these terms.
#[derive(Debug, thiserror::Error)]
pub enum TermsError {
    #[error("its `allow` or `limits` are damaged")]
    Damaged,
    #[error("it takes the setting `{0:.100}` from this node's config, which has none")]
    MissingSetting(String),
    #[error("its `url` is at {0}, which this node's config does not allow")]
    UrlNotAllowed(HttpOrigin),
}

impl Terms {
    /// For terms of format 1, which hold their `secrets`. `own` says which settings are expansions.
    pub fn without_secrets(self, secrets: &Secrets, own: Option<&Handler>) -> Self {
        let expanded = own.map(|own| own.expanded.clone()).unwrap_or_default();
        let (settings, references) = references::strip(&self.settings, secrets, &expanded);
        // That format lists the origin that `builtin:http-push` is granted, as the last.
        let mut allow_http = self.allow_http;
        let granted = own.and_then(|own| own.url_origin(&self.settings));
        let reaches_url = allow_http
            .pop_if(|last| granted.is_some_and(|origin| origin.to_string() == *last))
            .is_some();
        Self {
            reaches_url,
            settings,
            references,
            allow_http,
            ..self
        }
    }

    /// The keys of the config in which the two differ.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let settings = references::differences(&self.settings, &other.settings);
        let mut keys = Vec::from_iter(settings.iter().map(|key| format!("settings.{key}")));
        if self.allow_topics != other.allow_topics
            || self.allow_http != other.allow_http
            || self.allow_networks != other.allow_networks
        {
            keys.push("allow".into());
        }
        if self.batched != other.batched {
            keys.push("batch".into());
        }
        if self.limits() != other.limits() {
            keys.push("limits".into());
        }
        keys
    }

    /// They are read as the config's are, so that they have the same bounds.
    fn limits(&self) -> Option<Limits> {
        let size = |bytes: usize| format!("{bytes}B").parse().ok();
        Some(Limits {
            timeout: format!("{}us", self.timeout_micros).parse().ok()?,
            fuel: self.fuel,
            memory: size(self.memory_bytes)?,
            output: size(self.output_bytes)?,
            log: size(self.log_bytes)?,
            http: size(self.http_bytes)?,
        })
    }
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
        let (settings, references) =
            references::strip(&self.settings, &self.secrets, &self.expanded);
        Terms {
            settings,
            references,
            allow_topics: self
                .allowed_topics
                .iter()
                .map(|glob| glob.as_str().into())
                .collect(),
            allow_http: self
                .listed_origins
                .iter()
                .map(ToString::to_string)
                .collect(),
            reaches_url: self.reaches_url,
            allow_networks: Vec::from_iter(
                self.allowed_networks.iter().map(|each| each.0.to_string()),
            ),
            batched: self.is_batched,
            timeout_micros: timeout.0.as_micros() as u64,
            fuel,
            memory_bytes: memory.0,
            output_bytes: output.0,
            log_bytes: log.0,
            http_bytes: http.0,
        }
    }

    /// This handler under other terms, with its own secrets.
    pub fn with_terms(&self, terms: &Terms, provenance: Provenance) -> Result<Self, TermsError> {
        let settings = references::fill(&terms.settings, &terms.references, &self.settings)
            .map_err(|pointer| {
                TermsError::MissingSetting(pointer.trim_start_matches('/').replace('/', "."))
            })?;
        let mut handler = Self {
            limits: terms.limits().ok_or(TermsError::Damaged)?,
            allowed_topics: parse_all(&terms.allow_topics)?,
            listed_origins: parse_all(&terms.allow_http)?,
            reaches_url: terms.reaches_url,
            allowed_networks: parse_all(&terms.allow_networks)?,
            is_batched: terms.batched,
            ..self.clone()
        };
        if provenance == Provenance::Cluster {
            handler.allowed_topics = within_both(&handler.allowed_topics, &self.allowed_topics);
            handler
                .listed_origins
                .retain(|origin| self.allowed_origins.contains(origin));
            handler
                .allowed_networks
                .retain(|network| self.allowed_networks.contains(network));
            // A wildcard will not do, since the origin of `url` is granted at any address.
            let is_allowed = |origin: &HttpOrigin| {
                let exact = AllowedOrigin::Exact(origin.clone());
                self.allowed_origins.contains(&exact)
            };
            let url = handler.url_origin(&settings);
            if let Some(origin) = url.filter(|origin| !is_allowed(origin)) {
                return Err(TermsError::UrlNotAllowed(origin));
            }
        }
        Ok(handler.with_settings(settings))
    }

    /// Whether an instance would be given the same under both, secrets included.
    pub fn runs_alike(&self, other: &Self) -> bool {
        self.settings == other.settings
            && self.limits == other.limits
            && self.allowed_topics == other.allowed_topics
            && self.allowed_origins == other.allowed_origins
            && self.allowed_networks == other.allowed_networks
            && self.credentials == other.credentials
            && self.proxy == other.proxy
    }
}

fn parse_all<T: FromStr>(texts: &[String]) -> Result<Vec<T>, TermsError> {
    let parsed = texts.iter().map(|text| text.parse());
    parsed
        .collect::<Result<_, _>>()
        .map_err(|_| TermsError::Damaged)
}

/// The patterns of each list that one of the other covers. Only a `*` matches a `*`.
fn within_both(one: &[TopicGlob], other: &[TopicGlob]) -> Vec<TopicGlob> {
    let is_within = |list: &[TopicGlob], narrow: &TopicGlob| {
        list.iter().any(|wide| wide.matches(narrow.as_str()))
    };
    let mut common = Vec::from_iter(one.iter().filter(|glob| is_within(other, glob)).cloned());
    for glob in other {
        if is_within(one, glob) && !common.contains(glob) {
            common.push(glob.clone());
        }
    }
    common
}
