//! The brokers: the input topic, the group's offsets, and the topics that are written to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use wasmill_core::action::{BatchId, OffsetCommit, Query, TopicNames};
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::checkpoint::metadata::{self, Metadata};
use wasmill_core::group::{CommittedOffsets, Start, Survey};
use wasmill_core::partition::Watermarks;
use wasmill_core::pipeline::{Answer, Event};
use wasmill_core::sink::BatchFailure;
use wasmill_core::topic_limits::TopicInfo;
use wasmill_core::{ClientError, ErrorKind, Offset, Offsets, TopicId, TopicIds, TopicPartition};

use super::payload::{Flaw, Message, Output, Script};
use super::state::CHANGELOG;
use super::{Leniency, NodeId, Setup, Timer, World};

pub const OUTPUT: &str = "out";
pub const DEAD_LETTERS: &str = "dead";

#[derive(Default)]
struct Log {
    messages: Vec<Message>,
    start: Offset,
    end: Offset,
    /// Where each leader epoch but the present one ends.
    epoch_ends: Vec<Offset>,
    /// The highest end that it had before a truncation.
    former_end: Offset,
    committed: Option<(Offset, String)>,
}

pub struct OutputTopic {
    pub partitions: usize,
    pub max_message_bytes: usize,
}

pub struct ProduceRequest {
    pub node: NodeId,
    pub producer: usize,
    pub batch: BatchId,
    pub partition: TopicPartition,
    pub records: Vec<Output>,
}

pub struct Broker {
    logs: Vec<Log>,
    input_topic: u128,
    pub topics: BTreeMap<&'static str, OutputTopic>,
    /// Until then no record is taken, and no topic that is written to is described.
    pub outputs_down_until: Option<Instant>,
    /// So many of the next batches fail, and so many of the next commits.
    pub failing_batches: u32,
    pub failing_commits: u32,
    pub metadata_limit: usize,
    /// Whether a pattern finds the input topic.
    pub lists_input: bool,
    /// Questions about offsets get no answer.
    pub fails_surveys: bool,
    /// The message that fails its checksum, by its id.
    pub damaged: Option<usize>,
    /// Whether it tells a topic's `max.message.bytes`.
    pub tells_limits: bool,
    pub has_spare_connections: bool,
    pub second_producers_asked: usize,
    /// For each partition, the producer of each batch, and whether that was stored.
    pub senders: BTreeMap<TopicPartition, Vec<(usize, bool)>>,
    /// Each producer that has had a batch stored in a partition.
    known_producers: BTreeSet<(NodeId, usize, TopicPartition)>,
    /// The number of records in each batch that was stored.
    pub batch_sizes: Vec<usize>,
}

impl Broker {
    pub fn new(setup: &Setup) -> Self {
        let topic = |partitions| OutputTopic {
            partitions,
            max_message_bytes: 1 << 20,
        };
        Self {
            logs: Vec::from_iter((0..setup.partitions).map(|_| Log::default())),
            input_topic: 1,
            topics: BTreeMap::from([
                (OUTPUT, topic(setup.output_partitions)),
                (DEAD_LETTERS, topic(1)),
                (CHANGELOG, topic(setup.partitions)),
            ]),
            outputs_down_until: None,
            failing_batches: 0,
            failing_commits: 0,
            metadata_limit: metadata::DEFAULT_LIMIT,
            lists_input: true,
            fails_surveys: false,
            damaged: None,
            tells_limits: true,
            has_spare_connections: true,
            second_producers_asked: 0,
            senders: BTreeMap::new(),
            known_producers: BTreeSet::new(),
            batch_sizes: Vec::new(),
        }
    }

    pub(super) fn append(&mut self, partition: usize, id: usize, script: Script) -> Message {
        let log = &mut self.logs[partition];
        let message = Message {
            id,
            partition,
            offset: log.end,
            epoch: log.epoch_ends.len() as i32,
            time: 0,
            script,
        };
        log.messages.push(message);
        log.end = log.end.next();
        message
    }

    /// Leaves an offset without a message, as a transaction's marker or compaction does.
    pub fn append_gap(&mut self, partition: usize) {
        self.logs[partition].end = self.logs[partition].end.next();
    }

    /// Whether another message has had this one's offset.
    pub(super) fn is_rewritten(&self, message: &Message) -> bool {
        message.offset < self.logs[message.partition].former_end
    }

    pub(super) fn truncate(&mut self, partition: usize, end: Offset) -> Vec<Message> {
        let log = &mut self.logs[partition];
        log.former_end = log.former_end.max(log.end);
        log.end = end;
        log.epoch_ends
            .iter_mut()
            .for_each(|earlier| *earlier = end.min(*earlier));
        log.epoch_ends.push(end);
        log.messages
            .extract_if(.., |message| message.offset >= end)
            .collect()
    }

