//! The sink under exactly-once: which records go in the next transaction.
//!
//! Records wait, in the order in which they were submitted, until a transaction takes whole
//! messages of them. They come back to their lanes only when that has committed. After an abort
//! they wait again, so no handler is called twice for it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::queue::Queued;
use super::transaction::{Contents, Outcome, Transaction};
use super::{Batch, BatchFailure, Deliveries, DeliveryToken, Obstacle, Serial, Sink};
use crate::action::outbox::Outbox;
use crate::payload::{Output, Payloads};
use crate::topic_limits::framed_size;
use crate::{ClientError, Generation};

/// A transaction may be this large at first. That grows for as long as they end quickly.
const FIRST_MAX_BYTES: usize = 1 << 20;
/// Below this, the time is that of the round trips, and fewer records would only starve the lanes.
const LEAST_MAX_BYTES: usize = 256 << 10;
/// Taking this many records back keeps the poller about as long as a run keeps a worker. Batches are taken whole.
const DELIVERIES_PER_TURN: usize = 2000;

pub(super) struct ExactlyOnce<O> {
    pub transaction: Transaction,
    timeout: Duration,
    /// For a transaction to take them.
    pub waiting: VecDeque<Queued<O>>,
    /// The batches of the open transaction that Kafka has answered for.
    answered: Vec<Vec<Queued<O>>>,
    /// Kafka has committed it, and it ends once those are back in their lanes.
    is_committed: bool,
    pub failures: Vec<Failure>,
    /// Lanes that have ended since the open transaction began.
    abandoned: Vec<Generation>,
    /// The batches that are to have a trial each.
    pub suspects: Vec<Vec<Serial>>,
    /// The most records in a batch of the open transaction.
    pub batch_records: usize,
    /// The records below this were ahead of one that Kafka has refused. They go by themselves, or
    /// a stream of refusals could abort them for ever.
    pub bystanders_end: Serial,
    bytes: usize,
    max_bytes: usize,
    /// A lane cannot go on before the next commit.
    pub is_hurried: bool,
    /// Records need not wait for the interval: they were left over, or there was nothing to commit last time.
    is_eager: bool,
}

impl<O: Output> ExactlyOnce<O> {
    pub fn new(transaction: Transaction, timeout: Duration) -> Self {
        Self {
            transaction,
            timeout,
            waiting: VecDeque::new(),
            answered: Vec::new(),
            is_committed: false,
            failures: Vec::new(),
            abandoned: Vec::new(),
            suspects: Vec::new(),
            batch_records: usize::MAX,
            bystanders_end: Serial::default(),
            bytes: 0,
            max_bytes: FIRST_MAX_BYTES,
            is_hurried: false,
            is_eager: true,
        }
    }

    pub fn extract(&mut self, mut wanted: impl FnMut(&Queued<O>) -> bool) -> Vec<Queued<O>> {
        let (extracted, kept): (Vec<_>, Vec<_>) =
            self.waiting.drain(..).partition(|record| wanted(record));
        self.waiting = kept.into();
        extracted
    }

    /// Its offsets must not go with the membership that the consumer has later.
    pub fn abandon(&mut self, lane: Generation) {
        if self.transaction.includes(lane) {
            self.transaction.doom();
            self.abandoned.push(lane);
        }
    }

    pub fn take_batch(&mut self, batch: Batch<O>, failure: Option<BatchFailure>) {
        if let Some(BatchFailure { stored, error }) = failure {
            self.transaction.note_failed_batch();
            self.failures.push(Failure::of(&batch, stored, error));
        }
        self.answered.push(batch.records);
    }

    /// One that outlasts its timeout has to be sent again, so their size follows the network.
    fn adapt_size(&mut self, took: Duration) {
        if took > self.timeout / 2 {
            self.max_bytes = (self.max_bytes / 2).max(LEAST_MAX_BYTES);
        } else if took < self.timeout / 5 {
            self.max_bytes = self.max_bytes.max(2 * self.bytes);
        }
    }
}

impl<O: Output> Sink<O> {
    fn transaction(&self) -> Option<&Transaction> {
        Some(&self.exactly_once.as_ref()?.transaction)
    }

