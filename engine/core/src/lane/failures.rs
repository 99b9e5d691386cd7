//! What follows a try that failed: who is to blame, the retry policy, and showing the problem.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Lane;
use super::attempt::Try;
use super::context::Context;
use super::entry::{Problem, Retry, State, Suspect};
use crate::Offset;
use crate::action::notice::{MessageEvent, Notice};
use crate::action::outbox::Outbox;
use crate::action::{Action, FaultId};
use crate::counters::MessageOutcome;
use crate::payload::{Payloads, Version};
use crate::policy::Suspicion;
use crate::policy::destinations::Contact;
use crate::policy::probation::AfterFault;
use crate::policy::retry::{HandlerFailure, OnFailure, Tries, Verdict};
use crate::run::RunId;

/// The pause between tries at something that is not the message's fault.
pub(super) const STALL: Duration = Duration::from_secs(1);
/// A wait or an outage that a hand-over does not sit out.
pub(super) const LONG: Duration = Duration::from_secs(10);
/// Where attempts cannot run out, a message counts as stuck from this one on.
pub(super) const STUCK_FROM_ATTEMPT: u32 = 5;
/// When so many messages fail with no success between them, new ones wait for so long.
const LONG_STREAK: usize = 1000;
const STREAK_PAUSE: Duration = Duration::from_secs(5);
const HELD: &str = "held until the version is promoted, since the last good one is not on this node to judge its fault";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Declined(HandlerFailure),
    Fault,
    NoInstance,
    /// A fault that may be the version's, where no other version can tell.
    Unjudged,
}

/// Keeps an outage that the handler answers with `retry` from using up the attempts of a whole backlog.
#[derive(Default)]
pub(super) struct Streak {
    length: usize,
    paused_until: Option<Instant>,
}

impl Streak {
    fn extend(&mut self, now: Instant) {
        self.length += 1;
        if self.length == LONG_STREAK {
            self.paused_until = Some(now + STREAK_PAUSE);
        }
    }

    pub fn holds_back<P: Payloads>(&mut self, out: &mut Outbox<P>) -> bool {
        if self.paused_until.is_some_and(|until| out.is_due(until)) {
            *self = Self::default();
        }
        self.paused_until.is_some()
    }
}

impl<P: Payloads> Lane<P> {
    /// The message is out of the schedule, or about to be released from its run.
    pub(super) fn fail(
        &mut self,
        offset: Offset,
        failure: Failure,
        reason: &str,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        let history = entry.history(cx.out.now);
        let reason = attempt.version.presentable(reason);
        let suspect = history.suspect.take().filter(|_| attempt.second_opinion);
        let cannot_tell = matches!(
            failure,
            Failure::NoInstance | Failure::Declined(HandlerFailure::Unavailable { .. })
        );
        match (suspect, failure) {
            // The good version fails on it too, so the message is to blame for the new one's fault.
            (Some(suspect), _) if suspect.saw_message && !cannot_tell => {
                let attempt = Try {
                    version: &suspect.version,
                    ..*attempt
                };
                self.blame(offset, Failure::Fault, suspect.reason, &attempt, cx);
            }
            (None, Failure::Fault | Failure::NoInstance) => {
                let version = attempt.version.clone();
                let fault = FaultId {
                    generation: self.generation,
                    offset,
                };
                cx.out.push(Action::JudgeFault {
                    fault,
                    version: version.clone(),
                });
                history.suspect = Some(Suspect {
                    version,
                    reason,
                    saw_message: failure == Failure::Fault,
                });
                self.block(offset);
            }
            _ => self.blame(offset, failure, reason, attempt, cx),
        }
    }

    /// Takes probation's answer to [`Action::JudgeFault`].
    pub(super) fn take_verdict(
        &mut self,
        offset: Offset,
        verdict: AfterFault,
        cx: &mut Context<P>,
    ) {
        let entry = self
            .window
            .get_mut(offset)
            .filter(|entry| entry.state == State::Failing);
        let Some(entry) = entry else { return };
        let history = entry.history(cx.out.now);
        let suspect = history.suspect.take_if(|_| verdict != AfterFault::TryGood);
        let Some(mut suspect) = suspect.filter(|_| verdict != AfterFault::TryCurrent) else {
            return self.retry_at_once(offset);
        };
        self.schedule.take_blocked(offset, entry.chain, None);
        let failure = if !suspect.saw_message {
            Failure::NoInstance
        } else if verdict == AfterFault::Hold {
            suspect.reason = format!("{HELD}: {}", suspect.reason).into();
            Failure::Unjudged
        } else {
            Failure::Fault
        };
        let attempt = Try::of(&suspect.version);
        self.blame(offset, failure, suspect.reason, &attempt, cx);
    }

