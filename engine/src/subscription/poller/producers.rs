//! Gives the sink's batches to the producers record by record, and answers for each batch as a whole.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use wasmill_core::action::BatchId;
use wasmill_core::pipeline::Event;
use wasmill_core::sink::{Batch, BatchFailure, DroppedRequests};

use super::changes::Changes;
use super::producer_pool::{ProducerId, ProducerPool};
use crate::kafka::{
    Error, ErrorKind, Offset, Producer, Token, Topic, TopicPartition, Transactions, Waker,
};
use crate::subscription::cluster::Cluster;
use crate::subscription::payload::{Output, Payloads};

/// A batch that Kafka has not answered for in full.
struct Pending {
    unanswered: usize,
    /// That of the first record which has failed.
    failure: Option<BatchFailure>,
    /// The highest offset that its records have got.
    last: Offset,
    changelog: Option<TopicPartition>,
    producer: ProducerId,
    bytes: usize,
    /// The partition's leader, and how many connections it had dropped when the batch was queued.
    leader: Option<(i32, u32)>,
}

impl Pending {
    fn fail(&mut self, index: usize, error: Error) {
        if self
            .failure
            .as_ref()
            .is_none_or(|first| index < first.stored)
        {
            self.failure = Some(BatchFailure {
                stored: index,
                error,
            });
        }
    }

    fn drops_since_queued(&self, pool: &ProducerPool) -> Option<u32> {
        let (broker, before) = self.leader?;
        Some(pool.get(self.producer)?.dropped_connections(broker) - before)
    }

    fn into_event(mut self, id: BatchId, transactions: Option<&Transactions>) -> Event<Payloads> {
        if let Some(failure) = &mut self.failure
            && failure.error.kind == ErrorKind::Purged
            && let Some(cause) = transactions.and_then(Transactions::cause_of_abort)
        {
            failure.error = Error::new(ErrorKind::Purged, cause.to_string());
        }
        Event::Produced(id, self.failure.map_or(Ok(()), Err))
    }
}

pub struct Producers {
    /// By producer and name.
    topics: BTreeMap<(ProducerId, Arc<str>), Topic>,
    pending: BTreeMap<BatchId, Pending>,
    pool: Arc<ProducerPool>,
    dropped: DroppedRequests,
    /// Under exactly-once, those of the pool's one producer.
    pub transactions: Option<Transactions>,
    pub changes: Changes,
}

impl Producers {
    pub fn new(waker: Arc<Waker>) -> Self {
        Self::with(ProducerPool::new(None, waker), None)
    }

    pub fn transactional(
        producer: Producer,
        transactions: Transactions,
        waker: Arc<Waker>,
    ) -> Self {
        Self::with(ProducerPool::new(Some(producer), waker), Some(transactions))
    }

    fn with(pool: ProducerPool, transactions: Option<Transactions>) -> Self {
        Self {
            topics: BTreeMap::new(),
            pending: BTreeMap::new(),
            pool: pool.into(),
            dropped: DroppedRequests::default(),
            transactions,
            changes: Changes::default(),
        }
    }

    pub fn pool(&self) -> &Arc<ProducerPool> {
        &self.pool
    }

    pub fn purge(&self) {
        self.pool.all().for_each(|(_, producer)| producer.purge());
    }

    /// Takes back a batch that the broker keeps dropping. A producer can only give up all that it holds, so the
    /// sink sends the other batches again. librdkafka gets over the gap in its sequence numbers with a new epoch.
    pub fn give_up_on_dropped_batch(&mut self) {
        let is_dropped = |pending: &&mut Pending| {
            let connections = pending.drops_since_queued(&self.pool);
            connections.is_some_and(|count| self.dropped.is_too_large(pending.bytes, count))
        };
        let dropped = self.pending.values_mut().filter(is_dropped);
        if let Some(largest) = dropped.max_by_key(|pending| pending.bytes) {
            let text = format!(
                "the broker keeps closing the connection on a request of {} bytes",
                largest.bytes
            );
            largest.failure = None;
            largest.fail(0, Error::new(ErrorKind::RequestTooLarge, text));
            self.pool
                .get(largest.producer)
                .into_iter()
                .for_each(Producer::purge);
        }
    }

