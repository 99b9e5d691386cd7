//! Takes messages through all that a subscription does to them: decoding, each step, and encoding.
//!
//! Several messages go through one stage before the next begins, so that a guest is entered once for
//! them all. A stage may leave out the later ones, for which the caller then has to ask again.

mod formats;
mod passage;
mod step;
mod timers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_core::config::BatchLimits;
use wasmill_core::policy::cost::Cost;

pub use passage::{Passage, Stage, Stop, Usage, Why};

use crate::config::{self, DestinationError};
use crate::format::{Formats, Writing};
use crate::handler::Version;
use crate::sandbox::{Export, Message};
use crate::state::{KeyBytes, Scope, Session, Timer, Write};
use crate::telemetry::Traces;

/// How many messages go through a stage together, where that repeats nothing that shows outside.
const MAX_TOGETHER: usize = 256;
/// A stage takes no further message after this long, or once it has made this many bytes.
const SLICE: (Duration, usize) = (Duration::from_millis(20), 1 << 20);
const BATCH_SLICE: (Duration, usize) = (Duration::from_secs(1), 16 << 20);

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub message: Message<'a>,
    /// Whether its key, and its value, are JSON already.
    pub is_decoded: [bool; 2],
    /// Only with stores.
    pub message_time: i64,
    /// It stands for the due timers of its key, and is not called itself.
    pub is_wake_up: bool,
}

impl<'a> From<Message<'a>> for Input<'a> {
    fn from(message: Message<'a>) -> Self {
        Self {
            message,
            is_decoded: [false; 2],
            message_time: 0,
            is_wake_up: false,
        }
    }
}

/// The stores and tables of one partition.
#[derive(Clone, Copy)]
pub struct State<'a> {
    pub session: &'a Arc<Mutex<Session>>,
    /// In milliseconds since the Unix epoch.
    pub wall_clock: &'a (dyn Fn() -> i64 + Sync),
    /// The most that are fired for one message or wake-up.
    pub max_timers: usize,
    /// Whether a message may take the outputs of timers along with its own.
    pub shares_outputs: bool,
}

pub struct Chain<'a> {
    /// Without one, outputs may name any topic.
    pub subscription: Option<&'a config::Subscription>,
    pub steps: &'a [Arc<Version>],
    pub formats: &'a Formats,
    pub writing: Writing,
    /// The messages are one batch, for the step that takes batches.
    pub batch: Option<BatchLimits>,
    /// A message that is rejected gets no other try, so those behind it may go on.
    pub passes_rejects: bool,
    pub state: Option<State<'a>>,
    pub traces: Option<&'a Arc<Traces>>,
    /// Is told the index of each step before that is called.
    pub entering: &'a (dyn Fn(usize) + Sync),
}

/// What has become of the first few messages.
pub struct Passed {
    pub passages: Vec<Passage>,
    /// A batch has failed as a whole, and every passage has that failure.
    pub failed_as_whole: bool,
    /// For decoding, each step, and encoding.
    pub usage: Vec<Usage>,
    /// For a wake-up: the timers that it has tried, and what removes them if it is given up.
    pub timers: Vec<(Timer, Vec<u8>)>,
    pub dismissal: Option<Write>,
}

impl Passed {
    fn new(steps: usize) -> Self {
        Self {
            passages: Vec::new(),
            failed_as_whole: false,
            usage: vec![Usage::default(); steps + 2],
            timers: Vec::new(),
            dismissal: None,
        }
    }

    pub fn cost(&self) -> Cost {
        let mut sum = Cost::default();
        self.passages.iter().for_each(|each| sum += each.cost);
        sum
    }
}

