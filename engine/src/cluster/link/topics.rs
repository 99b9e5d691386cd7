//! The control topics' names and settings.

use crate::cluster::view::REMEMBER_MS;
use crate::cluster::wire::Topic;
use crate::config::Config;
use crate::kafka::{NewTopic, TopicSettings};

const MAX_RECORD_BYTES: usize = 8 << 20;
const TEN_MINUTES_MS: u32 = 600_000;
const DAY_MS: u32 = 86_400_000;

pub(super) fn name(config: &Config, topic: Topic) -> String {
    let kind = format!("{topic:?}").to_lowercase();
    format!("{}.{kind}", config.node.cluster.0)
}

/// They are read in this order: a report before the result that follows it, and a resume before its record.
pub(super) fn read_by_link(commands: bool) -> impl Iterator<Item = Topic> {
    let all = [Topic::Reports, Topic::Commands, Topic::State].into_iter();
    all.filter(move |&topic| commands || topic != Topic::Commands)
}

/// Only compaction is required. `docs/reference/control-topics.md` says what the lack of each other setting costs.
pub(super) fn new_topic(config: &Config, topic: Topic) -> NewTopic {
    let mut required = Vec::new();
    let mut optional = vec![("message.timestamp.type", "LogAppendTime".into())];
    if topic != Topic::Code {
        optional.push(("max.message.bytes", MAX_RECORD_BYTES.to_string()));
    }
    // Kafka neither deletes nor compacts the segment that it is writing.
    let segment = if topic == Topic::Commands {
        DAY_MS
    } else {
        TEN_MINUTES_MS
    };
    optional.push(("segment.ms", segment.to_string()));
    let retention = match topic {
        Topic::Commands => Some(config.commanding.retention.0.as_millis()),
        Topic::Reports => Some(REMEMBER_MS as u128),
        Topic::State | Topic::Code => None,
    };
    match retention {
        Some(millis) => optional.extend([
            ("cleanup.policy", "delete".into()),
            ("retention.ms", millis.to_string()),
        ]),
        None => required.push(("cleanup.policy", "compact".into())),
    }
    if topic == Topic::Code {
        // Tombstones are tiny beside the chunks that they remove, and must start a cleaning all the same.
        optional.push(("min.cleanable.dirty.ratio", "0".into()));
    }
    NewTopic {
        name: name(config, topic),
        partitions: 1,
        replicas: config.commanding.replication_factor,
        required: TopicSettings(required),
        optional: TopicSettings(optional),
    }
}

/// Those that a node creates.
pub fn control_topics(config: &Config) -> impl Iterator<Item = NewTopic> {
    read_by_link(config.commanding.active).map(|topic| new_topic(config, topic))
}
