//! Reads a subscription's dead letters.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::operator::{Operator, Refusal};
use crate::kafka::{Offset, PartitionId, Record};
use crate::node::{DeadLetterHeaders, DeadLetterPartition, dead_letter_partitions, redrive_group};

/// The most of a key, a value or a header that is shown.
const MAX_SHOWN_BYTES: usize = 64 << 10;
/// The letters that are skipped are held in memory too.
const MAX_REACH: usize = 1000;
const MAX_HEADERS: usize = 100;
/// The topic may be shared, so this many of a partition's records are searched for one page.
const MAX_SEARCHED: i64 = 10_000;

#[derive(Serialize)]
pub struct Letters {
    /// The newest first.
    pub letters: Vec<Letter>,
    /// Records in the dead-letter topics that no redrive has reached.
    pub waiting: u64,
}

#[derive(Serialize)]
pub struct Letter {
    /// Where the letter itself is.
    pub topic: String,
    pub partition: PartitionId,
    pub offset: Offset,
    pub at: Option<i64>,
    pub redriven: bool,
    pub message: DeadLetterHeaders,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

#[derive(Serialize)]
pub struct Bytes {
    /// One of these two is given, with the first 64 KiB at most.
    pub text: Option<String>,
    pub base64: Option<String>,
    pub size: usize,
}

fn bytes(all: Option<&[u8]>, most: usize) -> Option<Bytes> {
    let all = all?;
    let text = str::from_utf8(all)
        .ok()
        .map(|text| text[..text.floor_char_boundary(most)].to_owned());
    let base64 = text
        .is_none()
        .then(|| BASE64_STANDARD.encode(&all[..all.len().min(most)]));
    Some(Bytes {
        text,
        base64,
        size: all.len(),
    })
}

fn letter(partition: &DeadLetterPartition, record: &Record) -> Option<Letter> {
    let (message, original) = DeadLetterHeaders::split(record)?;
    let header = |(key, value): (&[u8], _)| {
        (
            format!("{:.200}", String::from_utf8_lossy(key)),
            bytes(value, 1024),
        )
    };
    Some(Letter {
        topic: partition.id.topic.to_string(),
        partition: partition.id.partition,
        offset: record.offset,
        at: record.timestamp,
        redriven: partition
            .redriven
            .has_finished(record.offset, record.leader_epoch),
        message,
        key: bytes(original.key(), MAX_SHOWN_BYTES),
        value: bytes(original.value(), MAX_SHOWN_BYTES),
        headers: original.headers().take(MAX_HEADERS).map(header).collect(),
    })
}

impl Operator {
    /// The newest `limit` letters, after the newest `skip`.
    pub async fn dead_letters(
        &self,
        subscription: &str,
        skip: usize,
        limit: usize,
    ) -> Result<Letters, Refusal> {
        if skip.saturating_add(limit) > MAX_REACH {
            return Err(Refusal::Invalid(format!(
                "only the newest {MAX_REACH} dead letters can be listed"
            )));
        }
        self.ask(subscription, move |known| {
            let template = known
                .dead_letter
                .as_ref()
                .ok_or(Refusal::Off("the subscription has no `dead_letter` topic"))?;
            let mut reader = known.reader(&redrive_group(&known.group))?;
            let wanted = skip.saturating_add(limit);
            let mut letters = Vec::new();
            let mut waiting = 0;
            for partition in dead_letter_partitions(&reader.queries(), &known.topics, template)? {
                waiting += partition.waiting();
                let floor = partition.first.max(Offset(partition.end.0 - MAX_SEARCHED));
                let mut until = partition.end;
                let mut found = 0;
                while found < wanted && until > floor {
                    let from = floor.max(Offset(until.0 - wanted.clamp(200, 1000) as i64));
                    reader.open(&partition.id, from..until)?;
                    while let Some(record) = reader.next()? {
                        let own = letter(&partition, &record)
                            .filter(|letter| *letter.message.subscription == *known.name);
                        found += usize::from(own.is_some());
                        letters.extend(own);
                    }
                    letters.sort_by_key(|letter: &Letter| {
                        std::cmp::Reverse((letter.at, letter.offset))
                    });
                    letters.truncate(wanted);
                    until = from;
                }
            }
            Ok(Letters {
                letters: letters.into_iter().skip(skip).collect(),
                waiting,
            })
        })
        .await
    }
}
