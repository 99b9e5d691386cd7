//! One topic that is written to: whether it can be, and which partition and producer a record takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::queue::{BatchLimits, PartitionQueue, Queued};
use crate::action::TopicLookup;
use crate::config::SinkSettings;
use crate::payload::Output;
use crate::topic_limits::{MAX_BATCH_BYTES, Refusal, TopicInfo, TopicLimits};
use crate::{ClientError, ErrorKind};

/// What a lookup found is taken as the present truth for this long.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A topic in use is looked up this often, to find new partitions.
const REFRESH_EVERY: Duration = Duration::from_secs(5);
/// A topic that was not written to for this long is no longer refreshed, but looked up on its next use.
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// Why a topic does not take a record now.
#[derive(Clone, Debug)]
pub(crate) enum Obstacle {
    /// The topic is being looked up. Try again when the answer is in.
    LookingUp,
    /// Someone has to fix the topic, an ACL or the brokers. Try again later.
    Unwritable(ClientError),
    Refused(Refusal),
}

/// It is asked for once. A lookup that waits for a connection in vain holds up those that records need.
#[derive(Clone, Copy, PartialEq)]
enum SecondProducer {
    Unwanted,
    Wanted,
    AskedFor,
}

pub(super) struct Topic<O> {
    /// `None` until the topic was found to exist.
    pub limits: Option<TopicLimits>,
    pub queues: Vec<PartitionQueue<O>>,
    pub leaders: Vec<Option<i32>>,
    pub producers: usize,
    batch_bytes: usize,
    /// Why nothing can be written, and since when that is known.
    error: Option<(ClientError, Instant)>,
    /// Records are waiting for a thorough lookup.
    pub lookup_needed: bool,
    /// A batch was too large, so none is sent until that lookup has told the limit.
    pub limit_is_stale: bool,
    /// It has new partitions. They move keys, so they are used only once all earlier records are answered.
    is_growing: bool,
    second_producer: SecondProducer,
    refresh_at: Option<Instant>,
    thoroughly_at: Option<Instant>,
    used_at: Instant,
    /// Where records without a key go, until its batch is sent.
    sticky: usize,
}

impl<O: Output> Topic<O> {
    pub fn new(sticky: usize, now: Instant) -> Self {
        Self {
            limits: None,
            queues: Vec::new(),
            leaders: Vec::new(),
            producers: 1,
            batch_bytes: MAX_BATCH_BYTES,
            error: None,
            lookup_needed: true,
            limit_is_stale: false,
            is_growing: false,
            second_producer: SecondProducer::Unwanted,
            refresh_at: None,
            thoroughly_at: None,
            used_at: now,
            sticky,
        }
    }

    /// Returns whether Kafka may yet refuse the record for its size.
    pub fn check(&mut self, output: &O, now: Instant) -> Result<bool, Obstacle> {
        self.lookup_needed |= self.is_unused(now);
        self.used_at = now;
        if self.is_growing {
            return Err(Obstacle::LookingUp);
        }
        let obstacle = match (&self.error, &self.limits) {
            (Some((error, since)), _) if now < *since + FRESH_FOR => {
                let is_its_own_doing =
                    error.kind == ErrorKind::UnknownTopic && output.has_chosen_topic();
                Some(if is_its_own_doing {
                    Obstacle::Refused(Refusal::NoTopic(output.topic().clone()))
                } else {
                    Obstacle::Unwritable(error.clone())
                })
            }
            (None, Some(limits)) if !self.lookup_needed => match limits.objection(output) {
                None => return Ok(limits.is_doubtful(output)),
                // The topic may have changed, so no message fails on old knowledge.
                Some(refusal) => {
                    let is_fresh = self.thoroughly_at.is_some_and(|at| now < at + FRESH_FOR);
                    is_fresh.then_some(Obstacle::Refused(refusal))
                }
            },
            _ => None,
        };
        self.lookup_needed |= obstacle.is_none();
        Err(obstacle.unwrap_or(Obstacle::LookingUp))
    }

    /// The record must have passed [`Topic::check`].
    pub fn push(&mut self, record: Queued<O>, settings: &SinkSettings) {
        let chosen = record.output.chosen_partition();
        let index = match chosen.or_else(|| record.output.partition_by_key(self.queues.len())) {
            Some(partition) => partition.0 as usize,
            None => self.sticky_partition(self.batch_limits(settings)),
        };
        self.queues[index].push(record);
    }

    /// Moves on when a batch has left or is full, to a partition that is led and, if possible, idle.
    fn sticky_partition(&mut self, limits: BatchLimits) -> usize {
        let count = self.queues.len();
        let present = self.sticky % count;
        let queue = &self.queues[present];
        if queue.in_flight || queue.is_idle() || queue.is_full(limits) {
            let mut led = (1..=count)
                .map(|step| (present + step) % count)
                .filter(|&index| self.leaders[index].is_some());
            let idle = led.clone().find(|&index| self.queues[index].is_idle());
            self.sticky = idle.or_else(|| led.next()).unwrap_or(present);
        }
        self.sticky % count
    }

