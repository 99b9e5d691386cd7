//! librdkafka's consumer: a queue for each partition, which is filled in the background.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use wasmill_core::action::{Position, Positions};
use wasmill_core::lane::Fetched;
use wasmill_core::{Offset, TopicPartition};

use super::broker::Broker;
use super::payload::Message;
use super::{NodeId, Timer, World};

/// A partition is fetched while its queue holds less than this, and this much at a time.
const QUEUE_BYTES: usize = 1 << 20;
/// The most for all partitions in one response.
const RESPONSE_BYTES: usize = 4 << 20;
const CHUNK: usize = 256;

#[derive(Default)]
struct Queue {
    items: VecDeque<Fetched<Message>>,
    bytes: usize,
    position: Position,
    reported_end: Option<Offset>,
    /// The leader epoch that the position was last checked under.
    validated_at: Option<i32>,
}

impl Queue {
    fn at(position: Position) -> Self {
        Self {
            position,
            ..Self::default()
        }
    }

    /// After a seek or an election, a position with an epoch goes back to where the log has diverged from it.
    fn validate(&mut self, broker: &Broker, partition: usize) {
        let present = Some(broker.leader_epoch(partition));
        let is_due = std::mem::replace(&mut self.validated_at, present) != present;
        let end = self
            .position
            .leader_epoch
            .filter(|_| is_due)
            .and_then(|epoch| broker.end_of_epoch(partition, epoch));
        if end.is_some() && end < self.position.offset {
            *self = Self {
                validated_at: present,
                ..Self::at(Position {
                    offset: end,
                    ..self.position
                })
            };
        }
    }
}

#[derive(Default)]
pub struct Consumer {
    queues: BTreeMap<usize, Queue>,
    /// A pause outlives the assignment.
    paused: BTreeSet<usize>,
    /// Rebalances that await their answer. Nothing is fetched meanwhile.
    open_rebalances: usize,
    is_fetching: bool,
}

fn index(partition: &TopicPartition) -> usize {
    partition.partition.0 as usize
}

impl Consumer {
    /// It drops all that it has fetched, and its positions are no longer to be trusted.
    pub fn begin_rebalance(&mut self) {
        self.open_rebalances += 1;
        for queue in self.queues.values_mut() {
            *queue = Queue::at(Position {
                offset: queue.position.offset.map(|offset| offset + 2),
                leader_epoch: None,
            });
        }
    }

    pub fn assign(&mut self, positions: &Positions) {
        self.open_rebalances -= 1;
        for (partition, position) in positions {
            self.queues.insert(
                index(partition),
                Queue::at(Position {
                    leader_epoch: None,
                    ..*position
                }),
            );
        }
    }

    pub fn unassign(&mut self, partitions: &[TopicPartition]) {
        self.open_rebalances -= 1;
        for partition in partitions {
            self.queues.remove(&index(partition));
            self.paused.remove(&index(partition));
        }
    }

    pub fn seek(&mut self, partition: &TopicPartition, position: Position) {
        self.paused.remove(&index(partition));
        *self.queues.get_mut(&index(partition)).unwrap() = Queue::at(position);
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        self.seek(partition, Position::default());
        self.paused.insert(index(partition));
    }

    pub fn partitions_with_items(&self) -> Vec<usize> {
        self.queues
            .iter()
            .filter(|(_, queue)| !queue.items.is_empty())
            .map(|(&partition, _)| partition)
            .collect()
    }

    pub fn take_chunk(&mut self, partition: usize) -> Vec<Fetched<Message>> {
        let queue = self.queues.get_mut(&partition).unwrap();
        let chunk = Vec::from_iter(queue.items.drain(..queue.items.len().min(CHUNK)));
        for item in &chunk {
            if let Fetched::Record(message) = item {
                queue.bytes -= message.script.size;
            }
        }
        chunk
    }

    pub fn queue_sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.queues
            .iter()
            .map(|(&partition, queue)| (partition, queue.bytes))
    }

    fn fetchable(&self, broker: &Broker) -> impl Iterator<Item = usize> {
        let is_fetchable = move |(&partition, queue): (&usize, &Queue)| {
            let end = Some(broker.log_range(partition).end);
            let is_valid = queue.validated_at == Some(broker.leader_epoch(partition));
            let has_news = queue.position.offset != end || queue.reported_end != end;
            let is_active = self.open_rebalances == 0 && !self.paused.contains(&partition);
            (is_active && (!is_valid || (has_news && queue.bytes < QUEUE_BYTES)))
                .then_some(partition)
        };
        self.queues.iter().filter_map(is_fetchable)
    }
}

impl World {
    pub(super) fn fetch_where_due(&mut self) {
        for id in self.node_ids() {
            self.fetch_if_due(id);
        }
    }

    pub(super) fn fetch_if_due(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        if !node.consumer.is_fetching && node.consumer.fetchable(&self.broker).next().is_some() {
            node.consumer.is_fetching = true;
            self.after_latency(Timer::Fetch(id));
        }
    }

    pub(super) fn fetch(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        node.consumer.is_fetching = false;
        let mut partitions = Vec::from_iter(node.consumer.fetchable(&self.broker));
        self.random.shuffle(&mut partitions);
        let mut response_bytes = 0;
        for partition in partitions {
            let queue = node.consumer.queues.get_mut(&partition).unwrap();
            queue.validate(&self.broker, partition);
            let log = self.broker.log_range(partition);
            let start = queue
                .position
                .offset
                .filter(|offset| (log.start..=log.end).contains(offset))
                .unwrap_or(log.start);
            let messages = self.broker.messages(partition);
            let mut rest = &messages[messages.partition_point(|message| message.offset < start)..];
            let room = QUEUE_BYTES.min(RESPONSE_BYTES.saturating_sub(response_bytes));
            let mut bytes = 0;
            queue.position.offset = Some(start);
            for _ in 0..self.setup.fetch_messages {
                let Some(message) = (bytes < room).then(|| rest.split_off_first()).flatten() else {
                    break;
                };
                bytes += message.script.size;
                queue.items.push_back(Fetched::Record(*message));
                queue.position = Position {
                    offset: Some(message.offset.next()),
                    leader_epoch: Some(message.epoch),
                };
                self.ledger.fetched += 1;
            }
            queue.bytes += bytes;
            response_bytes += bytes;
            if rest.is_empty() {
                queue.position.offset = Some(log.end);
                queue.reported_end = Some(log.end);
                queue.items.push_back(Fetched::End(log.end));
            }
        }
        self.advance(id);
    }
}
