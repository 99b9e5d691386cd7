//! Does all that can fail in applying a config, before anything is changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::state_dir::StateDir;
use crate::config::{self, Config, Problem, Problems};
use crate::handler::code::CodeTopic;
use crate::handler::{Configured, Handler, Loader};
use crate::sandbox::{Capacity, HttpClient, LoadError};

/// A subscription as it should run.
#[derive(Clone)]
pub struct Wanted {
    pub config: Arc<config::Subscription>,
    pub handler: Arc<Handler>,
}

/// The handler's part of a subscription's config has changed.
#[derive(Clone)]
pub struct HandlerChange {
    /// `None` unless that makes a new version of a file.
    pub prepared: Option<Configured>,
}

pub type Plan = BTreeMap<Arc<str>, (Wanted, Option<HandlerChange>)>;

pub struct Planner {
    pub capacity: Arc<Capacity>,
    loader: Arc<Loader>,
    state_dir: Option<StateDir>,
    code_topic: Option<CodeTopic>,
}

pub fn no_sandbox(error: LoadError) -> Problem {
    Problem::new(format!("the sandbox cannot start: {error}"))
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
                let checked = tokio::task::spawn_blocking(move || {
                    crate::kafka::check_properties(&subscription)
                })
                .await;
                problems.extend(
                    checked
                        .unwrap_or_else(|error| Err(Problem::new(error.to_string())))
                        .err(),
                );
            }
            let prepared = match before {
                Some(Wanted { config, handler }) if config.handler == subscription.handler => {
                    Ok((handler.clone(), None))
                }
                Some(Wanted { handler, .. }) => {
                    let prepared = handler.prepare(&subscription.handler).await;
                    prepared.map(|prepared| (handler.clone(), Some(HandlerChange { prepared })))
                }
                None => {
                    let store = self
                        .state_dir
                        .as_ref()
                        .and_then(|state_dir| state_dir.store(&subscription.name));
                    Handler::load(&self.loader, subscription, store, self.code_topic.clone())
                        .await
                        .map(|handler| (handler, None))
                }
            };
            match prepared {
                Ok((handler, change)) => {
                    plan.insert(
                        subscription.name.clone(),
                        (
                            Wanted {
                                config: subscription.clone(),
                                handler,
                            },
                            change,
                        ),
                    );
                }
                Err(refusal) => problems.push(subscription.handler.refused(refusal)),
            }
        }
        if problems.is_empty() {
            Ok(plan)
        } else {
            Err(Problems::new(problems))
        }
    }
}
