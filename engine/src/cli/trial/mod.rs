//! Running handlers on given messages, outside any subscription, for `test` and `replay`.

mod batch;
pub mod input;
mod job;
mod kcat;
pub mod lines;
pub mod verdict;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use wasmill_core::lane::BatchLimits;
use wasmill_core::policy::cost::Cost;

pub use job::{Job, locate};

use super::Error;
use crate::chain::{Chain, Input, Passage, Passed, Stage, Stop, Why};
use crate::config::{Problems, Secrets, handler_name};
use crate::format::{Formats, Writing};
use crate::handler::{Loader, Spec, Version, VersionFactory};
use crate::sandbox::Failure;
use verdict::Verdict;

pub struct Trial {
    job: Job,
    formats: Formats,
    factories: Vec<VersionFactory>,
    steps: Vec<Arc<Version>>,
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
        Ok(Self {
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

    /// One try at each, in the subscription's batches.
    pub async fn call(&self, inputs: &[Input<'_>]) -> Result<Vec<(Verdict, Cost)>, Error> {
        let chain = Chain {
            subscription: self.job.subscription.as_deref(),
            steps: &self.steps,
            formats: &self.formats,
            writing: Writing::DryRun {
                asks_registry: self.job.asks_registry,
            },
            batch: self.batch_limits(),
            passes_rejects: true,
            entering: &|_| {},
        };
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
            let passed = chain.call(part).await;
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
            for (name, count) in self.counters() {
                let added = count - before.get(&name).unwrap_or(&0);
                if added > 0 {
                    verdicts[first].0.counters.insert(name, added);
                }
            }
        }
        Ok(verdicts)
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
    calls: u64,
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
