//! An idempotent producer that never gives up, and reports on each record with a token.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use rdkafka::bindings::{
    self as rd, rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value,
};

use super::client::{Client, Queue, Role, Waker};
use super::error::{Error, c_string};
use super::{Batching, Queries, list, settings};
use crate::config;

pub struct Outgoing<'a, H> {
    /// `None` lets the partitioner choose.
    pub partition: Option<i32>,
    /// `None`, and to librdkafka also 0, mean the present time.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: H,
}

/// `T` is the token that goes in with each record and comes back with its report.
pub struct Producer<T> {
    reports: Queue,
    token: PhantomData<fn(T) -> T>,
}

impl<T: Send> Producer<T> {
    /// Reports wake `waker`.
    pub fn new(
        config: config::Client<'_>,
        batching: Batching,
        waker: Arc<Waker>,
    ) -> Result<Self, Error> {
        let client = Client::new(
            Role::Producer,
            &settings::producer(config.kafka, batching),
            config.name,
            &config.kafka.secrets,
        )?;
        // SAFETY: the handle is alive, and the queue that it returns is ours.
        let reports = unsafe {
            Queue::new(
                &client,
                rd::rd_kafka_queue_get_main(client.raw()),
                Some(waker),
            )?
        };
        Ok(Self {
            reports,
            token: PhantomData,
        })
    }

    pub fn queries(&self) -> Queries {
        Queries::new(&self.reports.client)
    }

    pub fn topic(&self, name: &str) -> Result<Topic<T>, Error> {
        Ok(Topic {
            handle: TopicHandle::new(&self.reports.client, name)?,
            token: PhantomData,
        })
    }
}

impl<T> Producer<T> {
    /// Hands over the reports that have arrived, and returns the client's own errors.
    pub fn poll(&self, mut report: impl FnMut(T, Result<(), Error>)) -> Vec<Error> {
        let mut errors = Vec::new();
        while let Some(event) = self.reports.poll(0) {
            if event.kind() != rd::RD_KAFKA_EVENT_DR {
                errors.extend(event.result().err());
                continue;
            }
            // SAFETY: the messages belong to the event. Each is reported once, and its opaque is
            // the box that `Topic::send` made from a `T`.
            while let Some(message) =
                unsafe { rd::rd_kafka_event_message_next(event.raw()).as_ref() }
            {
                // SAFETY: as above.
                report(
                    *unsafe { Box::from_raw(message._private.cast::<T>()) },
                    outcome(message),
                );
            }
        }
        errors
    }
}

/// When a request fails and a later one succeeds, librdkafka infers that the first was stored, and
/// reports it so, without an offset. But a broker that does not yet know the producer on that
/// partition takes any sequence number, so the first may never have arrived.
fn outcome(report: &rd::rd_kafka_message_t) -> Result<(), Error> {
    Error::check(report.err)?;
    if report.offset == list::UNKNOWN {
        return Err(Error::other(
            "the broker acknowledged a later record, but never this one",
        ));
    }
    Ok(())
}

impl<T> Drop for Producer<T> {
    /// Records that are still unsent must not arrive long after their partition has moved on.
    fn drop(&mut self) {
        // SAFETY: the handle is alive.
        unsafe {
            rd::rd_kafka_purge(
                self.reports.client.raw(),
                rd::RD_KAFKA_PURGE_F_QUEUE | rd::RD_KAFKA_PURGE_F_INFLIGHT,
            )
        };
        self.poll(|_, _| {});
    }
}

pub(super) struct TopicHandle {
    raw: NonNull<rd::rd_kafka_topic_t>,
    client: Arc<Client>,
}

// SAFETY: a topic handle may be used from any thread, and from several at once.
unsafe impl Send for TopicHandle {}
// SAFETY: as above.
unsafe impl Sync for TopicHandle {}

impl TopicHandle {
    pub fn new(client: &Arc<Client>, name: &str) -> Result<Self, Error> {
        // SAFETY: the handle and the name are alive.
        let raw =
            unsafe { rd::rd_kafka_topic_new(client.raw(), c_string(name)?.as_ptr(), null_mut()) };
        Ok(Self {
            raw: NonNull::new(raw).ok_or_else(|| Error::other("not a usable topic name"))?,
            client: client.clone(),
        })
    }

    pub fn raw(&self) -> *mut rd::rd_kafka_topic_t {
        self.raw.as_ptr()
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the client is still alive.
        unsafe { rd::rd_kafka_topic_destroy(self.raw()) }
    }
}

