//! Which messages make the next run.

use std::collections::VecDeque;
use std::time::Duration;

use super::attempt::ActiveRun;
use super::context::Context;
use super::entry::{Entry, State};
use super::schedule::Limits;
use super::{Lane, screening};
use crate::action::Action;
use crate::action::notice::Notice;
use crate::config::Ordering;
use crate::payload::{Message, Payloads};
use crate::policy::admission::Permit;
use crate::policy::retry::OnFailure;
use crate::run::{RUN_TIME, Run, RunId};
use crate::{Offset, cpu_cache};

pub(super) const MAX_RUN: usize = 1024;
/// A run ends once its outputs are this large.
const MAX_RUN_OUTPUT: usize = 1 << 20;
/// With several runs at once, the poller must track every key. For calls this short, that takes as long as a second worker saves.
const TRIVIAL_CALL: Duration = Duration::from_micros(1);

impl<P: Payloads> Lane<P> {
    /// Starts one run, if there is anything to run.
    pub(super) fn start_run(&mut self, permit: Permit, cx: &mut Context<P>) -> bool {
        let awaits_answer = self.awaits_commit() || self.writes.awaited.is_some();
        if self.cancelled || (awaits_answer && !self.writes.has_outgrown_metadata) {
            return false;
        }
        self.screen(cx);
        let id = self.next_run_id(cx);
        let retry = self
            .due_retry(cx)
            .filter(|&offset| self.may_call(offset, cx));
        let mut offsets = VecDeque::new();
        if retry.is_none() || !self.retry_is_next {
            offsets = match self.settings.batch {
                Some(batch) => self.fill_batch(id, batch, permit, cx),
                None => self.fill_run(id, permit, cx),
            };
        }
        self.retry_is_next = !offsets.is_empty();
        let retry = retry.filter(|&offset| offsets.is_empty() && self.begin_retry(offset, id));
        if let Some(first) = retry {
            offsets = match self.settings.batch {
                Some(batch) => self.fill_retry_batch(id, first, batch, permit, cx),
                None => [first].into(),
            };
        }
        if offsets.is_empty() {
            return false;
        }
        self.launch(id, offsets, retry.is_some(), permit, cx);
        true
    }

    pub(super) fn next_run_id(&self, cx: &Context<P>) -> RunId {
        RunId {
            generation: self.generation,
            serial: cx.runs_started,
        }
    }

    fn launch(
        &mut self,
        id: RunId,
        offsets: VecDeque<Offset>,
        is_retry: bool,
        permit: Permit,
        cx: &mut Context<P>,
    ) {
        let now = cx.out.now;
        let is_batch = self.settings.batch.is_some();
        let is_packed = offsets.len() > 1 && !is_batch;
        let first = self.window.get(offsets[0]);
        let destination = first.and_then(|entry| entry.destination.clone());
        let mut run = Run {
            id,
            partition: self.partition.clone(),
            messages: Vec::with_capacity(offsets.len()),
            attempt: 1,
            is_batch,
            is_retry,
            second_opinion: false,
            rejects_are_final: cx.retry.on_failure != OnFailure::Block,
            output_room: self.output_room(),
            topics: cx.sink.known_topics(),
        };
        let mut ready_at = now;
        for &offset in &offsets {
            let Some(entry) = self.window.get_mut(offset) else {
                continue;
            };
            entry.state = State::Running;
            ready_at = ready_at.min(entry.polled_at);
            cpu_cache::claim_after(run.messages.push_mut(entry.message.clone()));
            if let Some(history) = entry.history.as_ref().filter(|_| is_retry) {
                run.attempt = history.tries.attempt();
                run.second_opinion = history.suspect.is_some();
            }
        }
        // A failing key's backoff delays no other message, but a failing partition's does.
        // A batch's wait to fill says nothing of how long a backlog would take.
        let has_waited = self.runs.is_empty()
            && match is_retry {
                true => self.settings.ordering == Ordering::Partition,
                false => !is_batch,
            };
        if destination.is_some() && self.settings.ordering == Ordering::Key {
            cx.out.wake_at(now + self.pace.slow_after());
        }
        let probes_destination = destination
            .as_ref()
            .is_some_and(|destination| cx.destinations.started(destination, now));
        cx.admission.started(offsets.len(), now);
        cx.runs_started += 1;
        cx.packed_runs += usize::from(is_packed);
        self.runs.push(ActiveRun {
            id,
            started_at: now,
            ready_at: if has_waited {
                ready_at.max(self.idle_since)
            } else {
                now
            },
            in_calls: Duration::ZERO,
            reported: 0,
            is_probe: permit.is_probe || probes_destination,
            is_slow: false,
            acceptance: cx.breaker(destination.as_deref()).acceptance,
            destination,
            second_opinion: run.second_opinion,
            is_packed,
            offsets,
        });
        cx.out.push(Action::StartRun(run));
    }

