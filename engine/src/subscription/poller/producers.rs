//! A subscription's producers. They take the sink's batches record by record, and answer for each batch as a whole.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, OnceLock};

use wasmill_core::pipeline::Event;
use wasmill_core::sink::{Batch, BatchFailure, BatchId, MAX_PRODUCERS};

use super::changes::Changes;
use crate::config::Client;
use crate::kafka::{
    Error, ErrorKind, Offset, Producer, Topic, TopicPartition, Traffic, Transactions, Waker,
};
use crate::subscription::payload::{Output, Payloads};

/// A record's token is the id of its batch, followed by so many bits for its index there.
const INDEX_BITS: u32 = 16;

/// Each producer is made by the first lookup that finds it needed.
pub struct ProducerPool {
    producers: [OnceLock<Producer>; MAX_PRODUCERS],
    waker: Arc<Waker>,
}

impl ProducerPool {
    /// It is slow the first time, and only one lookup at a time calls it.
    pub fn get_or_make(&self, index: usize, client: Client<'_>) -> Result<&Producer, Error> {
        if let Some(producer) = self.producers[index].get() {
            return Ok(producer);
        }
        let made = Producer::new(client, Traffic::Data, self.waker.clone())?;
        let producer = self.producers[index].get_or_init(|| made);
        // It may have had news before the poller could find it.
        self.waker.wake();
        Ok(producer)
    }

    fn all(&self) -> impl Iterator<Item = &Producer> {
        self.producers.iter().filter_map(OnceLock::get)
    }

    pub fn count(&self) -> usize {
        self.all().count()
    }
}

/// A batch that Kafka has not answered for in full.
struct Pending {
    unanswered: usize,
    /// That of the first record which has failed.
    failure: Option<BatchFailure>,
    /// The highest offset that its records have got.
    last: Offset,
    changelog: Option<TopicPartition>,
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
    topics: BTreeMap<(usize, Arc<str>), Topic>,
    pending: BTreeMap<BatchId, Pending>,
    pool: Arc<ProducerPool>,
    /// Under exactly-once, those of the pool's one producer.
    pub transactions: Option<Transactions>,
    pub changes: Changes,
}

impl Producers {
    pub fn new(waker: Arc<Waker>) -> Self {
        let pool = Arc::new(ProducerPool {
            producers: Default::default(),
            waker,
        });
        Self {
            topics: BTreeMap::new(),
            pending: BTreeMap::new(),
            pool,
            transactions: None,
            changes: Changes::default(),
        }
    }

    pub fn transactional(
        producer: Producer,
        transactions: Transactions,
        waker: Arc<Waker>,
    ) -> Self {
        let producers = Self::new(waker);
        producers.pool.producers[0].get_or_init(|| producer);
        Self {
            transactions: Some(transactions),
            ..producers
        }
    }

    pub fn pool(&self) -> &Arc<ProducerPool> {
        &self.pool
    }

    pub fn purge(&self) {
        self.pool.all().for_each(Producer::purge);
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
        for same in batches.chunk_by(|(_, a), (_, b)| a.producer == b.producer) {
            let producer = pool.producers[same[0].1.producer].get();
            let producer = producer.ok_or_else(|| Error::other("a producer is missing"))?;
            let divisible = same.iter().filter(|(_, batch)| batch.records().len() > 1);
            let partitions = Vec::from_iter(divisible.map(|(_, batch)| batch.partition.clone()));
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
        };
        let topic = match self
            .topics
            .entry((batch.producer, batch.partition.topic.clone()))
        {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => producer
                .topic(&batch.partition.topic)
                .map(|topic| unknown.insert(topic)),
        };
        let queued = topic.and_then(|topic| {
            for output in batch.records() {
                topic.send(
                    output.outgoing(batch.partition.partition),
                    id.0 << INDEX_BITS | pending.unanswered,
                )?;
                pending.unanswered += 1;
            }
            Ok(())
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
        for producer in self.pool.all() {
            let errors = producer.poll(|token, result| {
                let id = BatchId(token >> INDEX_BITS);
                let Entry::Occupied(mut entry) = self.pending.entry(id) else {
                    return;
                };
                let pending = entry.get_mut();
                pending.unanswered -= 1;
                match result {
                    Ok(offset) => pending.last = pending.last.max(offset),
                    Err(error) => pending.fail(token % (1 << INDEX_BITS), error),
                }
                if pending.unanswered == 0 {
                    if let Some(changelog) = &pending.changelog {
                        self.changes.note_stored(changelog, pending.last);
                    }
                    events.push(entry.remove().into_event(id, self.transactions.as_ref()));
                }
            });
            for mut error in errors {
                // Its transaction's next step will fail, and the sink then asks for a new producer.
                error.fatal &= self.transactions.is_none();
                events.push(Event::KafkaError(error));
            }
        }
        events
    }
}
