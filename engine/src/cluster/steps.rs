//! A subscription's steps in a node's report.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wire::{HandlerReport, SubscriptionReport};
use crate::config::handler_name;
use crate::node::{Usage, Wanted};

/// One stage that messages pass: `decode`, one of the `steps` or the lone `handler`, or `encode`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "Step")]
pub struct StepReport {
    pub name: String,
    /// Only for one of the `steps`, whose versions go by `SUBSCRIPTION@NAME`.
    #[serde(default)]
    pub handler: Option<HandlerReport>,
    /// Only for `decode` and `encode`: where the schemas are from.
    #[serde(default)]
    pub schemas: Option<String>,
    /// Since the subscription last started on this node.
    #[serde(default)]
    pub usage: Usage,
}

impl StepReport {
    /// None for a handler alone.
    pub(super) fn all(wanted: &Wanted, usage: &[(String, Usage)]) -> Vec<Self> {
        let formats = &wanted.config.formats;
        let handlers = wanted
            .steps()
            .map(|(config, handler)| (config.step.as_ref().map(|_| handler.report()), None));
        let details = [(None, Some(formats.describe()))]
            .into_iter()
            .chain(handlers);
        let details = details.chain([(None, Some(formats.of_outputs().describe()))]);
        let describe = |(name, (handler, schemas)): (Option<&str>, _)| {
            let own = usage.iter().find(|(each, _)| Some(&**each) == name);
            Some(Self {
                name: name?.into(),
                handler,
                schemas,
                usage: own.map(|&(_, usage)| usage).unwrap_or_default(),
            })
        };
        wanted
            .config
            .stage_names()
            .into_iter()
            .zip(details)
            .filter_map(describe)
            .collect()
    }
}

impl SubscriptionReport {
    /// Each with the name that its versions go by.
    pub fn handlers(&self, subscription: &str) -> Vec<(Arc<str>, &HandlerReport)> {
        let named = |step: &StepReport| handler_name(subscription, Some(&step.name));
        let steps = self
            .steps
            .iter()
            .filter_map(|step| Some((named(step), step.handler.as_ref()?)));
        let mut all = Vec::from_iter(steps);
        if all.is_empty() {
            all.push((subscription.into(), &self.handler));
        }
        all
    }
}
