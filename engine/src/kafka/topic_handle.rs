//! A client's handle on one topic, through which records are sent.

use std::ffi::c_void;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::bindings::{rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value};

use super::client::Client;
use super::error::{c_string, take_error};
use super::{Error, PartitionId, Token};

pub struct Outgoing<'a, H> {
    /// `None` lets the partitioner choose.
    pub partition: Option<i32>,
    /// `None`, and to librdkafka also 0, mean the present time.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: H,
}

/// What librdkafka does with a record's value. It copies all else.
#[derive(Clone, Copy)]
pub(super) enum Ownership {
    Copied,
    Borrowed,
}

pub struct Topic {
    raw: NonNull<rd::rd_kafka_topic_t>,
    pub(super) client: Arc<Client>,
}

// SAFETY: a topic handle may be used from any thread, and from several at once.
unsafe impl Send for Topic {}

// SAFETY: as above.
unsafe impl Sync for Topic {}

impl Topic {
    pub(super) fn new(client: &Arc<Client>, name: &str) -> Result<Self, Error> {
        // SAFETY: the handle and the name are alive.
        let raw =
            unsafe { rd::rd_kafka_topic_new(client.raw(), c_string(name)?.as_ptr(), null_mut()) };
        Ok(Self {
            raw: NonNull::new(raw).ok_or_else(|| Error::other("not a usable topic name"))?,
            client: client.clone(),
        })
    }

    pub(super) fn raw(&self) -> *mut rd::rd_kafka_topic_t {
        self.raw.as_ptr()
    }

    /// Each pause and resume leaves a barrier in the partition's fetch queue, which a producer never reads. They
    /// would pile up, and librdkafka walks past them all to add the next. Only the old consumer API reaches that queue.
    pub(super) fn drop_barriers(&self, partition: PartitionId) {
        // SAFETY: the topic is alive. With no time to wait, this takes what is there, and has no message to return.
        unsafe { rd::rd_kafka_consume(self.raw(), partition.0, 0) };
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the client is still alive.
        unsafe { rd::rd_kafka_topic_destroy(self.raw()) }
    }
}

impl Topic {
    /// Copies the record into the producer's queue. After an error there will be no report.
    pub fn send<'a, H>(&self, record: Outgoing<'a, H>, token: usize) -> Result<(), Error>
    where
        H: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        // SAFETY: nothing is borrowed.
        unsafe { self.produce(record, Token::Single(token), Ownership::Copied) }
    }

    /// # Safety
    /// A borrowed value stays as it is until its report, or until the client is destroyed.
    pub(super) unsafe fn produce<'a, H>(
        &self,
        record: Outgoing<'a, H>,
        token: Token,
        ownership: Ownership,
    ) -> Result<(), Error>
    where
        H: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let flags = match ownership {
            Ownership::Copied => rd::RD_KAFKA_MSG_F_COPY,
            Ownership::Borrowed => 0,
        };
        let start = |bytes: Option<&[u8]>| bytes.map_or(null(), <[u8]>::as_ptr).cast::<c_void>();
        let size = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let memory = |bytes| Value {
            mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: start(bytes).cast_mut(),
                size: size(bytes),
            },
        };
        let field = |vtype, u| rd::rd_kafka_vu_t { vtype, u };
        // SAFETY: librdkafka copies every other slice before it returns. It takes over the headers
        // on success, and otherwise they are freed here.
        unsafe {
            let mut headers: *mut rd::rd_kafka_headers_t = null_mut();
            for (key, value) in record.headers {
                if headers.is_null() {
                    headers = rd::rd_kafka_headers_new(8);
                }
                rd::rd_kafka_header_add(
                    headers,
                    key.as_ptr().cast(),
                    key.len() as isize,
                    start(value),
                    size(value) as isize,
                );
            }
            let fields = [
                field(Field::RD_KAFKA_VTYPE_RKT, Value { rkt: self.raw() }),
                field(
                    Field::RD_KAFKA_VTYPE_PARTITION,
                    Value {
                        i32_: record.partition.unwrap_or(-1),
                    },
                ),
                field(Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: flags }),
                field(
                    Field::RD_KAFKA_VTYPE_TIMESTAMP,
                    Value {
                        i64_: record.timestamp.unwrap_or(0),
                    },
                ),
                field(Field::RD_KAFKA_VTYPE_KEY, memory(record.key)),
                field(Field::RD_KAFKA_VTYPE_VALUE, memory(record.value)),
                field(
                    Field::RD_KAFKA_VTYPE_OPAQUE,
                    Value {
                        ptr: std::ptr::without_provenance_mut(token.to_word()),
                    },
                ),
                field(Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ];
            take_error(rd::rd_kafka_produceva(
                self.client.raw(),
                fields.as_ptr(),
                fields.len(),
            ))
            .inspect_err(|_| {
                if !headers.is_null() {
                    rd::rd_kafka_headers_destroy(headers);
                }
            })
        }
    }
}