    /// Applies the retry policy.
    fn blame(
        &mut self,
        offset: Offset,
        failure: Failure,
        error: Arc<str>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        let now = cx.out.now;
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        let number = entry.attempt();
        let destination = entry.destination.clone();
        let tries = entry.tries(self.settings.age, &cx.out);
        let history = entry.history(now);
        history.tries = tries;
        if history.skip_requested {
            return self.skip_as_commanded(offset, cx);
        }
        let failure = match failure {
            Failure::Declined(failure) => failure,
            Failure::Fault => HandlerFailure::Retry { after: None },
            Failure::NoInstance | Failure::Unjudged => {
                let retry = Retry {
                    due: now + STALL,
                    ends_on_reload: true,
                    hopeless: true,
                };
                return self.wait(
                    offset,
                    Problem {
                        attempt: None,
                        error,
                        stuck: true,
                    },
                    retry,
                    cx,
                );
            }
        };
        let unavailable = matches!(failure, HandlerFailure::Unavailable { .. });
        let jitter = attempt.jitter.unwrap_or_else(|| cx.random.f64());
        let verdict = history.tries.judge(&cx.retry, failure, now, jitter);
        // A request that times out spends an attempt. But it also holds a call that other destinations could use.
        let is_outage =
            unavailable || (destination.is_some() && attempt.contact == Contact::Unanswered);
        let destination = destination.as_deref();
        let alone = is_outage && cx.breaker(destination).is_alone(&mut history.suspicion);
        if is_outage && !alone {
            let has_expired = self.settings.age.starts_ttl
                && matches!(verdict, Verdict::DeadLetter | Verdict::Skip);
            cx.note_outage(destination, &error, attempt, has_expired);
        }
        let is_long_outage = unavailable && now > history.since + LONG;
        let unlimited = !unavailable && cx.retry.attempts.is_none();
        let (wait, stuck) = match verdict {
            Verdict::RetryAfter(wait) if unavailable => {
                self.tell(offset, MessageEvent::StillUnavailable(error.clone()), cx);
                // Nothing suggests that a 403 will end by itself.
                let is_forbidden = is_long_outage && attempt.contact == Contact::Forbidden;
                (wait, alone || is_forbidden)
            }
            Verdict::RetryAfter(wait) => {
                self.tell(
                    offset,
                    MessageEvent::TryFailed {
                        attempt: number,
                        error: error.clone(),
                    },
                    cx,
                );
                (wait, unlimited && number >= STUCK_FROM_ATTEMPT)
            }
            Verdict::BlockFor(wait) => (wait, true),
            Verdict::Skip | Verdict::DeadLetter => {
                return self.give_up(offset, number, error, attempt, cx);
            }
        };
        let stuck = stuck || wait > cx.retry.max_backoff.max(LONG);
        let retry = Retry {
            due: now + wait.min(Duration::from_secs(u32::MAX.into())),
            ends_on_reload: stuck || unlimited || unavailable,
            hopeless: stuck || is_long_outage,
        };
        self.wait(
            offset,
            Problem {
                attempt: Some(number),
                error,
                stuck,
            },
            retry,
            cx,
        );
    }

    /// Ends a message as `on_failure` says, which is not to block. `number` is that of its last attempt.
    pub(super) fn give_up(
        &mut self,
        offset: Offset,
        number: u32,
        error: Arc<str>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        if cx.retry.on_failure != OnFailure::Skip {
            return self.dead_letter(offset, number, error, attempt, cx);
        }
        let event = MessageEvent::Skipped {
            attempt: number,
            error,
        };
        self.tell(offset, event, cx);
        cx.out.observe_age(attempt.age);
        let entry = self.window.get(offset);
        match entry.and_then(|entry| P::dismissal(&entry.message, attempt.version)) {
            Some(record) => self.write(offset, [record].into(), MessageOutcome::Skipped, cx),
            None => self.finish(offset, MessageOutcome::Skipped, cx),
        }
    }

    fn wait(&mut self, offset: Offset, problem: Problem, retry: Retry, cx: &mut Context<P>) {
        if self
            .window
            .get(offset)
            .and_then(|entry| entry.history.as_ref()?.problem.as_ref())
            .is_none()
        {
            self.failure_streak.extend(cx.out.now);
        }
        self.block(offset);
        self.show(offset, problem, cx);
        self.set_retry(offset, Some(retry));
    }

    /// Holds the message's chain until it is tried again or given up.
    pub(super) fn block(&mut self, offset: Offset) {
        if let Some(entry) = self.window.get_mut(offset) {
            entry.state = State::Failing;
            self.schedule.park(offset, entry.chain, true);
            self.failing.insert(offset);
        }
    }