    /// Kafka refuses a request as a whole. Were a batch split, its second part could be stored without its first.
    /// librdkafka would also spin while that part waits.
    ///
    /// Returns the answers for the batches of which not even the first record could be queued.
    pub fn send(
        &mut self,
        batches: &[(BatchId, &Batch<Output>)],
    ) -> Result<Vec<Event<Payloads>>, Error> {
        let mut answers = Vec::new();
        let pool = self.pool.clone();
        for same in batches.chunk_by(|(_, a), (_, b)| producer_of(a) == producer_of(b)) {
            let producer = pool.get(producer_of(same[0].1));
            let producer = producer.ok_or_else(|| Error::other("a producer is missing"))?;
            let divisible = same.iter().filter(|(_, batch)| batch.records().len() > 1);
            let partitions = Vec::from_iter(divisible.map(|(_, batch)| {
                TopicPartition::new(
                    Cluster::of(&batch.partition.topic).1,
                    batch.partition.partition.0,
                )
            }));
            producer.in_one_request_each(&partitions, || {
                answers.extend(
                    same.iter()
                        .filter_map(|&(id, batch)| self.queue(producer, id, batch)),
                );
            })?;
        }
        Ok(answers)
    }

    fn queue(
        &mut self,
        producer: &Producer,
        id: BatchId,
        batch: &Batch<Output>,
    ) -> Option<Event<Payloads>> {
        let mut pending = Pending {
            unanswered: 0,
            failure: None,
            last: Offset(0),
            changelog: self.changes.add(batch).then(|| batch.partition.clone()),
            producer: producer_of(batch),
            bytes: batch.bytes,
            leader: batch
                .leader
                .map(|broker| (broker, producer.dropped_connections(broker))),
        };
        let topic = match self
            .topics
            .entry((pending.producer, batch.partition.topic.clone()))
        {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => producer
                .topic(Cluster::of(&batch.partition.topic).1)
                .map(|topic| unknown.insert(topic)),
        };
        let queued = topic.and_then(|topic| {
            let records = batch.records().map(Output::record);
            let (count, result) = topic.send_batch(id, batch.partition.partition, records);
            pending.unanswered = count;
            result
        });
        if let Err(error) = queued {
            pending.fail(pending.unanswered, error);
        }
        if pending.unanswered == 0 {
            return Some(pending.into_event(id, self.transactions.as_ref()));
        }
        self.pending.insert(id, pending);
        None
    }

    /// The answers for the batches that are now complete, and the clients' own errors.
    pub fn take_reports(&mut self) -> Vec<Event<Payloads>> {
        let mut events = Vec::new();
        if !self.pool.waker.take() {
            return events;
        }
        for (cluster, producer) in self.pool.all() {
            let errors = producer.poll(|token, result| {
                let Token::InBatch(id, index) = token else {
                    return;
                };
                let Entry::Occupied(mut entry) = self.pending.entry(id) else {
                    return;
                };
                let pending = entry.get_mut();
                pending.unanswered -= 1;
                match result {
                    Ok(offset) => pending.last = pending.last.max(offset),
                    Err(error) => pending.fail(index, error),
                }
                if pending.unanswered == 0 {
                    if pending.failure.is_none() {
                        self.dropped.note_stored(pending.bytes);
                    }
                    if let Some(changelog) = &pending.changelog {
                        self.changes.note_stored(changelog, pending.last);
                    }
                    events.push(entry.remove().into_event(id, self.transactions.as_ref()));
                }
            });
            for mut error in errors {
                if cluster == Cluster::Output {
                    error = error.with_context("`output_kafka`");
                }
                // Its transaction's next step will fail, and the sink then asks for a new producer.
                error.fatal &= self.transactions.is_none();
                events.push(Event::KafkaError(error));
            }
        }
        events
    }
}

fn producer_of(batch: &Batch<Output>) -> ProducerId {
    ProducerId {
        cluster: Cluster::of(&batch.partition.topic).0,
        index: batch.producer,
    }
}
