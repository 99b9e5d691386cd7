//! Under key ordering, has the other keys go on past one whose destination is slower than theirs.
//!
//! Otherwise its waiting messages would hold up the queue, and all would go at its pace.

use std::time::Duration;

use super::Lane;
use super::attempt::ActiveRun;
use super::context::Context;
use crate::config::Ordering;
use crate::payload::Payloads;

/// Until a call has been seen, and at the least.
const FIRST_GUESS: Duration = Duration::from_millis(250);
const NOTICEABLE: Duration = Duration::from_millis(10);
/// With three steps down for one up, the estimate settles where a quarter of the calls are quicker.
const STEP: f64 = 1.03;

/// How long a quick call takes.
#[derive(Default)]
pub(super) struct Pace(Option<Duration>);

impl Pace {
    fn observe(&mut self, took: Duration) {
        let took = took.max(NOTICEABLE / 2);
        let quick = self.0.get_or_insert(took);
        *quick = match took < *quick {
            true => quick.div_f64(STEP.powi(3)),
            false => quick.mul_f64(STEP),
        };
    }

    pub fn slow_after(&self) -> Duration {
        self.0.map_or(FIRST_GUESS, |quick| 2 * quick)
    }
}

impl<P: Payloads> Lane<P> {
    pub(super) fn pass_slow_keys(&mut self, cx: &mut Context<P>) {
        if !self.has_destinations || self.settings.ordering != Ordering::Key {
            return;
        }
        let slow_after = self.pace.slow_after();
        for run in &mut self.runs {
            if run.destination.is_some()
                && !run.is_slow
                && cx.out.is_due(run.started_at + slow_after)
            {
                run.is_slow = true;
                let keys = run
                    .offsets
                    .iter()
                    .filter_map(|&offset| self.window.get(offset)?.chain);
                keys.for_each(|key| self.schedule.set_slow(key, true));
            }
        }
    }

    /// A run has ended, and its messages are about to leave it.
    pub(super) fn note_pace(&mut self, run: &ActiveRun, cx: &Context<P>) {
        if run.destination.is_none() || self.settings.ordering != Ordering::Key {
            return;
        }
        self.pace.observe(cx.out.now - run.started_at);
        let keys = run
            .offsets
            .iter()
            .filter_map(|&offset| self.window.get(offset)?.chain);
        keys.for_each(|key| self.schedule.set_slow(key, run.is_slow));
    }
}
