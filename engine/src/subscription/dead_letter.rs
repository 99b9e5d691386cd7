//! The form of a dead letter. It is a stored format: add headers, but change none.

use std::collections::BTreeSet;

use wasmill_core::TopicId;
use wasmill_core::lane::Checkpoint;
use wasmill_core::partition::metadata::Metadata;

use crate::config::Topics;
use crate::kafka::{Edge, Error, ErrorKind, Headers, Offset, Queries, Record, TopicPartition};

const MAX_ERROR_BYTES: usize = 2048;

/// Which message a letter is for, and why it was written.
pub struct Origin<'a> {
    pub partition: &'a TopicPartition,
    pub offset: Offset,
    pub subscription: &'a str,
    pub handler: &'a str,
    pub attempts: u32,
    pub error: &'a str,
}

/// The original's own headers, if the letter has its payload, and then those that say where it is from.
pub fn headers(original: Option<&Record>, origin: &Origin<'_>) -> Headers {
    let added = [
        ("wasmill.topic", &*origin.partition.topic),
        ("wasmill.partition", &origin.partition.partition.to_string()),
        ("wasmill.offset", &origin.offset.to_string()),
        ("wasmill.subscription", origin.subscription),
        ("wasmill.attempts", &origin.attempts.to_string()),
        (
            "wasmill.error",
            &origin.error[..origin.error.floor_char_boundary(MAX_ERROR_BYTES)],
        ),
        ("wasmill.handler", origin.handler),
    ];
    let size = added
        .iter()
        .map(|(key, value)| key.len() + value.len())
        .sum();
    let mut headers = Headers::with_capacity(added.len(), size);
    for (key, value) in original.into_iter().flat_map(Record::headers) {
        headers.push(key, value);
    }
    for (key, value) in added {
        headers.push(key.as_bytes(), Some(value.as_bytes()));
    }
    headers
}

/// What a dead letter says of its message.
#[derive(serde::Serialize)]
pub struct DeadLetterHeaders {
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    pub subscription: String,
    pub attempts: u32,
    pub error: String,
    pub handler: String,
}

impl DeadLetterHeaders {
    /// These, and the message as it was, but for its timestamp. `None` if the record is no dead letter.
    pub fn split(letter: &Record) -> Option<(Self, Record)> {
        let headers = Vec::from_iter(letter.headers());
        let own = headers
            .iter()
            .rposition(|(key, _)| *key == b"wasmill.topic")?;
        let note = |name: &str| {
            let (_, value) = headers[own..]
                .iter()
                .find(|(key, _)| key.strip_prefix(b"wasmill.") == Some(name.as_bytes()))?;
            value.map(|value| String::from_utf8_lossy(value).into_owned())
        };
        let notes = Self {
            topic: note("topic").filter(|topic| crate::config::is_topic_name(topic))?,
            partition: note("partition")?
                .parse()
                .ok()
                .filter(|&partition| partition >= 0)?,
            offset: note("offset")?
                .parse()
                .ok()
                .filter(|offset| (0..i64::MAX).contains(offset))
                .map(Offset)?,
            subscription: note("subscription")?,
            attempts: note("attempts")?.parse().ok()?,
            error: note("error")?,
            handler: note("handler")?,
        };
        let message = letter.shortened(notes.offset, own);
        Some((notes, message))
    }
}

/// The group whose offsets in the dead-letter topics say how far redrives have come.
pub fn redrive_group(group: &str) -> String {
    format!("{group}.@redrive")
}

/// A partition of a dead-letter topic.
pub struct DeadLetterPartition {
    pub id: TopicPartition,
    pub topic_id: Option<TopicId>,
    pub first: Offset,
    /// The letters that redrives have dealt with. The next starts from here.
    pub redriven: Checkpoint,
    pub end: Offset,
}

impl DeadLetterPartition {
    /// How many records no redrive has dealt with.
    pub fn waiting(&self) -> u64 {
        let start = self.redriven.offset;
        let owed = self
            .redriven
            .owed
            .iter()
            .map(|range| range.end.since(range.start.max(start)));
        owed.sum::<u64>() + self.end.since(self.redriven.end)
    }
}

/// Those of the topics that exist. `{topic}` in the template stands for each of `topics`, and
/// `queries` is a client of the [`redrive_group`].
pub fn dead_letter_partitions(
    queries: &Queries,
    topics: &Topics,
    template: &str,
) -> Result<Vec<DeadLetterPartition>, Error> {
    let mut names = BTreeSet::from_iter(
        topics
            .names()
            .map(|topic| template.replace("{topic}", topic)),
    );
    names.extend(
        queries
            .partitions_of(topics)?
            .0
            .iter()
            .map(|id| template.replace("{topic}", &id.topic)),
    );
    names.extend((!template.contains('{')).then(|| template.into()));
    let found = names.iter().map(|name| queries.partitions(name));
    let found = found.filter(|found| {
        !found
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::UnknownTopic)
    });
    let ids = found.collect::<Result<Vec<_>, _>>()?.concat();
    let firsts = queries.offsets(&ids, Edge::Earliest)?;
    let (committed, metadata) = queries.committed_with_metadata(&ids)?;
    let topics = BTreeSet::from_iter(ids.iter().map(|id| id.topic.clone()));
    // Not every broker tells ids. Without one, only the committed offset counts.
    let topic_ids = queries
        .topic_ids(&Vec::from_iter(topics))
        .unwrap_or_default();
    let describe = |(id, end): (TopicPartition, Offset)| {
        let first = firsts.get(&id).copied().unwrap_or(end);
        let topic_id = topic_ids.get(&id.topic).copied();
        let text = metadata.get(&id).map_or("", String::as_str);
        // An offset past the end is from before the topic was recreated.
        let offset = committed.get(&id).filter(|&&offset| offset <= end);
        let stored =
            offset.and_then(|&offset| Metadata::decode(offset, text).checkpoint_for(topic_id));
        let mut redriven = stored
            .filter(|stored| stored.end >= first)
            .unwrap_or(Checkpoint::at(first));
        redriven.offset = redriven.offset.max(first);
        redriven.truncate(end);
        DeadLetterPartition {
            id,
            topic_id,
            first,
            redriven,
            end,
        }
    };
    Ok(queries
        .offsets(&ids, Edge::Latest)?
        .into_iter()
        .map(describe)
        .collect())
}
