//! Running handlers on given messages, outside any subscription, for `test` and `replay`.

mod batch;
pub mod input;
mod job;
mod kcat;
pub mod lines;
pub mod message;
mod state;
pub mod verdict;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::config::{BatchLimits, StateUse};
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::policy::cost::Cost;

pub use job::{Job, locate};

use super::Error;
use crate::chain::{self, Chain, Input, Passage, Passed, Stage, Stop, Why};
use crate::config::{Problems, Secrets, handler_name};
use crate::format::{Formats, Writing};
use crate::handler::{Loader, Spec, Version, VersionFactory};
use crate::kafka::PartitionId;
use crate::sample::bytes::Bytes;
use crate::sandbox::{Failure, Message};
use crate::state::Scratch;
use state::State;
use verdict::{Fired, Verdict};

const MAX_TIMERS_AT_ONCE: usize = 1_000_000;

pub struct Trial {
    job: Job,
    formats: Formats,
    factories: Vec<VersionFactory>,
    steps: Vec<Arc<Version>>,
    pub state: Option<State>,
}

impl Trial {
    /// `name` is for the handlers' log lines.
    pub async fn load(
        loader: &Arc<Loader>,
        name: &str,
        job: Job,
        config_path: &Path,
    ) -> Result<Self, Error> {
        let (mut factories, mut steps) = (Vec::new(), Vec::new());
        for config in &job.handlers {
            let factory = VersionFactory::new(handler_name(name, config.step_name()), loader);
            let refused = |why| Problems::from(config.refused(why));
            let wasm = job::code(config, config_path).await?.map_err(refused)?;
            let spec = Spec::new(&wasm.sha256, config);
            steps.push(
                factory
                    .make(spec, wasm, config.clone())
                    .await
                    .map_err(refused)?,
            );
            factories.push(factory);
        }
        let state = Some(job.state()).filter(|state| state.kind() != StateUse::None);
        Ok(Self {
            state: state.map(State::new).transpose()?,
            formats: Formats::new(&job.formats),
            job,
            factories,
            steps,
        })
    }

    /// That of each step's code.
    pub fn hash(&self) -> String {
        Vec::from_iter(self.steps.iter().map(|step| step.hash())).join(",")
    }

    pub fn batch_limits(&self) -> Option<BatchLimits> {
        let is_batched = self.job.handlers.iter().any(|each| each.is_batched);
        self.job.batch.filter(|_| is_batched)
    }

    /// How many messages [`Trial::call`] should be given at once.
    pub fn messages_at_once(&self) -> usize {
        self.batch_limits().map_or(1, |batch| batch.max_messages)
    }

    pub fn has_stores(&self) -> bool {
        self.state.as_ref().is_some_and(State::has_stores)
    }

