//! Questions to the brokers. Each one blocks, so none is for a poller or a worker thread.

use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;
use wasmill_core::{TopicId, TopicIds};

use super::client::{Client, Event, Queue};
use super::error::{c_string, check, text};
use super::settings::millis;
use super::topic_handle::Topic;
use super::{CommitMetadata, Edge, Error, ErrorKind, Offsets, TopicPartition, list};
use crate::config::Topics;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A topic's partitions, each with the id of its leader.
type Leaders = Vec<(TopicPartition, i32)>;

#[derive(Debug, thiserror::Error)]
pub enum LocateError {
    #[error(
        "the demo's in-memory broker cannot find a message by its time; give an offset, earliest or latest"
    )]
    NoTimes,
    #[error(transparent)]
    Kafka(#[from] Error),
}

#[derive(Clone)]
pub struct Queries(pub(super) Arc<Client>);

impl Queries {
    pub(super) fn new(client: &Arc<Client>) -> Self {
        Self(client.clone())
    }

    /// The partitions of all that `topics` names or matches, and the names that do not exist.
    pub fn partitions_of(
        &self,
        topics: &Topics,
    ) -> Result<(Vec<TopicPartition>, Vec<String>), Error> {
        let mut partitions = Vec::new();
        let mut missing = Vec::new();
        for topic in topics.names() {
            match self.describe(topic) {
                Ok(found) => partitions.extend(found.into_iter().map(|(partition, _)| partition)),
                Err(error) if error.kind == ErrorKind::UnknownTopic => {
                    missing.push(topic.to_owned())
                }
                Err(error) => {
                    return Err(Error::other(format!(
                        "cannot look up the topic {topic}: {error}"
                    )));
                }
            }
        }
        if topics.has_pattern() {
            partitions.extend(
                self.all_partitions()?
                    .into_iter()
                    .filter(|found| topics.matches(&found.topic)),
            );
            partitions.sort();
            partitions.dedup();
        }
        Ok((partitions, missing))
    }

