//! A consumed record, copied out of librdkafka so that it pins no fetch buffer.

use std::ffi::c_void;
use std::ptr::null_mut;

use rdkafka::bindings as rd;

use super::headers::{self, Headers};
use super::list::slice;
use super::{Fields, Offset, Packed, Packer};

/// Its clones share their bytes.
#[derive(Clone, Debug)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: Option<i64>,
    pub leader_epoch: Option<i32>,
    /// The broker sent headers that librdkafka could not parse.
    pub headers_lost: bool,
    packed: Packed,
}

/// Copies the records of one fetch into a few shared buffers.
#[derive(Default)]
pub(super) struct Copier {
    packer: Packer,
    headers: Headers,
}

impl Copier {
    /// So many `more` will follow. The record's bytes can be read after [`Copier::finish`].
    ///
    /// # Safety
    /// `raw` is a live message from a consumer, without an error.
    #[inline]
    pub unsafe fn copy(&mut self, raw: *const rd::rd_kafka_message_t, more: usize) -> Record {
        // SAFETY: the message is alive.
        let message = unsafe { &*raw };
        let field = |start: *mut c_void, size| {
            // SAFETY: librdkafka pairs each pointer with its size, and the message owns the bytes.
            let bytes = unsafe { slice(start.cast::<u8>(), size) };
            (!start.is_null()).then_some(bytes)
        };
        // SAFETY: as above.
        let has_readable_headers = unsafe { self.headers.read(raw) };
        // SAFETY: as above.
        let timestamp = unsafe { rd::rd_kafka_message_timestamp(raw, null_mut()) };
        // SAFETY: as above.
        let leader_epoch = unsafe { rd::rd_kafka_message_leader_epoch(raw) };
        let fields = Fields {
            key: field(message.key, message.key_len),
            value: field(message.payload, message.len),
            headers: &self.headers,
        };
        Record {
            offset: Offset(message.offset),
            timestamp: (timestamp >= 0).then_some(timestamp),
            leader_epoch: (leader_epoch >= 0).then_some(leader_epoch),
            headers_lost: !has_readable_headers,
            packed: self.packer.add(fields, more),
        }
    }

    pub fn finish(mut self) {
        self.packer.flush();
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
            packed: Packed::alone(Fields {
                key,
                value: None,
                headers: &Headers::default(),
            }),
        }
    }

    pub fn packed(&self) -> &Packed {
        &self.packed
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.packed.key()
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        let (_, value, _) = self.packed.unpack();
        value
    }

    /// Keys are as they were produced, so they need not be UTF-8.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let (.., headers) = self.packed.unpack();
        headers::unpack(headers)
    }

    /// The bytes of key, value and headers, with the headers' framing.
    pub fn size(&self) -> usize {
        self.packed.length
    }

    /// Takes a copy of its bytes, so that it no longer keeps its neighbours in memory.
    pub fn detach(&mut self) {
        self.packed.detach();
    }

    /// A copy with another offset, and with only its first `count` headers.
    pub fn shortened(&self, offset: Offset, count: usize) -> Self {
        let mut copy = self.clone();
        copy.offset = offset;
        copy.packed.truncate_headers(count);
        copy
    }
}