    fn output_room(&self) -> usize {
        let room = self.credit.output.saturating_sub(self.writing.bytes);
        room.min(MAX_RUN_OUTPUT)
    }

    /// Takes as many waiting messages as are expected to fill [`RUN_TIME`] or the room for outputs.
    /// A worker would prepare any more for their calls, only to give them back.
    fn fill_run(&mut self, id: RunId, permit: Permit, cx: &mut Context<P>) -> VecDeque<Offset> {
        let mut offsets = VecDeque::new();
        if self.schedule.lowest_candidate().is_none() {
            return offsets;
        }
        let each = self.iterator.predict_call(self.unhandled.mean_size());
        let with_room = self.output_room().checked_div(self.writes.bytes_per_call);
        let fitting = each
            .filter(|_| !self.has_destinations)
            .map_or(1, |each| (RUN_TIME.as_secs_f64() / each) as usize)
            .min(with_room.unwrap_or(usize::MAX))
            .max(1);
        let room = self
            .room_for_run(each, cx)
            .min(permit.max_messages)
            .min(fitting);
        if room == 0 {
            return offsets;
        }
        offsets.reserve(room.min(self.unhandled.count));
        let limits = self.limits(cx);
        let started_end = self.started_end();
        let now = cx.out.now;
        let rules = self.settings.age;
        let is_screened = self.is_screened();
        let mut is_over_budget = false;
        self.schedule.fill(id, &limits, |offset| {
            self.window
                .load_into_cache(offset + 2 * cpu_cache::AHEAD as u64);
            // One with records in the sink cannot know yet which of them to leave out.
            let Some(entry) = self.window.get(offset).filter(|entry| entry.in_sink == 0) else {
                return false;
            };
            if is_screened && screening::obstacle(entry, rules, cx).is_some() {
                return false;
            }
            if offsets.is_empty() {
                is_over_budget = offset >= started_end && entry.is_over_budget(&self.iterator, now);
            }
            let is_taken = !is_over_budget && offsets.len() < room;
            offsets.extend(is_taken.then_some(offset));
            is_taken
        });
        if is_over_budget {
            self.stop_iterator(started_end, cx);
        }
        offsets
    }

    /// How many messages may start, as far as workers and the sink are concerned. `each` is a call's seconds.
    fn room_for_run(&self, each: Option<f64>, cx: &mut Context<P>) -> usize {
        let is_in_turn = self.settings.ordering == Ordering::Partition;
        let would_queue = cx.packed_runs >= cx.workers + cx.workers.div_ceil(2);
        let is_trivial = self.settings.ordering == Ordering::Key
            && each.is_some_and(|each| each < TRIVIAL_CALL.as_secs_f64());
        let is_surplus = (would_queue || is_trivial) && self.runs.iter().any(|run| run.is_packed);
        if (is_in_turn && !self.runs.is_empty()) || is_surplus {
            return 0;
        }
        let room = self.room_for_writes(cx);
        room.min(if self.settings.sync_marking {
            1
        } else {
            self.run_limit
        })
    }

