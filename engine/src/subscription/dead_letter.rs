//! The form of a dead letter. It is a stored format: add headers, but change none.

use std::collections::BTreeSet;

use crate::config::Topics;
use crate::kafka::{Edge, Error, ErrorKind, Outgoing, Queries, Record, TopicPartition};

const MAX_ERROR_BYTES: usize = 2048;

pub struct DeadLetter<'a> {
    /// `None` leaves only the pointer to the message.
    original: Option<&'a Record>,
    notes: [(&'static str, String); 7],
}

pub struct Cause<'a> {
    pub subscription: &'a str,
    pub handler: &'a str,
    pub attempts: u32,
    pub error: &'a str,
}

impl<'a> DeadLetter<'a> {
    pub fn new(
        source: &TopicPartition,
        record: &'a Record,
        keep_payload: bool,
        cause: &Cause<'_>,
    ) -> Self {
        let notes = [
            ("wasmill.topic", source.topic.to_string()),
            ("wasmill.partition", source.partition.to_string()),
            ("wasmill.offset", record.offset.to_string()),
            ("wasmill.subscription", cause.subscription.into()),
            ("wasmill.attempts", cause.attempts.to_string()),
            (
                "wasmill.error",
                cause.error[..cause.error.floor_char_boundary(MAX_ERROR_BYTES)].into(),
            ),
            ("wasmill.handler", cause.handler.into()),
        ];
        Self {
            original: keep_payload.then_some(record),
            notes,
        }
    }

    /// It is stamped with the present time, or retention could delete an old message's letter at once.
    pub fn outgoing(&self) -> Outgoing<'_, impl Iterator<Item = (&[u8], Option<&[u8]>)> + Send> {
        let own: Vec<_> = self
            .original
            .into_iter()
            .flat_map(Record::headers)
            .collect();
        let notes: Vec<_> = self
            .notes
            .iter()
            .map(|(key, value)| (key.as_bytes(), Some(value.as_bytes())))
            .collect();
        Outgoing {
            partition: None,
            timestamp: None,
            key: self.original.and_then(Record::key),
            value: self.original.and_then(Record::value),
            headers: own.into_iter().chain(notes),
        }
    }

    pub fn size(&self) -> usize {
        let notes: usize = self
            .notes
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum();
        notes + self.original.map_or(0, wasmill_core::lane::Message::size)
    }
}

/// What a dead letter says of its message.
#[derive(serde::Serialize)]
pub struct DeadLetterHeaders {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub subscription: String,
    pub attempts: u32,
    pub error: String,
    pub handler: String,
}

impl DeadLetterHeaders {
    /// The notes, and the message as it was, but for its timestamp. `None` if the record is no dead letter.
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
                .filter(|offset| (0..i64::MAX).contains(offset))?,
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
    pub first: i64,
    /// Where the next redrive starts.
    pub redriven_to: i64,
    pub end: i64,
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
    let (firsts, redriven) = (
        queries.offsets(&ids, Edge::Earliest)?,
        queries.committed(&ids)?,
    );
    let shelf = |(id, end): (TopicPartition, i64)| {
        let first = firsts.get(&id).map_or(end, |&first| first);
        // An offset past the end is from before the topic was made anew.
        let redriven_to = redriven
            .get(&id)
            .filter(|&&offset| offset <= end)
            .map_or(first, |&offset| offset.max(first));
        DeadLetterPartition {
            id,
            first,
            redriven_to,
            end,
        }
    };
    Ok(queries
        .offsets(&ids, Edge::Latest)?
        .into_iter()
        .map(shelf)
        .collect())
}
