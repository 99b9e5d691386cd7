//! The form of a dead letter. It is a stored format: add headers, but change none.

use wasmill_core::partition::TIMER_OFFSET;

use crate::kafka::{Headers, Offset, Record, TopicPartition};
use crate::telemetry::Trace;

const MAX_ERROR_BYTES: usize = 2048;

/// Which message a letter is for, and why it was written.
pub struct Origin<'a> {
    pub partition: &'a TopicPartition,
    pub offset: Offset,
    pub subscription: &'a str,
    pub handler: &'a str,
    pub version: &'a str,
    pub step: Option<&'a str>,
    pub attempts: u32,
    pub error: &'a str,
    /// That of the last try.
    pub trace: Option<&'a Trace>,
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
        ("wasmill.version", origin.version),
    ];
    let size = added
        .iter()
        .map(|(key, value)| key.len() + value.len())
        .sum();
    let mut headers = Headers::with_capacity(added.len(), size);
    if let Some(original) = original {
        headers.extend_in_trace(original.headers(), origin.trace);
    }
    let step = origin.step.map(|step| ("wasmill.step", step));
    for (key, value) in added.into_iter().chain(step) {
        headers.push(key.as_bytes(), Some(value.as_bytes()));
    }
    // Ahead of the others, they would be taken for the message's payload.
    if original.is_none() {
        headers.extend_in_trace(std::iter::empty(), origin.trace);
    }
    headers
}

/// What a dead letter says of its message.
#[derive(schemars::JsonSchema, serde::Serialize)]
#[schemars(rename = "Notes")]
pub struct DeadLetterHeaders {
    pub topic: String,
    pub partition: i32,
    /// It is -1 for a timer.
    pub offset: Offset,
    pub subscription: String,
    pub attempts: u32,
    pub error: String,
    pub handler: String,
    /// Letters of the first release have none.
    pub version: Option<String>,
    /// The step that it failed in, or `decode` or `encode`.
    pub step: Option<String>,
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
                .filter(|offset| (TIMER_OFFSET.0..i64::MAX).contains(offset))
                .map(Offset)?,
            subscription: note("subscription")?,
            attempts: note("attempts")?.parse().ok()?,
            error: note("error")?,
            handler: note("handler")?,
            version: note("version"),
            step: note("step"),
        };
        let message = letter.shortened(notes.offset, own);
        Some((notes, message))
    }
}
