//! A group member whose partitions each have a queue of their own.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Instant;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};

use super::client::{Client, Queue, Role, Waker};
use super::error::{Error, c_string, text};
use super::{CommitMetadata, Offsets, Queries, Record, TopicPartition, list, settings};
use crate::config;

/// Messages taken from a queue at once.
const CHUNK: usize = 256;
/// A seek needs no broker, only a turn on librdkafka's main thread.
const SEEK_TIMEOUT_MS: i32 = 1000;

pub enum ConsumerEvent {
    /// Answer with [`Consumer::assign`]. Until then librdkafka fetches nothing.
    Assigned(Vec<TopicPartition>),
    /// Answer with [`Consumer::unassign`]. Until then librdkafka fetches nothing.
    Revoked(Vec<TopicPartition>),
    /// The answer to [`Consumer::commit`]: the offsets that were stored, and why others were not.
    Committed(Offsets, Option<Error>),
    Failed(Error),
}

pub struct Consumer {
    events: Queue,
    /// Whether this member uses the classic protocol, and is not static.
    unsubscribes: bool,
}

impl Consumer {
    /// Events wake the calling thread.
    pub fn new(config: config::Client<'_>) -> Result<Self, Error> {
        let client = Client::new(
            Role::Consumer,
            &settings::consumer(config),
            config.name,
            &config.kafka.secrets,
        )?;
        let unsubscribes =
            settings::is_classic(config) && config.kafka.get("group.instance.id").is_none();
        // SAFETY: the handle is alive, and the queue that it returns is ours.
        unsafe {
            Error::check(rd::rd_kafka_poll_set_consumer(client.raw()))?;
            let events = Queue::new(
                &client,
                rd::rd_kafka_queue_get_consumer(client.raw()),
                Some(Waker::new()),
            )?;
            Ok(Self {
                events,
                unsubscribes,
            })
        }
    }

    fn raw(&self) -> *mut rd::rd_kafka_t {
        self.events.client.raw()
    }

    pub fn queries(&self) -> Queries {
        Queries::new(&self.events.client)
    }

