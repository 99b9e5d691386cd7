//! Reads the messages of a subscription's topics, without joining its group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub use super::payload::Bytes;

use super::payload::Payload;
use super::{Operator, SubscriptionInfo};
use crate::cluster::refusal::Refusal;
use crate::config::{Part, TopicGlob};
use crate::format::{View, Viewer};
use crate::kafka::{self, Edge, Offset, PartitionId, Reader, Record, TopicPartition};
use crate::sample::bytes::Bytes as SampleBytes;
use crate::sample::object::Object;

/// A page ends early once its messages, uncut, are this large.
const MAX_PAGE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TopicRole {
    Input,
    Output,
}

#[derive(JsonSchema, Serialize)]
pub struct ReadableTopic {
    pub name: String,
    pub role: TopicRole,
    pub partitions: usize,
}

/// Some records of one partition.
pub struct Page {
    partition: TopicPartition,
    earliest: Offset,
    end: Offset,
    from: Offset,
    records: Vec<(Record, [View; 2])>,
}

#[derive(JsonSchema, Serialize)]
pub struct Messages {
    pub topic: String,
    pub partition: PartitionId,
    /// The partition's first offset, and one past its last.
    pub earliest: Offset,
    pub end: Offset,
    /// The offset at which this page starts, and that of the next unless this is the last.
    pub from: Offset,
    pub next: Option<Offset>,
    /// The oldest first.
    pub messages: Vec<Message>,
}

#[derive(JsonSchema, Serialize)]
pub struct Message {
    pub offset: Offset,
    pub at: Option<i64>,
    #[serde(flatten)]
    pub payload: Payload,
}

impl Page {
    pub fn shown(&self) -> Messages {
        let message = |(record, views): &(Record, _)| Message {
            offset: record.offset,
            at: record.timestamp,
            payload: Payload::of(record, views),
        };
        let next = self.records.last().map(|(last, _)| last.offset.next());
        Messages {
            topic: self.partition.topic.to_string(),
            partition: self.partition.partition,
            earliest: self.earliest,
            end: self.end,
            from: self.from,
            next: next.filter(|&next| next < self.end),
            messages: self.records.iter().map(message).collect(),
        }
    }

    pub fn as_test_input(&self) -> String {
        let line = |(record, views): &(Record, _)| {
            format!("{}\n", test_input(&self.partition, record, views))
        };
        self.records.iter().map(line).collect()
    }
}

/// A line that gives `wasmill test` this very message. What is decoded needs no registry there.
pub fn test_input(partition: &TopicPartition, record: &Record, views: &[View; 2]) -> Object {
    let with = |object: Object, name, bytes: Option<&[u8]>| {
        object.with_bytes(
            name,
            bytes.map(|bytes| SampleBytes::Exact(bytes.into())).as_ref(),
        )
    };
    let header = |(key, value)| {
        with(
            Object::default().with("key", String::from_utf8_lossy(key)),
            "value",
            value,
        )
    };
    let line = Object::default()
        .with("topic", &*partition.topic)
        .with("partition", partition.partition)
        .with("offset", record.offset)
        .with_some("timestamp", record.timestamp)
        .with("headers", Vec::from_iter(record.headers().map(header)));
    let field =
        |line, part: Part, bytes| with(line, part.name(), views[part as usize].json().or(bytes));
    field(
        field(line, Part::Key, record.key()),
        Part::Value,
        record.value(),
    )
}

fn partition_counts(reader: &Reader) -> Result<BTreeMap<Arc<str>, usize>, kafka::Error> {
    let mut counts = BTreeMap::new();
    for id in reader.queries().all_partitions()? {
        *counts.entry(id.topic).or_default() += 1;
    }
    Ok(counts)
}