    pub(super) fn delete_before(&mut self, partition: usize, start: Offset) -> Vec<Message> {
        let log = &mut self.logs[partition];
        log.start = start;
        log.messages
            .extract_if(.., |message| message.offset < start)
            .collect()
    }

    /// The group's offsets go with the old topic.
    pub(super) fn recreate_input(&mut self) -> Vec<Message> {
        self.input_topic += 1;
        self.logs
            .iter_mut()
            .flat_map(|log| std::mem::take(log).messages)
            .collect()
    }

    pub(super) fn leader_epoch(&self, partition: usize) -> i32 {
        self.logs[partition].epoch_ends.len() as i32
    }

    pub(super) fn end_of_epoch(&self, partition: usize, epoch: i32) -> Option<Offset> {
        self.logs[partition].epoch_ends.get(epoch as usize).copied()
    }

    pub fn messages(&self, partition: usize) -> &[Message] {
        &self.logs[partition].messages
    }

    pub fn log_range(&self, partition: usize) -> std::ops::Range<Offset> {
        self.logs[partition].start..self.logs[partition].end
    }

    pub(super) fn watermarks(&self, partition: usize) -> Watermarks {
        Watermarks {
            low: Some(self.logs[partition].start),
            high: Some(self.logs[partition].end),
        }
    }

    pub fn committed(&self, partition: usize) -> Option<Offset> {
        self.logs[partition]
            .committed
            .as_ref()
            .map(|(offset, _)| *offset)
    }

    pub(super) fn checkpoint(&self, partition: usize) -> Option<Checkpoint> {
        let (offset, text) = self.logs[partition].committed.as_ref()?;
        Metadata::decode(*offset, text).checkpoint_for(Some(self.input_id()))
    }

    pub fn is_all_committed(&self) -> bool {
        let is_committed = |(partition, log): (usize, &Log)| {
            log.messages.is_empty() || self.committed(partition) == Some(log.end)
        };
        self.logs.iter().enumerate().all(is_committed)
    }

    fn input_id(&self) -> TopicId {
        TopicId::new("cluster", self.input_topic)
    }

    fn topic_ids(&self) -> TopicIds {
        TopicIds::from([("in".into(), self.input_id())])
    }

    pub(super) fn outputs_are_down(&self, now: Instant) -> bool {
        self.outputs_down_until.is_some_and(|until| now < until)
    }

    fn describe(
        &self,
        name: &Arc<str>,
        thorough: bool,
        now: Instant,
    ) -> Result<TopicInfo, ClientError> {
        if self.outputs_are_down(now) {
            return Err(ClientError::other("all brokers are down"));
        }
        let topic = self
            .topics
            .get(&**name)
            .ok_or(ClientError::new(ErrorKind::UnknownTopic, "unknown topic"))?;
        Ok(TopicInfo {
            leaders: vec![Some(1); topic.partitions],
            max_message_bytes: (thorough && self.tells_limits).then_some(topic.max_message_bytes),
            ..TopicInfo::default()
        })
    }

    /// Kafka takes or refuses a batch as a whole.
    pub(super) fn objection(&self, request: &ProduceRequest) -> Option<ClientError> {
        let refusal = |kind| Some(ClientError::new(kind, "refused"));
        let Some(topic) = self.topics.get(&*request.partition.topic) else {
            return refusal(ErrorKind::UnknownTopic);
        };
        let has = |flaw| {
            request
                .records
                .iter()
                .any(|record| record.flaw == Some(flaw))
        };
        let bytes: usize = request.records.iter().map(|record| record.size).sum();
        if has(Flaw::TooLarge) || bytes > topic.max_message_bytes {
            return refusal(ErrorKind::TooLarge);
        }
        has(Flaw::Invalid)
            .then(|| refusal(ErrorKind::BadRecord))
            .flatten()
    }
}