impl Chain<'_> {
    /// A request must not be repeated because a later step has left its message out. Nor may a
    /// message read what another has written, before that has passed every step.
    pub fn messages_at_once(&self) -> usize {
        let has_stores = self
            .state
            .is_some_and(|state| state.session.lock().has_stores());
        if self.batch.is_some() {
            usize::MAX
        } else if self.steps.iter().any(|step| has_effects(step.config()))
            || (has_stores && self.steps.len() > 1)
        {
            1
        } else {
            MAX_TOGETHER
        }
    }

    /// Makes one try at the first message, and at as many after it as go with it.
    pub async fn call(&self, inputs: &[Input<'_>]) -> Passed {
        let inputs = &inputs[..inputs.len().min(self.messages_at_once())];
        let Some(state) = self.state else {
            return self.call_messages(inputs).await;
        };
        let inputs = if inputs[0].is_wake_up {
            &inputs[..1]
        } else {
            inputs
        };
        let scopes = inputs.iter().map(|input| Scope {
            key: input.message.key.map(KeyBytes::from_slice),
            message_time: input.message_time,
        });
        state.session.lock().open(scopes, (state.wall_clock)());
        let has_due_timer = state.session.lock().has_due_timer();
        let mut passed = match has_due_timer || inputs[0].is_wake_up {
            // Boxed, since the future is large and seldom needed.
            true => Box::pin(self.call_after_timers(state, inputs)).await,
            false => self.call_messages(inputs).await,
        };
        let has_outputs = |passage: &Passage| {
            passage
                .stop
                .is_none()
                .then_some(!passage.outputs.is_empty())
        };
        let outcomes = Vec::from_iter(passed.passages.iter().map(has_outputs));
        let take = |message: usize, write| passed.passages[message].writes.push(write);
        state.session.lock().settle(&outcomes, take);
        passed
    }

    async fn call_messages(&self, inputs: &[Input<'_>]) -> Passed {
        let mut passed = Passed::new(self.steps.len());
        passed.passages.reserve(inputs.len());
        let mut decoded = self.decode(inputs, &mut passed).await;
        if let Some(state) = self.state {
            let session = &mut *state.session.lock();
            for (index, [key, _]) in decoded.iter().enumerate() {
                key.iter()
                    .for_each(|key| session.set_decoded_key(index, &key.json));
            }
            // The timers that have fired before it go with it.
            if passed.passages[0].stop.is_some() {
                session.discard();
            }
        }
        self.call_steps(0, Export::Handle, inputs, &mut decoded, &mut passed)
            .await;
        passed
    }

    /// That export of the `first` step gets the inputs, and the later steps get what it has made of them.
    async fn call_steps(
        &self,
        first: usize,
        export: Export,
        inputs: &[Input<'_>],
        decoded: &mut [formats::Parts<'_>],
        passed: &mut Passed,
    ) {
        for index in first..self.steps.len() {
            let entry = (index == first).then_some(export);
            if index > first {
                self.reproject(index, decoded, passed);
            }
            self.call_step(index, entry, inputs, decoded, passed).await;
        }
        self.encode(inputs, decoded, passed).await;
    }

    /// For the stage that follows so many steps.
    fn slice(&self, steps_before: usize) -> Slice {
        let (time, bytes) = if self.batch.is_some() {
            BATCH_SLICE
        } else {
            SLICE
        };
        Slice {
            until: self
                .is_free_to_repeat(steps_before)
                .then(|| Instant::now() + time),
            bytes_left: bytes,
        }
    }

    /// Whether nobody can tell if the first so many steps are called again.
    fn is_free_to_repeat(&self, steps: usize) -> bool {
        !self.steps[..steps]
            .iter()
            .any(|step| has_effects(step.config()))
    }

    /// Whether the messages behind one that has stopped so may go on.
    fn passes(&self, stop: &Stop) -> bool {
        self.passes_rejects && stop.is_reject()
    }

    fn usual_topic(&self, input: &Input<'_>) -> Option<String> {
        Some(
            self.subscription?
                .output
                .as_ref()?
                .for_topic(input.message.topic),
        )
    }

    fn check_choice(
        &self,
        step: &config::Handler,
        topic: &str,
        input: &Input<'_>,
    ) -> Result<(), DestinationError> {
        let usual = self.usual_topic(input);
        match self.subscription {
            Some(subscription) if usual.as_deref() != Some(topic) => {
                subscription.refuse_feedback(step.destination(Some(topic), None)?)
            }
            _ => Ok(()),
        }
    }
}

fn has_effects(step: &config::Handler) -> bool {
    step.may_send_requests() || step.is_batched
}

/// How much more a stage may do before it leaves the remaining messages out.
#[derive(Clone, Copy)]
struct Slice {
    /// `None` if it has to take them all.
    until: Option<Instant>,
    bytes_left: usize,
}

impl Slice {
    fn spend(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }

    fn is_over(&self, now: Instant) -> bool {
        self.until
            .is_some_and(|until| now >= until || self.bytes_left == 0)
    }
}
