//! The records of the state topic, but for those about dead letters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_core::cluster::versions::{Mark, MarkKind};

use super::reports::SubscriptionReport;
use crate::handler::Spec;

/// A pause or a resume. Of those that cover a partition, the last in the log holds.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pause {
    pub subscription: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// `None` is without end, and 0 is a resume.
    pub until: Option<i64>,
    /// The id of the command.
    pub command: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Constraint {
    /// `topic`, or `topic$subscription`.
    pub name: String,
    pub nodes: u32,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct Plan {
    /// The run that made it.
    pub leader: String,
    pub consumers_per_subscription: u32,
    pub max_subscriptions_per_consumer: u32,
    pub nodes: Vec<String>,
    /// Indexes into `nodes`.
    pub subscriptions: BTreeMap<String, Vec<usize>>,
}

impl Plan {
    pub fn nodes_of(&self, subscription: &str) -> Option<impl Iterator<Item = &str>> {
        Some(
            self.subscriptions
                .get(subscription)?
                .iter()
                .filter_map(|&index| self.nodes.get(index).map(String::as_str)),
        )
    }
}

/// A subscription that no living node has in its config.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct IdleSubscription {
    pub name: String,
    /// The nodes that last had it, and the time of their last report.
    pub nodes: Vec<String>,
    pub last_seen: i64,
    /// An operator has said that it is gone for good.
    pub forgotten: bool,
    pub report: SubscriptionReport,
}

/// One mark of one version. Each has a key of its own, so that no node's write undoes another's.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct VersionMark {
    /// For a step, `SUBSCRIPTION@STEP`.
    pub subscription: String,
    pub version: String,
    pub spec: Spec,
    pub kind: MarkKind,
    #[serde(flatten)]
    pub mark: Mark,
}

impl VersionMark {
    pub fn key(subscription: &str, version: &str, kind: MarkKind) -> String {
        let kind = serde_json::json!(kind);
        format!(
            "version/{subscription}/{version}/{}",
            kind.as_str().unwrap_or_default()
        )
    }

    pub fn parse_key(key: &str) -> Option<(&str, &str, MarkKind)> {
        let (subscription, rest) = key.strip_prefix("version/")?.split_once('/')?;
        let (version, kind) = rest.split_once('/')?;
        Some((
            subscription,
            version,
            serde_json::from_value(kind.into()).ok()?,
        ))
    }
}