pub struct Topic<T> {
    handle: TopicHandle,
    token: PhantomData<fn(T) -> T>,
}

impl<T: Send> Topic<T> {
    /// Copies the record into the producer's queue. After an error there will be no report.
    pub fn send<'a, H>(&self, record: Outgoing<'a, H>, token: T) -> Result<(), Error>
    where
        H: Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let start = |bytes: Option<&[u8]>| bytes.map_or(null(), <[u8]>::as_ptr).cast::<c_void>();
        let size = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let memory = |bytes| Value {
            mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: start(bytes).cast_mut(),
                size: size(bytes),
            },
        };
        let field = |vtype, u| rd::rd_kafka_vu_t { vtype, u };
        let token = Box::into_raw(Box::new(token));
        // SAFETY: librdkafka copies every slice before it returns. It takes over the headers and
        // the token on success; otherwise both are freed here.
        unsafe {
            let mut headers: *mut rd::rd_kafka_headers_t = null_mut();
            for (key, value) in record.headers {
                if headers.is_null() {
                    headers = rd::rd_kafka_headers_new(4);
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
                field(
                    Field::RD_KAFKA_VTYPE_RKT,
                    Value {
                        rkt: self.handle.raw(),
                    },
                ),
                field(
                    Field::RD_KAFKA_VTYPE_PARTITION,
                    Value {
                        i32_: record.partition.unwrap_or(-1),
                    },
                ),
                field(
                    Field::RD_KAFKA_VTYPE_MSGFLAGS,
                    Value {
                        i: rd::RD_KAFKA_MSG_F_COPY,
                    },
                ),
                field(
                    Field::RD_KAFKA_VTYPE_TIMESTAMP,
                    Value {
                        i64_: record.timestamp.unwrap_or(0),
                    },
                ),
                field(Field::RD_KAFKA_VTYPE_KEY, memory(record.key)),
                field(Field::RD_KAFKA_VTYPE_VALUE, memory(record.value)),
                field(Field::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: token.cast() }),
                field(Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ];
            Error::take(rd::rd_kafka_produceva(
                self.handle.client.raw(),
                fields.as_ptr(),
                fields.len(),
            ))
            .inspect_err(|_| {
                drop(Box::from_raw(token));
                if !headers.is_null() {
                    rd::rd_kafka_headers_destroy(headers);
                }
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;

    /// Like a real broker that does not know the producer yet, the mock takes any sequence number.
    #[test]
    fn a_first_batch_that_must_be_sent_again_is_not_overtaken() {
        for batching in [Batching::UpTo(1), Batching::Bulk(1)] {
            let cluster = MockCluster::new(1).unwrap();
            cluster.create_topic("out", 1, 1).unwrap();
            cluster
                .broker_round_trip_time(1, Duration::from_millis(50))
                .unwrap();
            cluster.request_errors(
                RDKafkaApiKey::Produce,
                &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION],
            );
            let mut kafka = config::Properties::default();
            kafka.brokers = cluster.bootstrap_servers();
            let producer = Producer::new(
                config::Client::new(&"s".into(), "g", &kafka),
                batching,
                Waker::new(),
            )
            .unwrap();
            let topic = producer.topic("out").unwrap();
            for number in 0..3 {
                let headers = std::iter::empty();
                let record = Outgoing {
                    partition: Some(0),
                    timestamp: None,
                    key: None,
                    value: Some(b"x"),
                    headers,
                };
                topic.send(record, number).unwrap();
            }
            let (mut stored, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(60));
            while stored.len() < 3 && Instant::now() < deadline {
                std::thread::park_timeout(Duration::from_millis(10));
                producer.poll(|number, result| stored.push((number, result.is_ok())));
            }
            assert_eq!(stored, [(0, true), (1, true), (2, true)], "{batching:?}");
        }
    }

    #[test]
    fn a_delivery_that_is_only_inferred_does_not_count() {
        let report = |offset| rd::rd_kafka_message_t {
            err: rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: null_mut(),
            partition: 0,
            payload: null_mut(),
            len: 0,
            key: null_mut(),
            key_len: 0,
            offset,
            _private: null_mut(),
        };
        // -1 is the broker's own answer to a record that it has already.
        assert_eq!(
            [-1001, -1, 0].map(|offset| outcome(&report(offset)).is_ok()),
            [false, true, true]
        );
    }
}
