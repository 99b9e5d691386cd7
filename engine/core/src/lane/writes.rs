//! A handled message's outputs or dead letter, from the sink taking them to Kafka's answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::attempt::Try;
use super::context::Context;
use super::entry::{Problem, State};
use super::failures::Streak;
use super::{Lane, OVERHEAD};
use crate::Offset;
use crate::action::Action;
use crate::action::notice::{MessageEvent, Notice};
use crate::counters::{CallOutcome, MessageOutcome};
use crate::payload::{Cause, Message, Output, Payloads, Version};
use crate::run::Outputs;
use crate::sink::{self, Delivery, DeliveryToken};

/// A lane is behind with this many messages ahead of it, or taken without meeting the end of the log.
const BEHIND: u64 = 10_000;
/// With less room for outputs, a lane would stand still while they wait for their batch.
const BULK_CREDIT: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Writes {
    /// Records that the sink has.
    pub in_sink: usize,
    /// The mean size of a message's outputs in the last report.
    pub bytes_per_call: usize,
    /// Kafka may well refuse this message's output, so no call is made until it has answered.
    pub awaited: Option<Offset>,
    /// After a refusal, the most messages that may wait for Kafka. It grows with each that is
    /// finished. Otherwise, a stream of refusals would have thousands called again for each.
    pub limit: Option<usize>,
    /// Messages whose records the sink could not take, and how many of those have outputs.
    pub stalled: BTreeSet<Offset>,
    pub stalled_outputs: usize,
    pub resubmit_at: Option<Instant>,
    /// Some of them wait for more than a lookup.
    pub has_error: bool,
    /// Until when a pause or a hand-over waits for that lookup, even if its time for gaps is over.
    pub lookup_until: Option<Instant>,
    /// Records wait because no checkpoint that names their messages would fit in a commit.
    pub has_outgrown_metadata: bool,
}

impl<P: Payloads> Lane<P> {
    pub(super) fn succeed(
        &mut self,
        offset: Offset,
        mut outputs: Outputs<P::Output>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        self.failure_streak = Streak::default();
        cx.out.observe_age(attempt.age);
        let has_outputs = !outputs.is_empty();
        if let Some(history) = &mut entry.history {
            history.suspect.take_if(|_| !attempt.second_opinion);
            let mut stored = std::mem::take(&mut history.stored);
            let mut is_stored = |output: &mut P::Output| {
                stored
                    .iter()
                    .position(|stored| stored == output)
                    .map(|index| stored.swap_remove(index))
                    .is_some()
            };
            let mut all = outputs.into_vec();
            history.stored.extend(all.extract_if(.., &mut is_stored));
            outputs = all.into();
        }
        if has_outputs {
            entry.version = Some(attempt.version.clone());
        }
        if outputs.is_empty() {
            if !has_outputs {
                note_success(attempt.version, cx);
            }
            return self.finish(offset, MessageOutcome::Done, cx);
        }
        self.write(offset, outputs, MessageOutcome::Done, cx);
    }

