//! Reads dead letters for the pipeline's redrive lane, and stores how far it has come.

use std::fmt;
use std::sync::{Arc, mpsc};

use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;
use wasmill_core::KeyHash;
use wasmill_core::counters::MessageOutcome;
use wasmill_core::lane::{Checkpoint, Fetched, Ordering};
use wasmill_core::partition::metadata::{self, Metadata};
use wasmill_core::pipeline::{Interruption, RedriveEvent, RedriveStep};

use super::dead_letter::{
    DeadLetterHeaders, DeadLetterPartition, dead_letter_partitions, redrive_group,
};
use super::payload::{Letter, Message};
use super::poller::Request;
use crate::config::{self, Client};
use crate::kafka::{Edge, Error, ErrorKind, Offset, Offsets, Reader, Record, TopicPartition};

/// The most that is read for the lane at once.
const MAX_LETTERS: usize = 1000;
const MAX_BYTES: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Redrive {
    pub done: u64,
    /// They have failed again, and are new dead letters.
    pub dead_lettered: u64,
    pub skipped: u64,
    /// Letters without a payload, whose message is no longer in its topic.
    pub missing: u64,
    /// Why it ended early.
    pub error: Option<String>,
}

impl fmt::Display for Redrive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            done,
            dead_lettered,
            skipped,
            missing,
            error,
        } = self;
        if let Some(error) = error {
            write!(f, "{error}; before that, ")?;
        }
        write!(
            f,
            "{done} done, {dead_lettered} dead-lettered again, {skipped} skipped, {missing} no longer in their topic"
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RedriveError {
    #[error("it no longer runs that subscription")]
    NotHere,
    #[error("another redrive is under way")]
    UnderWay,
    #[error("there is no `dead_letter` topic")]
    NoTopic,
    #[error("the subscription is not running")]
    NotRunning,
    #[error("offset {offset} of {partition} keeps failing: {error}")]
    KeepsFailing {
        partition: TopicPartition,
        offset: Offset,
        error: String,
    },
    #[error("Kafka has not acknowledged an output")]
    Unacknowledged,
    #[error("{0} was truncated since the last redrive; redrive again to go on from there")]
    Truncated(TopicPartition),
    #[error("the node is stopping or quiet")]
    StoppingOrQuiet,
    #[error(transparent)]
    Kafka(#[from] Error),
    #[error(transparent)]
    Crashed(#[from] tokio::task::JoinError),
}

/// It blocks. Letters that arrive meanwhile are left for the next time.
pub(super) fn run(
    config: &config::Subscription,
    poller: UnboundedSender<Request>,
    limit: Option<u64>,
) -> Redrive {
    let (sender, steps) = mpsc::channel();
    let _ = poller.send(Request::BeginRedrive(sender));
    let mut job = Job {
        config,
        poller,
        steps,
        counts: Redrive::default(),
        left: limit.unwrap_or(u64::MAX),
        source: None,
    };
    let error = job.all().err().map(|error| error.to_string());
    Redrive {
        error,
        ..std::mem::take(&mut job.counts)
    }
}

struct Job<'a> {
    config: &'a config::Subscription,
    poller: UnboundedSender<Request>,
    steps: mpsc::Receiver<RedriveStep<Message>>,
    counts: Redrive,
    /// How many more letters the limit allows.
    left: u64,
    /// Reads the messages of letters that have no payload.
    source: Option<Reader>,
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.tell(RedriveEvent::Finished);
    }
}

impl Job<'_> {
    /// If the poller has gone, the wait for its next step says so.
    fn tell(&self, event: RedriveEvent<Message>) {
        let _ = self.poller.send(Request::Redrive(event));
    }

    fn all(&mut self) -> Result<(), RedriveError> {
        let config = self.config;
        let template = config.dead_letter.as_ref().ok_or(RedriveError::NoTopic)?;
        let mut reader = Reader::new(Client {
            group: &redrive_group(&config.group),
            ..config.client()
        })?;
        for partition in
            dead_letter_partitions(&reader.queries(), &config.topics, template.as_str())?
        {
            if self.left > 0 && partition.redriven.offset < partition.end {
                self.partition(&mut reader, &partition)?;
            }
        }
        Ok(())
    }

    fn partition(
        &mut self,
        reader: &mut Reader,
        partition: &DeadLetterPartition,
    ) -> Result<(), RedriveError> {
        let mut position = partition.redriven.offset;
        reader.open(&partition.id, position..partition.end)?;
        self.tell(RedriveEvent::Open {
            partition: partition.id.clone(),
            start: partition.redriven.clone(),
        });
        // What the lane has is finished and saved before a failure here is reported.
        let mut failure = None;
        loop {
            match self.steps.recv().map_err(|_| RedriveError::NotRunning)? {
                RedriveStep::Read => {
                    let mut items = Vec::new();
                    let has_more = failure.is_none()
                        && self
                            .read(reader, partition, &mut position, &mut items)
                            .unwrap_or_else(|error| {
                                failure = Some(error);
                                false
                            });
                    // Below the checkpoint's end, this would say that the log had shrunk.
                    items.extend(
                        (position >= partition.redriven.end).then_some(Fetched::End(position)),
                    );
                    self.tell(RedriveEvent::Letters {
                        items,
                        is_last: !has_more,
                    });
                }
                RedriveStep::Save(checkpoint) => {
                    failure = failure.or(save(reader, partition, checkpoint).err())
                }
                RedriveStep::Closed {
                    checkpoint,
                    ended,
                    interruption,
                } => {
                    self.counts.done += ended[MessageOutcome::Done as usize];
                    self.counts.dead_lettered += ended[MessageOutcome::DeadLettered as usize];
                    self.counts.skipped += ended[MessageOutcome::Skipped as usize];
                    save(reader, partition, checkpoint)?;
                    let interruption =
                        interruption.map(|interruption| explain(interruption, &partition.id));
                    return interruption.or(failure.map(Into::into)).map_or(Ok(()), Err);
                }
            }
        }
    }

    /// Reads the next letters, and moves `position` past them. Returns whether there may be more.
    fn read(
        &mut self,
        reader: &mut Reader,
        partition: &DeadLetterPartition,
        position: &mut Offset,
        items: &mut Vec<Fetched<Message>>,
    ) -> Result<bool, Error> {
        let mut bytes = 0;
        while self.left > 0 && items.len() < MAX_LETTERS && bytes < MAX_BYTES {
            let Some(letter) = reader.next()? else {
                *position = partition.end;
                return Ok(false);
            };
            if !partition
                .redriven
                .has_finished(letter.offset, letter.leader_epoch)
            {
                let message = self.message(&letter)?;
                bytes += message.as_ref().map_or(0, |message| message.record.size());
                items.extend(message.map(Fetched::Record));
            }
            *position = letter.offset.next();
        }
        Ok(self.left > 0)
    }

    /// `None` for another subscription's letter, and for one whose message is gone.
    fn message(&mut self, letter: &Record) -> Result<Option<Message>, Error> {
        let own = DeadLetterHeaders::split(letter)
            .filter(|(headers, _)| *headers.subscription == *self.config.name);
        let Some((headers, record)) = own else {
            return Ok(None);
        };
        let source = TopicPartition::new(headers.topic, headers.partition);
        self.left -= 1;
        let has_payload = record.key().or(record.value()).is_some() || record.size() > 0;
        let record = if has_payload {
            Some(record)
        } else {
            self.original(&source, headers.offset)?
        };
        let Some(record) = record else {
            self.counts.missing += 1;
            return Ok(None);
        };
        let chain_of =
            |key: &[u8]| KeyHash::of(&[source.to_string().as_bytes(), b"/", key].concat());
        let chain = match self.config.ordering {
            Ordering::Partition => Some(chain_of(b"")),
            Ordering::Key => record.key().map(chain_of),
            Ordering::None => None,
        };
        let letter = Letter {
            offset: letter.offset,
            leader_epoch: letter.leader_epoch,
            source,
            chain,
        };
        Ok(Some(Message {
            record,
            letter: Some(Arc::new(letter)),
        }))
    }

    /// The message itself, if its topic still has it.
    fn original(&mut self, id: &TopicPartition, offset: Offset) -> Result<Option<Record>, Error> {
        if !self.config.topics.matches(&id.topic) {
            return Ok(None);
        }
        let source = match &mut self.source {
            Some(source) => source,
            none => none.insert(Reader::new(self.config.client())?),
        };
        match source.queries().partitions(&id.topic) {
            Ok(partitions) if partitions.contains(id) => {}
            Err(error) if error.kind != ErrorKind::UnknownTopic => return Err(error),
            _ => return Ok(None),
        }
        let first = source
            .queries()
            .offsets(std::slice::from_ref(id), Edge::Earliest)?;
        let start = first.get(id).map_or(offset, |&first| first.max(offset));
        source.open(id, start..offset.next())?;
        Ok(source.next()?.filter(|found| found.offset == offset))
    }
}

fn save(
    reader: &Reader,
    partition: &DeadLetterPartition,
    checkpoint: Checkpoint,
) -> Result<(), Error> {
    let offsets = Offsets::from([(partition.id.clone(), checkpoint.offset)]);
    let metadata = Metadata {
        checkpoint,
        topic_id: partition.topic_id,
        seek: None,
    };
    match reader
        .queries()
        .commit(&offsets, &metadata.encode(metadata::DEFAULT_LIMIT))
    {
        Err(error) if error.kind == ErrorKind::MetadataTooLarge => {
            reader.queries().commit(&offsets, "")
        }
        result => result,
    }
}

fn explain(interruption: Interruption<Message>, letters: &TopicPartition) -> RedriveError {
    match interruption {
        Interruption::KeepsFailing { letter, error } => RedriveError::KeepsFailing {
            partition: letter.source(letters).clone(),
            offset: letter.record.offset,
            error,
        },
        Interruption::Unacknowledged => RedriveError::Unacknowledged,
        Interruption::Truncated(_) => RedriveError::Truncated(letters.clone()),
        Interruption::StoppingOrQuiet => RedriveError::StoppingOrQuiet,
    }
}
