//! `[batch]`: which messages make one call, when it is made, and what a failure of all of them means.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use super::attempt::ActiveRun;
use super::context::Context;
use super::entry::Entry;
use super::failures::STUCK_FROM_ATTEMPT;
use super::{Lane, Load, screening};
use crate::Offset;
use crate::config::{BatchLimits, Ordering};
use crate::payload::{Message, Payloads, Version};
use crate::policy::admission::Permit;
use crate::policy::destinations::Contact;
use crate::policy::retry::{HandlerFailure, Verdict};
use crate::run::{BatchCall, CallResult, Outcome, RunId};

/// Where messages for many destinations lie mixed, a batch is picked from this many batches' worth.
const LOOK_AHEAD: usize = 16;
/// After so many failures, a broken connection splits a batch.
const HANG_UPS: u32 = 3;

pub(super) struct Batching {
    /// The most messages for the next call, by the config and the cost model. It is 1 without `[batch]`.
    pub size: usize,
    open: Option<OpenBatch>,
    /// A hand-over sends the messages below this before the lane is at rest.
    pub last_batch_end: Option<Offset>,
    halves_made: u64,
}

impl Batching {
    pub fn new(limits: Option<BatchLimits>) -> Self {
        Self {
            size: limits.map_or(1, |limits| limits.max_messages),
            open: None,
            last_batch_end: None,
            halves_made: 0,
        }
    }
}

/// The next batch was found too small. It is not looked at again until it is due, or the lane holds this much.
#[derive(Clone, Copy)]
struct OpenBatch {
    due: Instant,
    enough: Load,
}

/// A batch that is being put together.
struct Draft {
    offsets: VecDeque<Offset>,
    bytes: usize,
    room: Load,
    /// A message that belongs in it did not fit.
    has_overflowed: bool,
}

impl Draft {
    fn new(room: Load) -> Self {
        Self {
            offsets: VecDeque::new(),
            bytes: 0,
            room,
            has_overflowed: false,
        }
    }

    fn add(&mut self, offset: Offset, size: usize) -> bool {
        let fits = self.offsets.len() < self.room.count && self.bytes + size <= self.room.bytes;
        if !fits && !self.offsets.is_empty() {
            self.has_overflowed = true;
            return false;
        }
        self.offsets.push_back(offset);
        self.bytes += size;
        true
    }

    fn is_full(&self) -> bool {
        self.has_overflowed
            || self.offsets.len() >= self.room.count
            || self.bytes >= self.room.bytes
    }
}

impl<P: Payloads> Entry<P> {
    fn half(&self) -> Option<u64> {
        self.history.as_ref()?.half
    }

    /// The outcome of its next call decides something that must not be blurred by other messages.
    fn runs_alone(&self) -> bool {
        let history = self.history.as_ref();
        history.is_some_and(|history| history.suspect.is_some() || history.was_refused)
    }

    fn may_join(&self, first: &Self) -> bool {
        !self.runs_alone()
            && !first.runs_alone()
            && self.half() == first.half()
            && self.attempt() == first.attempt()
            && self.destination == first.destination
            && self.message.has_same_source(&first.message)
    }
}

impl<P: Payloads> Lane<P> {
    /// Takes the next batch of waiting messages, if it is closed.
    pub(super) fn fill_batch(
        &mut self,
        id: RunId,
        limits: BatchLimits,
        permit: Permit,
        cx: &mut Context<P>,
    ) -> VecDeque<Offset> {
        let mut room = self.room_for_batch(limits, permit);
        room.count = room.count.min(self.room_for_writes(cx));
        let is_in_turn = self.settings.ordering == Ordering::Partition;
        let must_send = self.is_full || !self.is_open();
        if room.count == 0
            || (is_in_turn && !self.runs.is_empty())
            || (!must_send && self.is_batch_still_open(cx))
        {
            return VecDeque::new();
        }
        self.batching.open = None;
        let started_end = self.started_end();
        let candidates = self.take_candidates(id, room, cx);
        let draft = self.pick(&candidates.offsets, room, cx);
        let first = draft.offsets.front().copied();
        let Some((offset, first)) = first.and_then(|first| Some((first, self.window.get(first)?)))
        else {
            return self.keep_only(VecDeque::new(), &candidates.offsets);
        };

        if offset >= started_end && first.is_over_budget(&self.iterator, cx.out.now) {
            let none = self.keep_only(VecDeque::new(), &candidates.offsets);
            self.stop_iterator(started_end, cx);
            return none;
        }
        let cannot_grow = candidates.has_overflowed
            || (is_in_turn && draft.offsets.len() < candidates.offsets.len())
            || first.history.is_some();
        let due = first.polled_at + limits.max_wait;
        if must_send || cannot_grow || draft.is_full() || cx.out.is_due(due) {
            return self.keep_only(draft.offsets, &candidates.offsets);
        }
        let enough = Load {
            count: self.unhandled.count + room.count - draft.offsets.len(),
            bytes: self.unhandled.bytes + room.bytes - draft.bytes,
        };
        self.batching.open = Some(OpenBatch { due, enough });
        self.keep_only(VecDeque::new(), &candidates.offsets)
    }

