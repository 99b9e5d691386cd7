//! Messages whose turn has come, and which are not called: they are too old, or their destination is down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Lane;
use super::attempt::Try;
use super::context::Context;
use super::entry::{Entry, Problem, Retry};
use super::failures::LONG;
use crate::Offset;
use crate::action::notice::MessageEvent;
use crate::action::outbox::Outbox;
use crate::config::AgeRules;
use crate::counters::MessageOutcome;
use crate::payload::Payloads;
use crate::policy::destinations::Hold;
use crate::policy::retry::OnFailure;

/// Held messages take turns as probes: each failure puts one this much later, up to a limit.
const TURN: Duration = Duration::from_micros(1);
const MAX_TURNS: u32 = 10_000;

/// Why a message is not to be called now.
pub(super) enum Obstacle<'a> {
    TooOld,
    /// Its ttl has run out during an outage with this reason.
    Expired(&'a Arc<str>),
    Held(Hold<'a>),
}

/// What is done about that.
enum Step {
    Skip,
    GiveUp(Arc<str>),
    Hold {
        until: Instant,
        error: Arc<str>,
        is_down: bool,
    },
}

impl AgeRules {
    pub(super) fn is_too_old<P: Payloads>(&self, message: &P::Message, out: &Outbox<P>) -> bool {
        self.max_age
            .is_some_and(|max_age| out.age_of(message).is_some_and(|age| age > max_age))
    }
}

pub(super) fn obstacle<'a, P: Payloads>(
    entry: &Entry<P>,
    rules: AgeRules,
    cx: &'a Context<P>,
) -> Option<Obstacle<'a>> {
    let now = cx.out.now;
    if rules.is_too_old(&entry.message, &cx.out) {
        return Some(Obstacle::TooOld);
    }
    let hold = entry
        .destination
        .as_ref()
        .and_then(|destination| cx.destinations.hold(destination, now));
    let shared = &cx.admission.breaker;
    let outage = match &hold {
        Some(Hold::Down { outage, .. }) => Some(*outage),
        _ if rules.starts_ttl && shared.next_probe() > Some(now) => shared.outage(),
        _ => None,
    };
    let lasting = outage
        .zip(cx.lasting_outage())
        .filter(|(outage, lasting)| now >= outage.since + *lasting);
    let has_expired = || {
        let time_left = entry.tries(rules, &cx.out).time_left(&cx.retry, now);
        time_left.is_zero() && cx.retry.on_failure != OnFailure::Block
    };
    match lasting {
        Some((outage, _)) if has_expired() => Some(Obstacle::Expired(&outage.reason)),
        _ => hold.map(Obstacle::Held),
    }
}

/// `None` if the message keeps its place: it may be called, or soon.
fn step<P: Payloads>(entry: &Entry<P>, rules: AgeRules, cx: &mut Context<P>) -> Option<Step> {
    Some(match obstacle(entry, rules, cx)? {
        Obstacle::TooOld => Step::Skip,
        Obstacle::Expired(reason) => {
            Step::GiveUp(format!("`retry.ttl` ran out during an outage: {reason}").into())
        }
        Obstacle::Held(Hold::Down { outage, until }) => Step::Hold {
            until,
            error: outage.reason.clone(),
            is_down: true,
        },
        Obstacle::Held(Hold::Slow { until }) => Step::Hold {
            until,
            error: "its destination is slow to answer earlier requests".into(),
            is_down: false,
        },
        Obstacle::Held(Hold::Busy { until }) => {
            cx.out.wake_at(until);
            return None;
        }
    })
}

impl<P: Payloads> Lane<P> {
    pub(super) fn is_screened(&self) -> bool {
        let rules = self.settings.age;
        self.has_destinations || rules.max_age.is_some() || rules.starts_ttl
    }

    pub(super) fn may_call(&self, offset: Offset, cx: &Context<P>) -> bool {
        let entry = self.window.get(offset);
        entry.is_some_and(|entry| obstacle(entry, self.settings.age, cx).is_none())
    }

    /// Clears the way to the next retry and the next waiting message that may be called.
    pub(super) fn screen(&mut self, cx: &mut Context<P>) {
        while self.is_screened() && self.may_write_letter(cx) {
            let next = self.screen_retry(cx).or_else(|| self.screen_waiting(cx));
            let Some((offset, step)) = next else { return };
            let Some(chain) = self.window.get(offset).map(|entry| entry.chain) else {
                return;
            };
            self.take_step(offset, step, cx);
            self.schedule.release(chain, true);
            self.reconsider_open_batch();
            // The lane has room for more now.
            cx.out.wake_at(cx.out.now);
        }
    }

    /// Records that have outgrown the metadata get no answer before the messages below them have ended.
    fn may_write_letter(&self, cx: &Context<P>) -> bool {
        self.writes.has_outgrown_metadata
            || (self.writes.awaited.is_none() && self.room_for_writes(cx) > 0)
    }

    /// These two take the message out of the schedule, as for a run.
    fn screen_retry(&mut self, cx: &mut Context<P>) -> Option<(Offset, Step)> {
        let offset = self.due_retry(cx)?;
        let step = step(self.window.get(offset)?, self.settings.age, cx)?;
        self.begin_retry(offset, self.next_run_id(cx));
        Some((offset, step))
    }

    fn screen_waiting(&mut self, cx: &mut Context<P>) -> Option<(Offset, Step)> {
        let id = self.next_run_id(cx);
        let limits = self.limits(cx);
        let mut found = None;
        self.schedule.fill(id, &limits, |offset| {
            let entry = self.window.get(offset).filter(|entry| entry.in_sink == 0);
            let Some(entry) = entry.filter(|_| found.is_none()) else {
                return false;
            };
            found = step(entry, self.settings.age, cx).map(|step| (offset, step));
            found.is_some()
        });
        found
    }

    fn take_step(&mut self, offset: Offset, step: Step, cx: &mut Context<P>) {
        match step {
            Step::Skip => {
                cx.out.counters.too_old += 1;
                self.tell(offset, MessageEvent::SkippedForAge, cx);
                self.finish(offset, MessageOutcome::Skipped, cx);
            }
            Step::GiveUp(error) => match cx.payloads.current_version(&self.partition) {
                Some(version) => {
                    let number = self.window.get(offset).map_or(1, Entry::attempt);
                    self.give_up(offset, number, error, &Try::of(&version), cx);
                }
                // A dead letter names a version, and the next is still being loaded.
                None => self.hold(offset, cx.out.now + LONG, error, true, cx),
            },
            Step::Hold {
                until,
                error,
                is_down,
            } => self.hold(offset, until, error, is_down, cx),
        }
    }

    fn hold(
        &mut self,
        offset: Offset,
        until: Instant,
        error: Arc<str>,
        is_down: bool,
        cx: &mut Context<P>,
    ) {
        let Some(entry) = self.window.get_mut(offset) else {
            return;
        };
        let history = entry.history(cx.out.now);
        let retry = Retry {
            due: until + TURN * history.tries.failures().min(MAX_TURNS),
            ends_on_reload: true,
            hopeless: is_down,
        };
        if history.problem.is_none() {
            let problem = Problem {
                attempt: None,
                error,
                stuck: false,
            };
            self.show(offset, problem, cx);
        }
        self.block(offset);
        self.set_retry(offset, Some(retry));
    }
}
