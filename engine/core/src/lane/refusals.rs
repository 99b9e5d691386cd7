//! What a lane does with records that the sink does not take, or gives back.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Lane;
use super::attempt::Try;
use super::context::Context;
use super::entry::{Problem, State};
use super::failures::{Failure, STALL};
use super::schedule::ChainKey;
use crate::Offset;
use crate::counters::{CallOutcome, MessageOutcome};
use crate::payload::{Message, Payloads, Version};
use crate::sink::Obstacle;
use crate::topic_limits::Refusal;

impl<P: Payloads> Lane<P> {
    /// The sink has not taken these records of a message, or has given them back.
    pub(super) fn take_back(
        &mut self,
        offset: Offset,
        records: Vec<P::Output>,
        topic: &str,
        obstacle: Obstacle,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get(offset) else {
            return;
        };
        let (State::Writing(outcome) | State::Stalled(outcome)) = entry.state else {
            // It is to be called again anyway, but what is queued behind this record must wait for that.
            if matches!(obstacle, Obstacle::Refused(_)) {
                self.rewind_chain(entry.chain, offset, cx);
            }
            return;
        };
        let error = match (obstacle, outcome) {
            (Obstacle::LookingUp, _) => None,
            (Obstacle::Refused(refusal), MessageOutcome::Done) => {
                return self.refuse(offset, &refusal, cx);
            }
            (Obstacle::Unwritable(error), MessageOutcome::Done) => {
                Some(format!("cannot write to the topic {topic}: {error}"))
            }
            (Obstacle::Refused(refusal @ Refusal::TooLarge { .. }), _) => Some(format!(
                "cannot write a dead letter to the topic {topic}: {refusal}; raise it, or set dead_letter_payload = false"
            )),
            (Obstacle::Refused(Refusal::Invalid(_, error)) | Obstacle::Unwritable(error), _) => {
                Some(format!(
                    "cannot write a dead letter to the topic {topic}: {error}"
                ))
            }
            (Obstacle::Refused(refusal), _) => Some(format!(
                "cannot write a dead letter to the topic {topic}: {refusal}"
            )),
        };
        self.stall(offset, records, error, cx);
    }

    /// Keeps records until the sink can take them, and holds their chain meanwhile. It spends no attempt.
    pub(super) fn stall(
        &mut self,
        offset: Offset,
        records: Vec<P::Output>,
        error: Option<String>,
        cx: &mut Context<P>,
    ) {
        let now = cx.out.now;
        let lookup_until = now + self.gap_time();
        let may_be_skipped = self.may_be_skipped(offset);
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        if let State::Writing(outcome) = entry.state {
            if self.writes.stalled.is_empty() {
                self.writes.lookup_until = Some(lookup_until);
                cx.out.wake_at(lookup_until);
            }
            entry.state = State::Stalled(outcome);
            self.schedule.park(offset, entry.chain, true);
            self.writes.stalled.insert(offset);
            self.writes.stalled_outputs += usize::from(outcome == MessageOutcome::Done);
            self.writes.awaited.take_if(|awaited| *awaited == offset);
        }
        let history = entry.history(now);
        history.unsent.extend(records);
        self.writes.resubmit_at.get_or_insert(now + STALL);
        if history.skip_requested && may_be_skipped {
            return self.skip_blocked(offset, cx);
        }
        let Some(error) = error else { return };
        let error = entry.version.as_ref().map_or_else(
            || error.as_str().into(),
            |version| version.presentable(&error),
        );
        if entry.version.is_some() {
            self.writes.limit = Some(1);
        }
        self.writes.has_error = true;
        self.show(
            offset,
            Problem {
                attempt: None,
                error,
                stuck: true,
            },
            cx,
        );
    }

    /// After an abort, records that were submitted later than those of a stalled message must wait for them.
    pub(super) fn stall_overtakers(&mut self, cx: &mut Context<P>) {
        if self.writes.stalled.is_empty() {
            return;
        }
        let overtakers = cx.sink.hand_back(|token| {
            let entry = self
                .window
                .get(token.offset)
                .filter(|_| token.generation == self.generation);
            entry.is_some_and(|entry| self.schedule.is_behind(token.offset, entry.chain))
        });
        for delivery in overtakers {
            self.take_delivery(delivery, cx);
        }
    }

    /// A lookup has ended, which stalled records may have been waiting for.
    pub(super) fn topic_looked_up(&mut self, now: Instant) {
        self.writes.resubmit_at = self.writes.resubmit_at.map(|_| now);
    }

    pub(super) fn resubmit_stalled(&mut self, cx: &mut Context<P>) {
        if self.gives_up_on_stalled()
            || self
                .writes
                .resubmit_at
                .take_if(|at| cx.out.is_due(*at))
                .is_none()
        {
            return;
        }
        for offset in self.writes.stalled.clone() {
            self.rewind_if_behind_a_call(offset, cx);
            let Some(entry) = self.window.get_mut(offset) else {
                continue;
            };
            let State::Stalled(outcome) = entry.state else {
                continue;
            };
            if entry.in_sink == 0 && !self.schedule.is_behind(offset, entry.chain) {
                let records = std::mem::take(&mut entry.history(cx.out.now).unsent);
                entry.state = State::Writing(outcome);
                self.schedule.take_blocked(offset, entry.chain, None);
                self.writes.forget_stalled(offset, outcome);
                self.submit(offset, records.into(), cx);
            }
        }
        if !self.writes.stalled.is_empty() {
            let next = *self.writes.resubmit_at.insert(cx.out.now + STALL);
            cx.out.wake_at(next);
        }
    }