    pub fn awaits_producer(&self) -> bool {
        self.transaction()
            .is_some_and(|transaction| !transaction.has_producer())
    }

    pub fn can_commit(&self) -> bool {
        let own = self.exactly_once.as_ref();
        own.is_none_or(|own| own.transaction.can_begin() && own.suspects.is_empty())
    }

    /// Whether records call for a commit before the interval is over.
    pub fn wants_commit(&self) -> bool {
        self.exactly_once
            .as_ref()
            .is_some_and(|own| !own.waiting.is_empty() && (own.is_hurried || own.is_eager))
    }

    pub fn is_in_transaction(&self, lane: Generation) -> bool {
        self.transaction()
            .is_some_and(|transaction| transaction.includes(lane))
    }

    pub fn is_committing(&self, lane: Generation) -> bool {
        self.transaction()
            .is_some_and(|transaction| transaction.is_committing(lane))
    }

    pub fn note_disconnection(&mut self) {
        if let Some(own) = &mut self.exactly_once {
            own.transaction.has_lost_connection = true;
        }
    }

    pub fn has_open_transaction(&self) -> bool {
        self.transaction().is_some_and(Transaction::is_open)
    }

    /// To the transaction coordinator and back, as far as is known. `None` without transactions.
    pub fn round_trip(&self) -> Option<Duration> {
        Some(self.transaction()?.round_trip.unwrap_or_default())
    }

    /// If the next transaction must not take all records that `are_ready`: the first of the message where it ends.
    pub fn bound(&self, are_ready: impl Fn(DeliveryToken) -> bool) -> Option<Serial> {
        let own = self.exactly_once.as_ref()?;
        let mut ready = own.waiting.iter().filter(|record| are_ready(record.token));
        let first = ready.next()?;
        let mut token = first.token;
        let mut bytes = framed_size(&first.output);
        let is_past_the_end = |record: &&Queued<O>| {
            let starts_message = std::mem::replace(&mut token, record.token) != record.token;
            let leaves_bystanders =
                first.serial < own.bystanders_end && record.serial >= own.bystanders_end;
            bytes += framed_size(&record.output);
            starts_message && (leaves_bystanders || bytes > own.max_bytes)
        };
        ready.find(is_past_the_end).map(|record| record.serial)
    }

    pub fn has_records(
        &self,
        bound: Option<Serial>,
        are_ready: impl Fn(DeliveryToken) -> bool,
    ) -> bool {
        let mut waiting = self.exactly_once.iter().flat_map(|own| &own.waiting);
        waiting.any(|record| record.is_before(bound) && are_ready(record.token))
    }

    /// Begins a transaction with the records that `are_ready`, up to the bound, unless it has no offsets.
    pub fn seal<P: Payloads>(
        &mut self,
        contents: Contents,
        bound: Option<Serial>,
        are_ready: impl Fn(DeliveryToken) -> bool,
        out: &mut Outbox<P>,
    ) {
        let Some(own) = &mut self.exactly_once else {
            return;
        };
        if contents.lanes.is_empty() {
            own.is_eager = own.waiting.is_empty();
            return;
        }
        own.is_eager = bound.is_some();
        own.batch_records = usize::MAX;
        own.transaction.begin(contents, out);
        self.enqueue(|record| record.is_before(bound) && are_ready(record.token));
    }

