//! A group member whose partitions each have a queue of their own.

use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings::rd_kafka_resp_err_t as Code;
use rdkafka::{TopicPartitionList, bindings as rd};
use wasmill_core::action::OffsetCommit;

use super::client::{Client, Queue, Role};
use super::error::{c_string, check, take_error, text};
use super::{
    Error, Membership, Offset, Offsets, PartitionQueue, Position, Queries, TopicPartition, Waker,
    list, settings,
};
use crate::config;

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
    waker: Arc<Waker>,
    /// Whether this member uses the classic protocol, and is not static.
    unsubscribes: bool,
    /// The user has set `fetch.wait.max.ms`, and `fetch.queue.backoff.ms`.
    has_fixed_wait: bool,
    has_fixed_backoff: bool,
}

impl Consumer {
    /// Events wake the calling thread.
    pub fn new(config: config::Client<'_>) -> Result<Self, Error> {
        Self::with_waker(config, Waker::for_thread())
    }

    pub fn with_waker(config: config::Client<'_>, waker: Arc<Waker>) -> Result<Self, Error> {
        let client = Client::new(
            Role::Consumer,
            &settings::consumer(config),
            config.name,
            config.kafka,
        )?;
        let unsubscribes =
            settings::is_classic(config) && config.kafka.get("group.instance.id").is_none();
        // SAFETY: the handle is alive, and the queue that it returns is ours.
        unsafe {
            check(rd::rd_kafka_poll_set_consumer(client.raw()))?;
            let events = Queue::new(
                &client,
                rd::rd_kafka_queue_get_consumer(client.raw()),
                Some(waker.clone()),
            )?;
            Ok(Self {
                events,
                waker,
                unsubscribes,
                has_fixed_wait: config.kafka.get(settings::FETCH_WAIT).is_some(),
                has_fixed_backoff: config.kafka.get(settings::QUEUE_BACKOFF).is_some(),
            })
        }
    }

    fn raw(&self) -> *mut rd::rd_kafka_t {
        self.events.client.raw()
    }

    pub fn queries(&self) -> Queries {
        Queries::new(&self.events.client)
    }

    /// Limits how long the fetches to come wait for messages, and for room in a full queue. The user's own settings stay.
    pub fn set_fetch_wait(&mut self, wait: Duration) -> Result<(), Error> {
        if !self.has_fixed_wait {
            self.set_time(settings::FETCH_WAIT, wait)?;
        }
        if !self.has_fixed_backoff {
            self.set_time(
                settings::QUEUE_BACKOFF,
                wait.min(settings::LONGEST_QUEUE_BACKOFF),
            )?;
        }
        Ok(())
    }

    /// librdkafka has no call for this, but it reads those two properties anew for each fetch.
    fn set_time(&mut self, name: &str, time: Duration) -> Result<(), Error> {
        let name = c_string(name)?;
        let value = c_string(&time.as_millis().to_string())?;
        let mut error = [0; 200];
        // SAFETY: the config is part of the live handle. Setting such a property stores one aligned
        // integer, and frees nothing. A broker thread that reads it meanwhile can use either value.
        unsafe {
            let config = rd::rd_kafka_conf(self.raw()).cast_mut();
            match rd::rd_kafka_conf_set(
                config,
                name.as_ptr(),
                value.as_ptr(),
                error.as_mut_ptr(),
                error.len(),
            ) {
                rd::rd_kafka_conf_res_t::RD_KAFKA_CONF_OK => Ok(()),
                _ => Err(Error::other(text(error.as_ptr()))),
            }
        }
    }

