//! What follows a try that failed: the retry policy, and showing the trouble.

use std::time::{Duration, Instant};

use tracing::{debug, error, warn};
use wasmill_core::lane::Clearance;
use wasmill_core::retry::{HandlerFailure, Tries, Verdict};
use wasmill_core::throttle::Suspicion;

use super::{Halt, Runner};
use crate::kafka::Record;
use crate::subscription::MessageOutcome;
use crate::subscription::status::FailingMessage;

/// The pause between tries at something that is not the message's fault.
const STALL: Duration = Duration::from_secs(1);
/// A wait or an outage that a hand-over does not sit out.
const LONG: Duration = Duration::from_secs(10);
const MAX_REASON_BYTES: usize = 8 << 10;
/// Where attempts cannot run out, a message counts as stuck from this one on.
const STUCK_FROM_ATTEMPT: u32 = 5;

/// What is known about a message that has failed.
pub struct History {
    tries: Tries,
    suspicion: Suspicion,
    resets: u64,
}

impl History {
    pub fn attempt(&self) -> u32 {
        self.tries.attempt()
    }
}

impl Runner {
    pub(super) fn history(&self, first_try: Instant) -> History {
        History {
            tries: Tries::new(first_try),
            suspicion: Suspicion::default(),
            resets: self.lane.lock().resets,
        }
    }

    /// Returns the message's fate, or `None` when it is time for another try.
    pub(super) async fn recover(
        &mut self,
        record: &Record,
        history: &mut History,
        halt: Halt,
    ) -> Result<Option<MessageOutcome>, Halt> {
        let (setback, reason) = match halt {
            Halt::Failed(setback, reason) => (setback, reason),
            Halt::Faulted(reason) => (HandlerFailure::Retry { after: None }, reason),
            halt => return Err(halt),
        };
        let error = &*self
            .version
            .config()
            .secrets
            .hide_and_cut(&reason, MAX_REASON_BYTES);
        let (config, lane, attempt) = (
            self.shared.config.clone(),
            self.lane.clone(),
            history.attempt(),
        );
        let (subscription, partition, offset) = (&*config.name, &lane.id, record.offset);
        let unavailable = matches!(setback, HandlerFailure::Unavailable { .. });
        let alone = unavailable
            && self
                .shared
                .gate
                .note_unavailable(&mut history.suspicion, self.waited, error);
        let unlimited = !unavailable && config.retry.attempts.is_none();
        let (wait, stuck) = match history.tries.judge(
            &config.retry,
            setback,
            Instant::now(),
            fastrand::f64(),
        ) {
            Verdict::RetryAfter(wait) if unavailable => {
                debug!(subscription, %partition, offset, error, "still unavailable");
                (wait, alone)
            }
            Verdict::RetryAfter(wait) => {
                warn!(subscription, %partition, offset, attempt, error, "a try failed; the message will be tried again");
                (wait, unlimited && attempt >= STUCK_FROM_ATTEMPT)
            }
            Verdict::BlockFor(wait) => (wait, true),
            Verdict::Skip => {
                warn!(subscription, %partition, offset, attempt, error, "the message was skipped");
                return Ok(Some(MessageOutcome::Skipped));
            }
            Verdict::DeadLetter => {
                self.write_dead_letter(record, attempt, error).await?;
                warn!(subscription, %partition, offset, attempt, error, "the message was dead-lettered");
                return Ok(Some(MessageOutcome::DeadLettered));
            }
        };
        let stuck = stuck || wait > config.retry.max_backoff.max(LONG);
        let hopeless =
            stuck || (unavailable && self.first_try.is_some_and(|first| first.elapsed() > LONG));
        self.show_trouble(record, Some(attempt), error, stuck);
        self.back_off(offset, wait, stuck || unlimited || unavailable, hopeless)
            .await?;
        // A reset comes with the end of a pause, which the next try would otherwise wait for with the old count.
        self.rest(lane.until(&lane.cleared, |state| {
            (state.machine.clearance(offset) != Clearance::Wait).then_some(())
        }))
        .await;
        if lane.lock().resets != history.resets {
            *history = self.history(self.now);
        }
        Ok(None)
    }

    pub(super) fn skipped(&self, record: &Record) -> MessageOutcome {
        let (subscription, partition) = (&*self.shared.config.name, &self.lane.id);
        warn!(subscription, %partition, offset = record.offset, "the message was skipped, as commanded");
        MessageOutcome::Skipped
    }

    /// Logs a stuck partition once for each reason, however many of its messages share it.
    pub(super) fn show_trouble(
        &self,
        record: &Record,
        attempt: Option<u32>,
        error: &str,
        stuck: bool,
    ) {
        let key = record
            .key()
            .map(|key| String::from_utf8_lossy(&key[..key.len().min(100)]).into_owned());
        let trouble = FailingMessage {
            offset: record.offset,
            key: key.clone(),
            attempt,
            error: error.into(),
            stuck,
        };
        let mut state = self.lane.lock();
        let is_news = stuck
            && !state
                .troubles
                .values()
                .any(|known| known.stuck && known.error == error);
        state.troubles.insert(record.offset, trouble);
        drop(state);
        if is_news {
            let (subscription, partition) = (&*self.shared.config.name, &self.lane.id);
            error!(subscription, %partition, offset = record.offset, key, error, "the partition is stuck");
        }
    }

    /// Waits out trouble that no message is to blame for, so that it spends no attempts.
    pub(super) async fn stall(&mut self, record: &Record, reason: String) -> Result<(), Halt> {
        self.show_trouble(record, None, &reason, true);
        self.back_off(record.offset, STALL, false, true).await
    }
}