    pub(super) fn limits(&mut self, cx: &mut Context<P>) -> Limits {
        let is_held_back = self.metadata_use.is_full || self.failure_streak.holds_back(&mut cx.out);
        let below = match self.gaps_until {
            _ if self.is_open() && self.writes.has_outgrown_metadata => self.unnamed_end(),
            _ if self.is_open() && is_held_back => self.started_end(),
            _ if self.is_open() => Offset(i64::MAX),
            Some(_) => self.gaps_end(),
            None => Offset(0),
        };
        match self.settings.ordering {
            Ordering::Partition => Limits {
                below,
                max_parked: 0,
                passes_failing: false,
            },
            _ if !self.is_open() => Limits {
                below,
                max_parked: usize::MAX,
                passes_failing: true,
            },
            _ => {
                let max_parked = self
                    .iterator
                    .longest_chain(self.unhandled.mean_size(), self.gap_time());
                Limits {
                    below,
                    max_parked,
                    passes_failing: true,
                }
            }
        }
    }

    /// One past the highest message that has started.
    pub(super) fn started_end(&self) -> Offset {
        let running = self.runs.iter().filter_map(|run| run.offsets.back());
        let highest = running.chain(self.failing.last()).max();
        highest.map_or(self.handled_end, |highest| {
            highest.next().max(self.handled_end)
        })
    }

    /// The budget would be overrun.
    pub(super) fn stop_iterator(&mut self, from: Offset, cx: &mut Context<P>) {
        let freed = self.refetch_waiting(from, cx);
        cx.out.counters.iterator_stops += 1;
        cx.out.notice(Notice::IteratorStopped {
            partition: self.partition.clone(),
            freed,
        });
    }

    /// Drops the waiting messages from there on, to be fetched again. Returns how many.
    pub(super) fn refetch_waiting(&mut self, from: Offset, cx: &mut Context<P>) -> usize {
        let is_dropped = |(offset, entry): &(Offset, &Entry<P>)| {
            *offset >= from && entry.state == State::Waiting
        };
        let offsets = Vec::from_iter(
            self.window
                .iter()
                .filter(is_dropped)
                .map(|(offset, _)| offset),
        );
        if let Some(&first) = offsets.first() {
            self.mark_time(first);
        }
        self.drop_waiting(&offsets);
        self.unread.put_back(&offsets);
        cx.out.counters.refetched += offsets.len() as u64;
        offsets.len()
    }

    /// `offsets` are in order.
    pub(super) fn drop_waiting(&mut self, offsets: &[Offset]) {
        self.schedule.remove(offsets);
        for entry in offsets
            .iter()
            .filter_map(|&offset| self.window.remove(offset))
        {
            self.unhandled.remove(entry.message.size());
            if let Some(keyed) = &mut self.keyed {
                keyed.release(&entry.message);
            }
        }
        self.spent_bytes = 0;
    }

    /// A lane that is paused or closing starts only the messages below this.
    fn gaps_end(&self) -> Offset {
        let is_blocked = self.settings.ordering == Ordering::Partition && !self.failing.is_empty();
        let last_batch = self.batching.last_batch_end.filter(|_| !is_blocked);
        self.handled_end.max(last_batch.unwrap_or_default())
    }

    /// Whether a lane that is paused or closing still has something to start, now or after a backoff.
    pub(super) fn has_gap_to_start(&self) -> bool {
        let Some(until) = self.gaps_until else {
            return false;
        };
        let is_waiting = self
            .schedule
            .lowest_candidate()
            .is_some_and(|offset| offset < self.gaps_end());
        let mut retries = self.retries.iter().take_while(|&&(due, _)| due < until);
        (is_waiting && !self.is_stalled())
            || retries.any(|&(_, offset)| self.may_retry(offset, None))
    }
}