    /// A batch may get no answer at all, but the coordinator has ended its transaction by now.
    pub(super) fn give_up_if_expired<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        let Some(own) = &mut self.exactly_once else {
            return;
        };
        let since = own.transaction.writing_since();
        if !since.is_some_and(|since| out.is_due(since + own.timeout)) {
            return;
        }
        out.kafka_error(ClientError::other(
            "a transaction's outputs were not stored within `transaction.timeout.ms`",
        ));
        own.transaction.note_failed_batch();
        let batches = std::mem::take(&mut self.in_flight).into_values();
        own.answered.extend(batches.map(|batch| batch.records));
        for queue in self.topics.values_mut().flat_map(|topic| &mut topic.queues) {
            queue.in_flight = false;
        }
    }

    /// Gives records their partitions, for the transaction that has just begun.
    pub(super) fn enqueue(&mut self, joins: impl Fn(&Queued<O>) -> bool) {
        let Some(own) = &mut self.exactly_once else {
            return;
        };
        own.bytes = 0;
        for _ in 0..own.waiting.len() {
            let Some(record) = own.waiting.pop_front() else {
                break;
            };
            match self
                .topics
                .get_mut(record.output.topic())
                .filter(|_| joins(&record))
            {
                Some(topic) => {
                    own.bytes += framed_size(&record.output);
                    topic.push(record, &self.settings);
                }
                None => own.waiting.push_back(record),
            }
        }
    }

    /// Takes records back that no transaction has yet, for their lanes to submit again.
    pub fn hand_back(&mut self, mut wanted: impl FnMut(DeliveryToken) -> bool) -> Deliveries<O> {
        let own = self.exactly_once.as_mut();
        let records = own.map(|own| own.extract(|record| wanted(record.token)));
        Deliveries::failed(records.unwrap_or_default(), Obstacle::LookingUp)
    }

    /// Call it when a step has succeeded. Returns whether that was the commit.
    pub fn note_if_committed(&mut self) -> bool {
        self.exactly_once.as_mut().is_some_and(|own| {
            own.is_committed = own.transaction.awaits_commit();
            own.is_committed
        })
    }

    /// The next few records of a transaction that is committed, and whether they are its last. Were
    /// all delivered at once, the workers would stand still meanwhile.
    pub fn next_committed(&mut self) -> Option<(Vec<Deliveries<O>>, bool)> {
        let own = self.exactly_once.as_mut().filter(|own| own.is_committed)?;
        // Whoever asks for small batches gets short turns too.
        let mut room = DELIVERIES_PER_TURN.min(self.settings.batch_records).max(1);
        let fitting = own.answered.iter().take_while(|batch| {
            let has_room = room > 0;
            room = room.saturating_sub(batch.len());
            has_room
        });
        let count = fitting.count();
        let deliveries = own
            .answered
            .drain(..count)
            .map(Deliveries::stored)
            .collect();
        own.is_committed = !own.answered.is_empty();
        Some((deliveries, !own.is_committed))
    }

    /// Takes the answer to a step. For a commit that has succeeded, call it once its records are delivered.
    /// After an abort, this says what has become of which records.
    pub fn take_step<P: Payloads>(
        &mut self,
        answer: Result<(), ClientError>,
        out: &mut Outbox<P>,
    ) -> Option<(Outcome, Vec<Deliveries<O>>)> {
        let own = self.exactly_once.as_mut()?;
        let outcome = own.transaction.take_answer(answer, out)?;
        own.adapt_size(own.transaction.age(out.now));
        let abandoned = std::mem::take(&mut own.abandoned);
        if let Outcome::Committed = outcome {
            return Some((outcome, Vec::new()));
        }
        let mut records = Vec::from_iter(own.answered.drain(..).flatten());
        let queues = self.topics.values_mut().flat_map(|topic| &mut topic.queues);
        records.extend(queues.flat_map(|queue| queue.extract(|_| true)));
        records.retain(|record| !abandoned.contains(&record.token.generation));
        records.extend(own.waiting.drain(..));
        records.sort_by_key(|record| record.serial);
        own.waiting = records.into();
        own.is_eager = true;
        let deliveries = self.blame(out).unwrap_or_default();
        Some((outcome, deliveries))
    }
}

/// The part of a batch that Kafka did not store.
pub(super) struct Failure {
    pub(super) topic: Arc<str>,
    pub(super) partition: usize,
    pub(super) records: Vec<Serial>,
    pub(super) bytes: usize,
    pub(super) error: ClientError,
}

impl Failure {
    pub fn of<O: Output>(batch: &Batch<O>, stored: usize, error: ClientError) -> Self {
        let failed = batch.records.get(stored..).unwrap_or_default();
        Self {
            topic: batch.partition.topic.clone(),
            partition: batch.partition.partition.0 as usize,
            records: failed.iter().map(|record| record.serial).collect(),
            bytes: failed
                .iter()
                .map(|record| framed_size(&record.output))
                .sum(),
            error,
        }
    }
}
