//! An author's own project: their messages go in, and what comes out is shown.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Scenario;
use super::input::{InputFile, Messages};
use super::stage::Stage;
use crate::cli::{Error, note, say};
use crate::cluster::control_topics;
use crate::config::{Config, Subscription};
use crate::kafka::{self, Edge, EmbeddedBroker, Offsets, Reader, Record};
use crate::node::{Node, Snapshot};
use crate::sample::bytes::Bytes;
use crate::sample::object::Object;

pub struct OwnProject {
    input: Option<InputFile>,
    control_topics: BTreeSet<String>,
    outputs: Outputs,
    /// Those of `output_kafka`.
    other_outputs: Option<Outputs>,
    hints: String,
    /// The count of reloads when the messages were last sent.
    sent_at: Option<u64>,
}

impl OwnProject {
    pub fn new(config: &Config, input: Option<PathBuf>, stage: &Stage) -> Result<Self, Error> {
        let subscriptions = Vec::from_iter(config.subscriptions.values().cloned());
        let first = subscriptions.first();
        let first = first.ok_or_else(|| Error::Usage("there are no subscriptions".into()))?;
        let input = input.map(InputFile::new);
        let messages = input
            .as_ref()
            .map(|file| file.read(&subscriptions))
            .transpose()?;

        let named = subscriptions.iter().flat_map(|each| each.topics.names());
        let mut topics = BTreeSet::from_iter(
            named
                .chain(messages.iter().flat_map(Messages::topics))
                .map(String::from),
        );
        let mut hints = String::from_iter(
            input
                .iter()
                .map(|file| format!("  input    {}\n", file.path.display())),
        );
        if let Some(topic) = first.topics.names().next() {
            hints += &format!(
                "  send     kcat -P -b {} -t {topic}\n",
                stage.broker.address()
            );
            if let Some(output) = first.output.as_ref().map(|output| output.for_topic(topic)) {
                hints += &format!(
                    "  read     kcat -C -b {} -t {output}\n",
                    first.output_client().kafka.brokers
                );
                match first.writes_elsewhere() {
                    true => stage.other_broker.create_topic(&output, 1)?,
                    false => _ = topics.insert(output),
                }
            }
        }
        for topic in &topics {
            stage.broker.create_topic(topic, 1)?;
        }
        Ok(Self {
            input,
            control_topics: control_topics(config).map(|topic| topic.name).collect(),
            outputs: Outputs::new(Reader::new(first.client())?),
            other_outputs: None,
            hints,
            sent_at: None,
        })
    }

    fn show_outputs(&mut self, subscriptions: &[Arc<Subscription>]) -> Result<(), kafka::Error> {
        let is_input = |topic: &str| subscriptions.iter().any(|each| each.topics.matches(topic));
        self.outputs
            .show(|topic| !is_input(topic) && !self.control_topics.contains(topic))?;
        let Some(writer) = subscriptions.iter().find(|each| each.writes_elsewhere()) else {
            return Ok(());
        };
        let others = match &mut self.other_outputs {
            Some(others) => others,
            none => none.insert(Outputs::new(Reader::new(writer.output_client())?)),
        };
        others.show(|_| true)
    }
}

impl Scenario for OwnProject {
    fn introduction(&self) -> &'static str {
        "your project, with your messages. Outputs and dead letters are shown as they arrive.\n\
         Each time that the handler, the config or the input changes, the messages are sent again."
    }

    fn hints(&self) -> String {
        self.hints.clone()
    }

    fn step(
        &mut self,
        broker: &EmbeddedBroker,
        node: &Node,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, kafka::Error> {
        let catalog = node.catalog();
        let handlers = catalog.iter().flat_map(|wanted| &wanted.handlers);
        let reloads = snapshot.config.loads + handlers.map(|each| each.report().loads).sum::<u64>();
        let subscriptions = Vec::from_iter(catalog.into_iter().map(|wanted| wanted.config));
        let is_reloaded = self.sent_at.replace(reloads) != Some(reloads);
        if let Some(file) = &mut self.input
            && (file.was_saved() || is_reloaded)
        {
            match file.read(&subscriptions) {
                Ok(messages) => messages.send(broker)?,
                Err(error) => note(format!("error: {error}")),
            }
        }
        self.show_outputs(&subscriptions).map(|()| None)
    }
}

/// What one broker has got.
struct Outputs {
    reader: Reader,
    shown: Offsets,
}

impl Outputs {
    fn new(reader: Reader) -> Self {
        Self {
            reader,
            shown: Offsets::new(),
        }
    }

    fn show(&mut self, is_shown: impl Fn(&str) -> bool) -> Result<(), kafka::Error> {
        let queries = self.reader.queries();
        let mut partitions = queries.all_partitions()?;
        partitions.retain(|id| is_shown(&id.topic));
        for (id, end) in queries.offsets(&partitions, Edge::Latest)? {
            let start = self.shown.insert(id.clone(), end).unwrap_or_default();
            self.reader.open(&id, start..end)?;
            while let Some(record) = self.reader.next()? {
                say(format!("{}: {:.400}", id.topic, as_json(&record)));
            }
        }
        Ok(())
    }
}

fn as_json(record: &Record) -> String {
    let errors = record.headers().filter(|(key, _)| *key == b"wasmill.error");
    let error = errors.last().map(|(_, error)| ("error", error));
    let fields = [("key", record.key()), ("value", record.value())]
        .into_iter()
        .chain(error);
    let add = |json: Object, (name, bytes): (&'static str, Option<&[u8]>)| {
        json.with_bytes(name, bytes.map(|bytes| Bytes::Exact(bytes.into())).as_ref())
    };
    let header = |(key, value): (&[u8], Option<&[u8]>)| {
        let json = Object::default().with("key", String::from_utf8_lossy(key));
        add(json, ("value", value))
    };
    let shown = record
        .headers()
        .filter(|(key, _)| !key.starts_with(b"wasmill."));
    let headers = Some(Vec::from_iter(shown.map(header))).filter(|all| !all.is_empty());
    let json = fields.fold(Object::default(), add);
    json.with_some("headers", headers).to_string()
}
