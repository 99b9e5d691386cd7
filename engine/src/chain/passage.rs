//! What a chain makes of one message, and what each of its stages uses.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;

use crate::config::{self, DECODE, ENCODE};
use crate::sandbox::{Failure, Fault, InitError, Output};
use crate::state::Write;

#[derive(Default)]
pub struct Passage {
    /// Those of the last stage that it has passed. Each may go to the topic that it names.
    pub outputs: Vec<Output>,
    /// How many of the first of those are from timers that have fired before it.
    pub timer_outputs: usize,
    /// Its changes of state, if it has succeeded.
    pub writes: Vec<Write>,
    pub stop: Option<Stop>,
    pub cost: Cost,
    /// That of its last request.
    pub contact: Contact,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Decode,
    Step(usize),
    Encode,
}

/// Where and why a message has failed. The reason names the stage.
#[derive(Clone)]
pub struct Stop {
    pub stage: Stage,
    pub why: Why,
}

#[derive(Clone)]
pub enum Why {
    Declined(Failure),
    Fault(Fault),
    NoInstance(String),
    /// A timer of its key comes first, and cannot be fired in its try.
    AwaitsTimer,
}

impl From<Fault> for Why {
    fn from(fault: Fault) -> Self {
        fault
            .as_failure()
            .map_or(Self::Fault(fault), Self::Declined)
    }
}

impl Why {
    pub fn no_instance(error: &InitError) -> Self {
        Self::NoInstance(format!(
            "no instance of the handler can be started: {error}"
        ))
    }

    fn named(mut self, name: &str) -> Self {
        let prefix = format!("{name}: ");
        match &mut self {
            Self::Declined(Failure::Retry(retry) | Failure::Unavailable(retry)) => {
                retry.reason.insert_str(0, &prefix);
            }
            Self::Declined(Failure::Reject(reason)) | Self::NoInstance(reason) => {
                reason.insert_str(0, &prefix);
            }
            Self::Fault(fault) => *fault = Fault::new(fault.kind, format!("{prefix}{fault}")),
            Self::AwaitsTimer => {}
        }
        self
    }
}

impl Stop {
    pub(super) fn in_decoding(why: Why) -> Self {
        Self {
            stage: Stage::Decode,
            why: why.named(DECODE),
        }
    }

    pub(super) fn in_step(index: usize, handler: &config::Handler, why: Why) -> Self {
        Self {
            stage: Stage::Step(index),
            why: match &handler.step {
                Some(step) => why.named(&format!("step {} ({})", step.number, step.name)),
                None => why,
            },
        }
    }

    pub(super) fn in_encoding(why: Why) -> Self {
        Self {
            stage: Stage::Encode,
            why: why.named(ENCODE),
        }
    }

    pub(super) fn of_timer(self, name: &str) -> Self {
        let why = self.why.named(&format!("timer {name:?}"));
        Self { why, ..self }
    }

    pub fn is_reject(&self) -> bool {
        matches!(self.why, Why::Declined(Failure::Reject(_)))
    }
}

/// One stage's calls. For decoding that is one for each message, and for encoding one for each output.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "StepUsage")]
#[serde(default)]
pub struct Usage {
    pub done: u64,
    /// `unavailable` counts too.
    pub retries: u64,
    pub rejects: u64,
    pub faults: u64,
    pub fuel: u64,
    pub seconds: f64,
    /// The fuel and the input of the calls that were done.
    #[serde(skip)]
    pub done_fuel: u64,
    #[serde(skip)]
    pub done_bytes: u64,
}

impl Usage {
    pub fn calls(&self) -> u64 {
        [self.retries, self.rejects, self.faults]
            .into_iter()
            .fold(self.done, u64::saturating_add)
    }

    pub(super) fn add_cost(&mut self, cost: Cost) {
        self.fuel += cost.fuel;
        self.seconds += cost.time().as_secs_f64();
    }

    pub(super) fn count(&mut self, cost: Cost, bytes: usize, failure: Option<&Why>) {
        self.add_cost(cost);
        match failure {
            None => {
                self.done += 1;
                self.done_fuel += cost.fuel;
                self.done_bytes += bytes.max(1) as u64;
            }
            Some(Why::Declined(Failure::Reject(_))) => self.rejects += 1,
            Some(Why::Declined(_) | Why::AwaitsTimer) => self.retries += 1,
            Some(Why::Fault(_) | Why::NoInstance(_)) => self.faults += 1,
        }
    }
}

/// The figures may come from other nodes, so they saturate.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.done = self.done.saturating_add(other.done);
        self.retries = self.retries.saturating_add(other.retries);
        self.rejects = self.rejects.saturating_add(other.rejects);
        self.faults = self.faults.saturating_add(other.faults);
        self.fuel = self.fuel.saturating_add(other.fuel);
        self.seconds += other.seconds;
        self.done_fuel = self.done_fuel.saturating_add(other.done_fuel);
        self.done_bytes = self.done_bytes.saturating_add(other.done_bytes);
    }
}