    pub fn batch_limits(&self, settings: &SinkSettings) -> BatchLimits {
        BatchLimits {
            bytes: self.batch_bytes.min(settings.batch_bytes),
            records: settings.batch_records,
            is_transactional: settings.transaction_timeout.is_some(),
        }
    }

    /// Neighbours share a producer, since their leaders usually differ.
    pub fn producer_for(&self, partition: usize) -> usize {
        let usual = partition * self.producers / self.queues.len();
        self.queues[partition].unconfirmed_by.unwrap_or(usual)
    }

    /// Kafka has refused a batch of several records for its size, so the topic's limit is lower than was thought.
    pub fn note_batch_too_large(&mut self, bytes: usize) {
        self.batch_bytes = self.batch_bytes.min(bytes / 2);
        self.lookup_needed = true;
        self.limit_is_stale = true;
    }

    /// A batch has failed, with no record to blame.
    pub fn note_failure(&mut self, partition: usize, error: ClientError, now: Instant) -> Obstacle {
        let queue = &mut self.queues[partition];
        queue.note_failure();
        // A single failure is often only old metadata.
        if queue.failures == 1 {
            self.lookup_needed = true;
            return Obstacle::LookingUp;
        }
        self.note_unwritable(error.clone(), now);
        Obstacle::Unwritable(error)
    }

    fn note_unwritable(&mut self, error: ClientError, now: Instant) {
        self.error = Some((error, now));
    }

    pub fn next_refresh(&self, now: Instant) -> Option<Instant> {
        let is_wanted = self.limits.is_some() && self.error.is_none() && !self.is_unused(now);
        self.refresh_at.filter(|_| is_wanted)
    }

    /// One of its batches has had to wait behind others on its connection.
    pub fn note_crowding(&mut self, now: Instant) {
        let can_spread = self.producers == 1 && self.queues.len() > 1;
        if can_spread && self.second_producer == SecondProducer::Unwanted {
            self.second_producer = SecondProducer::Wanted;
            self.refresh_at = Some(now);
        }
    }

    pub fn begin_lookup(&mut self, name: Arc<str>) -> TopicLookup {
        // Records wait for a thorough lookup, so it gets nothing more to do.
        let wants_second_producer =
            self.second_producer == SecondProducer::Wanted && !self.lookup_needed;
        if wants_second_producer {
            self.second_producer = SecondProducer::AskedFor;
        }
        TopicLookup {
            name,
            thorough: self.lookup_needed,
            producers: self.producers,
            wants_second_producer,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.queues.iter().all(PartitionQueue::is_idle)
    }

    /// Asks for the lookup that takes new partitions into use, if it is time to.
    pub fn finish_growing(&mut self) {
        if self.is_growing && self.is_drained() {
            self.is_growing = false;
            self.lookup_needed = true;
        }
    }

    fn is_unused(&self, now: Instant) -> bool {
        now >= self.used_at + IDLE_AFTER
    }

    /// A handler can name any number of topics that do not exist.
    pub fn can_be_forgotten(&self, now: Instant) -> bool {
        self.queues.is_empty() && !self.lookup_needed && now >= self.used_at + REFRESH_EVERY
    }

    pub fn looked_up(
        &mut self,
        answer: Result<TopicInfo, ClientError>,
        thorough: bool,
        settings: &SinkSettings,
        now: Instant,
    ) {
        self.refresh_at = Some(now + REFRESH_EVERY);
        if thorough {
            self.lookup_needed = false;
            self.limit_is_stale = false;
            self.thoroughly_at = Some(now);
        }
        let info = match answer {
            Ok(info) if !info.leaders.is_empty() => info,
            Ok(_) => return self.note_unwritable(ClientError::other("it has no partitions"), now),
            // A refresh that fails leaves what was known. If the topic is gone, the next batch will show it.
            Err(_) if !thorough => return,
            Err(error) => return self.note_unwritable(error, now),
        };
        let mut topic_bytes = self.limits.and_then(|limits| limits.topic_bytes);
        if thorough {
            self.error = None;
        }
        if let Some(limit) = info
            .max_message_bytes
            .filter(|&limit| Some(limit) != topic_bytes)
        {
            topic_bytes = Some(limit);
            self.batch_bytes = limit;
        }
        // A broker with old metadata may tell of fewer partitions. Only a recreated topic has fewer.
        self.is_growing = info.leaders.len() > self.queues.len() && !self.is_drained();
        if info.leaders.len() >= self.queues.len() && !self.is_growing {
            self.queues
                .resize_with(info.leaders.len(), PartitionQueue::new);
            // A transaction has one producer.
            if settings.transaction_timeout.is_none() {
                self.producers = self.producers.max(info.producers());
            }
            self.leaders = info.leaders;
        }
        self.limits = Some(TopicLimits {
            partitions: self.queues.len(),
            topic_bytes,
            producer_bytes: info.max_record_bytes,
            compressed: info.compressed,
        });
    }
}