    /// The partitions of every topic that this client may see.
    pub fn all_partitions(&self) -> Result<Vec<TopicPartition>, Error> {
        Ok(self
            .metadata(true, None, TIMEOUT)?
            .into_iter()
            .flatten()
            .flatten()
            .map(|(partition, _)| partition)
            .collect())
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<TopicPartition>, Error> {
        Ok(self
            .describe(topic)?
            .into_iter()
            .map(|(partition, _)| partition)
            .collect())
    }

    /// The ids of those topics that exist. A topic that is recreated gets another.
    pub fn topic_ids(&self, names: &[Arc<str>]) -> Result<TopicIds, Error> {
        if names.is_empty() {
            return Ok(TopicIds::new());
        }
        let names = names
            .iter()
            .map(|name| c_string(name))
            .collect::<Result<Vec<_>, _>>()?;
        let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        let answers = self.private_queue()?;
        let cluster = self.cluster_id()?;
        // SAFETY: the collection copies the names, and the request the collection. All that is read
        // below belongs to the event, which lives to the end of the block.
        unsafe {
            let topics =
                rd::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            rd::rd_kafka_DescribeTopics(self.0.raw(), topics, null(), answers.raw());
            rd::rd_kafka_TopicCollection_destroy(topics);

            let answer = await_answer(&answers, "describing topics")?;
            let result = rd::rd_kafka_event_DescribeTopics_result(answer.raw());
            let mut count = 0;
            let found = rd::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let entry = |&topic: &*const rd::rd_kafka_TopicDescription_t| {
                let id = rd::rd_kafka_TopicDescription_topic_id(topic);
                let halves = [
                    rd::rd_kafka_Uuid_most_significant_bits(id),
                    rd::rd_kafka_Uuid_least_significant_bits(id),
                ];
                let [high, low] = halves.map(|half| u128::from(half.cast_unsigned()));
                let name = text(rd::rd_kafka_TopicDescription_name(topic));
                // The id of a missing topic is 0, and so is every id before Kafka 2.8.
                let id = high << 64 | low;
                (id != 0).then(|| (name.into(), TopicId::new(&cluster, id)))
            };
            Ok(list::slice(found, count).iter().filter_map(entry).collect())
        }
    }

    /// The client keeps it from the first answer that it gets.
    fn cluster_id(&self) -> Result<String, Error> {
        // SAFETY: the handle is alive, and the answer is null or a string that is ours to free.
        let known = || unsafe {
            let raw = rd::rd_kafka_clusterid(self.0.raw(), 0);
            let id = text(raw);
            rd::rd_kafka_mem_free(self.0.raw(), raw.cast());
            id
        };
        match known() {
            id if id.is_empty() => self.ping().map(|()| known()),
            id => Ok(id),
        }
    }

    /// Succeeds if any broker answers.
    pub fn ping(&self) -> Result<(), Error> {
        self.ping_within(TIMEOUT)
    }

    pub fn ping_within(&self, timeout: Duration) -> Result<(), Error> {
        self.metadata(false, None, timeout).map(drop)
    }

    fn describe(&self, topic: &str) -> Result<Leaders, Error> {
        let answers = self.metadata(false, Some(&Topic::new(&self.0, topic)?), TIMEOUT)?;
        answers
            .into_iter()
            .next()
            .unwrap_or_else(|| Err(Error::other("the broker did not describe the topic")))
    }

    fn metadata(
        &self,
        all: bool,
        only: Option<&Topic>,
        timeout: Duration,
    ) -> Result<Vec<Result<Leaders, Error>>, Error> {
        let mut metadata = null();
        let topic = only.map_or(null_mut(), Topic::raw);
        // SAFETY: the handles are alive. On success the metadata is ours, with arrays as long as
        // their counts say, and it is destroyed after its last use.
        unsafe {
            check(rd::rd_kafka_metadata(
                self.0.raw(),
                all.into(),
                topic,
                &mut metadata,
                millis(timeout),
            ))?;
            let describe = |topic: &rd::rd_kafka_metadata_topic| {
                check(topic.err)?;
                let name: Arc<str> = text(topic.topic).into();
                let partitions = list::slice(topic.partitions, topic.partition_cnt as usize);
                Ok(partitions
                    .iter()
                    .map(|found| (TopicPartition::new(name.clone(), found.id), found.leader))
                    .collect())
            };
            let topics = list::slice((*metadata).topics, (*metadata).topic_cnt as usize)
                .iter()
                .map(describe)
                .collect();
            rd::rd_kafka_metadata_destroy(metadata);
            Ok(topics)
        }
    }

    /// The group's offsets. A partition without one is left out.
    pub fn committed(&self, partitions: &[TopicPartition]) -> Result<Offsets, Error> {
        Ok(self.committed_with_metadata(partitions)?.0)
    }

    pub fn committed_with_metadata(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<(Offsets, CommitMetadata), Error> {
        let list = self.fill(partitions, list::UNKNOWN, rd::rd_kafka_committed)?;
        // SAFETY: the list is ours.
        unsafe { list::commits(list.ptr()) }
    }

    /// The offsets at `edge`. A partition with nothing as late as an [`Edge::Time`] is left out.
    pub fn offsets(&self, partitions: &[TopicPartition], edge: Edge) -> Result<Offsets, Error> {
        let time = match edge {
            Edge::Earliest => list::BEGINNING,
            Edge::Latest => list::END,
            Edge::Time(time) => time,
            Edge::Offset(offset) => {
                return Ok(partitions.iter().map(|id| (id.clone(), offset)).collect());
            }
        };
        list::offsets(&self.fill(partitions, time, rd::rd_kafka_offsets_for_times)?)
    }

    /// The same for a place that a user has given, which must not be mistaken for the end.
    pub fn locate(
        &self,
        partitions: &[TopicPartition],
        edge: Edge,
    ) -> Result<Offsets, LocateError> {
        // librdkafka's in-memory broker answers that there is no message as late as any time.
        if matches!(edge, Edge::Time(_)) && self.cluster_id()?.starts_with("mockCluster") {
            return Err(LocateError::NoTimes);
        }
        Ok(self.offsets(partitions, edge)?)
    }

    fn fill(
        &self,
        partitions: &[TopicPartition],
        start: i64,
        ask: unsafe extern "C" fn(
            *mut rd::rd_kafka_t,
            *mut rd::rd_kafka_topic_partition_list_t,
            i32,
        ) -> rd::rd_kafka_resp_err_t,
    ) -> Result<rdkafka::TopicPartitionList, Error> {
        let list = list::build(partitions.iter().map(|partition| (partition, start)))?;
        if !partitions.is_empty() {
            // SAFETY: the handle and the list are alive.
            check(unsafe { ask(self.0.raw(), list.ptr(), millis(TIMEOUT)) })?;
        }
        Ok(list)
    }

    /// Kafka refuses it if the group has members and this client is not one of them.
    pub fn commit(&self, offsets: &Offsets, metadata: &str) -> Result<(), Error> {
        let list = list::build(
            offsets
                .iter()
                .map(|(partition, offset)| (partition, offset.0)),
        )?;
        list.elements()
            .iter_mut()
            .filter(|_| !metadata.is_empty())
            .for_each(|entry| entry.set_metadata(metadata));
        let answers = self.private_queue()?;
        // SAFETY: the handle, the list and the queue are alive.
        check(unsafe {
            rd::rd_kafka_commit_queue(self.0.raw(), list.ptr(), answers.raw(), None, null_mut())
        })?;
        let answer = await_answer(&answers, "the commit")?;
        // SAFETY: the list belongs to the event.
        let entries = unsafe { list::read(rd::rd_kafka_event_topic_partition_list(answer.raw())) };
        entries
            .into_iter()
            .try_for_each(|(_, result)| result.map(drop))
    }

    /// For each of the topic's partitions, the broker that leads it, if one does.
    pub fn leaders(&self, topic: &str) -> Result<Vec<Option<i32>>, Error> {
        let mut partitions = self.describe(topic)?;
        partitions.sort();
        Ok(partitions
            .into_iter()
            .map(|(_, leader)| (leader >= 0).then_some(leader))
            .collect())
    }

    pub(super) fn admin_options(&self) -> AdminOptions {
        let any = rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        // SAFETY: the handle is alive. It fails only for an unknown kind of request.
        AdminOptions(unsafe { rd::rd_kafka_AdminOptions_new(self.0.raw(), any) })
    }

    pub(super) fn private_queue(&self) -> Result<Queue, Error> {
        // SAFETY: the handle is alive, and the new queue is ours.
        unsafe { Queue::new(&self.0, rd::rd_kafka_queue_new(self.0.raw()), None) }
    }
}

pub(super) struct AdminOptions(*mut rd::rd_kafka_AdminOptions_t);

impl AdminOptions {
    pub fn raw(&self) -> *mut rd::rd_kafka_AdminOptions_t {
        self.0
    }
}

impl Drop for AdminOptions {
    fn drop(&mut self) {
        // SAFETY: they are ours, and a request has its own copy.
        unsafe { rd::rd_kafka_AdminOptions_destroy(self.0) }
    }
}

pub(super) fn await_answer<'a>(answers: &'a Queue, request: &str) -> Result<Event<'a>, Error> {
    let answer = answers.poll(millis(TIMEOUT));
    let answer = answer.ok_or_else(|| Error::other(format!("{request} timed out")))?;
    answer.result()?;
    Ok(answer)
}
