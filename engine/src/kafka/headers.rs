//! A record's headers in one buffer: for each, two lengths, its key and its value.

use std::ffi::{CStr, c_char};
use std::mem::offset_of;
use std::ptr::{null, null_mut};

use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};

use super::list::slice;
use crate::telemetry::Trace;

/// In place of a length: absent, which differs from empty.
const ABSENT: u32 = u32::MAX;
/// What a header takes besides its key and value.
pub(super) const FRAMING: usize = 8;

/// librdkafka's `rd_kafka_header_t`. Its API gives a key only as a C string, which would end at a NUL.
#[repr(C)]
struct NativeHeader {
    serialized_size: usize,
    value_size: usize,
    name_size: usize,
    value: *const c_char,
    name: [c_char; 1],
}

/// How librdkafka's `rd_kafka_msg_t` begins, for a message that was consumed.
#[repr(C)]
struct NativeMessage {
    public: rd::rd_kafka_message_t,
    link: [usize; 2],
    flags: i32,
    timestamp_type: i32,
    timestamp: i64,
    parsed_headers: usize,
    status: i32,
    broker: i32,
    wire_headers_size: i32,
    wire_headers: *const u8,
}

/// Whether it is plain to see that a message has no headers. librdkafka allocates a buffer to find that out.
///
/// # Safety
/// `message` is a live message from a consumer.
unsafe fn has_none(message: *const rd::rd_kafka_message_t) -> bool {
    // SAFETY: every consumed message is part of such a struct. Should another librdkafka lay it out
    // differently, the pointer would not be to the end of the value, and is not followed.
    unsafe {
        let native = &*message.cast::<NativeMessage>();
        let value = native.public.payload.cast::<u8>();
        // On the wire, their count follows the value.
        !value.is_null()
            && native.wire_headers == value.add(native.public.len)
            && native.wire_headers_size == 1
            && *native.wire_headers == 0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headers {
    bytes: Vec<u8>,
    count: usize,
}

impl Headers {
    /// With room for `count` headers whose keys and values are `size` bytes in all.
    pub fn with_capacity(count: usize, size: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(size + count * FRAMING),
            count: 0,
        }
    }

    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.bytes.extend((key.len() as u32).to_le_bytes());
        self.bytes.extend(length_of(value).to_le_bytes());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.count += 1;
    }

    /// Adds these, with the trace's headers in place of any that they have.
    #[inline]
    pub fn extend_in_trace<'a>(
        &mut self,
        headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        trace: Option<&Trace>,
    ) {
        for (key, value) in headers.filter(|(key, _)| trace.is_none() || !Trace::replaces(key)) {
            self.push(key, value);
        }
        if let Some(trace) = trace {
            for (key, value) in trace.headers() {
                self.push(key.as_bytes(), Some(value.as_bytes()));
            }
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub(super) fn packed(&self) -> &[u8] {
        &self.bytes
    }

    /// Replaces these by a message's. Returns false if librdkafka could not parse them.
    ///
    /// # Safety
    /// `message` is a live message from a consumer.
    pub(super) unsafe fn read(&mut self, message: *const rd::rd_kafka_message_t) -> bool {
        self.clear();
        let mut headers = null_mut();
        // SAFETY: the message is alive, and owns its headers. Each name is the last field of one.
        unsafe {
            if has_none(message) {
                return true;
            }
            match rd::rd_kafka_message_headers(message, &mut headers) {
                Code::RD_KAFKA_RESP_ERR_NO_ERROR => {}
                code => return code == Code::RD_KAFKA_RESP_ERR__NOENT,
            }
            for index in 0..rd::rd_kafka_header_cnt(headers) {
                let mut name = null();
                let mut value = null();
                let mut size = 0;
                rd::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
                let native = &*name
                    .byte_sub(offset_of!(NativeHeader, name))
                    .cast::<NativeHeader>();
                // Should another librdkafka be laid out differently, its size is not trusted.
                let is_as_expected = native.value.cast() == value && native.value_size == size;
                let key = match is_as_expected {
                    true => slice(name.cast::<u8>(), native.name_size),
                    false => CStr::from_ptr(name).to_bytes(),
                };
                self.push(
                    key,
                    (!value.is_null()).then(|| slice(value.cast::<u8>(), size)),
                );
            }
        }
        true
    }
}

pub(super) fn unpack(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || {
        let mut length = || Some(u32::from_le_bytes(take(&mut rest, 4)?.try_into().ok()?));
        let key_length = length()?;
        let value_length = length()?;
        Some((take(&mut rest, key_length)?, take(&mut rest, value_length)))
    })
}

pub(super) fn length_of(field: Option<&[u8]>) -> u32 {
    field.map_or(ABSENT, |bytes| bytes.len() as u32)
}

/// Splits off a field whose length is from [`length_of`].
pub(super) fn take<'a>(rest: &mut &'a [u8], length: u32) -> Option<&'a [u8]> {
    if length == ABSENT {
        None
    } else {
        rest.split_off(..length as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::message::{Header, OwnedHeaders};
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use rdkafka::{ClientConfig, Offset, TopicPartitionList};

    use super::super::EmbeddedBroker;
    use super::*;

    #[test]
    fn this_librdkafka_shows_which_messages_have_none() {
        let wait = Duration::from_secs(60);
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("t", 1).unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", broker.address());
        let producer: BaseProducer = config.create().unwrap();
        let record = || BaseRecord::<str, str>::to("t");
        let empty = OwnedHeaders::new().insert(Header::<&str> {
            key: "",
            value: None,
        });
        for record in [
            record().payload("v"),
            record().payload("v").headers(empty),
            record(),
        ] {
            producer.send(record).unwrap();
        }
        producer.flush(wait).unwrap();

        let consumer: BaseConsumer = config.set("group.id", "g").create().unwrap();
        let mut start = TopicPartitionList::new();
        start
            .add_partition_offset("t", 0, Offset::Beginning)
            .unwrap();
        consumer.assign(&start).unwrap();
        let found = [(); 3].map(|()| {
            let message = consumer.poll(wait).unwrap().unwrap();
            let mut headers = Headers::default();
            // SAFETY: the message is alive, and from a consumer.
            unsafe {
                assert!(headers.read(message.ptr()));
                (has_none(message.ptr()), headers.count())
            }
        });
        assert_eq!(found, [(true, 0), (false, 1), (false, 0)]);
    }
}
