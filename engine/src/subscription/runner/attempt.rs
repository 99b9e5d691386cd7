//! One try at a message: which version runs it, the call, and what probation makes of a fault.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::lane::Start;
use wasmill_core::retry::HandlerFailure;

use super::deliver::Parcel;
use super::{Halt, Runner};
use crate::handler::{AfterFault, Version};
use crate::kafka::Record;
use crate::sandbox::{Call, Failure, Header, InitError, Message};
use crate::subscription::CallOutcome;

#[derive(Clone, Copy)]
pub struct Try<'a> {
    pub record: &'a Record,
    pub attempt: u32,
    pub start: Start,
}

impl Halt {
    pub fn no_instance(error: InitError) -> Self {
        Self::NoInstance(format!(
            "no instance of the handler can be started: {error}"
        ))
    }
}

impl Runner {
    pub(super) async fn attempt(&mut self, work: Try<'_>) -> Result<Parcel, Halt> {
        if work.record.headers_lost {
            return Err(Halt::Failed(
                HandlerFailure::Reject,
                "the record's headers cannot be read".into(),
            ));
        }
        loop {
            self.follow_handler();
            let fault = match self.call_and_check(work, true).await {
                Ok(parcel) => {
                    self.shared.handler.succeeded(&self.version);
                    return Ok(parcel);
                }
                Err(fault @ (Halt::Faulted(_) | Halt::NoInstance(_))) => fault,
                Err(halt) => return Err(halt),
            };
            let result = match self.shared.handler.faulted(&self.version) {
                AfterFault::TryCurrent => continue,
                AfterFault::TryGood(good) => Box::pin(self.second_opinion(good, work, fault)).await,
                AfterFault::Blame => Err(fault),
            };
            match result {
                Err(Halt::NoInstance(reason)) => self.stall(work.record, reason).await?,
                result => return result,
            }
        }
    }

    pub(super) fn follow_handler(&mut self) {
        if self.versions.has_changed().unwrap_or(false) {
            (self.version, self.lease) = (self.versions.borrow_and_update().clone(), None);
            self.lane.lock().machine.handler_changed();
        }
    }

    /// Tries the last good version, to learn whether the message or the new version is at fault.
    async fn second_opinion(
        &mut self,
        good: Arc<Version>,
        work: Try<'_>,
        fault: Halt,
    ) -> Result<Parcel, Halt> {
        let (suspect, _) = (
            std::mem::replace(&mut self.version, good),
            self.lease.take(),
        );
        let result = self.call_and_check(work, false).await;
        (self.version, self.lease) = (suspect, None);
        match (&result, &fault) {
            (Ok(_), Halt::Faulted(reason) | Halt::NoInstance(reason)) => {
                self.shared.handler.roll_back(&self.version, reason);
                result
            }
            // The good version cannot tell just now, so no attempt may be spent on the new one's word.
            (
                Err(
                    Halt::Interrupted
                    | Halt::Skipped
                    | Halt::NoInstance(_)
                    | Halt::Failed(HandlerFailure::Unavailable { .. }, _),
                ),
                _,
            ) => result,
            // The new version never saw the message.
            (_, Halt::NoInstance(_)) => result,
            _ => Err(fault),
        }
    }

    async fn call_and_check(&mut self, work: Try<'_>, newest: bool) -> Result<Parcel, Halt> {
        if !self.is_admitted() {
            Box::pin(self.admit(work.record.offset, newest)).await?;
        }
        if newest {
            self.undecided = self.shared.handler.begin(&self.version);
        }
        self.first_try.get_or_insert(self.now);
        let Call {
            result,
            cost,
            ended,
        } = self.call(work).await?;
        (self.now, self.waited) = (ended, cost.waiting > Duration::from_micros(20));
        if self.is_probe && matches!(result, Ok(Ok(_) | Err(Failure::Reject(_)))) {
            self.shared.gate.note_available(self.waited);
        }
        let (outcome, result) = match result {
            Ok(Ok(outputs)) if outputs.is_empty() => (CallOutcome::Done, Ok(Parcel::default())),
            Ok(Ok(outputs)) => {
                let result = self.prepare(outputs, work.record, work.start).await;
                (
                    if let Err(Halt::Faulted(_)) = result {
                        CallOutcome::Output
                    } else {
                        CallOutcome::Done
                    },
                    result,
                )
            }
            Ok(Err(failure)) => (CallOutcome::from(&failure), Err(self.declined(failure))),
            Err(fault) => (fault.kind.into(), Err(Halt::Faulted(fault.to_string()))),
        };
        let mut state = self.lane.lock();
        let predicted = state.machine.observe(work.record.offset, cost);
        state.counters.count_call(outcome, cost, predicted);
        result
    }

    fn declined(&self, failure: Failure) -> Halt {
        let after = |millis: Option<u32>| millis.map(|millis| Duration::from_millis(millis.into()));
        let (setback, reason) = match failure {
            Failure::Retry(retry) => (
                HandlerFailure::Retry {
                    after: after(retry.after_ms),
                },
                retry.reason,
            ),
            Failure::Reject(reason) => (HandlerFailure::Reject, reason),
            Failure::Unavailable(down) => (
                HandlerFailure::Unavailable {
                    after: after(down.after_ms),
                },
                down.reason,
            ),
        };
        // Each version has secrets of its own.
        Halt::Failed(
            setback,
            self.version.config().secrets.hide(&reason).into_owned(),
        )
    }

    async fn call(
        &mut self,
        Try {
            record, attempt, ..
        }: Try<'_>,
    ) -> Result<Call, Halt> {
        let lease = self
            .lease
            .as_mut()
            .ok_or_else(|| Halt::NoInstance("the instance has gone".into()))?;
        let mut repaired_keys = Vec::new();
        let message = Message {
            topic: &self.lane.id.topic,
            partition: self.lane.id.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key(),
            value: record.value(),
            headers: &Header::list(|| record.headers(), &mut repaired_keys),
            attempt,
        };
        lease.call(message).await.map_err(Halt::no_instance)
    }
}