    pub(super) fn dead_letter(
        &mut self,
        offset: Offset,
        attempts: u32,
        error: Arc<str>,
        attempt: &Try<'_, P::Version>,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        let cause = Cause {
            version: attempt.version,
            attempts,
            error: &error,
        };
        match cx
            .payloads
            .dead_letter(&self.partition, &entry.message, &cause)
        {
            Ok(letter) => {
                let mut records = Outputs::from([letter]);
                records.extend(P::dismissal(&entry.message, attempt.version));
                entry.history(cx.out.now).dead_letter_cause = Some((error, attempts));
                cx.out.observe_age(attempt.age);
                self.write(offset, records, MessageOutcome::DeadLettered, cx);
            }
            // Only another config can change that, so there is no other try.
            Err(error) => {
                self.block(offset);
                self.show(
                    offset,
                    Problem {
                        attempt: None,
                        error: error.to_string().into(),
                        stuck: true,
                    },
                    cx,
                );
            }
        }
    }

    /// The message needs no more calls, if Kafka takes these records.
    pub(super) fn write(
        &mut self,
        offset: Offset,
        records: Outputs<P::Output>,
        outcome: MessageOutcome,
        cx: &mut Context<P>,
    ) {
        self.leave_unhandled(offset);
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        // The message itself is kept too, for another try after a refusal.
        entry.charge =
            entry.message.size() + OVERHEAD + records.iter().map(sink::charge).sum::<usize>();
        entry.state = State::Writing(outcome);
        self.writing.add(entry.charge);
        let is_behind =
            !self.writes.stalled.is_empty() && self.schedule.is_behind(offset, entry.chain);
        // A dead letter waits for its message's other outputs, whose answers would be taken for its own.
        if is_behind || entry.in_sink > 0 {
            return self.stall(offset, records.into_vec(), None, cx);
        }
        self.submit(offset, records, cx);
    }

    pub(super) fn submit(
        &mut self,
        offset: Offset,
        mut records: Outputs<P::Output>,
        cx: &mut Context<P>,
    ) {
        let in_bulk = self.behind_by >= BEHIND && self.credit.output >= BULK_CREDIT;
        let token = DeliveryToken {
            generation: self.generation,
            offset,
        };
        let count = records.len();
        let serial = cx.sink.next_serial();
        let is_doubtful = match cx.sink.submit(token, &mut records, in_bulk, cx.out.now) {
            Ok(is_doubtful) => is_doubtful,
            Err((topic, obstacle)) => {
                return self.take_back(offset, records.into_vec(), &topic, obstacle, cx);
            }
        };
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        entry.in_sink += count;
        entry.serial = serial;
        self.writes.in_sink += count;
        let Some(version) = &entry.version else {
            return;
        };
        let history = entry.history.as_ref();
        if is_doubtful
            || history.is_some_and(|history| history.was_refused || history.suspect.is_some())
        {
            self.writes.awaited = Some(offset);
        } else {
            note_success(version, cx);
        }
    }

    pub(super) fn take_delivery(&mut self, delivery: Delivery<P::Output>, cx: &mut Context<P>) {
        let offset = delivery.token.offset;
        self.writes.in_sink -= 1;
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        entry.in_sink -= 1;
        // A transaction has all of a message's records, or none.
        let is_piecemeal = !self.settings.is_exactly_once;
        let holds_up_letter =
            is_piecemeal && entry.state == State::Stalled(MessageOutcome::DeadLettered);
        if holds_up_letter {
            self.writes.resubmit_at = Some(cx.out.now);
        }
        match delivery.result {
            Ok(()) => {}
            Err(_) if holds_up_letter => return,
            Err(obstacle) => {
                let topic = delivery.output.topic().clone();
                return self.take_back(offset, vec![delivery.output], &topic, obstacle, cx);
            }
        }
        if delivery.output.is_state_change() {
            cx.out.counters.state_changes += 1;
        } else if entry.state != State::Writing(MessageOutcome::DeadLettered) {
            cx.out.counters.outputs += 1;
            cx.out.counters.output_bytes += delivery.output.size() as u64;
        }
        match entry.state {
            State::Writing(outcome) if entry.in_sink == 0 => self.finish(offset, outcome, cx),
            _ if is_piecemeal => entry.history(cx.out.now).stored.push(delivery.output),
            _ => {}
        }
    }

    fn leave_unhandled(&mut self, offset: Offset) {
        let Some(entry) = self.window.get(offset) else {
            return;
        };
        let size = entry.message.size();
        self.unhandled.remove(size);
        self.handled_end = self.handled_end.max(offset.next());
        if !self.settings.clean_after_yielding {
            let is_last = entry.ends_batch || self.moving() == 0;
            self.spent_bytes = if is_last {
                0
            } else {
                self.spent_bytes + size + OVERHEAD
            };
        }
    }

    /// Ends a message. It must be out of the schedule, or about to be released from its run.
    pub(super) fn finish(&mut self, offset: Offset, outcome: MessageOutcome, cx: &mut Context<P>) {
        if self
            .window
            .get(offset)
            .is_some_and(|entry| !entry.state.is_handled())
        {
            self.leave_unhandled(offset);
        }
        let Some(entry) = self.window.remove(offset) else {
            return;
        };
        self.finished_end = self.finished_end.max(offset.next());
        if !self.is_for_timers || outcome != MessageOutcome::Done {
            cx.out.counters.messages[outcome as usize] += 1;
            cx.out.counters.input_bytes += entry.message.size() as u64;
        }
        if let Some(keyed) = &mut self.keyed {
            keyed.release(&entry.message);
        }
        if let Some(endings) = &mut self.endings {
            endings.push((offset, outcome));
        }
        if let Some(version) = &entry.version {
            cx.out.counters.count_call(CallOutcome::Done);
            note_success(version, cx);
        }
        if entry.state.is_handled() {
            self.writing.remove(entry.charge);
            self.writes.awaited.take_if(|awaited| *awaited == offset);
            self.writes.limit = self.writes.limit.and_then(|limit| limit.checked_add(1));
        }
        if let State::Stalled(outcome) = entry.state {
            self.writes.forget_stalled(offset, outcome);
        }
        let Some(history) = entry.history else { return };
        if history.skip_requested && outcome != MessageOutcome::Skipped {
            self.missed_skip = Some(outcome);
        }
        self.failing.remove(&offset);
        self.forget_problem(history.problem);
        match (outcome, history.suspect, history.dead_letter_cause) {
            (MessageOutcome::Done, Some(suspect), _) => {
                cx.out.push(Action::RollBack {
                    version: suspect.version,
                    reason: suspect.reason,
                });
            }
            (MessageOutcome::DeadLettered, _, Some((error, attempt))) => {
                let event = MessageEvent::DeadLettered { attempt, error };
                let partition = self.partition.clone();
                cx.out.notice(Notice::Message {
                    partition,
                    message: entry.message,
                    event,
                });
            }
            _ => {}
        }
    }

    /// How many more messages may be called before Kafka has answered for earlier ones.
    pub(super) fn room_for_writes(&self, cx: &Context<P>) -> usize {
        let is_full = self.writing.bytes >= self.credit.output && self.writing.count > 0;
        if self.is_stalled() || cx.sink_is_full {
            return 0;
        }
        let room = match self.writes.limit {
            _ if is_full => 0,
            Some(limit) => limit.saturating_sub(self.writing.count),
            None => usize::MAX,
        };
        // Otherwise the records that wait for a gap to close would keep it open.
        room.max((self.writes.has_outgrown_metadata && self.is_first_unhandled_next()).into())
    }

    /// No call is made while there is nowhere to write its outputs.
    pub(super) fn is_stalled(&self) -> bool {
        self.writes.stalled_outputs > 0
    }

    pub fn awaits_kafka(&self) -> bool {
        self.writes.are_moving() || (!self.writes.stalled.is_empty() && !self.gives_up_on_stalled())
    }

    /// Whether it gains nothing from its records lingering, since it cannot go on before their answers.
    pub(super) fn is_held_by_linger(&self, cx: &Context<P>) -> bool {
        let is_held =
            !self.is_open() || self.settings.sync_marking || self.writes.awaited.is_some();
        self.writes.are_moving() && (is_held || self.room_for_writes(cx) == 0)
    }
}

impl Writes {
    /// Whether records are in the sink, and will get an answer without any further call.
    pub fn are_moving(&self) -> bool {
        self.in_sink > 0 && !self.has_outgrown_metadata
    }

    pub fn forget_stalled(&mut self, offset: Offset, outcome: MessageOutcome) {
        self.stalled.remove(&offset);
        self.stalled_outputs -= usize::from(outcome == MessageOutcome::Done);
        if self.stalled.is_empty() {
            self.has_error = false;
            self.lookup_until = None;
            self.resubmit_at = None;
        }
    }
}

fn note_success<P: Payloads>(version: &P::Version, cx: &mut Context<P>) {
    if version.is_on_probation() {
        cx.out.push(Action::Succeeded(version.clone()));
    }
}
