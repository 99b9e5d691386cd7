//! What the topics behind stores and tables must be like, and whether a copy of one is still good.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use wasmill_core::TopicId;

use super::Error;
use super::label::Label;
use crate::config::Changelog;
use crate::kafka::{
    self, ErrorKind, NewTopic, Offset, PartitionId, Queries, TopicPartition, TopicSettings,
};

const DAY: Duration = Duration::from_secs(86_400);
/// Room for a record's key and framing, beside its value.
const RECORD_OVERHEAD: usize = 64 << 10;
/// What a broker takes by default.
const USUAL_MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A topic as the brokers have it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Description {
    pub id: Option<TopicId>,
    pub partitions: Vec<TopicPartition>,
    /// Empty if this client may not know.
    settings: BTreeMap<String, String>,
}

impl Description {
    /// It blocks.
    pub fn of(topic: &str, queries: &Queries) -> Result<Self, kafka::Error> {
        let mut partitions = queries.partitions(topic)?;
        partitions.sort();
        let settings = match queries.topic_settings(topic, None) {
            Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Disallowed) => {
                BTreeMap::new()
            }
            settings => settings?,
        };
        Ok(Self {
            id: queries.topic_ids(&[topic.into()])?.into_values().next(),
            partitions,
            settings,
        })
    }

    /// `None` if that is not known.
    pub fn has_policy(&self, policy: &str) -> Option<bool> {
        Some(self.settings.get("cleanup.policy")?.contains(policy))
    }

    fn millis(&self, name: &str) -> Option<i64> {
        self.settings.get(name)?.parse().ok()
    }

    /// Whether reading on from this copy gives what reading all of the topic would.
    pub fn suits(
        &self,
        copy: &Label,
        logs: &BTreeMap<PartitionId, Range<Offset>>,
        now: i64,
    ) -> bool {
        let tombstones_last = self.millis("delete.retention.ms");
        let is_old = now.saturating_sub(copy.progress.level_at)
            > tombstones_last.unwrap_or(DAY.as_millis() as i64);
        let continues = |(partition, &position): (&PartitionId, &Offset)| {
            logs.get(partition)
                .is_some_and(|log| position == log.end || (log.contains(&position) && !is_old))
        };
        copy.topic_id == self.id && copy.progress.positions.iter().all(continues)
    }

    fn objection(&self, changelog: &Changelog, input: &str, partitions: usize) -> Option<String> {
        let topic = &changelog.topic;
        let retention = self.millis("retention.ms");
        let retention =
            retention.filter(|&millis| millis >= 0 && self.has_policy("delete") == Some(true));
        let is_short = |millis: i64| {
            changelog
                .ttl
                .is_none_or(|ttl| ttl.as_millis() > millis as u128)
        };
        if self.partitions.len() != partitions {
            Some(format!(
                "the changelog {topic} has {} partitions and {input} has {partitions}, so keys have moved away from their state; start over with a new `group`, or give both as many, and lose the state of those keys",
                self.partitions.len()
            ))
        } else if self.has_policy("compact") == Some(false) || retention.is_some_and(is_short) {
            let wanted = settings(changelog)
                .into_iter()
                .map(|(name, value)| format!("{name}={value}"));
            Some(format!(
                "Kafka would delete live values from the changelog {topic}; set {} on it",
                Vec::from_iter(wanted).join(" and ")
            ))
        } else {
            None
        }
    }
}

fn settings(changelog: &Changelog) -> Vec<(&'static str, String)> {
    let mut settings = match changelog.ttl {
        // The day is for clocks that differ, and for a `ttl` that is raised a little.
        Some(ttl) => vec![
            ("cleanup.policy", "compact,delete".into()),
            ("retention.ms", (ttl + DAY).as_millis().to_string()),
        ],
        None => vec![("cleanup.policy", "compact".into())],
    };
    let record_bytes = changelog.max_value.0 + RECORD_OVERHEAD;
    if record_bytes > USUAL_MAX_MESSAGE_BYTES {
        settings.push(("max.message.bytes", record_bytes.to_string()));
    }
    settings
}

pub fn new_changelog(changelog: &Changelog, partitions: usize) -> NewTopic {
    NewTopic {
        name: changelog.topic.to_string(),
        partitions,
        replicas: None,
        required: TopicSettings(settings(changelog)),
        optional: TopicSettings::default(),
    }
}

/// Describes the changelogs, creates those that are missing, and refuses those that would lose state. It blocks.
pub(super) fn ensure_changelogs(
    changelogs: &[Changelog],
    input: &str,
    queries: &Queries,
) -> Result<Vec<Description>, Error> {
    let partitions = queries.partitions(input)?.len();
    let ensure = |changelog: &Changelog| {
        let topic = &*changelog.topic;
        let named = |what: &str, error| {
            kafka::Error::other(format!("cannot {what} the changelog {topic}: {error}"))
        };
        let found = match Description::of(topic, queries) {
            Err(error) if error.kind == ErrorKind::UnknownTopic => {
                let made = queries.create_topic(&new_changelog(changelog, partitions));
                made.map_err(|error| named("create", error))?;
                Description::of(topic, queries)
            }
            found => found,
        };
        let found = found.map_err(|error| named("look up", error))?;
        match found.objection(changelog, input, partitions) {
            Some(objection) => Err(Error::Refused(objection)),
            None => Ok(found),
        }
    };
    // All are made at the first try, though a new one may take a moment to be found.
    Vec::from_iter(changelogs.iter().map(ensure))
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::label::Progress;
    use super::*;
    use crate::config::Size;

    fn topic(settings: &[(&str, &str)]) -> Description {
        Description {
            id: Some(TopicId::new("c", 1)),
            partitions: vec![TopicPartition::new("t", 0)],
            settings: settings
                .iter()
                .map(|&(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }

    #[test]
    fn a_copy_is_rebuilt_unless_the_log_goes_on_from_it_with_all_its_tombstones() {
        let found = topic(&[("delete.retention.ms", "1000")]);
        let logs = BTreeMap::from([(PartitionId(0), Offset(10)..Offset(20))]);
        let suits = |topic, position, age| {
            let copy = Label {
                id: 1,
                topic_id: Some(TopicId::new("c", topic)),
                progress: Progress {
                    positions: [(PartitionId(0), Offset(position))].into(),
                    level_at: 0,
                },
                ahead: None,
                ttl_ms: None,
            };
            found.suits(&copy, &logs, age)
        };
        assert!(suits(1, 10, 1000) && suits(1, 20, 9000));
        assert!(!suits(2, 15, 0) && !suits(1, 9, 0) && !suits(1, 21, 0) && !suits(1, 15, 1001));
    }

    #[test]
    fn a_changelog_is_refused_if_kafka_would_delete_live_values() {
        let is_refused = |policy, retention, ttl_seconds: Option<u64>| {
            let changelog = Changelog {
                store: None,
                topic: "t".into(),
                ttl: ttl_seconds.map(Duration::from_secs),
                max_value: Size(1),
            };
            let found = topic(&[("cleanup.policy", policy), ("retention.ms", retention)]);
            found.objection(&changelog, "in", 1).is_some()
        };
        assert!(!is_refused("compact", "1", None) && !is_refused("compact,delete", "-1", None));
        assert!(!is_refused("compact,delete", "5000", Some(5)));
        assert!(
            is_refused("compact,delete", "5000", Some(6))
                && is_refused("compact,delete", "5000", None)
        );
        assert!(is_refused("delete", "-1", None));
    }
}