    fn room_for_batch(&self, limits: BatchLimits, permit: Permit) -> Load {
        Load {
            count: self.batching.size.min(permit.max_batch),
            bytes: limits.max_bytes,
        }
    }

    fn is_batch_still_open(&self, cx: &mut Context<P>) -> bool {
        self.batching.open.is_some_and(|open| {
            self.unhandled.count < open.enough.count
                && self.unhandled.bytes < open.enough.bytes
                && !cx.out.is_due(open.due)
        })
    }

    /// From how many batches' worth of messages the next is picked.
    fn look_ahead(&self) -> usize {
        let is_redrive = self.endings.is_some();
        let is_mixed = self.settings.batch.is_some()
            && self.settings.ordering != Ordering::Partition
            && (self.has_destinations || is_redrive);
        if is_mixed { LOOK_AHEAD } else { 1 }
    }

    /// The messages that it takes to fill a call.
    pub(super) fn least_intake(&self) -> usize {
        self.batching.size * self.look_ahead()
    }

    /// Takes messages out of the schedule, in order of offset. Those that are not sent must go back.
    fn take_candidates(&mut self, id: RunId, room: Load, cx: &mut Context<P>) -> Draft {
        let batches = self.look_ahead();
        let mut candidates = Draft::new(Load {
            count: room.count * batches,
            bytes: room.bytes.saturating_mul(batches),
        });
        let limits = self.limits(cx);
        self.schedule.fill(id, &limits, |offset| {
            let entry = self.window.get(offset).filter(|entry| entry.in_sink == 0);
            entry.is_some_and(|entry| candidates.add(offset, entry.message.size()))
        });
        candidates.offsets.make_contiguous().sort_unstable();
        candidates
    }

    /// The first candidate that may be called, and those that can go with it without overtaking another.
    fn pick(&self, candidates: &VecDeque<Offset>, room: Load, cx: &Context<P>) -> Draft {
        let mut draft = Draft::new(room);
        let mut first = None;
        let mut passed_chains = BTreeSet::new();
        for &offset in candidates {
            let Some(entry) = self.window.get(offset) else {
                continue;
            };
            let is_taken = entry.chain.is_none_or(|key| !passed_chains.contains(&key))
                && first.is_none_or(|first| entry.may_join(first))
                && screening::obstacle(entry, self.settings.age, cx).is_none()
                && draft.add(offset, entry.message.size());
            if is_taken {
                first.get_or_insert(entry);
            } else {
                passed_chains.extend(entry.chain);
            }
        }
        draft
    }

    /// Puts the other candidates back in the schedule. Both lists are in order.
    fn keep_only(
        &mut self,
        kept: VecDeque<Offset>,
        candidates: &VecDeque<Offset>,
    ) -> VecDeque<Offset> {
        for &offset in candidates.iter().rev() {
            if kept.binary_search(&offset).is_err() {
                self.give_back(offset);
            }
        }
        kept
    }

    /// Adds the other retries that are due to the one that has begun.
    pub(super) fn fill_retry_batch(
        &mut self,
        id: RunId,
        first: Offset,
        limits: BatchLimits,
        permit: Permit,
        cx: &Context<P>,
    ) -> VecDeque<Offset> {
        let size = |lane: &Self, offset| Some(lane.window.get(offset)?.message.size());
        let mut draft = Draft::new(self.room_for_batch(limits, permit));
        draft.add(first, size(self, first).unwrap_or(0));
        let due = self
            .retries
            .iter()
            .take_while(|(due, _)| *due <= cx.out.now);
        let mut due = Vec::from_iter(due.map(|&(_, offset)| offset));
        due.sort_unstable();
        for offset in due {
            let pair = self.window.get(offset).zip(self.window.get(first));
            let may_join = pair.is_some_and(|(entry, first)| {
                entry.may_join(first) && screening::obstacle(entry, self.settings.age, cx).is_none()
            });
            if may_join && self.may_retry(offset, Some(id)) {
                if !draft.add(offset, size(self, offset).unwrap_or(0)) {
                    break;
                }
                self.begin_retry(offset, id);
            }
        }
        draft.offsets.make_contiguous().sort_unstable();
        draft.offsets
    }

