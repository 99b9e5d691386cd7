//! An operator gives up on one message.

use super::Lane;
use super::context::Context;
use super::entry::{Entry, State};
use crate::Offset;
use crate::action::Action;
use crate::action::notice::MessageEvent;
use crate::counters::MessageOutcome;
use crate::payload::Payloads;

impl<P: Payloads> Lane<P> {
    /// Gives up on a message that is being tried, or on the one that a paused lane would start with.
    /// Returns false if `offset` is neither. While the lane still holds it, ask again.
    pub fn skip(&mut self, offset: Offset, cx: &mut Context<P>) -> bool {
        if !self.may_be_skipped(offset) {
            return false;
        }
        let is_next = self.paused && !self.closing && self.committable() == Some(offset);
        let is_batch = self.settings.batch.is_some();
        let run = self.runs.iter().position(|run| {
            run.offsets.front() == Some(&offset) || (is_batch && run.offsets.contains(&offset))
        });
        let Some(entry) = self.window.get_mut(offset) else {
            let is_next = is_next && self.unread.position() == Some(offset);
            if is_next {
                self.unread.skip_next();
            }
            return is_next;
        };
        match (entry.state, run) {
            (State::Failing | State::Stalled(_), _) => self.skip_blocked(offset, cx),
            (State::Waiting, _) if is_next => {
                self.schedule.remove(&[offset]);
                self.finish(offset, MessageOutcome::Skipped, cx);
            }
            (State::Running, Some(run)) if is_batch || self.runs[run].offsets.len() == 1 => {
                self.cancel_call(run, offset, cx)
            }
            // The worker may be past it, and cancelling the run would lose the results of other
            // messages. Within milliseconds it reports either the result, or that the call is slow.
            (State::Running, Some(_)) => entry.history(cx.out.now).skip_requested = true,
            // Kafka may yet take its records.
            (State::Writing(_), _) if self.failing.contains(&offset) => {
                entry.history(cx.out.now).skip_requested = true;
            }
            _ => return false,
        }
        true
    }

    /// With stores, later calls may have read what a handled message has written. And one that waits
    /// for a timer keeps the later ones of its key from running beside that.
    pub(super) fn may_be_skipped(&self, offset: Offset) -> bool {
        let has_writes = |entry: &Entry<P>| entry.state.is_handled() && entry.version.is_some();
        self.keyed.is_none()
            || !(self.awaits_timer(offset) || self.window.get(offset).is_some_and(has_writes))
    }

    /// The message goes on as if nobody had asked.
    pub fn withdraw_skip(&mut self, offset: Offset) {
        if let Some(history) = self
            .window
            .get_mut(offset)
            .and_then(|entry| entry.history.as_mut())
        {
            history.skip_requested = false;
        }
    }

    /// How the message that was to be skipped has ended instead, if it has.
    pub fn take_missed_skip(&mut self) -> Option<MessageOutcome> {
        self.missed_skip.take()
    }

    /// The other messages of a batch are called again.
    fn cancel_call(&mut self, run: usize, offset: Offset, cx: &mut Context<P>) {
        let Some(chain) = self.window.get(offset).map(|entry| entry.chain) else {
            return;
        };
        let run = self.runs.swap_remove(run);
        cx.out.push(Action::CancelRun(run.id));
        cx.run_ended(&run);
        for &other in run.offsets.iter().rev().filter(|&&other| other != offset) {
            self.give_back(other);
        }
        self.idle_since = cx.out.now;
        self.skip_as_commanded(offset, cx);
        self.schedule.release(chain, true);
    }

    pub(super) fn skip_blocked(&mut self, offset: Offset, cx: &mut Context<P>) {
        let Some(entry) = self.window.get(offset) else {
            return;
        };
        self.schedule.take_blocked(offset, entry.chain, None);
        self.set_retry(offset, None);
        self.skip_as_commanded(offset, cx);
    }

    pub(super) fn skip_as_commanded(&mut self, offset: Offset, cx: &mut Context<P>) {
        self.withdraw(|own| own == offset, cx);
        self.tell(offset, MessageEvent::SkippedAsCommanded, cx);
        self.finish(offset, MessageOutcome::Skipped, cx);
    }
}
