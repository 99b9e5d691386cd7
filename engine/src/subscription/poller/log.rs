//! The words for the pipeline's notices.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{debug, error, info, warn};
use wasmill_core::action::notice::{MessageEvent, Notice};
use wasmill_core::payload::Message as _;

use crate::kafka::TopicPartition;
use crate::subscription::message::Message;

const REPEAT_ERRORS_AFTER: Duration = Duration::from_secs(30);
/// The most lines a second about failed tries and dead letters. More would slow the messages themselves.
const MAX_FAILURE_LINES: u64 = 100;

pub struct Log {
    subscription: Arc<str>,
    errors_logged: HashMap<String, Instant>,
    /// Failures, and messages skipped for their age, in the second that began at `counted_from`.
    failures: u64,
    too_old: u64,
    counted_from: Instant,
}

impl Log {
    pub fn new(subscription: Arc<str>, now: Instant) -> Self {
        Self {
            subscription,
            errors_logged: HashMap::new(),
            failures: 0,
            too_old: 0,
            counted_from: now,
        }
    }

    pub fn write(&mut self, notice: Notice<Message>) {
        let subscription = &*self.subscription.clone();
        match notice {
            Notice::KafkaError(error) => self.kafka_error(error.to_string()),
            Notice::TopicMissing(topic) => warn!(
                subscription,
                topic, "the topic does not exist yet; waiting for it"
            ),
            Notice::NoTopicMatches => {
                warn!(subscription, "no topic matches `topics`; waiting for one")
            }
            Notice::BatchUnreadable(partition, error) => {
                let error =
                    format!("a batch cannot be read, and is fetched again every second: {error}");
                error!(subscription, %partition, error, "the partition is stuck");
            }
            Notice::Rebalanced { change, partitions } => {
                let partitions =
                    Vec::from_iter(partitions.iter().map(ToString::to_string)).join(" ");
                info!(subscription, partitions, "partitions {change}");
            }
            Notice::CancelledForHandOver(partition) => {
                warn!(subscription, %partition, "work was cancelled to hand the partition over, and will be done again");
            }
            Notice::CancelledForSeek(partition) => {
                warn!(subscription, %partition, "work was cancelled for a seek")
            }
            Notice::LastCommitFailed => {
                warn!(
                    subscription,
                    "the last commit did not get through, so some messages will be handled again"
                );
            }
            Notice::CommitOfEarlierTopic(partition) => {
                warn!(subscription, %partition, "the topic was recreated since the last commit; starting again from the earliest");
            }
            Notice::MessagesDeleted {
                partition,
                expected,
                resumed_at,
            } => {
                warn!(subscription, %partition, expected = expected.0, resumed_at = resumed_at.0, "messages were deleted from the topic before they were handled");
            }
            Notice::LogTruncated {
                partition,
                expected,
                is_at_start: true,
                ..
            } => {
                warn!(subscription, %partition, expected = expected.0, "the offset is past the end of the log; starting again from the earliest");
            }
            Notice::LogTruncated {
                partition,
                expected,
                found,
                ..
            } => {
                warn!(subscription, %partition, expected = expected.0, resumed_at = found.0, "the log was truncated; going on from where it diverged");
            }
            Notice::FinishedOffsetsVoid { partition, from } => {
                warn!(subscription, %partition, from = from.0, "the log has changed under messages that were finished; handling what it holds now");
            }
            Notice::IteratorStopped { partition, freed } => {
                info!(subscription, %partition, freed, "the iterator stopped to stay within its budget, and will fetch the rest again");
            }
            Notice::HandlerUnavailable(reason) => {
                warn!(
                    subscription,
                    reason = &*reason,
                    "the handler is unavailable; slowing down to probes"
                );
            }
            Notice::HandlerAvailable => info!(
                subscription,
                "the handler is available again; back to full speed"
            ),
            Notice::DestinationDown { name, reason } if self.count_failure() => {
                warn!(
                    subscription,
                    destination = &*name,
                    reason = &*reason,
                    "a destination is down; slowing it to probes"
                );
            }
            Notice::DestinationUp(name) if self.count_failure() => {
                info!(
                    subscription,
                    destination = &*name,
                    "a destination is up again"
                );
            }
            Notice::DestinationDown { .. } | Notice::DestinationUp(_) => {}
            Notice::Message {
                partition,
                message,
                event,
            } => self.message(&partition, &message, event),
        }
    }

    /// Returns whether there is room for a line about it.
    fn count_failure(&mut self) -> bool {
        self.failures += 1;
        self.failures <= MAX_FAILURE_LINES
    }

    fn message(&mut self, lane: &TopicPartition, message: &Message, event: MessageEvent) {
        // A skip after a failure is never left out, since this line is all that remains of its message.
        let is_failure = matches!(
            event,
            MessageEvent::TryFailed { .. } | MessageEvent::DeadLettered { .. }
        );
        if is_failure && !self.count_failure() {
            return;
        }
        let subscription = &*self.subscription;
        let partition = message.source(lane);
        let offset = message.record.offset.0;
        match event {
            MessageEvent::TryFailed { attempt, error } => {
                warn!(subscription, %partition, offset, attempt, error = &*error, "an attempt failed; the message will be retried");
            }
            MessageEvent::StillUnavailable(error) => {
                debug!(subscription, %partition, offset, error = &*error, "still unavailable")
            }
            MessageEvent::Stuck(error) => {
                error!(subscription, %partition, offset, key = message.key_text(), error = &*error, "the partition is stuck");
            }
            MessageEvent::Skipped { attempt, error } => {
                warn!(subscription, %partition, offset, attempt, error = &*error, "the message was skipped");
            }
            MessageEvent::SkippedForAge => {
                self.too_old += 1;
                debug!(subscription, %partition, offset, "the message was skipped for its age");
            }
            MessageEvent::SkippedAsCommanded => {
                warn!(subscription, %partition, offset, "the message was skipped, as commanded")
            }
            MessageEvent::DeadLettered { attempt, error } => {
                warn!(subscription, %partition, offset, attempt, error = &*error, "the message was dead-lettered");
            }
        }
    }

    /// Once a second, says how many lines were left out.
    pub fn report_omitted(&mut self, now: Instant) {
        if now < self.counted_from + Duration::from_secs(1) {
            return;
        }
        self.counted_from = now;
        let count = std::mem::take(&mut self.too_old);
        if count > 0 {
            warn!(
                subscription = &*self.subscription,
                count, "messages older than `max_age` were skipped"
            );
        }
        let omitted = std::mem::take(&mut self.failures).saturating_sub(MAX_FAILURE_LINES);
        if omitted > 0 {
            warn!(
                subscription = &*self.subscription,
                omitted, "more attempts failed than are logged"
            );
        }
    }

    /// librdkafka reports an outage many times a second, in texts that differ only in their numbers.
    pub fn kafka_error(&mut self, error: String) {
        self.errors_logged
            .retain(|_, at| at.elapsed() < REPEAT_ERRORS_AFTER);
        let kind = error.replace(|c: char| c.is_ascii_digit(), "");
        self.errors_logged.entry(kind).or_insert_with(|| {
            warn!(
                subscription = &*self.subscription,
                error, "Kafka reported an error"
            );
            Instant::now()
        });
    }
}
