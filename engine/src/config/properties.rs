//! The user's librdkafka properties, less those that would break a promise.

use std::collections::BTreeMap;

use super::document::{Node, Value};
use super::problem::{Origin, Problem};
use super::secrets::Secrets;
use super::values::Brokers;

/// Names with their aliases, the values that agree with the engine's own, and the reason.
const RESERVED: &[(&[&str], &[&str], &str)] = &[
    (
        &["bootstrap.servers", "metadata.broker.list"],
        &[],
        "set `brokers` under [kafka] instead",
    ),
    (&["group.id"], &[], "set the subscription's `group` instead"),
    (
        &["max.poll.interval.ms"],
        &[],
        "set the subscription's `max_poll_interval` instead, which the adaptive iterator reads too",
    ),
    (
        &["auto.commit.interval.ms"],
        &[],
        "set the subscription's `commit_interval` instead",
    ),
    (
        &[
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
        ],
        &["false"],
        "it would commit messages that are not handled yet; set `commit_interval` instead",
    ),
    (
        &["auto.offset.reset"],
        &["earliest", "smallest", "beginning"],
        "it would skip messages after a gap or in a new partition; set `start_from` instead",
    ),
    (
        &["acks", "request.required.acks"],
        &["all", "-1"],
        "outputs could be lost when a broker fails",
    ),
    (
        &["enable.idempotence"],
        &["true"],
        "retried outputs could repeat or change order",
    ),
    (
        &[
            "message.timeout.ms",
            "delivery.timeout.ms",
            "retries",
            "message.send.max.retries",
        ],
        &[],
        "the producer must not give up on an output, or later ones would overtake it",
    ),
    (
        &["queuing.strategy"],
        &["fifo"],
        "outputs would change order",
    ),
    (
        &["transactional.id"],
        &[],
        "each node needs its own; set the subscription's `delivery` to \"exactly-once\" instead",
    ),
    (
        &["delivery.report.only.error", "enable.gapless.guarantee"],
        &["false"],
        "commits wait for a report on each output",
    ),
    (
        &["enable.partition.eof"],
        &["true"],
        "commits could not pass the markers at the end of a transaction",
    ),
    (
        &["offset.store.method"],
        &["broker"],
        "offsets must be kept in Kafka",
    ),
];

#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Default))]
pub struct Properties {
    pub brokers: String,
    values: BTreeMap<String, (String, Origin)>,
    pub secrets: Secrets,
}

impl Properties {
    /// Later tables override earlier ones.
    pub(super) fn gather<'a>(
        brokers: &Brokers,
        tables: impl Iterator<Item = &'a Node>,
    ) -> Result<Self, Problem> {
        let mut values = BTreeMap::new();
        let mut secrets = Vec::new();
        for table in tables {
            flatten("", table, &mut values)?;
            secrets.extend(table.secret_values());
        }
        Ok(Self {
            brokers: brokers.0.clone(),
            values,
            secrets: secrets.into_iter().collect(),
        })
    }

    /// The embedded broker is slow to form a group under the classic protocol, and has no security.
    pub(super) fn for_embedded(broker: &str, origin: Origin) -> Self {
        let values = [("group.protocol".into(), ("consumer".into(), origin))].into();
        Self {
            brokers: broker.into(),
            values,
            secrets: Secrets::default(),
        }
    }

    /// What it takes to reach the brokers, without the tuning and group settings that are meant for data.
    pub(super) fn for_control(mut self) -> Self {
        const KEPT: [&str; 13] = [
            "security.",
            "ssl.",
            "sasl.",
            "https.",
            "enable.ssl.",
            "enable.sasl.",
            "socket.",
            "broker.",
            "client.",
            "api.",
            "connections.",
            "debug",
            "log",
        ];
        self.values
            .retain(|name, _| KEPT.iter().any(|prefix| name.starts_with(prefix)));
        self
    }

    /// The value, under whichever of its names it was set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.canonical()
            .filter(|(own, _)| *own == name)
            .map(|(_, value)| value)
            .last()
    }

    /// Names and values, with one name for a property that librdkafka knows by several.
    pub fn canonical(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().map(|(name, value, _)| match name {
            "queue.buffering.max.ms" => ("linger.ms", value),
            "fetch.message.max.bytes" => ("max.partition.fetch.bytes", value),
            "max.in.flight" => ("max.in.flight.requests.per.connection", value),
            "topic.partitioner" => ("partitioner", value),
            "compression.codec" => ("compression.type", value),
            "topic.compression.codec" => ("topic.compression.type", value),
            _ => (name, value),
        })
    }

    pub fn compresses(&self) -> bool {
        let own = self
            .get("topic.compression.type")
            .filter(|codec| *codec != "inherit");
        own.or(self.get("compression.type"))
            .is_some_and(|codec| codec != "none")
    }

    /// As they were written.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &Origin)> {
        self.values
            .iter()
            .map(|(name, (value, origin))| (name.as_str(), value.as_str(), origin))
    }
}

/// Without quotes, TOML reads `sasl.username` as a table in a table. Both spellings work.
fn flatten(
    prefix: &str,
    table: &Node,
    values: &mut BTreeMap<String, (String, Origin)>,
) -> Result<(), Problem> {
    for (key, node) in table.entries() {
        let name = format!("{prefix}{key}");
        if let Value::Table(_) = node.value {
            flatten(&format!("{name}."), node, values)?;
            continue;
        }
        let mut value = node.scalar().ok_or_else(|| {
            node.origin
                .problem("a Kafka property takes one value")
                .help("join the items with commas, in one string")
        })?;
        // librdkafka accepts its topic properties with this prefix too.
        let bare = name.strip_prefix("topic.").unwrap_or(&name);
        if let Some((_, agreeing, reason)) =
            RESERVED.iter().find(|(names, ..)| names.contains(&bare))
        {
            if agreeing.contains(&value.to_lowercase().as_str()) {
                continue;
            }
            return Err(node
                .origin
                .problem(format!("the Kafka property `{name}` cannot be set"))
                .help(*reason));
        }
        if (name.ends_with(".location") || name.ends_with(".file")) && value != "probe" {
            value = node.origin.resolve(&value).to_string_lossy().into_owned();
        }
        values.insert(name, (value, node.origin.clone()));
    }
    Ok(())
}
