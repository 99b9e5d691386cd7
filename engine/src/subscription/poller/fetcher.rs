//! The consumer, with a queue for each partition that it is assigned.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use wasmill_core::action::Positions;
use wasmill_core::lane;
use wasmill_core::pipeline::{Event, Pipeline};
use wasmill_core::policy::fetch_wait::{FetchWait, LONGEST_WAIT};

use crate::kafka::{Consumer, Error, ErrorKind, Fetched, PartitionQueue, TopicPartition};
use crate::subscription::payload::Payloads;

/// The most chunks of one partition in one turn, so that reports and other partitions do not wait.
const CHUNKS_PER_TURN: usize = 4;

pub struct Fetcher {
    queues: BTreeMap<TopicPartition, PartitionQueue>,
    paused: BTreeSet<TopicPartition>,
    wait: FetchWait,
    /// What the consumer was last given.
    present_wait: Duration,
    pub consumer: Consumer,
}

impl Fetcher {
    pub fn new(consumer: Consumer, now: Instant) -> Self {
        Self {
            queues: BTreeMap::new(),
            paused: BTreeSet::new(),
            wait: FetchWait::new(now),
            present_wait: LONGEST_WAIT,
            consumer,
        }
    }

    pub fn into_consumer(self) -> Consumer {
        self.consumer
    }

    pub fn assign(&mut self, positions: &Positions) -> Result<(), Error> {
        for (partition, _) in positions {
            // The old queue goes first, since dropping it removes the partition's callback.
            self.queues.remove(partition);
            self.queues
                .insert(partition.clone(), self.consumer.split(partition)?);
        }
        self.consumer.assign(positions)
    }

    pub fn unassign(&mut self, partitions: &[TopicPartition]) -> Result<(), Error> {
        partitions
            .iter()
            .for_each(|partition| _ = self.queues.remove(partition));
        // A pause would outlive the assignment, and stall the partition when it next comes back.
        self.resume(partitions.iter())?;
        self.consumer.unassign(partitions)
    }

    pub fn pause(&mut self, partitions: Vec<TopicPartition>) -> Result<(), Error> {
        self.consumer.pause(&partitions)?;
        self.paused.extend(partitions);
        Ok(())
    }

    fn resume<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
    ) -> Result<(), Error> {
        let paused = Vec::from_iter(partitions.filter_map(|partition| self.paused.take(partition)));
        self.consumer.resume(&paused)
    }

    /// Returns the partitions for which it failed.
    pub fn seek(&mut self, positions: &Positions) -> Result<Vec<TopicPartition>, Error> {
        self.resume(positions.iter().map(|(partition, _)| partition))?;
        for (partition, _) in positions {
            self.queues
                .get_mut(partition)
                .into_iter()
                .for_each(PartitionQueue::look_again);
        }
        self.consumer.seek(positions)
    }

    /// Gives the pipeline all that was fetched for a partition, and then pauses it.
    pub fn unload(
        &mut self,
        partition: TopicPartition,
        pipeline: &mut Pipeline<Payloads>,
        now: Instant,
    ) -> Result<(), Error> {
        if let Some(queue) = self.queues.get_mut(&partition) {
            let mut left = queue.count();
            while left > 0 && queue.is_ready() {
                let count = deliver_chunk(&partition, queue, &mut self.wait, pipeline, now);
                left = left.saturating_sub(count);
            }
        }
        self.pause(vec![partition])
    }

    /// Gives the pipeline what was fetched, as far as it wants it.
    pub fn deliver(&mut self, pipeline: &mut Pipeline<Payloads>, now: Instant) {
        for (partition, queue) in &mut self.queues {
            for _ in 0..CHUNKS_PER_TURN {
                if !queue.is_ready() || !pipeline.wants_records(partition) {
                    break;
                }
                deliver_chunk(partition, queue, &mut self.wait, pipeline, now);
            }
        }
    }

    /// Whether [`Fetcher::deliver`] might have something to do at once.
    pub fn has_more(&mut self, pipeline: &Pipeline<Payloads>) -> bool {
        self.queues
            .iter_mut()
            .any(|(partition, queue)| queue.is_ready() && pipeline.wants_records(partition))
    }

    pub fn adapt_wait(&mut self, pipeline: &mut Pipeline<Payloads>, now: Instant) {
        let wait = self.wait.next(now);
        if std::mem::replace(&mut self.present_wait, wait) != wait
            && let Err(error) = self.consumer.set_fetch_wait(wait)
        {
            pipeline.handle(Event::KafkaError(error), now);
        }
    }

    pub fn measure_queues(&self, pipeline: &mut Pipeline<Payloads>, now: Instant) {
        for (partition, queue) in &self.queues {
            pipeline.handle(Event::Queued(partition.clone(), queue.queued_bytes()), now);
        }
    }
}

/// Returns how many items it had.
fn deliver_chunk(
    partition: &TopicPartition,
    queue: &mut PartitionQueue,
    wait: &mut FetchWait,
    pipeline: &mut Pipeline<Payloads>,
    now: Instant,
) -> usize {
    let chunk = queue.fetch();
    let mut items = Vec::with_capacity(chunk.len());
    let mut unreadable = None;
    for fetched in chunk {
        match fetched {
            Fetched::Record(record) => {
                wait.note_taken(record.size());
                items.push(lane::Fetched::Record(record.into()));
            }
            Fetched::End(offset) => items.push(lane::Fetched::End(offset)),
            // What follows an unreadable batch will be fetched again.
            Fetched::Failed(error) if error.kind == ErrorKind::Unreadable => {
                unreadable = Some(error);
                break;
            }
            Fetched::Failed(error) => pipeline.handle(Event::KafkaError(error), now),
        }
    }
    let count = items.len();
    if count > 0 {
        let event = Event::Fetched {
            partition: partition.clone(),
            items,
            watermarks: queue.watermarks(),
        };
        pipeline.handle(event, now);
    }
    if let Some(error) = unreadable {
        pipeline.handle(Event::Unreadable(partition.clone(), error), now);
    }
    count
}
