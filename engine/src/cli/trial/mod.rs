//! Running a handler on single messages, outside any subscription, for `test` and `replay`.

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
use crate::sandbox::Message;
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

    /// One try. With a subscription, outputs are held to its `output` and `allow.topics`.
    pub async fn call(
        &mut self,
        message: Message<'_>,
        subscription: Option<&config::Subscription>,
    ) -> Result<(Verdict, Cost), Error> {
        let (before, _) = self.factory.counters.read();
        let call = self
            .lease
            .call(message)
            .await
            .map_err(|error| Problems::from(self.config.refused(error)))?;
        let result = call.result.map_err(CallError::Fault).and_then(|answer| {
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
        let mut verdict = Verdict::new(result, &self.config.secrets);
        let (after, _) = self.factory.counters.read();
        for (name, count) in after {
            let added = count - before.get(&name).unwrap_or(&0);
            if added > 0 {
                verdict.counters.insert(name, added);
            }
        }
        Ok((verdict, call.cost))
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
