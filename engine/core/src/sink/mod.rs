//! The one way out to Kafka, for outputs and dead letters alike: when a record may go, and what a
//! refusal means.
//!
//! Each record that [`Sink::submit`] accepts comes back once, from [`Sink::produced`] or
//! [`Sink::withdraw`], unless its lane is abandoned first.

mod blame;
mod delivery;
mod dropped;
mod exactly_once;
mod queue;
mod topic;
mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use delivery::{Deliveries, Delivery};
pub use dropped::{Connections, DroppedRequests};
pub(crate) use topic::Obstacle;
pub(crate) use transaction::{Contents, Outcome as TransactionOutcome};

use crate::action::outbox::Outbox;
use crate::action::{Action, BatchId, Query};
use crate::config::SinkSettings;
use crate::payload::{Output, Payloads};
use crate::run::Outputs;
use crate::topic_limits::{KnownTopics, TopicInfo, framed_size};
use crate::{ClientError, ErrorKind, Generation, Offset, TopicPartition};
use exactly_once::ExactlyOnce;
use queue::Queued;
use topic::Topic;
use transaction::Transaction;

/// What librdkafka and the sink hold for a record besides its bytes, roughly.
const QUEUED_OVERHEAD: usize = 300;
/// A change of state is also indexed for later calls, and copied for the disk.
const STATE_CHANGE_OVERHEAD: usize = 500;
/// A topic gets a second producer once a batch of its own has had this much ahead of it on its connection.
const CROWDED_BYTES: usize = 512 << 10;

/// The message that a record was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeliveryToken {
    pub generation: Generation,
    pub offset: Offset,
}

/// Counts the records that were submitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

impl Serial {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Records for one partition, on their way to Kafka.
pub struct Batch<O> {
    pub partition: TopicPartition,
    /// Which of the subscription's producers sends it.
    pub producer: usize,
    /// The broker that led the partition at the last lookup.
    pub leader: Option<i32>,
    records: Vec<Queued<O>>,
    /// Those of its records, without their framing.
    pub bytes: usize,
    /// Lanes that have ended since it was sent.
    abandoned: Vec<Generation>,
    abandoned_bytes: usize,
}

impl<O> Batch<O> {
    pub fn records(&self) -> impl ExactSizeIterator<Item = &O> + Clone {
        self.records.iter().map(|record| &record.output)
    }
}

/// Kafka stored the first `stored` records of a batch, and not the next.
#[derive(Clone, Debug)]
pub struct BatchFailure {
    pub stored: usize,
    pub error: ClientError,
}

/// What a record counts for against `node.buffer`.
pub(crate) fn charge(output: &impl Output) -> usize {
    output.size() + QUEUED_OVERHEAD + usize::from(output.is_state_change()) * STATE_CHANGE_OVERHEAD
}

pub(crate) struct Sink<O> {
    settings: SinkSettings,
    topics: BTreeMap<Arc<str>, Topic<O>>,
    known: KnownTopics,
    in_flight: BTreeMap<BatchId, Batch<O>>,
    batches_sent: usize,
    /// When the records that were last submitted are due.
    next_departure: Option<Instant>,
    /// There is one lookup at a time. This says whether it is a thorough one.
    lookup: Option<bool>,
    /// Where records without a key start, so that nodes do not all pick the same partition.
    first_sticky: usize,
    next_serial: Serial,
    exactly_once: Option<ExactlyOnce<O>>,
}

impl<O: Output> Sink<O> {
    pub fn new(settings: SinkSettings, first_sticky: usize, now: Instant) -> Self {
        let exactly_once = |timeout| ExactlyOnce::new(Transaction::new(now), timeout);
        Self {
            settings,
            topics: BTreeMap::new(),
            known: KnownTopics::default(),
            in_flight: BTreeMap::new(),
            batches_sent: 0,
            next_departure: None,
            lookup: None,
            first_sticky,
            next_serial: Serial::default(),
            exactly_once: settings.transaction_timeout.map(exactly_once),
        }
    }

    pub fn is_exactly_once(&self) -> bool {
        self.exactly_once.is_some()
    }

