//! The ACLs that a config's nodes and operators need.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::cluster::control_topics;
use crate::config::{Config, Location, TopicScope, redrive_group};

#[derive(Serialize)]
pub struct Acl {
    resource: &'static str,
    name: String,
    pattern: &'static str,
    operations: BTreeSet<&'static str>,
    why: String,
}

/// Read and Write imply Describe.
pub fn needed(config: &Config) -> Vec<Acl> {
    let mut grants: BTreeMap<_, (BTreeSet<_>, BTreeSet<_>)> = BTreeMap::new();
    let mut grant = |resource, reach, operations: &[&'static str], why: &str| {
        let (granted, reasons) = grants.entry((resource, reach)).or_default();
        granted.extend(operations);
        reasons.insert(why.to_owned());
    };
    for (name, subscription) in &config.subscriptions {
        grant(
            "group",
            TopicScope::Name(subscription.group.clone()),
            &["Read"],
            &format!("the group of {name}"),
        );
        if subscription.is_exactly_once {
            grant(
                "transactional-id",
                TopicScope::Prefix(subscription.transactional_id_prefix()),
                &["Write"],
                &format!("transactions of {name}"),
            );
        }
        for changelog in subscription.state.changelogs.iter() {
            grant(
                "topic",
                TopicScope::Name(changelog.topic.to_string()),
                &["Read", "Write", "Create", "DescribeConfigs"],
                &format!("a changelog of {name}"),
            );
        }
        for table in &subscription.state.tables {
            grant(
                "topic",
                TopicScope::Name(table.topic.clone()),
                &["Read", "DescribeConfigs"],
                &format!("a table of {name}"),
            );
        }
        let mut locations = subscription.handlers.iter().map(|each| &each.location);
        if locations.any(|location| matches!(location, Location::Cluster(_))) {
            let topic = TopicScope::Name(config.code_topic());
            grant(
                "topic",
                topic,
                &["Read", "Write", "Create"],
                "deployed code, which nodes only read",
            );
        }
        subscription
            .reads()
            .for_each(|topic| grant("topic", topic, &["Read"], &format!("input of {name}")));
        let outputs = subscription
            .output
            .iter()
            .flat_map(|output| subscription.writes(output));
        for topic in outputs.chain(subscription.may_write()) {
            grant(
                "topic",
                topic,
                &["Write", "DescribeConfigs"],
                &format!("output of {name}"),
            );
        }
        for topic in subscription
            .dead_letter
            .iter()
            .flat_map(|dead| subscription.writes(dead))
        {
            grant(
                "topic",
                topic,
                &["Write", "DescribeConfigs", "Read"],
                &format!("dead letters of {name}"),
            );
            grant(
                "group",
                TopicScope::Name(redrive_group(&subscription.group)),
                &["Read"],
                &format!("redrives of {name}"),
            );
        }
    }
    if config.has_control() {
        grant(
            "group",
            TopicScope::Name(config.control_client().group.into()),
            &["Read"],
            "electing the leader",
        );
        for topic in control_topics(config) {
            grant(
                "topic",
                TopicScope::Name(topic),
                &["Read", "Write", "Create"],
                "a control topic",
            );
        }
    }
    let acl = |((resource, reach), (operations, reasons)): (_, (_, BTreeSet<String>))| {
        let (name, pattern) = match reach {
            TopicScope::Prefix(prefix) if prefix.is_empty() => ("*".into(), "literal"),
            TopicScope::Prefix(prefix) => (prefix, "prefixed"),
            TopicScope::Name(name) => (name, "literal"),
        };
        Acl {
            resource,
            name,
            pattern,
            operations,
            why: Vec::from_iter(reasons).join(", "),
        }
    };
    grants.into_iter().map(acl).collect()
}

impl Acl {
    /// A line for `sh`, whose own arguments name the brokers and the principal.
    pub fn command(&self) -> String {
        let Self {
            resource,
            name,
            pattern,
            operations,
            why,
        } = self;
        let operations = String::from_iter(
            operations
                .iter()
                .map(|operation| format!(" --operation {operation}")),
        );
        let name = name.replace('\'', r"'\''");
        format!(
            "kafka-acls.sh \"$@\" --add --{resource} '{name}' --resource-pattern-type {pattern}{operations}  # {why}"
        )
    }
}
