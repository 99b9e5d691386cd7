//! An author's sample messages, on their way to the in-memory broker.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::cli::trial::input::{self, Format};
use crate::cli::trial::message::Sample;
use crate::cli::{Error, say};
use crate::config::Subscription;
use crate::kafka::{self, EmbeddedBroker, Outgoing};
use crate::sample::bytes::Bytes;

/// The embedded broker silently drops all but the last 5 MiB of a partition.
const MAX_BYTES: usize = 2 << 20;
const RECORD_OVERHEAD: usize = 50;

pub struct InputFile {
    pub path: PathBuf,
    /// When it was last saved, as of the last look.
    modified: Option<SystemTime>,
}

/// Each message, with the topics that it goes to.
pub struct Messages(Vec<(BTreeSet<String>, Sample)>);

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl InputFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            modified: modified(&path),
            path,
        }
    }

    /// An editor may remove or empty the file for a moment, which is no save yet.
    pub fn was_saved(&mut self) -> bool {
        let has_content = self.path.metadata().is_ok_and(|file| file.len() > 0);
        let now = modified(&self.path);
        has_content && std::mem::replace(&mut self.modified, now) != now
    }

    pub fn read(&self, subscriptions: &[Arc<Subscription>]) -> Result<Messages, Error> {
        let first_topics = subscriptions
            .iter()
            .filter_map(|each| each.topics.names().next());
        let usual = BTreeSet::from_iter(first_topics.map(String::from));
        let is_read = |topic: &String| subscriptions.iter().any(|each| each.topics.matches(topic));
        let mut messages = Vec::new();
        let mut bytes = 0;
        for (line, sample) in input::samples(&self.path, Format::Auto, false)? {
            let refuse = |why| {
                Err(Error::Usage(format!(
                    "{}:{line}: {why}",
                    self.path.display()
                )))
            };
            let own = sample.topic.clone().filter(is_read);
            let topics = own.map_or_else(|| usual.clone(), |topic| [topic].into());
            let headers = sample.headers.iter().map(|(_, value)| value);
            let parts = [&sample.key, &sample.value]
                .into_iter()
                .chain(headers)
                .flatten();
            bytes += RECORD_OVERHEAD + parts.map(|part| part.as_slice().len()).sum::<usize>();
            if topics.is_empty() {
                return refuse("give a `topic` that a subscription's pattern matches");
            } else if bytes > MAX_BYTES {
                return refuse("the in-memory broker takes at most 2 MiB of messages");
            }
            messages.push((topics, sample));
        }
        Ok(Messages(messages))
    }
}

impl Messages {
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .flat_map(|(topics, _)| topics)
            .map(String::as_str)
    }

    pub fn send(&self, broker: &EmbeddedBroker) -> Result<(), kafka::Error> {
        say(format!("sending {} messages", self.0.len()));
        for (topics, sample) in &self.0 {
            for topic in topics {
                let record = Outgoing {
                    partition: None,
                    timestamp: sample.timestamp,
                    key: sample.key.as_ref().map(Bytes::as_slice),
                    value: sample.value.as_ref().map(Bytes::as_slice),
                    headers: sample.headers(),
                };
                broker.produce(topic, record)?;
            }
        }
        Ok(())
    }
}
