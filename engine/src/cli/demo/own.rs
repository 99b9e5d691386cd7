//! The demo of an author's own project: their messages go in, and what comes out is shown.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::Scenario;
use crate::cli::trial::input::{self, Format, Sample};
use crate::cli::{Error, say};
use crate::config::{Config, Subscription};
use crate::kafka::{self, Edge, EmbeddedBroker, Offsets, Outgoing, Reader};
use crate::node::Snapshot;
use crate::sample::bytes::Bytes;
use crate::sample::object::Object;

/// The embedded broker silently drops all but the last 5 MiB of a partition.
const MAX_INPUT_BYTES: usize = 2 << 20;

pub struct OwnProject {
    /// Each message, with the topics that it goes to.
    messages: Vec<(BTreeSet<String>, Sample)>,
    subscriptions: Vec<Arc<Subscription>>,
    control_topics: BTreeSet<String>,
    reader: Reader,
    shown: Offsets,
    /// The count of reloads when the messages were last sent.
    sent_at: Option<u64>,
}

impl OwnProject {
    pub fn new(config: &Config, input: &Path, broker: &EmbeddedBroker) -> Result<Self, Error> {
        let subscriptions: Vec<_> = config.subscriptions.values().cloned().collect();
        let usual: BTreeSet<String> = subscriptions
            .iter()
            .filter_map(|each| each.topics.names().next().map(Into::into))
            .collect();
        let mut messages = Vec::new();
        let mut bytes = 0;
        for (line, sample) in input::samples(input, Format::Auto, false)? {
            let own = sample
                .topic
                .clone()
                .filter(|topic| subscriptions.iter().any(|each| each.topics.matches(topic)));
            let topics = own.map_or_else(|| usual.clone(), |topic| [topic].into());
            let parts = [&sample.key, &sample.value]
                .into_iter()
                .chain(sample.headers.iter().map(|(_, value)| value));
            bytes += 50
                + parts
                    .flatten()
                    .map(|part| part.as_slice().len())
                    .sum::<usize>();
            if topics.is_empty() || bytes > MAX_INPUT_BYTES {
                let why = if topics.is_empty() {
                    "give a `topic` that a subscription's pattern matches"
                } else {
                    "the demo takes at most 2 MiB of messages"
                };
                return Err(Error::Usage(format!("{}:{line}: {why}", input.display())));
            }
            messages.push((topics, sample));
        }
        let named = subscriptions.iter().flat_map(|each| each.topics.names());
        for topic in named
            .chain(
                messages
                    .iter()
                    .flat_map(|(topics, _)| topics)
                    .map(String::as_str),
            )
            .collect::<BTreeSet<_>>()
        {
            broker.create_topic(topic, 1)?;
        }
        let first = subscriptions
            .first()
            .ok_or_else(|| Error::Usage("there are no subscriptions".into()))?;
        let reader = Reader::new(first.client())?;
        let control_topics = crate::cluster::control_topics(config).collect();
        Ok(Self {
            reader,
            messages,
            subscriptions,
            control_topics,
            shown: Offsets::new(),
            sent_at: None,
        })
    }

    fn send(&self, broker: &EmbeddedBroker) -> Result<(), kafka::Error> {
        say(format!("sending {} messages", self.messages.len()));
        for (topics, sample) in &self.messages {
            for topic in topics {
                let key = sample.key.as_ref().map(Bytes::as_slice);
                let value = sample.value.as_ref().map(Bytes::as_slice);
                broker.produce(
                    topic,
                    Outgoing {
                        partition: None,
                        timestamp: sample.timestamp,
                        key,
                        value,
                        headers: sample.headers(),
                    },
                )?;
            }
        }
        Ok(())
    }

    fn show_outputs(&mut self) -> Result<(), kafka::Error> {
        let queries = self.reader.queries();
        let mut partitions = queries.all_partitions()?;
        let is_input = |topic: &str| {
            self.subscriptions
                .iter()
                .any(|each| each.topics.matches(topic))
        };
        partitions.retain(|id| !is_input(&id.topic) && !self.control_topics.contains(&*id.topic));
        for (id, end) in queries.offsets(&partitions, Edge::Latest)? {
            self.reader.open(
                &id,
                self.shown.insert(id.clone(), end).unwrap_or_default()..end,
            )?;
            while let Some(record) = self.reader.next()? {
                let mut json = Object::default();
                let error = record
                    .headers()
                    .filter(|(key, _)| *key == b"wasmill.error")
                    .last()
                    .map(|(_, error)| ("error", error));
                for (name, bytes) in [("key", record.key()), ("value", record.value())]
                    .into_iter()
                    .chain(error)
                {
                    json = json
                        .with_bytes(name, bytes.map(|bytes| Bytes::Exact(bytes.into())).as_ref());
                }
                say(format!("{}: {:.400}", id.topic, json.to_string()));
            }
        }
        Ok(())
    }
}

impl Scenario for OwnProject {
    fn introduction(&self) -> &'static str {
        "your project, with your messages. Outputs and dead letters are shown as they arrive.\n\
         Each time that the handler or the config changes, the messages are sent again."
    }

    fn step(
        &mut self,
        broker: &EmbeddedBroker,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, kafka::Error> {
        let reloads = snapshot.config.loads
            + snapshot
                .subscriptions
                .iter()
                .flat_map(|each| &each.handlers)
                .map(|each| each.report.loads)
                .sum::<u64>();
        if self.sent_at.replace(reloads) != Some(reloads) {
            self.send(broker)?;
        }
        self.show_outputs().map(|()| None)
    }
}
