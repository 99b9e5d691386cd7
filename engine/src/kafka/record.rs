//! A consumed record, copied out of librdkafka so that it pins no fetch buffer.

use std::ffi::c_void;
use std::ptr::null_mut;

use bytes::{Bytes, BytesMut};
use rdkafka::bindings as rd;

use super::Offset;
use super::headers::{self, Headers};
use super::list::slice;

/// Records share buffers of this size. A larger one would be kept in memory by one slow message.
const BUFFER_BYTES: usize = 64 << 10;

/// Its clones share their bytes.
#[derive(Clone, Debug)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: Option<i64>,
    pub leader_epoch: Option<i32>,
    /// The broker sent headers that librdkafka could not parse.
    pub headers_lost: bool,
    key_length: u32,
    value_length: u32,
    /// Key, value, then the packed headers.
    bytes: Bytes,
}

/// Copies the records of one fetch into a few shared buffers.
pub(super) struct Copier {
    buffer: BytesMut,
    headers: Headers,
    /// The records still to come, and the bytes of their keys and values.
    count: usize,
    payload_bytes: usize,
}

impl Copier {
    pub fn new(count: usize, payload_bytes: usize) -> Self {
        Self {
            buffer: BytesMut::new(),
            headers: Headers::default(),
            count,
            payload_bytes,
        }
    }

    /// # Safety
    /// `raw` is a live message from a consumer, without an error.
    pub unsafe fn copy(&mut self, raw: *const rd::rd_kafka_message_t) -> Record {
        // SAFETY: the message is alive.
        let message = unsafe { &*raw };
        let field = |start: *mut c_void, size| {
            // SAFETY: librdkafka pairs each pointer with its size, and the message owns the bytes.
            let bytes = unsafe { slice(start.cast::<u8>(), size) };
            (!start.is_null()).then_some(bytes)
        };
        let key = field(message.key, message.key_len);
        let value = field(message.payload, message.len);
        // SAFETY: as above.
        let has_readable_headers = unsafe { self.headers.read(raw) };
        // SAFETY: as above.
        let timestamp = unsafe { rd::rd_kafka_message_timestamp(raw, null_mut()) };
        // SAFETY: as above.
        let leader_epoch = unsafe { rd::rd_kafka_message_leader_epoch(raw) };

        let parts = [
            key.unwrap_or_default(),
            value.unwrap_or_default(),
            self.headers.packed(),
        ];
        let size: usize = parts.iter().map(|part| part.len()).sum();
        if self.buffer.capacity() < size {
            let expected = self.payload_bytes + self.count * self.headers.packed().len();
            self.buffer = BytesMut::with_capacity(size.max(expected.min(BUFFER_BYTES)));
        }
        parts
            .iter()
            .for_each(|part| self.buffer.extend_from_slice(part));
        self.count = self.count.saturating_sub(1);
        self.payload_bytes = self
            .payload_bytes
            .saturating_sub(message.key_len + message.len);
        Record {
            offset: Offset(message.offset),
            timestamp: (timestamp >= 0).then_some(timestamp),
            leader_epoch: (leader_epoch >= 0).then_some(leader_epoch),
            headers_lost: !has_readable_headers,
            key_length: headers::length_of(key),
            value_length: headers::length_of(value),
            bytes: self.buffer.split().freeze(),
        }
    }
}

impl Record {
    /// One that no topic has, with nothing but this key.
    pub fn of_key(offset: Offset, key: Option<&[u8]>) -> Self {
        Self {
            offset,
            timestamp: None,
            leader_epoch: None,
            headers_lost: false,
            key_length: headers::length_of(key),
            value_length: headers::length_of(None),
            bytes: Bytes::copy_from_slice(key.unwrap_or_default()),
        }
    }

    pub fn key(&self) -> Option<&[u8]> {
        headers::take(&mut &*self.bytes, self.key_length)
    }

    pub fn value(&self) -> Option<&[u8]> {
        let mut rest = &*self.bytes;
        headers::take(&mut rest, self.key_length);
        headers::take(&mut rest, self.value_length)
    }

    /// Keys are as they were produced, so they need not be UTF-8.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = &*self.bytes;
        headers::take(&mut rest, self.key_length);
        headers::take(&mut rest, self.value_length);
        headers::unpack(rest)
    }

    /// The bytes of key, value and headers.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Takes a copy of its bytes, so that it no longer keeps its neighbours in memory.
    pub fn detach(&mut self) {
        if self.bytes.len() < BUFFER_BYTES {
            self.bytes = Bytes::copy_from_slice(&self.bytes);
        }
    }

    /// A copy with another offset, and with only its first `count` headers.
    pub fn shortened(&self, offset: Offset, count: usize) -> Self {
        let size = |(key, value): (&[u8], Option<&[u8]>)| {
            headers::FRAMING + key.len() + value.map_or(0, <[u8]>::len)
        };
        let cut: usize = self.headers().skip(count).map(size).sum();
        Self {
            offset,
            bytes: self.bytes.slice(..self.bytes.len() - cut),
            ..*self
        }
    }
}
