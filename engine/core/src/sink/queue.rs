//! The records that wait for one output partition.
//!
//! A partition has one batch under way at a time, and many partitions have theirs at once. So a
//! batch that fails cannot be overtaken by the next. That costs no speed, since librdkafka's
//! idempotent producer also sends a busy partition only one batch per round trip.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{DeliveryToken, Serial};
use crate::cpu_cache;
use crate::payload::Output;
use crate::topic_limits::{BATCH_OVERHEAD, framed_size};

/// Brokers forget an idle producer after `producer.id.expiration.ms`, which by default is a day.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);
/// Only a limit that the user has set can fill a producer's queue.
const QUEUE_FULL_BACKOFF: Duration = Duration::from_millis(2);

pub(super) struct Queued<O> {
    pub token: DeliveryToken,
    pub serial: Serial,
    pub output: O,
    /// When it stops waiting for others to join its batch.
    pub due: Instant,
}

impl<O> Queued<O> {
    pub fn is_before(&self, bound: Option<Serial>) -> bool {
        bound.is_none_or(|bound| self.serial < bound)
    }
}

#[derive(Clone, Copy)]
pub(super) struct BatchLimits {
    pub bytes: usize,
    pub records: usize,
    /// A batch that arrives out of order is aborted with its transaction.
    pub is_transactional: bool,
}

pub(super) struct PartitionQueue<O> {
    records: VecDeque<Queued<O>>,
    bytes: usize,
    /// The earliest of the records' own.
    due: Option<Instant>,
    not_before: Option<Instant>,
    pub in_flight: bool,
    /// The producer of the last batch, unless Kafka has stored that. It sends the next too, since a request that
    /// it has given up could otherwise arrive after another producer's.
    pub unconfirmed_by: Option<usize>,
    /// The producer that last had a batch acknowledged here, and when.
    acknowledged: Option<(usize, Instant)>,
    /// Kafka has refused a batch for the sake of one of the first so many records.
    pub suspects: usize,
    /// Batches that have failed in a row, with no record to blame.
    pub failures: u32,
}

impl<O: Output> PartitionQueue<O> {
    pub fn new() -> Self {
        Self {
            records: VecDeque::new(),
            bytes: 0,
            due: None,
            not_before: None,
            in_flight: false,
            unconfirmed_by: None,
            acknowledged: None,
            suspects: 0,
            failures: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.in_flight && self.records.is_empty()
    }

    pub fn lingering_records(&self) -> usize {
        if self.in_flight {
            0
        } else {
            self.records.len()
        }
    }

    pub fn is_full(&self, limits: BatchLimits) -> bool {
        BATCH_OVERHEAD + self.bytes >= limits.bytes || self.records.len() >= limits.records
    }

    pub fn push(&mut self, record: Queued<O>) {
        self.bytes += framed_size(&record.output);
        self.due = Some(self.due.map_or(record.due, |due| due.min(record.due)));
        cpu_cache::claim_after(self.records.push_back_mut(record));
    }

    pub fn hurry(&mut self, now: Instant) {
        self.due = self.due.map(|due| due.min(now));
    }

    /// When the next batch may go. `None` if there is none, or one is under way.
    pub fn next_send(&self, limits: BatchLimits, now: Instant) -> Option<Instant> {
        let due = self.due.filter(|_| !self.in_flight)?;
        let due = if self.is_full(limits) || self.suspects > 0 {
            now
        } else {
            due
        };
        Some(
            self.not_before
                .map_or(due, |not_before| due.max(not_before)),
        )
    }

    pub fn take_batch(
        &mut self,
        producer: usize,
        limits: BatchLimits,
        now: Instant,
    ) -> Vec<Queued<O>> {
        let max_records = if !limits.is_transactional && !self.knows(producer, now) {
            // A broker that does not know the producer takes any sequence number. Should librdkafka
            // split this batch in two, the second half could overtake a first that is sent again.
            1
        } else if self.suspects > 0 {
            self.suspects.div_ceil(2)
        } else {
            limits.records
        };
        let mut bytes = BATCH_OVERHEAD;
        let fitting = self.records.iter().take(max_records).take_while(|record| {
            bytes += framed_size(&record.output);
            bytes <= limits.bytes
        });
        let count = fitting.count().max(1);
        let batch = self.records.drain(..count).collect();
        self.recount();
        self.in_flight = true;
        self.unconfirmed_by = Some(producer);
        batch
    }

    fn knows(&self, producer: usize, now: Instant) -> bool {
        self.acknowledged
            .is_some_and(|(known, at)| known == producer && now < at + FORGOTTEN_AFTER)
    }

    pub fn note_stored(&mut self, count: usize, producer: usize, now: Instant) {
        self.acknowledged = Some((producer, now));
        self.suspects = self.suspects.saturating_sub(count);
        self.failures = 0;
    }

    /// The broker may have lost what it knew of the producer, as with a recreated topic.
    pub fn note_failure(&mut self) {
        self.acknowledged = None;
        self.failures += 1;
    }

    /// The producer has had no room for these.
    pub fn wait_for_room(&mut self, records: Vec<Queued<O>>, now: Instant) {
        self.not_before = Some(now + QUEUE_FULL_BACKOFF);
        self.put_back(records, now);
    }

    /// These go first again, and at once.
    pub fn put_back(&mut self, records: Vec<Queued<O>>, now: Instant) {
        for record in records.into_iter().rev() {
            self.records.push_front(Queued { due: now, ..record });
        }
        self.recount();
    }

    pub fn extract(&mut self, mut wanted: impl FnMut(DeliveryToken) -> bool) -> Vec<Queued<O>> {
        let (extracted, kept): (Vec<_>, Vec<_>) = self
            .records
            .drain(..)
            .partition(|record| wanted(record.token));
        self.records = kept.into();
        self.suspects = self.suspects.min(self.records.len());
        self.recount();
        extracted
    }

    fn recount(&mut self) {
        self.bytes = self
            .records
            .iter()
            .map(|record| framed_size(&record.output))
            .sum();
        self.due = self.records.iter().map(|record| record.due).min();
    }
}
