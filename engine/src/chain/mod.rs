//! Takes messages through all that a subscription does to them: decoding, each step, and encoding.
//!
//! Several messages go through one stage before the next begins, so that a guest is entered once for
//! them all. A stage may leave out the later ones, for which the caller then has to ask again.

mod formats;
mod passage;
mod step;

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::policy::cost::Cost;

pub use passage::{Passage, Stage, Stop, Usage, Why};

use wasmill_core::lane::BatchLimits;

use crate::config::{self, DestinationError};
use crate::format::{Formats, Writing};
use crate::handler::Version;
use crate::sandbox::Message;

/// How many messages go through a stage together, where that repeats nothing that shows outside.
const MAX_TOGETHER: usize = 64;
/// A stage takes no further message after this long, or once it has made this many bytes.
const SLICE: (Duration, usize) = (Duration::from_millis(20), 1 << 20);
const BATCH_SLICE: (Duration, usize) = (Duration::from_secs(1), 16 << 20);

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub message: Message<'a>,
    /// Whether its key, and its value, are JSON already.
    pub is_decoded: [bool; 2],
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
}

impl Passed {
    pub fn cost(&self) -> Cost {
        let mut sum = Cost::default();
        self.passages.iter().for_each(|each| sum += each.cost);
        sum
    }
}

impl Chain<'_> {
    /// A request must not be repeated because a later step has left its message out.
    pub fn messages_at_once(&self) -> usize {
        if self.batch.is_some() {
            usize::MAX
        } else if self.steps.iter().any(|step| has_effects(step.config())) {
            1
        } else {
            MAX_TOGETHER
        }
    }

    /// Makes one try at the first message, and at as many after it as go with it.
    pub async fn call(&self, inputs: &[Input<'_>]) -> Passed {
        let inputs = &inputs[..inputs.len().min(self.messages_at_once())];
        let mut passed = Passed {
            passages: Vec::with_capacity(inputs.len()),
            failed_as_whole: false,
            usage: vec![Usage::default(); self.steps.len() + 2],
        };
        let decoded = self.decode(inputs, &mut passed).await;
        for index in 0..self.steps.len() {
            self.call_step(index, inputs, &decoded, &mut passed).await;
        }
        self.encode(inputs, &decoded, &mut passed).await;
        passed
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
