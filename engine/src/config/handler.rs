//! The part of a subscription's config that can change while it runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use wasmill_core::policy::canary::Rollout;

use super::steps::usual_names;
use super::{
    AllowedOrigin, Credentials, HttpOrigin, Limits, Location, Network, Origin, Problem, Proxy,
    Push, Secrets, Step, topics,
};

/// All that makes a version of a handler but for its code, and how a new version is tried.
#[derive(Clone, PartialEq)]
pub struct Handler {
    /// What its versions go by: the subscription's name, or `SUBSCRIPTION@STEP`.
    pub name: Arc<str>,
    pub step: Option<Step>,
    pub location: Location,
    pub origin: Origin,
    /// The `settings` table as a JSON object.
    pub settings: String,
    /// The JSON pointers of the settings that hold a `${...}`.
    pub(super) expanded: BTreeSet<String>,
    pub limits: Limits,
    pub allowed_topics: Vec<topics::TopicGlob>,
    /// Those of `allow.http`, and those with the one that `builtin:http-push` is granted.
    pub(super) listed_origins: Vec<AllowedOrigin>,
    pub allowed_origins: Vec<AllowedOrigin>,
    pub allowed_networks: Vec<Network>,
    /// It is `builtin:http-push`, which may reach the origin of its `url` even if `allow.http` does not list it.
    pub(super) reaches_url: bool,
    /// What then follows from its settings.
    pub push: Option<Push>,
    /// It is called with batches. They are of one message if the subscription no longer has `[batch]`.
    pub is_batched: bool,
    pub credentials: Credentials,
    pub proxy: Option<Proxy>,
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
    #[error("the handler wrote to {0:?}, which is the changelog of its own state")]
    Changelog(String),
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
                name: "test".into(),
                step: None,
                reaches_url,
                location,
                origin,
                settings: "{}".into(),
                expanded: BTreeSet::new(),
                limits: Limits::default(),
                allowed_topics: Vec::new(),
                listed_origins: Vec::new(),
                allowed_origins: Vec::new(),
                allowed_networks: Vec::new(),
                push: None,
                is_batched: false,
                credentials: Credentials::default(),
                proxy: None,
                probation: 0,
                rollout: None,
                secrets: Secrets::default(),
            },
        }
    }

    pub fn step_name(&self) -> Option<&str> {
        self.step.as_ref().map(|step| &*step.name)
    }

    /// The most JSON that a key or a value may be decoded into.
    pub fn max_decoded_bytes(&self) -> usize {
        self.limits.memory.0 / 4
    }

    pub fn may_send_requests(&self) -> bool {
        !self.allowed_origins.is_empty()
    }

    pub fn with_settings(self, settings: String) -> Self {
        let listed = self.listed_origins.iter().cloned();
        let push = self.push_for(&settings);
        let granted = push
            .as_ref()
            .and_then(Push::fixed_origin)
            .map(AllowedOrigin::Exact);
        Self {
            allowed_origins: listed.chain(granted).collect(),
            push,
            settings,
            ..self
        }
    }

    fn push_for(&self, settings: &str) -> Option<Push> {
        self.reaches_url.then(|| Push::of(settings)).flatten()
    }

    pub(super) fn url_origin(&self, settings: &str) -> Option<HttpOrigin> {
        self.push_for(settings)?.fixed_origin()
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
        if allowed && super::is_topic_name(name) {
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

impl Handler {
    /// Its name as a step, which for a handler alone is the one that it would get.
    pub fn name_as_step(&self) -> Arc<str> {
        let usual = || {
            usual_names(&self.location)
                .next()
                .unwrap_or_default()
                .into()
        };
        self.step
            .as_ref()
            .map_or_else(usual, |step| step.name.clone())
    }
}