    pub fn subscribe<'a>(&self, topics: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
        let mut list = TopicPartitionList::new();
        topics
            .into_iter()
            .for_each(|topic| _ = list.add_topic_unassigned(topic));
        // SAFETY: the handle and the list are alive.
        Error::check(unsafe { rd::rd_kafka_subscribe(self.raw(), list.ptr()) })
    }

    /// The next event, without waiting. Each call restarts the `max.poll.interval.ms` timer.
    pub fn poll(&self) -> Option<ConsumerEvent> {
        self.next_event(&self.events, 0)
    }

    fn next_event(&self, queue: &Queue, timeout_ms: i32) -> Option<ConsumerEvent> {
        loop {
            let event = queue.poll(timeout_ms)?;
            // SAFETY: the list belongs to the event, and is null for kinds that have none.
            let entries =
                || unsafe { list::read(rd::rd_kafka_event_topic_partition_list(event.raw())) };
            let partitions = || {
                entries()
                    .into_iter()
                    .map(|(partition, _)| partition)
                    .collect()
            };
            return Some(match (event.kind(), event.result()) {
                (rd::RD_KAFKA_EVENT_REBALANCE, _)
                    if event.code() == Code::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS =>
                {
                    ConsumerEvent::Assigned(partitions())
                }
                (rd::RD_KAFKA_EVENT_REBALANCE, _) => ConsumerEvent::Revoked(partitions()),
                (rd::RD_KAFKA_EVENT_OFFSET_COMMIT, Err(error)) => {
                    ConsumerEvent::Committed(Offsets::new(), Some(error))
                }
                (rd::RD_KAFKA_EVENT_OFFSET_COMMIT, Ok(())) => {
                    let (mut stored, mut failure) = (Offsets::new(), None);
                    for (partition, result) in entries() {
                        match result {
                            Ok(offset) => _ = stored.insert(partition, offset),
                            Err(error) => failure = Some(error),
                        }
                    }
                    ConsumerEvent::Committed(stored, failure)
                }
                (_, Err(error)) => ConsumerEvent::Failed(error),
                (_, Ok(())) => continue,
            });
        }
    }

    /// What the client has complained of, which says more than the timeout that follows from it.
    pub fn reported_error(&self) -> Option<Error> {
        let failure = |event| {
            if let ConsumerEvent::Failed(error) = event {
                Some(error)
            } else {
                None
            }
        };
        std::iter::from_fn(|| self.poll())
            .filter_map(failure)
            .max_by_key(|error| error.to_string().len())
    }

    /// Whether the group has moved on without this member.
    pub fn is_lost(&self) -> bool {
        // SAFETY: the handle is alive.
        unsafe { rd::rd_kafka_assignment_lost(self.raw()) != 0 }
    }

    /// Gives a partition its own queue. Do it before assigning, or messages could change order.
    pub fn split(&self, partition: &TopicPartition) -> Result<PartitionQueue, Error> {
        let (topic, waker) = (c_string(&partition.topic)?, Waker::new());
        // SAFETY: the handle is alive, and the queue that it returns is ours. The callback is set
        // last, since on a forwarded queue it would not fire.
        let queue = unsafe {
            let raw =
                rd::rd_kafka_queue_get_partition(self.raw(), topic.as_ptr(), partition.partition);
            if !raw.is_null() {
                rd::rd_kafka_queue_forward(raw, null_mut());
            }
            Queue::new(&self.events.client, raw, Some(waker.clone()))?
        };
        Ok(PartitionQueue {
            queue,
            waker,
            more: true,
            paused: false,
            partition: partition.clone(),
            topic,
            scratch: Vec::new(),
        })
    }

    /// Starts each partition at its offset in `committed`, or else at the earliest.
    pub fn assign(&self, partitions: &[TopicPartition], committed: &Offsets) -> Result<(), Error> {
        let start = |partition| {
            (
                partition,
                committed.get(partition).copied().unwrap_or(list::BEGINNING),
            )
        };
        let list = list::build(partitions.iter().map(start))?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe {
            if self.is_cooperative() {
                Error::take(rd::rd_kafka_incremental_assign(self.raw(), list.ptr()))
            } else {
                Error::check(rd::rd_kafka_assign(self.raw(), list.ptr()))
            }
        }
    }

    /// Owns the partitions, with no wish for their messages.
    pub fn assign_idle(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.assign(
            partitions,
            &partitions
                .iter()
                .map(|id| (id.clone(), list::END))
                .collect(),
        )
    }

    pub fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let list = list::build(
            partitions
                .iter()
                .map(|partition| (partition, list::UNKNOWN)),
        )?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe {
            if self.is_cooperative() {
                Error::take(rd::rd_kafka_incremental_unassign(self.raw(), list.ptr()))
            } else {
                Error::check(rd::rd_kafka_assign(self.raw(), null()))
            }
        }
    }

    fn is_cooperative(&self) -> bool {
        // SAFETY: the handle is alive, and the answer is a static string or null.
        unsafe { text(rd::rd_kafka_rebalance_protocol(self.raw())) == "COOPERATIVE" }
    }

    /// Starts a commit, which ends in one [`ConsumerEvent::Committed`].
    pub fn commit(&self, offsets: &Offsets, notes: &CommitMetadata) -> Result<(), Error> {
        let list = list::build(
            offsets
                .iter()
                .map(|(partition, offset)| (partition, *offset)),
        )?;
        for (id, note) in notes {
            list.find_partition(&id.topic, id.partition)
                .iter_mut()
                .for_each(|entry| entry.set_metadata(note));
        }
        // SAFETY: the handle, the list and the queue are alive.
        Error::check(unsafe {
            rd::rd_kafka_commit_queue(self.raw(), list.ptr(), self.events.raw(), None, null_mut())
        })
    }

    /// Leaves the group, waiting until `deadline` at most. Answer any open rebalance first.
    pub fn leave(&self, deadline: Instant) -> Result<(), Error> {
        // Closing alone does not tell the group when a cooperative member owns nothing.
        if self.unsubscribes {
            // SAFETY: the handle is alive.
            Error::check(unsafe { rd::rd_kafka_unsubscribe(self.raw()) })?;
            self.serve_until(&self.events, deadline, || !self.has_member_id())?;
        }
        // SAFETY: the handle is alive, and the queue and the error object that it returns are ours.
        let events = unsafe {
            let events = Queue::new(
                &self.events.client,
                rd::rd_kafka_queue_new(self.raw()),
                None,
            )?;
            Error::take(rd::rd_kafka_consumer_close_queue(self.raw(), events.raw()))?;
            events
        };
        // SAFETY: the handle is alive.
        self.serve_until(
            &events,
            deadline,
            || unsafe { rd::rd_kafka_consumer_closed(self.raw()) } != 0,
        )
    }

    /// Answers rebalances on the way out of the group.
    fn serve_until(
        &self,
        events: &Queue,
        deadline: Instant,
        done: impl Fn() -> bool,
    ) -> Result<(), Error> {
        while !done() {
            if Instant::now() >= deadline {
                return Err(Error::other(
                    "the group's coordinator did not answer in time",
                ));
            }
            match self.next_event(events, 10) {
                Some(ConsumerEvent::Assigned(partitions)) => self.assign_idle(&partitions)?,
                Some(ConsumerEvent::Revoked(partitions)) => self.unassign(&partitions)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn has_member_id(&self) -> bool {
        // SAFETY: the handle is alive, and the answer is null or a string that is ours to free.
        unsafe {
            let id = rd::rd_kafka_memberid(self.raw());
            let has_one = !text(id).is_empty();
            rd::rd_kafka_mem_free(self.raw(), id.cast());
            has_one
        }
    }
}

pub enum Fetched {
    Record(Record),
    /// Every message below this offset has been fetched.
    End(i64),
    Failed(Error),
}

/// One partition's prefetched messages. librdkafka stops fetching for it while the queue is full.
pub struct PartitionQueue {
    queue: Queue,
    waker: Arc<Waker>,
    more: bool,
    paused: bool,
    partition: TopicPartition,
    topic: CString,
    scratch: Vec<u8>,
}

impl PartitionQueue {
    pub(super) fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Whether [`PartitionQueue::fetch`] might find something.
    pub fn is_ready(&mut self) -> bool {
        self.more |= self.waker.take();
        self.more
    }

    /// Moves a chunk of what has arrived to `into`, without waiting.
    pub fn fetch(&mut self, into: &mut VecDeque<Fetched>) {
        let mut messages = [null_mut(); CHUNK];
        // SAFETY: the queue is alive, and the array has room for the count given.
        let count = unsafe {
            rd::rd_kafka_consume_batch_queue(self.queue.raw(), 0, messages.as_mut_ptr(), CHUNK)
        };
        let count = usize::try_from(count).unwrap_or(0);
        // The waker fires only for a queue that was empty, so keep looking until it is.
        self.more = count > 0;
        for &raw in &messages[..count] {
            // SAFETY: each message is ours, and is destroyed after its last use.
            unsafe {
                into.push_back(match (*raw).err {
                    Code::RD_KAFKA_RESP_ERR_NO_ERROR => {
                        Fetched::Record(Record::copy(&*raw, &mut self.scratch))
                    }
                    Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End((*raw).offset),
                    code => {
                        Fetched::Failed(Error::new(code, text(rd::rd_kafka_message_errstr(raw))))
                    }
                });
                rd::rd_kafka_message_destroy(raw);
            }
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// Stops the fetching, and discards what was prefetched, until the next seek.
    pub fn pause(&mut self) -> Result<(), Error> {
        self.set_paused(true)
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), Error> {
        if self.paused != paused {
            let list = list::build([(&self.partition, list::UNKNOWN)])?;
            let change = if paused {
                rd::rd_kafka_pause_partitions
            } else {
                rd::rd_kafka_resume_partitions
            };
            // SAFETY: the handle and the list are alive.
            Error::check(unsafe { change(self.queue.client.raw(), list.ptr()) })?;
            self.paused = paused;
        }
        Ok(())
    }

    /// Discards what was prefetched. After success, nothing from before the seek can arrive.
    pub fn seek(&mut self, offset: i64) -> Result<(), Error> {
        self.set_paused(false)?;
        let list = list::build([(&self.partition, offset)])?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe {
            Error::take(rd::rd_kafka_seek_partitions(
                self.queue.client.raw(),
                list.ptr(),
                SEEK_TIMEOUT_MS,
            ))?
        };
        self.more = true;
        list::offsets(&list).map(drop)
    }

    /// The log's first offset and its end, as of the last fetch.
    pub fn watermarks(&self) -> (Option<i64>, Option<i64>) {
        let (mut low, mut high) = (list::UNKNOWN, list::UNKNOWN);
        let (client, partition) = (self.queue.client.raw(), self.partition.partition);
        // SAFETY: the handle and the name are alive. A failure leaves the two unknown.
        unsafe {
            rd::rd_kafka_get_watermark_offsets(
                client,
                self.topic.as_ptr(),
                partition,
                &mut low,
                &mut high,
            )
        };
        ((low >= 0).then_some(low), (high >= 0).then_some(high))
    }
}

impl Drop for PartitionQueue {
    /// A pause would outlive the assignment, and stall the partition when it next comes back.
    fn drop(&mut self) {
        let _ = self.set_paused(false);
    }
}
