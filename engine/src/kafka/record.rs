//! A consumed record, copied out of librdkafka so that it pins no fetch buffer.

use std::ffi::CStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ptr::{null, null_mut};

use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};

use super::list::slice;

/// In place of a length: absent, which differs from empty.
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Record {
    pub offset: i64,
    pub timestamp: Option<i64>,
    /// The broker sent headers that librdkafka could not parse.
    pub headers_lost: bool,
    key_length: u32,
    value_length: u32,
    /// Key, value, then for each header: two lengths, its key and its value.
    bytes: Box<[u8]>,
}

impl Record {
    /// # Safety
    /// `message` is a live message from a consumer, without an error.
    pub(super) unsafe fn copy(message: &rd::rd_kafka_message_t, scratch: &mut Vec<u8>) -> Self {
        let field = |start: *const std::ffi::c_void, size: usize| {
            // SAFETY: librdkafka pairs each pointer with its size, and the message owns the bytes.
            (if start.is_null() { ABSENT } else { size as u32 }, unsafe {
                slice(start.cast::<u8>(), size)
            })
        };
        let (key_length, key) = field(message.key, message.key_len);
        let (value_length, value) = field(message.payload, message.len);

        scratch.clear();
        let mut headers = null_mut();
        // SAFETY: the message is alive, and owns its headers and their strings.
        let (found, timestamp) = unsafe {
            let found = rd::rd_kafka_message_headers(message, &mut headers);
            let count = if found == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                rd::rd_kafka_header_cnt(headers)
            } else {
                0
            };
            for index in 0..count {
                let (mut name, mut start, mut size) = (null(), null(), 0);
                rd::rd_kafka_header_get_all(headers, index, &mut name, &mut start, &mut size);
                let (name, (length, value)) = (CStr::from_ptr(name).to_bytes(), field(start, size));
                for part in [
                    &(name.len() as u32).to_le_bytes(),
                    &length.to_le_bytes(),
                    name,
                    value,
                ] {
                    scratch.extend_from_slice(part);
                }
            }
            (found, rd::rd_kafka_message_timestamp(message, null_mut()))
        };
        Self {
            offset: message.offset,
            timestamp: (timestamp >= 0).then_some(timestamp),
            headers_lost: !matches!(
                found,
                Code::RD_KAFKA_RESP_ERR_NO_ERROR | Code::RD_KAFKA_RESP_ERR__NOENT
            ),
            key_length,
            value_length,
            bytes: [key, value, scratch].concat().into(),
        }
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.fields().0
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.fields().1
    }

    /// Keys are as they were produced, so they need not be UTF-8.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = self.fields().2;
        std::iter::from_fn(move || {
            let mut length = || Some(u32::from_le_bytes(take(&mut rest, 4)?.try_into().ok()?));
            let (key_length, value_length) = (length()?, length()?);
            Some((take(&mut rest, key_length)?, take(&mut rest, value_length)))
        })
    }

    /// A copy with another offset, and with only its first `headers` headers.
    pub fn shortened(&self, offset: i64, headers: usize) -> Self {
        let cut: usize = self
            .headers()
            .skip(headers)
            .map(|(key, value)| 8 + key.len() + value.map_or(0, <[u8]>::len))
            .sum();
        Self {
            offset,
            bytes: self.bytes[..self.bytes.len() - cut].into(),
            ..*self
        }
    }

    fn fields(&self) -> (Option<&[u8]>, Option<&[u8]>, &[u8]) {
        let mut rest = &*self.bytes;
        (
            take(&mut rest, self.key_length),
            take(&mut rest, self.value_length),
            rest,
        )
    }
}

fn take<'a>(rest: &mut &'a [u8], length: u32) -> Option<&'a [u8]> {
    if length == ABSENT {
        None
    } else {
        rest.split_off(..length as usize)
    }
}

impl wasmill_core::lane::Message for Record {
    fn offset(&self) -> i64 {
        self.offset
    }

    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn key_hash(&self) -> Option<u64> {
        self.key()
            .map(|key| BuildHasherDefault::<DefaultHasher>::new().hash_one(key))
    }
}
