//! The versions that made the calls of one run, one for each step, and what probation makes of those calls.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_core::payload::{self, Message as _};
use wasmill_core::policy::probation::AfterFault;

use super::Shared;
use super::message::Message;
use crate::chain::{Stage, Stop, Why};
use crate::config::{self, DECODE, ENCODE, Part, Push};
use crate::format::Field;
use crate::handler::{self, Undecided};
use crate::kafka::{Offset, Record};
use crate::state::Write;
use crate::telemetry::Traces;

const MAX_REASON_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct Version(Arc<Calls>);

struct Calls {
    shared: Arc<Shared>,
    steps: Vec<Arc<handler::Version>>,
    is_on_probation: AtomicBool,
    notes: Mutex<Notes>,
    traces: OnceLock<Arc<Traces>>,
}

#[derive(Default)]
struct Notes {
    /// Probation waits for these until the call has succeeded, or the last clone is gone.
    undecided: Vec<Undecided>,
    /// Where the messages that have failed did so, by their offsets in the lane.
    stops: Vec<(Offset, Stage)>,
    /// The last step that a fault can be from, if not the very last.
    faulted: Option<usize>,
    /// The step that a second opinion would condemn.
    suspect: usize,
    /// For each wake-up, what removes the timers that it has tried.
    dismissals: BTreeMap<Offset, Write>,
}

impl Version {
    pub(super) fn new(shared: &Arc<Shared>, steps: Vec<Arc<handler::Version>>) -> Self {
        Self(Arc::new(Calls {
            shared: shared.clone(),
            steps,
            is_on_probation: false.into(),
            notes: Mutex::default(),
            traces: OnceLock::new(),
        }))
    }

    pub fn steps(&self) -> &[Arc<handler::Version>] {
        &self.0.steps
    }

    pub fn set_traces(&self, traces: &Arc<Traces>) {
        self.0.traces.get_or_init(|| traces.clone());
    }

    /// Those of the run's messages, if any is in one.
    pub fn traces(&self) -> Option<&Arc<Traces>> {
        self.0.traces.get()
    }

    /// The last step that is `builtin:http-push`.
    pub fn push(&self) -> Option<(&config::Handler, &Push)> {
        let mut configs = self.steps().iter().rev().map(|step| step.config());
        configs.find_map(|config| Some((config, config.push.as_ref()?)))
    }

    /// `None` also if its schema is not known yet, which the poller then hears of.
    pub fn decoded_value(&self, record: &Record) -> Option<Vec<u8>> {
        let shared = &self.0.shared;
        let field = Field::of(Part::Value, record.value(), record.headers());
        let field = field.filter(|_| shared.formats.decodes(Part::Value))?;
        let max_bytes = self.steps()[0].config().max_decoded_bytes();
        let learnt = shared.formats.schemas_learnt();
        let decoded = shared.formats.decode_at_once(field, max_bytes);
        if decoded.is_none() {
            shared.lacked_schema_at.lock().get_or_insert(learnt);
        }
        Some(decoded?.ok()?.json)
    }

    /// Call it before a step is called, unless that is for a second opinion.
    pub fn enter(&self, step: usize) {
        if let Some(undecided) = self.0.shared.handlers[step].begin(&self.steps()[step]) {
            self.0.is_on_probation.store(true, Relaxed);
            self.0.notes.lock().undecided.push(undecided);
        }
    }

    pub fn note_stop(&self, message: &Message, stop: &Stop) {
        let notes = &mut *self.0.notes.lock();
        notes.stops.push((message.offset(), stop.stage));
        if !matches!(stop.why, Why::Declined(_) | Why::AwaitsTimer) {
            notes.faulted = notes.faulted.max(Some(self.step_for(stop.stage)));
        }
    }

    pub fn note_dismissal(&self, wake_up: &Message, dismissal: Write) {
        self.0
            .notes
            .lock()
            .dismissals
            .insert(wake_up.offset(), dismissal);
    }

    pub fn dismissal(&self, wake_up: &Message) -> Option<Write> {
        let notes = self.0.notes.lock();
        notes.dismissals.get(&wake_up.offset()).map(Write::repeated)
    }

    fn step_for(&self, stage: Stage) -> usize {
        match stage {
            Stage::Decode => 0,
            Stage::Step(index) => index,
            Stage::Encode => self.steps().len() - 1,
        }
    }

    /// The name of the stage, if it has one, and the version that a dead letter names.
    pub fn failed_step(&self, message: &Message) -> (Option<&str>, &handler::Version) {
        let notes = self.0.notes.lock();
        let own = notes
            .stops
            .iter()
            .rfind(|(offset, _)| *offset == message.offset());
        let stage = own.map_or(Stage::Step(self.steps().len() - 1), |&(_, stage)| stage);
        let version = &self.steps()[self.step_for(stage)];
        let name = match stage {
            Stage::Decode => Some(DECODE),
            Stage::Step(_) => version.config().step_name(),
            Stage::Encode => Some(ENCODE),
        };
        (name, version)
    }

    pub fn report_success(&self) {
        let undecided = std::mem::take(&mut self.0.notes.lock().undecided);
        undecided.into_iter().for_each(Undecided::succeeded);
    }

    /// A step may fault on what an earlier one has made, so each of those is asked. The nearest that has doubts is the suspect.
    pub fn judge_fault(&self) -> AfterFault {
        let faulted = self.0.notes.lock().faulted;
        let mut verdict = AfterFault::Blame;
        for step in (0..=faulted.unwrap_or(self.steps().len() - 1)).rev() {
            let own = self.0.shared.handlers[step].faulted(&self.steps()[step]);
            if verdict == AfterFault::Blame {
                verdict = own;
                self.0.notes.lock().suspect = step;
            }
        }
        verdict
    }

    pub fn roll_back(&self, reason: &str) {
        let suspect = self.0.notes.lock().suspect;
        self.0.shared.handlers[suspect].roll_back(&self.steps()[suspect], reason);
    }
}

impl payload::Version for Version {
    fn is_on_probation(&self) -> bool {
        self.0.is_on_probation.load(Relaxed)
    }

    fn timeout(&self) -> Duration {
        let of_step = |step: &Arc<handler::Version>| {
            let config = step.config();
            let of_request = config
                .push
                .as_ref()
                .map_or(Duration::MAX, |push| push.timeout);
            config.limits.timeout.0.min(of_request)
        };
        self.steps().iter().map(of_step).sum()
    }

    fn presentable(&self, reason: &str) -> Arc<str> {
        let secrets = self.steps().iter().map(|step| &step.config().secrets);
        config::Secrets::of_all(secrets)
            .hide_and_cut(reason, MAX_REASON_BYTES)
            .into()
    }
}
