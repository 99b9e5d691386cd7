//! What a trial runs: a subscription, or a part of one, with what the command line changes in it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use wasmill_core::config::BatchLimits;

use crate::cli::Error;
use crate::cluster::Purpose;
use crate::config::{self, Config, Location, Registries, Subscription};
use crate::handler::Refusal;
use crate::handler::code::{CodeTopic, Sources, Wasm};

#[derive(Clone, Default)]
pub struct Job {
    /// Outputs are held to its `output` and `allow.topics`.
    pub(super) subscription: Option<Arc<Subscription>>,
    pub handlers: Vec<config::Handler>,
    pub formats: config::Formats,
    pub(super) batch: Option<BatchLimits>,
    state: config::State,
    /// Whether outputs are checked against the registry's schemas.
    pub asks_registry: bool,
}

impl Job {
    pub fn of(subscription: &Arc<Subscription>) -> Self {
        Self {
            subscription: Some(subscription.clone()),
            handlers: subscription.handlers.clone(),
            formats: subscription.formats.clone(),
            batch: subscription.batch,
            state: subscription.state.clone(),
            asks_registry: false,
        }
    }

    pub fn of_handler(handler: config::Handler) -> Self {
        Self {
            handlers: vec![handler],
            ..Self::default()
        }
    }

    /// With the stores that its built-in handlers declare, as they are after any change.
    pub fn state(&self) -> config::State {
        self.state.clone().with_own_stores(&self.handlers, "trial")
    }

    /// For a handler without a subscription, whose tables only the command line can name.
    pub fn add_table(&mut self, name: &str) {
        self.state.tables.push(config::Table {
            name: name.into(),
            topic: name.into(),
            formats: config::Formats::default(),
        });
    }

    /// The index of the step that `--step` names, or else of the only one, or else of the only one with this code.
    pub fn find_step(&self, name: Option<&str>, code: Option<&Location>) -> Result<usize, Error> {
        let is_meant = |handler: &config::Handler| match name {
            Some(_) => handler.step_name() == name,
            None => {
                self.handlers.len() == 1
                    || code.is_some_and(|code| handler.location.is_same_code(code))
            }
        };
        let mut meant = (0..self.handlers.len()).filter(|&index| is_meant(&self.handlers[index]));
        if let (Some(index), None) = (meant.next(), meant.next()) {
            return Ok(index);
        }
        let names = Vec::from_iter(self.handlers.iter().filter_map(config::Handler::step_name));
        Err(Error::Usage(match &names[..] {
            [] => "there are no steps, so leave --step out".into(),
            _ => format!(
                "which step is meant?\n  help: pass --step with one of {}",
                names.join(", ")
            ),
        }))
    }

    /// With other code for one step, or the value of `--settings`.
    pub fn changed(
        mut self,
        step: usize,
        code: Option<Location>,
        settings: Option<&str>,
    ) -> Result<Self, Error> {
        let own = &mut self.handlers[step];
        let code = code.unwrap_or_else(|| own.location.clone());
        *own = with_settings(config::Handler::alone(code, Some(own)), settings)?;
        Ok(self)
    }

    /// Only the first step has its messages decoded, and only the last one's outputs are written.
    pub fn only(mut self, step: usize) -> Self {
        if step > 0 {
            self.formats.decode = Default::default();
        }
        if step + 1 < self.handlers.len() {
            self.formats.encode = Default::default();
            self.subscription = None;
        }
        self.handlers = vec![self.handlers.swap_remove(step)];
        self
    }
}

pub(super) async fn code(
    config: &config::Handler,
    config_path: &Path,
) -> Result<Result<Wasm, Refusal>, Error> {
    match &config.location {
        Location::Cluster(_) => deployed_code(config_path, config).await,
        location => Ok(Sources::default().read(location).await),
    }
}

/// The code that the subscription is to run, which after a rollback is not the last that was deployed.
async fn deployed_code(
    config_path: &Path,
    config: &config::Handler,
) -> Result<Result<Wasm, Refusal>, Error> {
    let location = &config.location;
    let link = crate::cli::operate::connect(config_path, Purpose::Status)
        .await?
        .link;
    let (uploads, history) = {
        let view = link.view();
        (
            view.uploads.clone(),
            view.versions
                .get(&*config.name)
                .cloned()
                .unwrap_or_default(),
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
fn with_settings(handler: config::Handler, flag: Option<&str>) -> Result<config::Handler, Error> {
    let Some(settings) = flag else {
        return Ok(handler);
    };
    // The parser's message could quote a secret.
    serde_json::from_str::<BTreeMap<String, IgnoredAny>>(settings).map_err(|_| {
        Error::Usage(r#"--settings takes a JSON object, such as '{"currency":"EUR"}'"#.into())
    })?;
    Ok(handler.with_settings(settings.into()))
}
