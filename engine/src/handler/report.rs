//! What a node says about a handler. It is part of the node's report, so a new field needs a default.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_core::policy::canary::Comparison;

use super::now_millis;

const EVENTS: usize = 5;

/// Which version runs, and what became of the others.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Handler")]
pub struct Report {
    /// Of the code that runs. It is empty while none does.
    pub hash: String,
    /// The id and the label of the version that runs. In a canary, that is the old one.
    #[serde(default)]
    pub version: Option<String>,
    #[serde(default)]
    pub label: Option<String>,
    /// Seconds since the Unix epoch.
    pub since: u64,
    /// In a canary, that of the new version.
    pub probation_remaining: u32,
    /// The hash of what is configured and why it does not run, for as long as it does not.
    pub refusal: Option<(String, String)>,
    pub loads: u64,
    pub refusals: u64,
    pub rollbacks: u64,
    /// The last few changes, the oldest first.
    pub events: Vec<Event>,
    /// The value of `handler`.
    #[serde(default)]
    pub location: String,
    /// The id of the version that its own config makes.
    #[serde(default)]
    pub configured: Option<String>,
    /// The id of the last upload that it has acted on.
    #[serde(default)]
    pub upload: Option<String>,
    /// Why it has no version to run, and so takes no partitions.
    #[serde(default)]
    pub waiting: Option<String>,
    #[serde(default)]
    pub canary: Option<CanaryReport>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "HandlerCanary")]
pub struct CanaryReport {
    pub version: String,
    /// Whether this node runs it.
    pub is_running: bool,
    /// On this node.
    pub traffic: Comparison,
    /// Why it is not decided yet, by the traffic of all nodes.
    pub finding: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "HandlerEvent")]
pub struct Event {
    /// Seconds since the Unix epoch.
    pub at: u64,
    /// `loaded`, `refused`, `rolled_back` or `promoted`.
    pub kind: String,
    pub hash: String,
    #[serde(default)]
    pub version: Option<String>,
    pub reason: String,
}

impl Report {
    pub(super) fn note(&mut self, kind: &str, hash: &str, version: Option<&str>, reason: &str) {
        self.events.push(Event {
            at: now_millis() as u64 / 1000,
            kind: kind.into(),
            hash: hash.into(),
            version: version.map(Into::into),
            reason: format!("{reason:.500}"),
        });
        self.events
            .drain(..self.events.len().saturating_sub(EVENTS));
    }

    /// Whether it runs this version, on all of its partitions or as a canary.
    pub fn runs(&self, id: &str) -> bool {
        let canary = self.canary.as_ref().filter(|canary| canary.is_running);
        self.version.as_deref() == Some(id) || canary.is_some_and(|canary| canary.version == id)
    }
}