impl World {
    pub(super) fn answer(&mut self, id: NodeId, query: Query) {
        let broker = &self.broker;
        let log = |partition: &TopicPartition| &broker.logs[partition.partition.0 as usize];
        let topics = || TopicNames::from_iter(broker.lists_input.then(|| "in".into()));
        let answer = match query {
            Query::Topics => Answer::Topics(Ok(topics())),
            Query::Start => Answer::Start(Ok(Start {
                topics: topics(),
                partitions: broker.logs.len(),
                topic_ids: broker.topic_ids(),
                ..Start::default()
            })),
            Query::Committed(partitions) if self.transactions.has_pending(&partitions) => {
                return self.after(
                    super::millis(100),
                    Timer::Answer(id, Query::Committed(partitions)),
                );
            }
            Query::Committed(partitions) => {
                let metadata = |partition: TopicPartition| {
                    let (offset, text) = log(&partition).committed.as_ref()?;
                    Some((partition, Metadata::decode(*offset, text)))
                };
                let metadata = partitions.into_iter().filter_map(metadata).collect();
                Answer::Committed(Ok(CommittedOffsets {
                    metadata,
                    topic_ids: broker.topic_ids(),
                }))
            }
            Query::Survey { .. } if broker.fails_surveys => {
                Answer::Survey(Err(ClientError::other("the brokers are down")))
            }
            Query::Survey {
                own,
                awaits_assignment,
                ..
            } => {
                let ends = own
                    .iter()
                    .map(|partition| (partition.clone(), log(partition).end))
                    .collect();
                Answer::Survey(Ok(Survey {
                    ends,
                    is_spare: awaits_assignment
                        && self.setup.ignores_spares
                        && self.coordinator.is_spare(id),
                    ..Survey::default()
                }))
            }
            Query::TopicIds(_) => Answer::TopicIds(Ok(broker.topic_ids())),
            Query::OutputTopic(lookup) => {
                let info = broker.describe(&lookup.name, lookup.thorough, self.now);
                let info = info.map(|info| TopicInfo {
                    has_second_producer: lookup.wants_second_producer
                        && broker.has_spare_connections,
                    ..info
                });
                self.broker.second_producers_asked += usize::from(lookup.wants_second_producer);
                Answer::OutputTopic(lookup.name, info)
            }
        };
        self.after_latency(Timer::Deliver(id, Event::Answer(answer)));
    }

    pub(super) fn commit(&mut self, id: NodeId, was_member: bool, commits: Vec<OffsetCommit>) {
        let mut stored = Offsets::new();
        let mut failure = None;
        if !was_member || !self.coordinator.is_member(id) {
            failure = Some(ClientError::new(ErrorKind::NotAMember, "unknown member"));
        } else if self.broker.failing_commits > 0 {
            self.broker.failing_commits -= 1;
            failure = Some(ClientError::other("a rebalance is in progress"));
        }
        let accepted = if failure.is_none() {
            commits
        } else {
            Vec::new()
        };
        for commit in accepted {
            if commit.metadata.len() > self.broker.metadata_limit {
                failure = Some(ClientError::new(
                    ErrorKind::MetadataTooLarge,
                    "the metadata is too large",
                ));
                continue;
            }
            stored.insert(commit.partition.clone(), commit.offset);
            self.store_commit(id, commit);
        }
        self.after_latency(Timer::Deliver(id, Event::Committed(stored, failure)));
    }

    pub(super) fn store_commit(&mut self, id: NodeId, commit: OffsetCommit) {
        let partition = commit.partition.partition.0 as usize;
        let metadata = Metadata::decode(commit.offset, &commit.metadata);
        self.note(format_args!("node {id} commits {partition}: {metadata:?}"));
        let is_seek = metadata
            .seek
            .as_deref()
            .is_some_and(|seek| commit.metadata == metadata::of_seek(seek, &metadata.checkpoint));
        if let Some(checkpoint) = metadata.checkpoint_for(Some(self.broker.input_id())) {
            self.ledger
                .committed(self.broker.messages(partition), &checkpoint, is_seek);
        }
        self.broker.logs[partition].committed = Some((commit.offset, commit.metadata));
    }

    pub(super) fn produce(&mut self, mut request: ProduceRequest) {
        // librdkafka keeps trying, for as long as its process lives.
        if let Some(until) = self
            .broker
            .outputs_down_until
            .filter(|&until| self.now < until)
        {
            if self.nodes.contains_key(&request.node) {
                self.after(until - self.now, Timer::Produce(request));
            }
            return;
        }
        let count = request.records.len();
        let mut result = Ok(());
        if let Some(error) = self.broker.objection(&request) {
            request.records.clear();
            result = Err(BatchFailure { stored: 0, error });
        } else if self.broker.failing_batches > 0 {
            // More may have been stored than was acknowledged.
            self.broker.failing_batches -= 1;
            self.ledger.excuse(Leniency::Duplicates);
            let stored = self.random.usize(..count);
            request.records.truncate(self.random.usize(stored..=count));
            result = Err(BatchFailure {
                stored,
                error: ClientError::other("the leader has changed"),
            });
        } else if self.broker.known_producers.insert((
            request.node,
            request.producer,
            request.partition.clone(),
        )) {
            // A broker takes any sequence number from a producer that it does not know. So if
            // librdkafka splits the batch and must send the first half again, the second overtakes it.
            request.records.rotate_left(count / 2);
        }
        let senders = self.broker.senders.entry(request.partition.clone());
        senders
            .or_default()
            .push((request.producer, result.is_ok()));
        self.broker
            .batch_sizes
            .extend(result.is_ok().then_some(count));
        if let Err(failure) = &result {
            self.note(format_args!(
                "a batch of {count} for {} fails: {failure:?}",
                request.partition
            ));
        }
        for record in &request.records {
            self.note(format_args!("stored in {}: {record:?}", request.partition));
            self.ledger.stored(record, request.partition.partition);
        }
        self.after_latency(Timer::Deliver(
            request.node,
            Event::Produced(request.batch, result),
        ));
    }
}