    /// With no topics it leaves the group, even as a static member.
    pub fn subscribe<'a>(&self, topics: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
        let mut list = TopicPartitionList::new();
        topics
            .into_iter()
            .for_each(|topic| _ = list.add_topic_unassigned(topic));
        // SAFETY: the handle and the list are alive.
        check(unsafe {
            match list.count() {
                0 => rd::rd_kafka_unsubscribe(self.raw()),
                _ => rd::rd_kafka_subscribe(self.raw(), list.ptr()),
            }
        })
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
                    let mut stored = Offsets::new();
                    let mut failure = None;
                    for (partition, result) in entries() {
                        match result {
                            Ok(offset) => _ = stored.insert(partition, Offset(offset)),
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
            .max_by_key(Error::detail)
    }

    /// Whether the group has moved on without this member.
    pub fn is_lost(&self) -> bool {
        // SAFETY: the handle is alive.
        unsafe { rd::rd_kafka_assignment_lost(self.raw()) != 0 }
    }

    pub fn membership(&self) -> Result<Membership, Error> {
        Membership::of(&self.events.client)
    }

    /// Gives a partition its own queue. Do it before assigning, or messages could change order.
    pub fn split(&self, partition: &TopicPartition) -> Result<PartitionQueue, Error> {
        PartitionQueue::split(&self.events.client, partition, self.waker.sibling())
    }

    pub fn assign(&self, positions: &[(TopicPartition, Position)]) -> Result<(), Error> {
        self.assign_list(&list::of_positions(positions)?)
    }

    fn assign_list(&self, list: &TopicPartitionList) -> Result<(), Error> {
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe {
            if self.is_cooperative() {
                take_error(rd::rd_kafka_incremental_assign(self.raw(), list.ptr()))
            } else {
                check(rd::rd_kafka_assign(self.raw(), list.ptr()))
            }
        }
    }

    /// Owns the partitions, with no wish for their messages.
    pub fn assign_idle(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.assign_list(&list::build(partitions.iter().map(|id| (id, list::END)))?)
    }

    pub fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        if self.is_cooperative() {
            return self.remove(partitions);
        }
        // SAFETY: the handle is alive.
        check(unsafe { rd::rd_kafka_assign(self.raw(), null()) })
    }

    /// For a consumer outside any group: reads these partitions too.
    pub fn add(&self, positions: &[(TopicPartition, Position)]) -> Result<(), Error> {
        let list = list::of_positions(positions)?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe { take_error(rd::rd_kafka_incremental_assign(self.raw(), list.ptr())) }
    }

    pub fn remove(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let list = list::of(partitions)?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        unsafe { take_error(rd::rd_kafka_incremental_unassign(self.raw(), list.ptr())) }
    }

    fn is_cooperative(&self) -> bool {
        // SAFETY: the handle is alive, and the answer is a static string or null.
        unsafe { text(rd::rd_kafka_rebalance_protocol(self.raw())) == "COOPERATIVE" }
    }

    /// Stops the fetching, and discards what was prefetched. A pause outlives the assignment.
    pub fn pause(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        // SAFETY: the handle and the list are alive.
        check(unsafe { rd::rd_kafka_pause_partitions(self.raw(), list::of(partitions)?.ptr()) })
    }

    /// The fetcher notices only after up to a second, unless a seek follows.
    pub fn resume(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        if partitions.is_empty() {
            return Ok(());
        }
        // SAFETY: the handle and the list are alive.
        check(unsafe { rd::rd_kafka_resume_partitions(self.raw(), list::of(partitions)?.ptr()) })
    }

    /// Returns the partitions for which it failed. For the others, nothing from before the seek can arrive.
    pub fn seek(
        &self,
        positions: &[(TopicPartition, Position)],
    ) -> Result<Vec<TopicPartition>, Error> {
        let list = list::of_positions(positions)?;
        // SAFETY: the handle and the list are alive, and the error object is ours.
        let (whole, each) = unsafe {
            let whole = take_error(rd::rd_kafka_seek_partitions(
                self.raw(),
                list.ptr(),
                SEEK_TIMEOUT_MS,
            ));
            (whole, list::read(list.ptr()))
        };
        let failed = each
            .into_iter()
            .filter(|(_, result)| whole.is_err() || result.is_err());
        Ok(failed.map(|(partition, _)| partition).collect())
    }

    /// Starts a commit, which ends in one [`ConsumerEvent::Committed`].
    pub fn commit(&self, commits: &[OffsetCommit]) -> Result<(), Error> {
        let list = list::of_commits(commits)?;
        // SAFETY: the handle, the list and the queue are alive.
        check(unsafe {
            rd::rd_kafka_commit_queue(self.raw(), list.ptr(), self.events.raw(), None, null_mut())
        })
    }

    /// Leaves the group, waiting until `deadline` at most. Answer any open rebalance first.
    pub fn leave(&self, deadline: Instant) -> Result<(), Error> {
        // Closing alone does not tell the group when a cooperative member owns nothing.
        if self.unsubscribes {
            self.unsubscribe(deadline)?;
        }
        // SAFETY: the handle is alive, and the queue and the error object that it returns are ours.
        let events = unsafe {
            let events = Queue::new(
                &self.events.client,
                rd::rd_kafka_queue_new(self.raw()),
                None,
            )?;
            take_error(rd::rd_kafka_consumer_close_queue(self.raw(), events.raw()))?;
            events
        };
        // SAFETY: the handle is alive.
        self.serve_until(
            &events,
            deadline,
            || unsafe { rd::rd_kafka_consumer_closed(self.raw()) } != 0,
        )
    }

