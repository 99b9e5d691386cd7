//! The engine's own messages and outputs, as the pipeline carries them.

use std::sync::Arc;

use tokio::sync::watch;
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::payload::{self, Cause, Message as _, OwnInput};
use wasmill_core::policy::destinations::Destination;

use super::message::{Message, Place};
use super::version::Version;
use super::{Shared, dead_letter};
use crate::config;
use crate::handler::Running;
use crate::kafka::{
    BatchRecord, Contents, Fields, Offset, Packed, PartitionId, Partitioner, Record, TopicPartition,
};
use crate::state::Write;

pub struct Payloads {
    shared: Arc<Shared>,
    partitioner: Partitioner,
    versions: Vec<watch::Receiver<Running>>,
}

impl Payloads {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: shared.clone(),
            partitioner: Partitioner::of(&shared.config.kafka),
            versions: shared.versions(),
        }
    }
}

impl payload::Payloads for Payloads {
    type Message = Message;
    type Output = Output;
    type Version = Version;

    fn current_version(&self, lane: &TopicPartition) -> Option<Version> {
        let on_lane =
            |versions: &watch::Receiver<Running>| versions.borrow().on(lane.partition).cloned();
        let steps = self.versions.iter().map(on_lane).collect::<Option<_>>()?;
        Some(Version::new(&self.shared, steps))
    }

    /// `None` for a message that cannot fill the template in, which the handler will reject.
    fn destination(version: &Version, message: &Message) -> Option<Arc<Destination>> {
        let (config, push) = version.push()?;
        let template = &push.url;
        if !template.has_placeholders() {
            return None;
        }
        let record = &message.record;
        let header = |name: &str| {
            let named = record.headers().filter(|(key, _)| *key == name.as_bytes());
            named.last()?.1
        };
        let decoded = version.decoded_value(record);
        let url = template
            .fill(decoded.as_deref().or(record.value()), header)
            .ok()?;
        Some(config::Push::destination(&url, &config.secrets).into())
    }

    fn dead_letter(
        &self,
        lane: &TopicPartition,
        message: &Message,
        cause: &Cause<'_, Version>,
    ) -> Result<Output, OwnInput> {
        let config = &*self.shared.config;
        let source = message.source(lane);
        let template = config.dead_letter.as_ref();
        let topic: Arc<str> = template
            .map(|template| template.for_topic(&source.topic))
            .unwrap_or_default()
            .into();
        if config.topics.matches(&topic) {
            return Err(OwnInput(topic));
        }
        let original = config.dead_letter_payload.then_some(&message.record);
        let (step, version) = cause.version.failed_step(message);
        let origin = dead_letter::Origin {
            partition: source,
            offset: message.record.offset,
            subscription: &config.name,
            handler: version.hash(),
            version: &version.id,
            step,
            attempts: cause.attempts,
            error: cause.error,
            trace: cause
                .version
                .traces()
                .and_then(|traces| traces.at_offset(message.record.offset.0)),
        };
        Ok(Output {
            topic,
            has_chosen_topic: false,
            partition: None,
            partitioner: self.partitioner,
            // It gets the present time, or retention could delete an old message's letter at once.
            timestamp: None,
            body: Body::Packed(Packed::alone(Fields {
                key: original.and_then(Record::key),
                value: original.and_then(Record::value),
                headers: &dead_letter::headers(original, &origin),
            })),
        })
    }

    fn wake_up(partition: &TopicPartition, of: &Message, offset: Offset) -> Message {
        let place = Place {
            offset,
            leader_epoch: None,
            source: partition.clone(),
            chain: of.key_hash(),
        };
        Message {
            record: Record::of_key(TIMER_OFFSET, of.record.key()),
            place: Some(Arc::new(place)),
            time: of.time,
        }
    }

    fn dismissal(wake_up: &Message, version: &Version) -> Option<Output> {
        let write = version.dismissal(wake_up)?;
        write.publish();
        Some(write.into())
    }
}

#[derive(PartialEq)]
pub struct Output {
    pub topic: Arc<str>,
    pub has_chosen_topic: bool,
    pub partition: Option<PartitionId>,
    pub partitioner: Partitioner,
    pub timestamp: Option<i64>,
    pub body: Body,
}

#[derive(PartialEq)]
pub enum Body {
    Packed(Packed),
    /// For a changelog.
    Write(Write),
}

impl From<Write> for Output {
    fn from(write: Write) -> Self {
        Self {
            topic: write.topic().clone(),
            has_chosen_topic: false,
            partition: Some(write.shard.partition),
            partitioner: Partitioner::default(),
            timestamp: Some(write.change.written_at),
            body: Body::Write(write),
        }
    }
}

impl Output {
    pub fn write(&self) -> Option<&Write> {
        match &self.body {
            Body::Packed(_) => None,
            Body::Write(write) => Some(write),
        }
    }

    pub fn record(&self) -> BatchRecord<'_> {
        BatchRecord {
            timestamp: self.timestamp,
            contents: match &self.body {
                Body::Packed(packed) => Contents::Packed(packed),
                Body::Write(Write { change, .. }) => Contents::Plain(change.key(), change.value()),
            },
        }
    }
}

impl payload::Output for Output {
    fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    fn has_chosen_topic(&self) -> bool {
        self.has_chosen_topic
    }

    fn chosen_partition(&self) -> Option<PartitionId> {
        self.partition
    }

    fn partition_by_key(&self, count: usize) -> Option<PartitionId> {
        match &self.body {
            Body::Packed(packed) => self.partitioner.partition(packed.key(), count),
            Body::Write(_) => self.partition,
        }
    }

    fn size(&self) -> usize {
        match &self.body {
            Body::Packed(packed) => packed.size(),
            Body::Write(write) => write.size,
        }
    }

    fn header_count(&self) -> usize {
        match &self.body {
            Body::Packed(packed) => packed.header_count(),
            Body::Write(_) => 0,
        }
    }

    fn is_state_change(&self) -> bool {
        self.write().is_some()
    }
}
