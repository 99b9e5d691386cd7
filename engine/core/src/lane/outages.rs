//! What a call's result tells the circuit breakers: the subscription's, a destination's and its origin's.

use std::sync::Arc;
use std::time::Duration;

use super::Lane;
use super::attempt::{ActiveRun, Try};
use super::context::Context;
use super::failures::LONG;
use crate::Offset;
use crate::action::notice::Notice;
use crate::payload::Payloads;
use crate::policy::destinations::{Contact, Destination};
use crate::policy::retry::HandlerFailure;
use crate::run::{CallResult, Outcome};

impl<P: Payloads> Context<P> {
    /// Ends the outages that this result disproves.
    pub(super) fn note_answer(
        &mut self,
        run: &ActiveRun,
        result: &CallResult<P::Output>,
        waited: bool,
    ) {
        let now = self.out.now;
        let destination = run.destination.as_deref();
        if result.contact == Contact::Answered && matches!(result.outcome, Outcome::Done(_)) {
            self.breaker(destination)
                .acceptance
                .note_accepted(run.id.serial);
        }
        if !run.is_probe {
            return;
        }
        if let Some(destination) = destination {
            match result.contact {
                Contact::Unreachable => {}
                Contact::None => self.destinations.probe_origin_at_once(destination, now),
                _ if self.destinations.origin_reached(destination) => {
                    let origin = destination.origin.clone();
                    self.out.notice(Notice::DestinationUp(origin));
                }
                _ => {}
            }
        }
        let is_answer = matches!(
            result.outcome,
            Outcome::Done(_) | Outcome::Failed(HandlerFailure::Reject, _)
        );
        if !is_answer {
            return;
        }
        if self.admission.breaker.probe_answered(waited, now) {
            self.out.notice(Notice::HandlerAvailable);
        }
        let was_reached = result.contact != Contact::None;
        if let Some(own) = destination
            && self.breaker(destination).probe_answered(was_reached, now)
        {
            self.out.notice(Notice::DestinationUp(own.name.clone()));
        }
    }

    /// How long an outage lasts before it expires messages without a call. A moment's failure must
    /// not cost an old backlog the one try that each message is due.
    pub(super) fn lasting_outage(&self) -> Option<Duration> {
        self.retry.ttl.map(|ttl| ttl.min(LONG))
    }

    /// Starts an outage, or adds to one. `has_expired` says that the try was its message's last.
    pub(super) fn note_outage(
        &mut self,
        destination: Option<&Destination>,
        reason: &Arc<str>,
        attempt: &Try<'_, P::Version>,
        has_expired: bool,
    ) {
        let now = self.out.now;
        let lasting = self.lasting_outage().filter(|_| has_expired);
        let (breaker, name) = match destination {
            None => (&mut self.admission.breaker, None),
            Some(own) if attempt.contact == Contact::Unreachable => (
                self.destinations.origin_breaker(own, now),
                Some(&own.origin),
            ),
            Some(own) => (self.destinations.breaker(own, now), Some(&own.name)),
        };
        let has_begun = breaker.unavailable(reason, attempt.waited || name.is_some(), now);
        match breaker.outage().zip(lasting) {
            // The messages behind it expire in the pause.
            Some((outage, lasting)) if now >= outage.since + lasting => breaker.probe_started(now),
            Some(_) => breaker.probe_at_once(now),
            None => {}
        }
        if has_begun {
            let reason = reason.clone();
            self.out.notice(match name.cloned() {
                Some(name) => Notice::DestinationDown { name, reason },
                None => Notice::HandlerUnavailable(reason),
            });
        }
    }
}

impl<P: Payloads> Lane<P> {
    /// Whether this is a message's second 403 or a later one, from a destination that takes others.
    pub(super) fn is_forbidden_alone(
        &self,
        offset: Offset,
        run: &ActiveRun,
        result: &CallResult<P::Output>,
    ) -> bool {
        let is_blamed = || {
            let entry = self.window.get(offset)?;
            let first = entry.history.as_ref()?.first_forbidden?;
            Some(run.acceptance.blames(first, entry.failures()))
        };
        result.contact == Contact::Forbidden && is_blamed() == Some(true)
    }

    /// A 403 is `unavailable` as long as the credential may be to blame, and otherwise a reject.
    pub(super) fn judge_forbidden(
        &mut self,
        offset: Offset,
        run: &ActiveRun,
        result: &mut CallResult<P::Output>,
        cx: &mut Context<P>,
    ) {
        let is_alone = self.is_forbidden_alone(offset, run, result);
        let (Outcome::Failed(failure, _), Some(entry)) =
            (&mut result.outcome, self.window.get_mut(offset))
        else {
            return;
        };
        let history = entry.history(cx.out.now);
        let acceptance = &mut cx.breaker(run.destination.as_deref()).acceptance;
        if is_alone {
            *failure = HandlerFailure::Reject;
            acceptance.note_blamed(run.id.serial);
        } else if history.first_forbidden.is_none() {
            history.first_forbidden = Some(run.id.serial);
            acceptance.note_forbidden(run.id.serial);
        }
    }
}
