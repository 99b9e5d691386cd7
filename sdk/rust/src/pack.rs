//! The bytes of a packed call: messages in, and one answer out for each.

use std::time::Duration;

use crate::{Failure, Header, Message, Output, Result};

const MESSAGE_HEAD: usize = 40;
const OUTPUT_HEAD: usize = 28;
const HEADER_HEAD: usize = 8;
const COUNT_HEAD: usize = 16;
/// So that they stay under the engine's limit of 100, however short their names are.
const MAX_COUNT_BYTES: usize = 100 * COUNT_HEAD;

const ABSENT: u32 = u32::MAX;
const NO_TIMESTAMP: i64 = i64::MIN;
const NO_PARTITION: i32 = i32::MIN;

const DONE: u32 = 0;
const RETRY: u32 = 1;
const REJECT: u32 = 2;
const UNAVAILABLE: u32 = 3;
const COUNT: u32 = 4;

/// The messages that the engine has sent. It is trusted, so a malformed pack is a panic.
pub struct Pack {
    bytes: Vec<u8>,
    position: usize,
    left: u32,
    topic: String,
}

impl Pack {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut pack = Self {
            bytes,
            position: 0,
            left: 0,
            topic: String::new(),
        };
        pack.left = pack.word();
        pack
    }

    // Under fuel, a call costs more than one of these does.
    #[inline(always)]
    fn take(&mut self, length: usize) -> &[u8] {
        let start = self.position;
        self.position += length;
        &self.bytes[start..self.position]
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> [u8; N] {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N));
        array
    }

    #[inline(always)]
    fn word(&mut self) -> u32 {
        u32::from_le_bytes(self.array())
    }

    #[inline(always)]
    fn field(&mut self, length: u32) -> Option<Vec<u8>> {
        (length != ABSENT).then(|| self.take(length as usize).to_vec())
    }

    fn text(&mut self, length: u32) -> String {
        String::from_utf8_lossy(self.take(length as usize)).into_owned()
    }

    fn header(&mut self) -> Header {
        let key_length = self.word();
        let value_length = self.word();
        let key = self.text(key_length);
        let value = self.field(value_length);
        Header { key, value }
    }

    /// The last value takes over the pack's buffer, so that a large message is in memory only once.
    #[inline(always)]
    fn value(&mut self, length: u32) -> Option<Vec<u8>> {
        if self.left > 0 || length == ABSENT || (length as usize) < self.position {
            return self.field(length);
        }
        self.bytes.drain(..self.position);
        Some(std::mem::take(&mut self.bytes))
    }
}

impl Iterator for Pack {
    type Item = Message;

    #[inline(always)]
    fn next(&mut self) -> Option<Message> {
        self.left = self.left.checked_sub(1)?;
        let head: [u8; MESSAGE_HEAD] = self.array();
        let (longs, words) = (head.as_chunks().0, head.as_chunks().0);
        let [offset, timestamp] = [0, 1].map(|index| i64::from_le_bytes(longs[index]));
        let [
            partition,
            attempt,
            topic_length,
            key_length,
            value_length,
            header_count,
        ] = [4, 5, 6, 7, 8, 9].map(|index| u32::from_le_bytes(words[index]));
        if topic_length != ABSENT {
            self.topic = self.text(topic_length);
        }
        let key = self.field(key_length);
        let headers = (0..header_count).map(|_| self.header()).collect();
        let value = self.value(value_length);
        Some(Message {
            topic: self.topic.as_str().into(),
            partition: partition.cast_signed(),
            offset,
            timestamp: (timestamp != NO_TIMESTAMP).then_some(timestamp),
            key,
            value,
            headers,
            attempt,
        })
    }
}