    /// Its records were under way when an earlier message of its chain went back for another call.
    /// They must follow that one's, but no call is made while they wait. So it is called again too.
    fn rewind_if_behind_a_call(&mut self, offset: Offset, cx: &mut Context<P>) {
        let chain = self.window.get(offset).and_then(|entry| entry.chain);
        let needs_call = |&first: &Offset| {
            self.window
                .get(first)
                .is_some_and(|entry| !entry.state.is_handled())
        };
        if let Some(first) = self.schedule.first_before(offset, chain).filter(needs_call) {
            self.rewind_chain(chain, first, cx);
        }
    }

    /// A pause or a hand-over waits for a lookup, but not for someone to fix a topic.
    pub(super) fn gives_up_on_stalled(&self) -> bool {
        let is_late = self.gaps_until.is_none() && self.writes.lookup_until.is_none();
        !self.is_open() && (self.writes.has_error || is_late)
    }

    /// An output is to blame for not being written. Its message fails, and the later ones of its
    /// chain whose outputs were not sent yet are called again after it.
    fn refuse(&mut self, offset: Offset, refusal: &Refusal, cx: &mut Context<P>) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        let Some(version) = entry.version.take() else {
            return;
        };
        let chain = entry.chain;
        let history = entry.history(cx.out.now);
        let is_first = !std::mem::replace(&mut history.was_refused, true);
        let second_opinion = history.suspect.is_some();
        cx.out.counters.count_call(CallOutcome::Output);
        self.withdraw(|own| own == offset, cx);
        // No call is made while another try awaits its answer, so only a first refusal can be overtaken.
        if is_first {
            self.mark_overtaken(chain, offset);
        }
        self.rewind_chain(chain, offset, cx);
        self.return_to_unhandled(offset);
        let attempt = Try {
            second_opinion,
            ..Try::of(&version)
        };
        self.fail(offset, Failure::Fault, &refusal.to_string(), &attempt, cx);
    }

    fn mark_overtaken(&mut self, chain: ChainKey, from: Offset) {
        let handled = from..self.handled_end;
        for (offset, entry) in self.window.iter_mut() {
            entry.may_be_overtaken |= entry.chain == chain && handled.contains(&offset);
        }
    }

    fn rewind_chain(&mut self, chain: ChainKey, after: Offset, cx: &mut Context<P>) {
        let later = self
            .window
            .iter()
            .filter(|(offset, entry)| *offset > after && chain.is_some() && entry.chain == chain);
        let later = Vec::from_iter(later.map(|(offset, _)| offset));
        if later.is_empty() {
            return;
        }
        let withdrawn = self.withdraw(|offset| later.binary_search(&offset).is_ok(), cx);
        for offset in later {
            let Some(entry) = self.window.get_mut(offset) else {
                continue;
            };
            entry.superseded = entry.state == State::Running;
            let has_unsent =
                withdrawn.contains(&offset) || matches!(entry.state, State::Stalled(_));
            if !has_unsent || !entry.state.is_handled() {
                continue;
            }
            if entry.version.take().is_some() {
                cx.out.counters.count_call(CallOutcome::Done);
            }
            let old_problem = entry.history.as_mut().and_then(|history| {
                history.dead_letter_cause = None;
                history.suspect = None;
                history.problem.take()
            });
            self.forget_problem(old_problem);
            self.failing.remove(&offset);
            self.return_to_unhandled(offset);
            self.schedule.park(offset, chain, false);
            self.writes.limit = Some(1);
        }
    }

    /// Takes unsent records back from the sink, and returns the messages that had any.
    pub(super) fn withdraw(
        &mut self,
        wanted: impl Fn(Offset) -> bool,
        cx: &mut Context<P>,
    ) -> BTreeSet<Offset> {
        let tokens = cx
            .sink
            .withdraw(|token| token.generation == self.generation && wanted(token.offset));
        self.writes.in_sink -= tokens.len();
        for token in &tokens {
            if let Some(entry) = self.window.get_mut(token.offset) {
                entry.in_sink -= 1;
            }
        }
        tokens.iter().map(|token| token.offset).collect()
    }

    /// A handled message needs another call after all. The caller puts it in the schedule.
    fn return_to_unhandled(&mut self, offset: Offset) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        if let State::Stalled(outcome) = entry.state {
            entry
                .history
                .iter_mut()
                .for_each(|history| history.unsent.clear());
            self.schedule.take_blocked(offset, entry.chain, None);
            self.writes.forget_stalled(offset, outcome);
        }
        entry.state = State::Waiting;
        self.writes.awaited.take_if(|awaited| *awaited == offset);
        self.writing.remove(entry.charge);
        self.unhandled.add(entry.message.size());
    }
}