    pub fn next_serial(&self) -> Serial {
        self.next_serial
    }

    pub fn known_topics(&self) -> KnownTopics {
        self.known.clone()
    }

    /// How many are in use, or will be.
    pub fn producers(&self) -> usize {
        self.topics
            .values()
            .map(|topic| topic.producers)
            .max()
            .unwrap_or(1)
    }

    pub fn batch(&self, id: BatchId) -> Option<&Batch<O>> {
        self.in_flight.get(&id)
    }

    /// The charge for records whose lanes have ended, and which the producers still hold.
    pub fn abandoned_bytes(&self) -> usize {
        self.in_flight
            .values()
            .map(|batch| batch.abandoned_bytes)
            .sum()
    }

    /// Takes all of a message's records out of `outputs`, or none. Returns whether Kafka may yet
    /// refuse one for its size, or else the obstacle and its topic.
    pub fn submit(
        &mut self,
        token: DeliveryToken,
        outputs: &mut Outputs<O>,
        in_bulk: bool,
        now: Instant,
    ) -> Result<bool, (Arc<str>, Obstacle)> {
        let mut is_doubtful = false;
        for output in outputs.iter() {
            let name = output.topic();
            let checked = match self.topics.get_mut(name) {
                Some(topic) => topic.check(output, now),
                None => {
                    self.topics
                        .insert(name.clone(), Topic::new(self.first_sticky, now));
                    Err(Obstacle::LookingUp)
                }
            };
            is_doubtful |= checked.map_err(|obstacle| (name.clone(), obstacle))?;
        }
        let linger = if in_bulk {
            self.settings.bulk_linger
        } else {
            self.settings.linger
        };
        // Batches that leave together cost the client and the broker fewer wake-ups.
        let due = self
            .next_departure
            .filter(|&departure| departure > now && departure <= now + linger);
        let due = *self.next_departure.insert(due.unwrap_or(now + linger));
        for output in outputs.drain(..) {
            let serial = self.next_serial;
            self.next_serial = serial.next();
            let record = Queued {
                token,
                serial,
                output,
                due,
            };
            if let Some(own) = &mut self.exactly_once {
                own.waiting.push_back(Queued { due: now, ..record });
            } else if let Some(topic) = self.topics.get_mut(record.output.topic()) {
                topic.push(record, &self.settings);
            }
        }
        Ok(is_doubtful)
    }

    /// Takes records back that were not sent yet, and returns a token for each.
    pub fn withdraw(
        &mut self,
        mut wanted: impl FnMut(DeliveryToken) -> bool,
    ) -> Vec<DeliveryToken> {
        if let Some(own) = &mut self.exactly_once {
            let records = own.extract(|record| wanted(record.token));
            return records.iter().map(|record| record.token).collect();
        }
        let queues = self.topics.values_mut().flat_map(|topic| &mut topic.queues);
        queues
            .flat_map(|queue| queue.extract(&mut wanted))
            .map(|record| record.token)
            .collect()
    }

    /// Sends no more of this lane's records. They must not arrive long after its partition has moved on.
    pub fn abandon(&mut self, generation: Generation) {
        self.withdraw(|token| token.generation == generation);
        if let Some(own) = &mut self.exactly_once {
            return own.abandon(generation);
        }
        for batch in self.in_flight.values_mut() {
            let own = batch
                .records
                .iter()
                .filter(|record| record.token.generation == generation);
            let bytes: usize = own.map(|record| charge(&record.output)).sum();
            if bytes > 0 && !batch.abandoned.contains(&generation) {
                batch.abandoned.push(generation);
                batch.abandoned_bytes += bytes;
            }
        }
    }

    /// How many records could be sent now, but wait for more to join their batch.
    pub fn lingering_records(&self) -> usize {
        if let Some(own) = &self.exactly_once {
            return own.waiting.len();
        }
        let queues = self.topics.values().flat_map(|topic| &topic.queues);
        queues.map(|queue| queue.lingering_records()).sum()
    }