    /// It spends no attempt.
    pub(super) fn retry_at_once(&mut self, offset: Offset) {
        let retry = Retry {
            due: self.idle_since,
            ends_on_reload: false,
            hopeless: false,
        };
        self.set_retry(offset, Some(retry));
    }

    pub(super) fn set_retry(&mut self, offset: Offset, retry: Option<Retry>) {
        let Some(history) = self
            .window
            .get_mut(offset)
            .and_then(|entry| entry.history.as_mut())
        else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut history.retry, retry) {
            self.retries.remove(&(old.due, offset));
        }
        self.retries.extend(retry.map(|retry| (retry.due, offset)));
    }

    /// The message that has been due the longest, of those that may run now.
    pub(super) fn due_retry(&self, cx: &mut Context<P>) -> Option<Offset> {
        let due = self
            .retries
            .iter()
            .take_while(|&&(due, _)| cx.out.is_due(due));
        due.map(|&(_, offset)| offset)
            .find(|&offset| self.may_retry(offset, None))
    }

    /// Alone, or after what `run` has taken so far.
    pub(super) fn may_retry(&self, offset: Offset, run: Option<RunId>) -> bool {
        let Some(entry) = self.window.get(offset) else {
            return false;
        };
        let retry = entry.history.as_ref().and_then(|history| history.retry);
        let is_worth_finishing = self.gaps_until.is_some()
            && offset < self.handled_end
            && retry.is_some_and(|retry| !retry.hopeless);
        !self.paused
            && (!self.closing || is_worth_finishing)
            && entry.in_sink == 0
            && self.schedule.is_next(offset, entry.chain, run)
    }

    pub(super) fn begin_retry(&mut self, offset: Offset, run: RunId) -> bool {
        let Some(entry) = self.window.get(offset) else {
            return false;
        };
        self.schedule.take_blocked(offset, entry.chain, Some(run));
        self.set_retry(offset, None);
        true
    }

    pub(super) fn handler_changed(&mut self, cx: &Context<P>) {
        if let Some(version) = cx.payloads.current_version(&self.partition) {
            for (_, entry) in self.window.iter_mut() {
                entry.destination = P::destination(&version, &entry.message);
                self.has_destinations |= entry.destination.is_some();
            }
        }
        self.iterator.handler_changed();
        self.end_backoffs(|retry| retry.ends_on_reload);
    }

    /// An operator gives every failing message its attempts again.
    pub fn reset_attempts(&mut self, now: Instant) {
        for &offset in &self.failing {
            if let Some(entry) = self.window.get_mut(offset) {
                let history = entry.history(now);
                history.since = now;
                history.tries = Tries::new(now);
                history.suspicion = Suspicion::default();
            }
        }
        self.end_backoffs(|_| true);
    }

    fn end_backoffs(&mut self, ends: impl Fn(&Retry) -> bool) {
        for (_, offset) in self.retries.clone() {
            let retry = self
                .window
                .get(offset)
                .and_then(|entry| entry.history.as_ref()?.retry);
            if let Some(retry) = retry.filter(&ends) {
                self.set_retry(
                    offset,
                    Some(Retry {
                        due: self.idle_since,
                        ..retry
                    }),
                );
            }
        }
    }

    /// Logs a stuck partition once for each reason, however many of its messages share it.
    pub(super) fn show(&mut self, offset: Offset, problem: Problem, cx: &mut Context<P>) {
        if problem.stuck {
            let count = self.stuck.entry(problem.error.clone()).or_default();
            *count += 1;
            if *count == 1 {
                self.tell(offset, MessageEvent::Stuck(problem.error.clone()), cx);
            }
        }
        self.failing.insert(offset);
        let old = self
            .window
            .get_mut(offset)
            .and_then(|entry| entry.history(cx.out.now).problem.replace(problem));
        self.forget_problem(old);
    }

    pub(super) fn forget_problem(&mut self, problem: Option<Problem>) {
        let Some(Problem {
            error, stuck: true, ..
        }) = problem
        else {
            return;
        };
        if let Some(count) = self.stuck.get_mut(&error) {
            *count -= 1;
            if *count == 0 {
                self.stuck.remove(&error);
            }
        }
    }

    pub(super) fn tell(&self, offset: Offset, event: MessageEvent, cx: &mut Context<P>) {
        if let Some(entry) = self.window.get(offset) {
            cx.out.notice(Notice::Message {
                partition: self.partition.clone(),
                message: entry.message.clone(),
                event,
            });
        }
    }
}
