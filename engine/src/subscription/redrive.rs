//! Gives dead letters to the pipeline's redrive lane, and passes on how each has ended.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;
use wasmill_core::KeyHash;
use wasmill_core::action::{Interruption, RedriveStep};
use wasmill_core::config::Ordering;
use wasmill_core::counters::MessageOutcome;
use wasmill_core::lane::Fetched;
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::pipeline::{LetterLog, RedriveEvent};

use super::dead_letter::DeadLetterHeaders;
use super::message::{Message, Place};
use super::poller::Request;
use crate::config;
use crate::kafka::{Edge, Error, ErrorKind, Offset, Reader, Record, TopicPartition};

/// The most that is read for the lane at once.
const MAX_LETTERS: usize = 1000;
const MAX_BYTES: usize = 1 << 20;
const MAX_READ_TIME: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum LetterEnding {
    Tried(MessageOutcome),
    /// The letter has no payload, and its message is no longer in its topic.
    MessageGone,
}

/// The letters to redrive from one partition of a dead-letter topic.
pub trait LetterSource {
    /// In order of offset.
    fn next(&mut self) -> Result<Option<Record>, Error>;
    fn ended(&mut self, offset: Offset, ending: LetterEnding);
    /// Called every second, so that a crash repeats little. Returns whether all endings so far are stored.
    fn save(&mut self) -> bool;
    /// No other node will take the letters over before then.
    fn owned_until(&self) -> Instant;
    fn must_stop(&mut self) -> bool;
}

#[derive(Debug, thiserror::Error)]
pub enum RedriveError {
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
    #[error("{0} was truncated meanwhile; redrive again to go on from there")]
    Truncated(TopicPartition),
    #[error("the node is stopping or quiet")]
    StoppingOrQuiet,
    #[error("it was told to stop")]
    Stopped,
    #[error(transparent)]
    Kafka(#[from] Error),
}

/// While it exists, a stop of the subscription waits for it.
pub struct Redriver {
    config: Arc<config::Subscription>,
    poller: UnboundedSender<Request>,
    steps: mpsc::Receiver<RedriveStep<Message>>,
    /// Reads the messages of letters that have no payload.
    source: Option<Reader>,
}

impl Drop for Redriver {
    fn drop(&mut self) {
        self.tell(RedriveEvent::Finished);
    }
}

impl Redriver {
    pub(super) fn new(config: Arc<config::Subscription>, poller: UnboundedSender<Request>) -> Self {
        let (sender, steps) = mpsc::channel();
        let _ = poller.send(Request::BeginRedrive(sender));
        Self {
            config,
            poller,
            steps,
            source: None,
        }
    }

    /// If the poller has gone, the wait for its next step says so.
    fn tell(&self, event: RedriveEvent<Message>) {
        let _ = self.poller.send(Request::Redrive(event));
    }

    /// It blocks. No letter lies below `start`.
    pub fn run(
        &mut self,
        log: &LetterLog,
        start: Offset,
        letters: &mut impl LetterSource,
    ) -> Result<(), RedriveError> {
        self.tell(RedriveEvent::Open {
            log: log.clone(),
            start,
        });
        // What the lane has is finished before a failure to read is reported.
        let mut failure = None;
        loop {
            if letters.must_stop() {
                self.tell(RedriveEvent::Cancel);
            }
            if self.config.is_exactly_once {
                self.tell(RedriveEvent::OwnedUntil(letters.owned_until()));
            }
            match self.steps.recv_timeout(LOOK_EVERY) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(RedriveError::NotRunning),
                Ok(RedriveStep::Read) => {
                    let mut items = Vec::new();
                    let has_more = self.read(letters, &mut items);
                    let is_last = !matches!(has_more, Ok(true));
                    failure = has_more.err();
                    self.tell(RedriveEvent::Letters { items, is_last });
                }
                Ok(RedriveStep::Save(endings)) => {
                    pass_on(endings, letters);
                    if letters.save() {
                        self.tell(RedriveEvent::Saved);
                    }
                }
                Ok(RedriveStep::Closed {
                    endings,
                    interruption,
                }) => {
                    pass_on(endings, letters);
                    let interruption =
                        interruption.map(|interruption| explain(interruption, &log.partition));
                    return interruption.or(failure.map(Into::into)).map_or(Ok(()), Err);
                }
            }
        }
    }

    /// Returns whether there may be more.
    fn read(
        &mut self,
        letters: &mut impl LetterSource,
        items: &mut Vec<Fetched<Message>>,
    ) -> Result<bool, Error> {
        let mut bytes = 0;
        // A letter without a payload takes a fetch of its own, and the lane should not wait long.
        let start = Instant::now();
        while items.len() < MAX_LETTERS && bytes < MAX_BYTES && start.elapsed() < MAX_READ_TIME {
            let Some(letter) = letters.next()? else {
                return Ok(false);
            };
            match self.message(&letter)? {
                Some(message) => {
                    bytes += message.record.size();
                    items.push(Fetched::Record(message));
                }
                None => letters.ended(letter.offset, LetterEnding::MessageGone),
            }
        }
        Ok(true)
    }

    fn message(&mut self, letter: &Record) -> Result<Option<Message>, Error> {
        let parts = DeadLetterHeaders::split(letter);
        // A timer's letter has no message.
        let Some((headers, record)) = parts.filter(|(headers, _)| headers.offset != TIMER_OFFSET)
        else {
            return Ok(None);
        };
        let source = TopicPartition::new(headers.topic, headers.partition);
        let has_payload = record.key().or(record.value()).is_some() || record.size() > 0;
        let record = if has_payload {
            Some(record)
        } else {
            self.original(&source, headers.offset)?
        };
        let Some(record) = record else {
            return Ok(None);
        };
        let chain_of =
            |key: &[u8]| KeyHash::of(&[source.to_string().as_bytes(), b"/", key].concat());
        let chain = match self.config.ordering {
            Ordering::Partition => Some(chain_of(b"")),
            Ordering::Key => record.key().map(chain_of),
            Ordering::None => None,
        };
        let place = Place {
            offset: letter.offset,
            leader_epoch: letter.leader_epoch,
            source,
            chain,
        };
        Ok(Some(Message {
            place: Some(Arc::new(place)),
            ..record.into()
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

fn pass_on(endings: Vec<(Offset, MessageOutcome)>, letters: &mut impl LetterSource) {
    for (offset, outcome) in endings {
        letters.ended(offset, LetterEnding::Tried(outcome));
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
        Interruption::Cancelled => RedriveError::Stopped,
    }
}