    /// One try at each, in the subscription's batches.
    pub async fn call(&mut self, inputs: &[Input<'_>]) -> Result<Vec<(Verdict, Cost)>, Error> {
        let push = self
            .job
            .handlers
            .iter()
            .rev()
            .find_map(|each| each.push.as_ref());
        let mut pending: VecDeque<_> = match self.batch_limits() {
            Some(limits) => batch::cut(inputs, limits, push),
            None => inputs.chunks(1).collect(),
        };
        let mut verdicts = Vec::with_capacity(inputs.len());
        while let Some(part) = pending.pop_front() {
            let before = self.counters();
            let time = self
                .state
                .as_mut()
                .map_or(0, |state| state.pass(&part[0].message));
            let mut timers = self.fire_timers(part[0].message.topic).await?;
            let passed = self.call_chain(part, time, time).await?;
            let (called, rest) = part.split_at(passed.passages.len());
            if !rest.is_empty() {
                pending.push_front(rest);
            }
            if must_split(&passed) {
                let (first, second) = called.split_at(called.len().div_ceil(2));
                pending.push_front(second);
                pending.push_front(first);
                continue;
            }
            let first = verdicts.len();
            for passage in passed.passages {
                let cost = passage.cost;
                verdicts.push((self.verdict(passage)?, cost));
            }
            verdicts[first].0.timers.append(&mut timers);
            verdicts[first].0.counters = self.counted_since(&before);
        }
        Ok(verdicts)
    }

    /// Moves the clocks on. The verdict has the timers that this has fired.
    pub async fn advance(&mut self, by: Duration, topic: &str) -> Result<Verdict, Error> {
        let before = self.counters();
        if let Some(state) = &mut self.state {
            state.advance(by.as_millis() as i64);
        }
        let mut verdict = self.verdict(Passage::default())?;
        verdict.timers = self.fire_timers(topic).await?;
        verdict.counters = self.counted_since(&before);
        Ok(verdict)
    }

    async fn fire_timers(&mut self, topic: &str) -> Result<Vec<Fired>, Error> {
        let mut fired = Vec::new();
        while let Some(due) = self.state.as_ref().map_or(Ok(None), State::first_due)? {
            if fired.len() == MAX_TIMERS_AT_ONCE {
                return Err(Error::Failed(format!(
                    "more than {MAX_TIMERS_AT_ONCE} timers are due at once; does a timer set itself again, by a clock that has jumped?"
                )));
            }
            let message = Message {
                topic,
                partition: due.partition.0,
                offset: TIMER_OFFSET.0,
                timestamp: None,
                key: Some(&due.key),
                value: None,
                headers: &[],
                attempt: 1,
            };
            let wake_up = Input {
                is_wake_up: true,
                ..message.into()
            };
            // On a node, the wall clock has not jumped past a timer when that fires.
            let mut passed = self.call_chain(&[wake_up], due.at, due.now).await?;
            let tried = passed.timers.pop().zip(passed.passages.pop());
            let ((timer, key), passage) =
                tried.ok_or_else(|| Error::Failed("a timer cannot be read".into()))?;
            Scratch::commit(passed.dismissal.filter(|_| passage.stop.is_some()))?;
            fired.push(Fired {
                name: timer.name,
                key: Some(Bytes::Exact(key)),
                verdict: self.verdict(passage)?,
            });
        }
        Ok(fired)
    }

    /// What it writes is kept at once.
    async fn call_chain(
        &mut self,
        inputs: &[Input<'_>],
        wall: i64,
        message_time: i64,
    ) -> Result<Passed, Error> {
        let partition = PartitionId(inputs[0].message.partition);
        let session = self
            .state
            .as_mut()
            .map(|state| state.session(partition))
            .transpose()?;
        let mut inputs = inputs.to_vec();
        if self.has_stores() {
            inputs[0].message_time = message_time;
            inputs[0].message.timestamp.get_or_insert(message_time);
        }
        let wall_clock = || wall;
        let chain = Chain {
            subscription: self.job.subscription.as_deref(),
            steps: &self.steps,
            formats: &self.formats,
            writing: Writing::DryRun {
                asks_registry: self.job.asks_registry,
            },
            batch: self.batch_limits(),
            passes_rejects: true,
            traces: None,
            state: session.as_ref().map(|session| chain::State {
                session,
                wall_clock: &wall_clock,
                max_timers: 1,
                shares_outputs: false,
            }),
            entering: &|_| {},
        };
        let mut passed = chain.call(&inputs).await;
        Scratch::commit(
            passed
                .passages
                .iter_mut()
                .flat_map(|passage| passage.writes.drain(..)),
        )?;
        Ok(passed)
    }

    fn counted_since(&self, before: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
        let mut counters = self.counters();
        counters.retain(|name, count| {
            *count -= before.get(name).unwrap_or(&0);
            *count > 0
        });
        counters
    }

    /// Fails if the result says nothing about the message.
    fn verdict(&self, passage: Passage) -> Result<Verdict, Error> {
        let result = match passage.stop {
            None => Ok(Ok(passage.outputs)),
            Some(Stop { stage, why }) => match (stage, why) {
                (Stage::Decode | Stage::Encode, Why::Declined(Failure::Unavailable(down))) => {
                    return Err(Error::Failed(down.reason));
                }
                (_, Why::NoInstance(reason)) => return Err(Error::Failed(reason)),
                (_, Why::Declined(failure)) => Ok(Err(failure)),
                (_, Why::Fault(fault)) => Err(fault),
                (_, Why::AwaitsTimer) => {
                    return Err(Error::Failed("a timer that is due was missed".into()));
                }
            },
        };
        let secrets = Secrets::of_all(self.job.handlers.iter().map(|each| &each.secrets));
        Ok(Verdict::new(result, &secrets))
    }

    /// Of several steps, each one's start with `STEP/`.
    fn counters(&self) -> BTreeMap<String, u64> {
        let mut all = BTreeMap::new();
        for (config, factory) in self.job.handlers.iter().zip(&self.factories) {
            let step = config.step_name().filter(|_| self.steps.len() > 1);
            let prefix = step.map(|step| format!("{step}/")).unwrap_or_default();
            let counters = factory.counters.read().0.into_iter();
            all.extend(counters.map(|(name, count)| (format!("{prefix}{name}"), count)));
        }
        all
    }

    /// The paths of a redaction that have found nothing in any message so far.
    pub fn unmatched_paths(&self) -> Vec<String> {
        let counters = self
            .factories
            .iter()
            .flat_map(|each| each.counters.read().0);
        let unused = counters.filter(|&(_, count)| count == 0);
        unused
            .filter_map(|(name, _)| name.strip_prefix("matched:").map(Into::into))
            .collect()
    }
}

/// A fault or a reject of a whole batch does not say which message is to blame.
fn must_split(passed: &Passed) -> bool {
    let is_final = |stop: &Stop| stop.is_reject() || matches!(stop.why, Why::Fault(_));
    passed.failed_as_whole
        && passed.passages.len() > 1
        && passed.passages[0].stop.as_ref().is_some_and(is_final)
}

/// Means over many calls.
#[derive(Default)]
pub struct Costs {
    pub calls: u64,
    fuel: f64,
    seconds: f64,
}

impl Costs {
    pub fn add(&mut self, cost: Cost) {
        self.calls += 1;
        self.fuel += cost.fuel as f64;
        self.seconds += cost.time().as_secs_f64();
    }

    pub fn fuel(&self) -> u64 {
        (self.fuel / self.calls.max(1) as f64) as u64
    }

    pub fn micros(&self) -> f64 {
        self.seconds * 1e6 / self.calls.max(1) as f64
    }
}

impl std::fmt::Display for Costs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} fuel and {:.1} µs a message",
            indicatif::HumanCount(self.fuel()),
            self.micros()
        )
    }
}