impl SubscriptionInfo {
    /// Its input and output topics that exist. An input hides an output of the same name on other brokers.
    fn readable_topics(
        &self,
        own: &Reader,
        other: Option<&Reader>,
    ) -> Result<Vec<ReadableTopic>, kafka::Error> {
        let mut counts = partition_counts(own)?;
        let inputs = BTreeSet::from_iter(
            counts
                .keys()
                .filter(|topic| self.topics.matches(topic))
                .cloned(),
        );
        if let Some(other) = other {
            let mut elsewhere = partition_counts(other)?;
            elsewhere.extend(
                counts
                    .into_iter()
                    .filter(|(topic, _)| inputs.contains(topic)),
            );
            counts = elsewhere;
        }
        let filled = |output: &String| {
            Vec::from_iter(inputs.iter().map(|input| output.replace("{topic}", input)))
        };
        let patterns = BTreeSet::from_iter(
            self.outputs
                .iter()
                .flat_map(filled)
                .chain(self.outputs.iter().cloned()),
        );
        let outputs: Vec<TopicGlob> = patterns
            .iter()
            .flat_map(|pattern| pattern.parse())
            .collect();
        let describe = |(name, &partitions): (&Arc<str>, &usize)| {
            let role = if inputs.contains(name) {
                TopicRole::Input
            } else {
                outputs
                    .iter()
                    .any(|output| output.matches(name))
                    .then_some(TopicRole::Output)?
            };
            Some(ReadableTopic {
                name: name.to_string(),
                role,
                partitions,
            })
        };
        Ok(counts.iter().filter_map(describe).collect())
    }
}

impl Operator {
    pub async fn readable_topics(&self, subscription: &str) -> Result<Vec<ReadableTopic>, Refusal> {
        self.ask(subscription, |known| {
            let (own, other) = (known.reader(&known.group)?, known.output_reader()?);
            Ok(known.readable_topics(&own, other.as_ref())?)
        })
        .await
    }

    /// Without `from`, the last `limit` offsets. An offset outside the log stands for its nearer end.
    pub async fn messages(
        &self,
        subscription: &str,
        partition: TopicPartition,
        from: Option<Edge>,
        limit: usize,
    ) -> Result<Page, Refusal> {
        self.ask(subscription, move |known| {
            let (own, other) = (known.reader(&known.group)?, known.output_reader()?);
            let has_it = |topic: &ReadableTopic| {
                *topic.name == *partition.topic
                    && usize::try_from(partition.partition.0)
                        .is_ok_and(|index| index < topic.partitions)
            };
            let topics = known.readable_topics(&own, other.as_ref())?;
            let Some(topic) = topics.into_iter().find(has_it) else {
                return Err(Refusal::Unknown(format!(
                    "`{}` neither reads nor writes such a topic and partition",
                    known.name
                )));
            };
            let is_input = matches!(topic.role, TopicRole::Input);
            let mut reader = other.filter(|_| !is_input).unwrap_or(own);
            let queries = reader.queries();
            let find = |edge| {
                let found = queries.locate(std::slice::from_ref(&partition), edge);
                found.map(|offsets| offsets.get(&partition).copied())
            };
            let earliest = find(Edge::Earliest)?.unwrap_or_default();
            let end = find(Edge::Latest)?.unwrap_or_default().max(earliest);
            let from = match from {
                Some(edge) => find(edge)?.unwrap_or(end),
                None => reader.start_of_last(&partition, earliest..end, limit)?,
            };
            let from = from.clamp(earliest, end);
            reader.open(&partition, from..end)?;
            let viewer = match is_input {
                true => Viewer::new(&known.formats),
                false => Viewer::new(&known.formats.of_outputs()),
            };
            let mut records = Vec::new();
            let mut bytes = 0;
            while records.len() < limit
                && bytes < MAX_PAGE_BYTES
                && let Some(record) = reader.next()?
            {
                let views = viewer.view(&record);
                let decoded = views.iter().filter_map(View::json);
                bytes += record.size() + decoded.map(<[u8]>::len).sum::<usize>();
                records.push((record, views));
            }
            Ok(Page {
                partition,
                earliest,
                end,
                from,
                records,
            })
        })
        .await
    }
}