    /// Sends the batches that are due, and starts the next lookup. `is_hurried` ends all lingering,
    /// because the lanes need their records acknowledged to go on.
    pub fn advance<P: Payloads>(&mut self, is_hurried: bool, out: &mut Outbox<P>) {
        if is_hurried {
            self.next_departure = None;
            for queue in self.topics.values_mut().flat_map(|topic| &mut topic.queues) {
                queue.hurry(out.now);
            }
        }
        self.give_up_if_expired(out);
        self.begin_trial_if_due(out);
        let own = self.exactly_once.as_ref();
        if own.is_none_or(|own| own.transaction.takes_records()) {
            self.send_batches(out);
        }
        if let Some(own) = &mut self.exactly_once {
            own.is_hurried = is_hurried;
            let is_written = self.topics.values().all(Topic::is_drained);
            own.transaction
                .advance(self.in_flight.is_empty(), is_written, out);
        }
        if self.lookup.is_none() && !self.awaits_producer() {
            self.start_lookup(out);
        }
    }

    fn send_batches<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        let now = out.now;
        let mut due = Vec::new();
        for (name, topic) in self
            .topics
            .iter_mut()
            .filter(|(_, topic)| !topic.limit_is_stale)
        {
            let mut limits = topic.batch_limits(&self.settings);
            if let Some(own) = &self.exactly_once {
                limits.records = limits.records.min(own.batch_records);
            }
            for index in 0..topic.queues.len() {
                if !topic.queues[index]
                    .next_send(limits, now)
                    .is_some_and(|at| out.is_due(at))
                {
                    continue;
                }
                let producer = topic.producer_for(index);
                let records = topic.queues[index].take_batch(producer, limits, now);
                let batch = Batch {
                    partition: TopicPartition::new(name.clone(), index as i32),
                    producer,
                    leader: topic.leaders[index],
                    bytes: records.iter().map(|record| record.output.size()).sum(),
                    records,
                    abandoned: Vec::new(),
                    abandoned_bytes: 0,
                };
                self.batches_sent += 1;
                self.in_flight.insert(BatchId(self.batches_sent), batch);
                due.push(BatchId(self.batches_sent));
            }
        }
        if !due.is_empty() {
            out.push(Action::Produce(due));
            if !self.is_exactly_once() {
                self.note_crowding(now);
            }
        }
    }

    /// A broker takes a connection's requests one at a time. So while it is slow to store one, the others wait.
    fn note_crowding(&mut self, now: Instant) {
        let mut loads = BTreeMap::new();
        for batch in self.in_flight.values() {
            let ahead = loads.entry((batch.producer, batch.leader)).or_insert(0);
            if *ahead >= CROWDED_BYTES
                && let Some(topic) = self.topics.get_mut(&batch.partition.topic)
            {
                topic.note_crowding(now);
            }
            *ahead += batch.bytes;
        }
    }

