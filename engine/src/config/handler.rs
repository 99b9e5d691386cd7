//! The part of a subscription's config that can change while it runs.

use std::collections::BTreeSet;

use serde::Deserialize;
use wasmill_core::policy::canary::Rollout;

use super::{HttpOrigin, Limits, Location, Origin, Problem, Secrets, topics};

/// All that makes a version of a handler but for its code, and how a new version is tried.
#[derive(Clone, PartialEq)]
pub struct Handler {
    pub location: Location,
    pub origin: Origin,
    /// The `settings` table as a JSON object.
    pub settings: String,
    /// The JSON pointers of the settings that hold a `${...}`.
    pub(super) expanded: BTreeSet<String>,
    pub limits: Limits,
    pub allowed_topics: Vec<topics::TopicGlob>,
    /// Those of `allow.http`, and those with the one that `builtin:http-push` is granted.
    pub(super) listed_origins: Vec<HttpOrigin>,
    pub allowed_origins: Vec<HttpOrigin>,
    /// It is `builtin:http-push`, which may reach the origin of its `url` even if `allow.http` does not list it.
    pub(super) reaches_url: bool,
    pub probation: u32,
    pub rollout: Option<Rollout>,
    pub secrets: Secrets,
}

/// Why a handler's output has no topic that it may be written to.
#[derive(Debug, thiserror::Error)]
pub enum DestinationError {
    #[error("the handler returned an output with no topic, and the subscription has no `output`")]
    Missing,
    #[error("the handler wrote to {0:?}, which is neither `output` nor in `allow.topics`")]
    NotAllowed(String),
    #[error("the handler wrote to {0:?}, which is not a topic name")]
    InvalidName(String),
    #[error(
        "the handler wrote to {0:?}, which a pattern in `topics` matches, so the message would circle for ever"
    )]
    OwnInput(String),
}

impl Handler {
    /// A handler that is named on the command line, with the terms of `like` or else the defaults.
    pub fn alone(location: Location, like: Option<&Self>) -> Self {
        let origin = Origin::file(location.to_string().as_ref());
        let reaches_url = location.is_http_push();
        match like {
            Some(like) => Self {
                reaches_url,
                location,
                origin,
                ..like.clone()
            },
            None => Self {
                reaches_url,
                location,
                origin,
                settings: "{}".into(),
                expanded: BTreeSet::new(),
                limits: Limits::default(),
                allowed_topics: Vec::new(),
                listed_origins: Vec::new(),
                allowed_origins: Vec::new(),
                probation: 0,
                rollout: None,
                secrets: Secrets::default(),
            },
        }
    }

    pub fn with_settings(self, settings: String) -> Self {
        let listed = self.listed_origins.iter().cloned();
        Self {
            allowed_origins: listed.chain(self.url_origin(&settings)).collect(),
            settings,
            ..self
        }
    }

    pub(super) fn url_origin(&self, settings: &str) -> Option<HttpOrigin> {
        #[derive(Deserialize)]
        struct Push {
            url: String,
        }
        if !self.reaches_url {
            return None;
        }
        let Push { url } = serde_json::from_str(settings).ok()?;
        HttpOrigin::of(&url.parse().ok()?)
    }

    /// The topic for an output that names `chosen`, where the subscription's `output` is `usual`.
    pub fn destination<'a>(
        &self,
        chosen: Option<&'a str>,
        usual: Option<&'a str>,
    ) -> Result<&'a str, DestinationError> {
        let name = chosen.or(usual).ok_or(DestinationError::Missing)?;
        let allowed =
            Some(name) == usual || self.allowed_topics.iter().any(|glob| glob.matches(name));
        if allowed && topics::is_topic_name(name) {
            return Ok(name);
        }
        // The handler chose the name, so it can be of any length.
        let shortened = format!("{name:.250}");
        if allowed {
            Err(DestinationError::InvalidName(shortened))
        } else {
            Err(DestinationError::NotAllowed(shortened))
        }
    }

    /// Why the handler cannot be used, as a problem with the key that names it.
    pub fn refused(&self, reason: impl std::fmt::Display) -> Problem {
        self.origin.problem(format!(
            "the handler {} cannot be used: {reason}",
            self.location
        ))
    }
}