/// Adds a count to those that will come before an answer. Returns false if they have no room for it.
#[inline]
pub fn put_count(counts: &mut Vec<u8>, name: &str, amount: u64) -> bool {
    if counts.len() + COUNT_HEAD + name.len() > MAX_COUNT_BYTES {
        return false;
    }
    let mut head = [0; COUNT_HEAD];
    head[..4].copy_from_slice(&COUNT.to_le_bytes());
    head[4..12].copy_from_slice(&amount.to_le_bytes());
    head[12..].copy_from_slice(&(name.len() as u32).to_le_bytes());
    counts.extend_from_slice(&head);
    counts.extend_from_slice(name.as_bytes());
    true
}

/// Appends to `answer`, which holds only counts so far.
pub fn write_answer(answer: &mut Vec<u8>, result: Result<Vec<Output>>) {
    match result {
        Ok(outputs) => {
            answer.reserve_exact(8 + outputs.iter().map(packed_size).sum::<usize>());
            put_word(answer, DONE);
            put_word(answer, outputs.len() as u32);
            for output in &outputs {
                put_output(answer, output);
            }
        }
        Err(Failure::Retry { reason, after }) => put_failure(answer, RETRY, &reason, after),
        Err(Failure::Reject { reason }) => put_failure(answer, REJECT, &reason, None),
        Err(Failure::Unavailable { reason, after }) => {
            put_failure(answer, UNAVAILABLE, &reason, after);
        }
    }
}

fn packed_size(output: &Output) -> usize {
    let size = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
    let headers: usize = output
        .headers
        .iter()
        .map(|header| HEADER_HEAD + header.key.len() + size(&header.value))
        .sum();
    let topic = output.topic.as_ref().map_or(0, String::len);
    OUTPUT_HEAD + topic + size(&output.key) + headers + size(&output.value)
}

fn put_output(answer: &mut Vec<u8>, output: &Output) {
    // The engine refuses any negative number here, so one that would read as absent is moved by one.
    let timestamp = output
        .timestamp
        .map_or(NO_TIMESTAMP, |own| own.max(NO_TIMESTAMP + 1));
    let partition = output
        .partition
        .map_or(NO_PARTITION, |own| own.max(NO_PARTITION + 1));
    let topic = output.topic.as_deref().map(str::as_bytes);
    let mut head = [0; OUTPUT_HEAD];
    head[..8].copy_from_slice(&timestamp.to_le_bytes());
    head[8..12].copy_from_slice(&partition.to_le_bytes());
    head[12..16].copy_from_slice(&length(topic).to_le_bytes());
    head[16..20].copy_from_slice(&length(output.key.as_deref()).to_le_bytes());
    head[20..24].copy_from_slice(&length(output.value.as_deref()).to_le_bytes());
    head[24..].copy_from_slice(&(output.headers.len() as u32).to_le_bytes());
    answer.extend_from_slice(&head);
    put_field(answer, topic);
    put_field(answer, output.key.as_deref());
    for header in &output.headers {
        put_word(answer, header.key.len() as u32);
        put_word(answer, length(header.value.as_deref()));
        answer.extend_from_slice(header.key.as_bytes());
        put_field(answer, header.value.as_deref());
    }
    put_field(answer, output.value.as_deref());
}

fn put_failure(answer: &mut Vec<u8>, kind: u32, reason: &str, after: Option<Duration>) {
    let millis = |after: Duration| after.as_millis().min(u128::from(ABSENT - 1)) as u32;
    put_word(answer, kind);
    put_word(answer, after.map_or(ABSENT, millis));
    put_word(answer, reason.len() as u32);
    answer.extend_from_slice(reason.as_bytes());
}

fn length(field: Option<&[u8]>) -> u32 {
    field.map_or(ABSENT, |field| field.len() as u32)
}

fn put_word(answer: &mut Vec<u8>, word: u32) {
    answer.extend_from_slice(&word.to_le_bytes());
}

fn put_field(answer: &mut Vec<u8>, field: Option<&[u8]>) {
    if let Some(field) = field {
        answer.extend_from_slice(field);
    }
}