    /// Call it before closing the lane for a hand-over. A backlog is left to the next owner.
    pub fn send_open_batch(&mut self) {
        let running: usize = self.runs.iter().map(|run| run.offsets.len()).sum();
        let waiting = self.moving().saturating_sub(running);
        if self.settings.batch.is_some() && self.is_open() && waiting < self.least_intake() {
            self.batching.last_batch_end = Some(self.unread.frontier());
        }
    }

    /// Whether the one failure of a run's messages calls for finding out which of them is to blame.
    pub(super) fn must_split(
        &self,
        run: &ActiveRun,
        result: &CallResult<P::Output>,
        cx: &Context<P>,
    ) -> bool {
        let is_last_try = |&offset: &Offset| {
            let is_stuck = |entry: &Entry<P>| {
                cx.retry.attempts.is_none() && entry.attempt() >= STUCK_FROM_ATTEMPT
            };
            !self.would_retry(offset, &result.outcome, cx)
                || self.window.get(offset).is_some_and(is_stuck)
        };
        // A server that times out on a batch, or hangs up on it again and again, may find it too large.
        let is_unanswered = result.contact == Contact::Unanswered;
        run.offsets.len() > 1
            && match result.outcome {
                Outcome::Failed(HandlerFailure::Unavailable { .. }, _) => {
                    let is_forbidden = |&offset| self.is_forbidden_alone(offset, run, result);
                    let first = self.window.get(run.offsets[0]);
                    (is_unanswered && first.is_some_and(|first| first.failures() >= HANG_UPS))
                        || run.offsets.iter().all(is_forbidden)
                }
                Outcome::Failed(HandlerFailure::Retry { .. }, _) => {
                    is_unanswered || run.offsets.iter().any(is_last_try)
                }
                _ => true,
            }
    }

    /// Whether the retry policy would answer this outcome with another try.
    pub(super) fn would_retry(
        &self,
        offset: Offset,
        outcome: &Outcome<P::Output>,
        cx: &Context<P>,
    ) -> bool {
        let (Some(entry), Outcome::Failed(failure, _)) = (self.window.get(offset), outcome) else {
            return false;
        };
        let mut tries = entry.tries(self.settings.age, &cx.out);
        let verdict = tries.judge(&cx.retry, *failure, cx.out.now, 0.0);
        matches!(verdict, Verdict::RetryAfter(_))
    }

    /// Has each half of the run's messages called again by itself. That spends no attempt.
    pub(super) fn split(&mut self, run: &mut ActiveRun, cx: &mut Context<P>) {
        cx.out.counters.batch_splits += 1;
        let middle = run.offsets.len().div_ceil(2);
        for (index, offset) in run.offsets.drain(..).enumerate().rev() {
            if let Some(entry) = self.window.get_mut(offset) {
                let half = self.batching.halves_made + u64::from(index >= middle);
                entry.history(cx.out.now).half = Some(half);
            }
            self.give_back(offset);
        }
        self.batching.halves_made += 2;
    }

    /// Sizes the next batches to take half of the time that a call may have.
    pub(super) fn note_batch(
        &mut self,
        call: BatchCall,
        count: usize,
        mean_size: usize,
        version: &P::Version,
        cx: &mut Context<P>,
    ) {
        let counters = &mut cx.out.counters;
        counters
            .batch_duration
            .observe(call.cost.time().as_secs_f64());
        counters.batch_messages += count as u64;
        if let (Some(limits), Some(budget), Some(each)) = (
            self.settings.batch,
            self.settings.budget,
            self.iterator.predict_call(mean_size),
        ) {
            let time = budget.min(version.timeout()) / 2;
            // Rounded up, so that batches grow where most of a call's time does not depend on its size.
            let fitting = (time.as_secs_f64() / each).ceil() as usize;
            self.batching.size = fitting.clamp(1, limits.max_messages);
        }
    }

    /// More messages may have become free to join the next batch.
    pub(super) fn reconsider_open_batch(&mut self) {
        self.batching.open = None;
    }
}
