//! Needs as ACLs, and those as commands for Kafka's own tool.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::needs::Need;
use crate::config::TopicScope;

#[derive(Serialize)]
pub struct Acl {
    resource: &'static str,
    name: String,
    pattern: &'static str,
    operations: BTreeSet<&'static str>,
    why: String,
    /// Only for one that belongs on the cluster of an `output_kafka`.
    #[serde(skip_serializing_if = "Option::is_none")]
    brokers: Option<String>,
}

/// One for each resource. `brokers` are those of `[kafka]`.
pub fn merged(needs: &[Need<'_>], brokers: &str) -> Vec<Acl> {
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for need in needs {
        let elsewhere = Some(&need.client.kafka.brokers).filter(|own| *own != brokers);
        by_resource
            .entry((elsewhere, need.resource, &need.scope))
            .or_default()
            .push(need);
    }
    let merge = |((elsewhere, ..), needs): ((Option<&String>, _, _), Vec<&Need<'_>>)| {
        let reasons = BTreeSet::from_iter(needs.iter().map(|need| &*need.why));
        Acl {
            why: Vec::from_iter(reasons).join(", "),
            brokers: elsewhere.cloned(),
            ..Acl::new(needs[0], needs.iter().flat_map(|need| need.operations()))
        }
    };
    by_resource.into_iter().map(merge).collect()
}

impl Acl {
    pub fn new(need: &Need<'_>, operations: impl IntoIterator<Item = &'static str>) -> Self {
        let (name, pattern) = match need.scope.clone() {
            TopicScope::Prefix(prefix) if prefix.is_empty() => ("*".into(), "literal"),
            TopicScope::Prefix(prefix) => (prefix, "prefixed"),
            TopicScope::Name(name) => (name, "literal"),
        };
        Self {
            resource: need.resource.name(),
            name,
            pattern,
            operations: operations.into_iter().collect(),
            why: need.why.clone(),
            brokers: None,
        }
    }

    /// What follows the brokers and the principal on the command line of `kafka-acls.sh`.
    pub fn arguments(&self) -> String {
        let operations = self
            .operations
            .iter()
            .map(|operation| format!(" --operation {operation}"));
        format!(
            "--add --{} {} --resource-pattern-type {}{}",
            self.resource,
            quoted(&self.name),
            self.pattern,
            String::from_iter(operations)
        )
    }

    /// A line for `sh`, whose own arguments name the brokers and the principal. One for other brokers is only a comment.
    pub fn script_line(&self) -> String {
        let line = format!("kafka-acls.sh \"$@\" {}  # {}", self.arguments(), self.why);
        match &self.brokers {
            Some(brokers) => format!("# on {brokers}: {line}"),
            None => line,
        }
    }
}

/// As one word for `sh`.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