    fn unsubscribe(&self, deadline: Instant) -> Result<(), Error> {
        self.subscribe([])?;
        let queries = self.queries();
        self.serve_until(&self.events, deadline, || queries.member_id().is_empty())
    }

    /// Takes the place of the static member with this consumer's `group.instance.id`, and gives it
    /// up, which makes the group rebalance. The classic protocol has no other way for a member to ask.
    pub fn vacate<'a>(
        self,
        topics: impl IntoIterator<Item = &'a str>,
        deadline: Instant,
    ) -> Result<(), Error> {
        self.subscribe(topics)?;
        let queries = self.queries();
        self.serve_until(&self.events, deadline, || !queries.member_id().is_empty())?;
        self.unsubscribe(deadline)?;
        // The id is forgotten before the request to leave is answered, and closing waits for that.
        self.leave(deadline)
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
}

#[cfg(test)]
mod tests {
    use super::super::{EmbeddedBroker, Fetched};
    use super::*;

    fn has_met_the_end(queue: &mut PartitionQueue) -> bool {
        let is_end = |fetched| matches!(fetched, Fetched::End(_));
        queue.fetch().into_iter().any(is_end)
    }

    /// `fetch.wait.max.ms` and `fetch.queue.backoff.ms`.
    fn waits(consumer: &Consumer) -> [String; 2] {
        [settings::FETCH_WAIT, settings::QUEUE_BACKOFF].map(|name| {
            let name = c_string(name).unwrap();
            let mut value = [0; 20];
            let mut size = value.len();
            // SAFETY: the handle is alive, and the array has room for the size given.
            unsafe {
                let config = rd::rd_kafka_conf(consumer.raw());
                rd::rd_kafka_conf_get(config, name.as_ptr(), value.as_mut_ptr(), &mut size);
                text(value.as_ptr())
            }
        })
    }

    #[test]
    fn a_short_fetch_wait_shortens_the_queue_backoff_unless_the_user_has_set_that() {
        let broker = EmbeddedBroker::start().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        for (properties, expected) in [
            ("", [["2", "2"], ["90", "5"]]),
            ("'fetch.wait.max.ms' = 7", [["7", "2"], ["7", "5"]]),
            ("'fetch.queue.backoff.ms' = 7", [["2", "7"], ["90", "7"]]),
        ] {
            let text = format!(
                "kafka = {{ brokers = '{}', properties = {{ {properties} }} }}\n\
                 subscriptions.s = {{ topics = ['t'], handler = 'builtin:filter', output = 'o' }}",
                broker.address()
            );
            std::fs::write(&file, text).unwrap();
            let config = config::Config::load(file.path()).unwrap();
            let subscription = config.subscription("s").unwrap();
            let mut consumer = Consumer::new(subscription.client()).unwrap();
            let found = [2, 90].map(|millis| {
                consumer
                    .set_fetch_wait(Duration::from_millis(millis))
                    .unwrap();
                waits(&consumer)
            });
            assert_eq!(found, expected, "{properties}");
        }
    }

    #[test]
    fn librdkafka_follows_a_fetch_wait_that_is_changed_after_its_start() {
        let broker = EmbeddedBroker::start().unwrap();
        broker.create_topic("t", 1).unwrap();
        let mut kafka = config::Properties::default();
        kafka.brokers = broker.address();
        let start_reading = |wait| {
            let name = "test".into();
            let mut consumer = Consumer::new(config::Client::new(&name, "g", &kafka)).unwrap();
            consumer.set_fetch_wait(wait).unwrap();
            let partition = TopicPartition::new("t", 0);
            let queue = consumer.split(&partition).unwrap();
            let position = Position {
                offset: Some(Offset(0)),
                leader_epoch: None,
            };
            consumer.assign(&[(partition, position)]).unwrap();
            (queue, consumer)
        };

        let mut patient = start_reading(Duration::from_secs(50));
        // It is the answer to the first fetch that tells of the end.
        for _ in 0..3 {
            let mut quick = start_reading(Duration::from_millis(200));
            let deadline = Instant::now() + Duration::from_secs(30);
            while !has_met_the_end(&mut quick.0) {
                assert!(Instant::now() < deadline);
                std::thread::park_timeout(Duration::from_millis(100));
            }
        }
        assert!(!has_met_the_end(&mut patient.0));
    }
}
