//! One partition's prefetched messages. librdkafka stops fetching for it while the queue is full.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};
use wasmill_core::cpu_cache;
use wasmill_core::partition::Watermarks;

use super::client::{Client, Queue};
use super::error::{c_string, from_code, text};
use super::record::Copier;
use super::{Error, Offset, Record, TopicPartition, Waker, list};

/// Messages taken from a queue at once.
const CHUNK: usize = 256;
/// What librdkafka holds for a fetched message besides its bytes, roughly.
const QUEUED_OVERHEAD: usize = 300;

pub enum Fetched {
    Record(Record),
    /// Every message below this offset has been fetched.
    End(Offset),
    Failed(Error),
}

pub struct PartitionQueue {
    queue: Queue,
    waker: Arc<Waker>,
    more: bool,
    partition: TopicPartition,
    topic: CString,
    /// Of the keys and values in the last chunk.
    mean_size: usize,
}

impl PartitionQueue {
    pub(super) fn split(
        client: &Arc<Client>,
        partition: &TopicPartition,
        waker: Arc<Waker>,
    ) -> Result<Self, Error> {
        let topic = c_string(&partition.topic)?;
        // SAFETY: the handle is alive, and the queue that it returns is ours. The callback is set
        // last, since on a forwarded queue it would not fire.
        let queue = unsafe {
            let raw = rd::rd_kafka_queue_get_partition(
                client.raw(),
                topic.as_ptr(),
                partition.partition.0,
            );
            if !raw.is_null() {
                rd::rd_kafka_queue_forward(raw, null_mut());
            }
            Queue::new(client, raw, Some(waker.clone()))?
        };
        Ok(Self {
            queue,
            waker,
            more: true,
            partition: partition.clone(),
            topic,
            mean_size: 0,
        })
    }

    pub(super) fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Whether [`PartitionQueue::fetch`] might find something.
    pub fn is_ready(&mut self) -> bool {
        self.more |= self.waker.take();
        self.more
    }

    /// Makes it ready, as is needed after a seek: what arrives behind outdated messages wakes nobody.
    pub fn look_again(&mut self) {
        self.more = true;
    }

    /// A chunk of what has arrived, without waiting.
    pub fn fetch(&mut self) -> Vec<Fetched> {
        let mut messages = [null_mut(); CHUNK];
        // SAFETY: the queue is alive, and the array has room for the count given.
        let count = unsafe {
            rd::rd_kafka_consume_batch_queue(self.queue.raw(), 0, messages.as_mut_ptr(), CHUNK)
        };
        let messages = &messages[..usize::try_from(count).unwrap_or(0)];
        // The waker fires only for a queue that was empty, so keep looking until it is.
        self.more = !messages.is_empty();
        let mut copier = Copier::default();
        let mut bytes = 0;
        let mut later = messages.iter().skip(cpu_cache::AHEAD);
        // SAFETY: each message is alive until it is destroyed below.
        let take = |(&raw, more): (&*mut rd::rd_kafka_message_t, usize)| unsafe {
            if let Some(&later) = later.next() {
                cpu_cache::load_at((*later).key.cast(), (*later).key_len);
                // The headers follow the value.
                cpu_cache::load_at((*later).payload.cast(), (*later).len + 1);
            }
            bytes += (*raw).key_len + (*raw).len;
            match (*raw).err {
                Code::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(copier.copy(raw, more)),
                Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(Offset((*raw).offset)),
                code => Fetched::Failed(from_code(code, text(rd::rd_kafka_message_errstr(raw)))),
            }
        };
        let items = Vec::from_iter(messages.iter().zip((0..messages.len()).rev()).map(take));
        copier.finish();
        // Between the copies, its atomics would wait for each to reach the cache.
        for &raw in messages {
            // SAFETY: the message is ours, and nothing refers to it any more.
            unsafe { rd::rd_kafka_message_destroy(raw) }
        }
        self.mean_size = bytes.checked_div(items.len()).unwrap_or(self.mean_size);
        items
    }

    /// How many messages wait in it.
    pub fn count(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { rd::rd_kafka_queue_length(self.queue.raw()) }
    }

    /// An estimate, since librdkafka tells only the count.
    pub fn queued_bytes(&self) -> usize {
        self.count() * (self.mean_size + QUEUED_OVERHEAD)
    }

    pub fn watermarks(&self) -> Watermarks {
        let mut low = list::UNKNOWN;
        let mut high = list::UNKNOWN;
        let client = self.queue.client.raw();
        // SAFETY: the handle and the name are alive. A failure leaves the two unknown.
        unsafe {
            rd::rd_kafka_get_watermark_offsets(
                client,
                self.topic.as_ptr(),
                self.partition.partition.0,
                &mut low,
                &mut high,
            )
        };
        let known = |offset| (offset >= 0).then_some(Offset(offset));
        Watermarks {
            low: known(low),
            high: known(high),
        }
    }
}
