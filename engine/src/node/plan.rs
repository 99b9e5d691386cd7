//! Does all that can fail in applying a config, before anything is changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::state_dir::StateDir;
use crate::config::{self, Config, Problem, Problems};
use crate::handler::code::CodeTopic;
use crate::handler::{Availability, Configured, Handler, Loader, Refusal};
use crate::kafka;
use crate::sandbox::{Capacity, HttpClient, LoadError};

/// A subscription as it should run.
#[derive(Clone)]
pub struct Wanted {
    pub config: Arc<config::Subscription>,
    /// One for each of the config's.
    pub handlers: Vec<Arc<Handler>>,
}

impl Wanted {
    pub fn steps(&self) -> impl Iterator<Item = (&config::Handler, &Arc<Handler>)> {
        self.config.handlers.iter().zip(&self.handlers)
    }

    /// That of the handler which is furthest from running.
    pub fn availability(&self) -> Availability {
        let each = self.handlers.iter().map(|handler| handler.availability());
        each.max().unwrap_or(Availability::Ready)
    }

    /// Why one of its handlers has no version to run.
    pub fn waiting(&self) -> Option<String> {
        self.steps().find_map(|(config, handler)| {
            let why = handler.report().waiting?;
            Some(match config.step_name() {
                Some(step) => format!("step {step}: {why}"),
                None => why,
            })
        })
    }
}

/// The handlers whose part of the config has changed, by name. A new version of a file is ready to run.
pub type HandlerChanges = BTreeMap<Arc<str>, Option<Configured>>;

pub type Plan = BTreeMap<Arc<str>, (Wanted, HandlerChanges)>;

pub struct Planner {
    pub capacity: Arc<Capacity>,
    loader: Arc<Loader>,
    state_dir: Option<StateDir>,
    code_topic: Option<CodeTopic>,
}

pub fn no_sandbox(error: LoadError) -> Problem {
    Problem::new(format!("the sandbox cannot start: {error}"))
}

/// For work that reads certificates, which is slow.
pub async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Problem::new(error.to_string()))?
}

impl Planner {
    pub fn new(
        config: &Config,
        state_dir: Option<StateDir>,
        workers: Handle,
    ) -> Result<Self, Problem> {
        let capacity = Capacity::new(
            config.node.max_instances.get() as usize,
            config.node.handler_memory.0,
        );
        let loader = Loader::new(
            capacity.clone(),
            workers,
            state_dir.as_ref().map(StateDir::cache),
            Some(HttpClient::new(config)?),
        );
        let loader = loader.map_err(no_sandbox)?;
        Ok(Self {
            capacity,
            loader,
            state_dir,
            code_topic: CodeTopic::of(config),
        })
    }

    pub fn state_folder(&self) -> Option<PathBuf> {
        self.state_dir.as_ref()?.state.clone()
    }

    /// Call it after the first plan, which migrates the stores of its own subscriptions.
    pub fn migrate_other_stores(&self) {
        self.state_dir.iter().for_each(StateDir::migrate);
    }

    /// Checks only what differs from `present`.
    pub async fn plan(
        &self,
        config: &Config,
        present: &BTreeMap<Arc<str>, Wanted>,
    ) -> Result<Plan, Problems> {
        let mut plan = Plan::new();
        let mut problems = Vec::new();
        for subscription in config.subscriptions.values() {
            let before = present.get(&subscription.name);
            if before.is_none_or(|before| before.config.needs_restart_for(subscription)) {
                let subscription = subscription.clone();
                problems.extend(
                    off_the_runtime(move || kafka::check_subscription(&subscription))
                        .await
                        .err(),
                );
            }
            let mut handlers = Vec::new();
            let mut changes = HandlerChanges::new();
            for config in &subscription.handlers {
                match self.handler(config, before, &mut changes).await {
                    Ok(handler) => handlers.push(handler),
                    Err(refusal) => problems.push(config.refused(refusal)),
                }
            }
            let config = subscription.clone();
            plan.insert(config.name.clone(), (Wanted { config, handlers }, changes));
        }
        if problems.is_empty() {
            Ok(plan)
        } else {
            Err(Problems::new(problems))
        }
    }

    async fn handler(
        &self,
        config: &config::Handler,
        before: Option<&Wanted>,
        changes: &mut HandlerChanges,
    ) -> Result<Arc<Handler>, Refusal> {
        let mut earlier = before.into_iter().flat_map(Wanted::steps);
        let Some((present, handler)) = earlier.find(|(each, _)| each.name == config.name) else {
            let store = self
                .state_dir
                .as_ref()
                .and_then(|state_dir| state_dir.store(&config.name));
            return Handler::load(&self.loader, config, store, self.code_topic.clone()).await;
        };
        if present != config {
            changes.insert(config.name.clone(), handler.prepare(config).await?);
        }
        Ok(handler.clone())
    }
}
