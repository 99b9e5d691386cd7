//! Running a handler on given messages, outside any subscription, for `test` and `replay`.

mod batch;
pub mod input;
mod kcat;
pub mod lines;
pub mod verdict;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use wasmill_core::policy::cost::Cost;

use super::Error;
use crate::cluster::Purpose;
use crate::config::{self, Config, Location, Problems, Registries};
use crate::handler::code::{CodeTopic, Sources, Wasm};
use crate::handler::{Lease, Loader, Refusal, Spec, VersionFactory};
use crate::sandbox::{Answer, BatchAnswer, Failure, Fault, InitError, Message};
use verdict::{CallError, Verdict};

pub struct Trial {
    factory: VersionFactory,
    config: config::Handler,
    lease: Lease,
    pub hash: String,
}

impl Trial {
    /// `name` is for the handler's log lines.
    pub async fn load(
        loader: &Arc<Loader>,
        name: &str,
        config: config::Handler,
        (config_path, subscription): (&Path, &str),
    ) -> Result<Self, Error> {
        let factory = VersionFactory::new(name.into(), loader);
        let refused = |why| Problems::from(config.refused(why));
        let wasm = match &config.location {
            Location::Cluster(_) => {
                deployed_code(config_path, subscription, &config.location).await?
            }
            location => Sources::default().read(location).await,
        };
        let wasm = wasm.map_err(refused)?;
        let spec = Spec::new(&wasm.sha256, &config);
        let version = factory
            .make(spec, wasm, config.clone())
            .await
            .map_err(refused)?;
        let lease = version
            .pool
            .lease()
            .await
            .map_err(|error| refused(error.into()))?;
        Ok(Self {
            factory,
            config,
            lease,
            hash: version.hash().into(),
        })
    }

    /// How many messages [`Trial::call`] should be given at once.
    pub fn messages_at_once(subscription: Option<&config::Subscription>) -> usize {
        let batch = subscription.and_then(|subscription| subscription.batch);
        batch.map_or(1, |batch| batch.max_messages)
    }

    /// One try at each. With a subscription, they go in its batches, and outputs are held to its `output` and `allow.topics`.
    pub async fn call(
        &mut self,
        messages: &[Message<'_>],
        subscription: Option<&config::Subscription>,
    ) -> Result<Vec<(Verdict, Cost)>, Error> {
        let limits = subscription.and_then(|subscription| subscription.batch);
        let mut pending = match limits {
            Some(limits) => batch::cut(messages, limits, self.config.push.as_ref()),
            None => messages.chunks(1).collect(),
        };
        let mut verdicts = Vec::with_capacity(messages.len());
        while let Some(part) = pending.pop_front() {
            let (before, _) = self.factory.counters.read();
            let called = match limits {
                Some(_) => self.call_batch(part).await,
                None => self
                    .lease
                    .call(part[0])
                    .await
                    .map(|call| Some((vec![call.result], call.cost))),
            };
            let refused = |error| Problems::from(self.config.refused(error));
            let Some((results, cost)) = called.map_err(refused)? else {
                let (first, second) = part.split_at(part.len().div_ceil(2));
                pending.push_front(second);
                pending.push_front(first);
                continue;
            };
            let first = verdicts.len();
            verdicts.extend(results.into_iter().zip(part).map(|(result, message)| {
                let verdict = self.verdict(result, message, subscription);
                (verdict, cost.share(part.len()))
            }));
            let (after, _) = self.factory.counters.read();
            for (name, count) in after {
                let added = count - before.get(&name).unwrap_or(&0);
                if added > 0 {
                    verdicts[first].0.counters.insert(name, added);
                }
            }
        }
        Ok(verdicts)
    }

    /// `None` if the batch has to be split.
    async fn call_batch(
        &mut self,
        messages: &[Message<'_>],
    ) -> Result<Option<(Vec<Result<Answer, Fault>>, Cost)>, InitError> {
        let call = self.lease.call_batch(messages).await?;
        let results = match call.answer {
            BatchAnswer::Each(answers) => answers.into_iter().map(Ok).collect(),
            BatchAnswer::Faulted(_) | BatchAnswer::Failed(Failure::Reject(_))
                if messages.len() > 1 =>
            {
                return Ok(None);
            }
            BatchAnswer::Failed(failure) => vec![Ok(Err(failure)); messages.len()],
            BatchAnswer::Faulted(fault) => vec![Err(fault)],
        };
        Ok(Some((results, call.cost)))
    }

    fn verdict(
        &self,
        result: Result<Answer, Fault>,
        message: &Message<'_>,
        subscription: Option<&config::Subscription>,
    ) -> Verdict {
        let result = result.map_err(CallError::Fault).and_then(|answer| {
            if let (Ok(outputs), Some(subscription)) = (&answer, subscription) {
                let usual = subscription
                    .output
                    .as_ref()
                    .map(|template| template.for_topic(message.topic));
                for output in outputs {
                    let topic = self
                        .config
                        .destination(output.topic.as_deref(), usual.as_deref())?;
                    if Some(topic) != usual.as_deref() {
                        subscription.refuse_feedback(topic)?;
                    }
                }
            }
            Ok(answer)
        });
        Verdict::new(result, &self.config.secrets)
    }

    /// The paths of a redaction that have found nothing in any message so far.
    pub fn unmatched_paths(&self) -> Vec<String> {
        let (counters, _) = self.factory.counters.read();
        let unused = counters.into_iter().filter(|&(_, count)| count == 0);
        unused
            .filter_map(|(name, _)| name.strip_prefix("matched:").map(Into::into))
            .collect()
    }
}

/// The code that the subscription is to run, which after a rollback is not the last that was deployed.
async fn deployed_code(
    config_path: &Path,
    subscription: &str,
    location: &Location,
) -> Result<Result<Wasm, Refusal>, Error> {
    let link = super::operate::connect(config_path, Purpose::Status)
        .await?
        .link;
    let (uploads, history) = {
        let view = link.view();
        (
            view.uploads.clone(),
            view.versions.get(subscription).cloned().unwrap_or_default(),
        )
    };
    let sources = Sources {
        topic: CodeTopic::of(&link.config),
        uploads,
    };
    if let Some(wanted) = history.wanted().and_then(|id| history.get(id)) {
        match sources.fetch(location, &wanted.spec.sha256).await {
            Err(Refusal::NotHere) => {}
            fetched => return Ok(fetched),
        }
    }
    Ok(sources.read(location).await)
}

/// A handler that is named on the command line. The config has the credentials of registries.
pub fn locate(argument: &Path, config_path: &Path) -> Result<Location, Error> {
    let parse = |registries: &Registries| {
        Location::parse(argument, registries, Path::to_owned)
            .map_err(|error| Error::Usage(format!("{error}\n  help: {}", error.help())))
    };
    match parse(&Registries::default())? {
        Location::Registry(_) if config_path.exists() => {
            parse(&Config::load_for_operator(config_path)?.registries)
        }
        location => Ok(location),
    }
}

/// The handler with the value of `--settings`, if there is one.
pub fn with_settings(
    handler: config::Handler,
    flag: Option<&str>,
) -> Result<config::Handler, Error> {
    let Some(settings) = flag else {
        return Ok(handler);
    };
    // The parser's message could quote a secret.
    serde_json::from_str::<BTreeMap<String, IgnoredAny>>(settings).map_err(|_| {
        Error::Usage(r#"--settings takes a JSON object, such as '{"currency":"EUR"}'"#.into())
    })?;
    Ok(handler.with_settings(settings.into()))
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