    fn start_lookup<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        let now = out.now;
        self.topics.retain(|_, topic| !topic.can_be_forgotten(now));
        self.topics.values_mut().for_each(Topic::finish_growing);
        let needed = self.topics.iter().find(|(_, topic)| topic.lookup_needed);
        let stalest = || {
            let refreshes = self
                .topics
                .iter()
                .filter_map(|entry| Some((entry.1.next_refresh(now)?, entry)));
            let (due, entry) = refreshes.min_by_key(|&(due, _)| due)?;
            out.is_due(due).then_some(entry)
        };
        let name = needed.or_else(stalest).map(|(name, _)| name.clone());
        if let Some(name) = name
            && let Some(topic) = self.topics.get_mut(&name)
        {
            self.lookup = Some(topic.lookup_needed);
            out.push(Action::Query(Query::OutputTopic(topic.begin_lookup(name))));
        }
    }

    /// Returns whether records may have been waiting for this answer.
    pub fn looked_up(
        &mut self,
        name: &Arc<str>,
        answer: Result<TopicInfo, ClientError>,
        now: Instant,
    ) -> bool {
        let thorough = self.lookup.take() == Some(true);
        if let Some(topic) = self.topics.get_mut(name) {
            topic.looked_up(answer, thorough, &self.settings, now);
            self.known.set(name, topic.limits);
        }
        thorough
    }

    /// Takes Kafka's answer to a batch, and says what has become of which records.
    pub fn produced<P: Payloads>(
        &mut self,
        id: BatchId,
        result: Result<(), BatchFailure>,
        out: &mut Outbox<P>,
    ) -> Vec<Deliveries<O>> {
        let Some(mut batch) = self.in_flight.remove(&id) else {
            return Vec::new();
        };
        let Some(topic) = self.topics.get_mut(&batch.partition.topic) else {
            return Vec::new();
        };
        let index = batch.partition.partition.0 as usize;
        let count = batch.records.len();
        let stored = result
            .as_ref()
            .map_or_else(|failure| failure.stored.min(count), |()| count);
        let queue = &mut topic.queues[index];
        queue.in_flight = false;
        queue.unconfirmed_by.take_if(|_| result.is_ok());
        if stored > 0 {
            queue.note_stored(stored, batch.producer, out.now);
        }
        if let Some(own) = &mut self.exactly_once {
            let mut failure = result.err();
            if failure
                .take_if(|failure| failure.error.kind == ErrorKind::QueueFull)
                .is_some()
            {
                queue.wait_for_room(batch.records.split_off(stored), out.now);
            }
            own.take_batch(batch, failure);
            return Vec::new();
        }
        // If later records were stored all the same, they are sent again, so that the newest is last.
        let mut failed = batch.records.split_off(stored);
        let is_wanted = |record: &Queued<O>| !batch.abandoned.contains(&record.token.generation);
        batch.records.retain(is_wanted);
        let mut deliveries = vec![Deliveries::stored(batch.records)];
        if let Err(BatchFailure { error, .. }) = result {
            let culprit_is_known = failed.len() == 1;
            failed.retain(is_wanted);
            deliveries.extend(take_failure(
                topic,
                index,
                failed,
                culprit_is_known,
                error,
                out,
            ));
        }
        deliveries
    }
}

/// Decides which of the records that were not stored are sent again, and which go back to their lanes.
fn take_failure<O: Output, P: Payloads>(
    topic: &mut Topic<O>,
    index: usize,
    failed: Vec<Queued<O>>,
    culprit_is_known: bool,
    error: ClientError,
    out: &mut Outbox<P>,
) -> Option<Deliveries<O>> {
    let now = out.now;
    let queue = &mut topic.queues[index];
    if error.kind == ErrorKind::QueueFull {
        queue.wait_for_room(failed, now);
        return None;
    }
    out.kafka_error(ClientError::other(format!(
        "an output was refused: {error}"
    )));
    match (error.kind, failed.first(), topic.limits) {
        (
            ErrorKind::TooLarge | ErrorKind::RequestTooLarge | ErrorKind::BadRecord,
            Some(culprit),
            Some(limits),
        ) if culprit_is_known => {
            queue.suspects = 0;
            let refusal = limits.refusal(&culprit.output, error);
            Some(Deliveries::failed(failed, Obstacle::Refused(refusal)))
        }
        (ErrorKind::TooLarge | ErrorKind::RequestTooLarge, ..) => {
            out.counters.rewinds += u64::from(!topic.limit_is_stale);
            let bytes = failed
                .iter()
                .map(|record| framed_size(&record.output))
                .sum();
            queue.put_back(failed, now);
            topic.note_batch_too_large(bytes);
            None
        }
        // Kafka refuses a batch as a whole. Sending half of it at a time finds the record to blame.
        (ErrorKind::BadRecord, ..) => {
            out.counters.rewinds += u64::from(queue.suspects == 0);
            queue.suspects = failed.len();
            queue.put_back(failed, now);
            None
        }
        _ => {
            out.counters.rewinds += u64::from(queue.failures == 0);
            queue.put_back(failed, now);
            let all = queue.extract(|_| true);
            Some(Deliveries::failed(
                all,
                topic.note_failure(index, error, now),
            ))
        }
    }
}
