//! Follows the config and the handlers' files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{error, info, warn};

use super::plan::{Planner, Wanted};
use super::subscriptions::RunningSubscriptions;
use crate::config::{Config, Problems, Source};
use crate::handler::Watcher;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
    Config,
    Handler(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct ConfigReport {
    pub loads: u64,
    pub refusals: u64,
    /// Why the file is not in force, for as long as it is not.
    pub refusal: Option<String>,
    /// Keys whose new values wait for a restart.
    pub needs_restart: Vec<&'static str>,
}

pub struct Reloader {
    /// The config that the node started with, whose `[node]` and `[admin]` stay in force.
    pub started: Arc<Config>,
    pub planner: Planner,
    pub subscriptions: Arc<RunningSubscriptions>,
    pub report: Mutex<ConfigReport>,
    pub everything: Notify,
}

impl Reloader {
    pub async fn run(self: Arc<Self>, mut watcher: Watcher<Watched>) {
        let mut reading = Reading {
            sources: self.started.sources.clone(),
            handlers: Vec::new(),
        };
        let mut config_is_due = false;
        loop {
            watcher.watch(self.watched(&reading));
            // A newer change cuts a reload short, so that an `init` that hangs cannot hold up its fix.
            let (changes, is_everything) = tokio::select! {
                Some(changes) = watcher.changes() => (changes, false),
                () = self.everything.notified() => (self.watched(&reading).into_keys().collect(), true),
                () = self.reload_config(&mut reading), if config_is_due => {
                    config_is_due = false;
                    continue;
                }
            };
            // A config may have been refused only because its handler had not arrived yet.
            config_is_due |=
                changes.contains(&Watched::Config) || self.report.lock().refusal.is_some();
            for (config, handler) in self.subscriptions.wanted().values().flat_map(Wanted::steps) {
                let is_changed = match config.location.file() {
                    Some(path) => changes.contains(&Watched::Handler(path.into())),
                    None => is_everything,
                };
                if is_changed {
                    handler.reload();
                }
            }
        }
    }

    fn watched(&self, reading: &Reading) -> BTreeMap<Watched, Vec<Source>> {
        let wanted = self.subscriptions.wanted();
        let running = wanted
            .values()
            .flat_map(|wanted| wanted.config.files().map(PathBuf::from));
        let handlers = running
            .chain(reading.handlers.clone())
            .map(|path| (Watched::Handler(path.clone()), vec![Source::File(path)]));
        handlers
            .chain([(Watched::Config, reading.sources.clone())])
            .collect()
    }

    async fn reload_config(&self, reading: &mut Reading) {
        let Err(problems) = self.apply_config(reading).await else {
            return;
        };
        let reason = problems.to_string();
        let mut report = self.report.lock();
        if report.refusal.as_ref() != Some(&reason) {
            error!(
                reason,
                "the config was refused; the one in force carries on"
            );
            report.refusal = Some(reason);
            report.refusals += 1;
        }
    }

    async fn apply_config(&self, reading: &mut Reading) -> Result<(), Problems> {
        let started = self.started.clone();
        let read = tokio::task::spawn_blocking(move || started.read_again()).await;
        let (config, sources) =
            read.map_err(|error| crate::config::Problem::new(error.to_string()))?;
        *reading = Reading {
            sources,
            handlers: Vec::new(),
        };
        let config = config?;
        reading.handlers.extend(
            config
                .subscriptions
                .values()
                .flat_map(|subscription| subscription.files().map(PathBuf::from)),
        );

        let plan = self
            .planner
            .plan(&config, &self.subscriptions.wanted())
            .await?;
        let is_renewed = self.started.control.renew(&config.control);
        let changed = self.subscriptions.apply(plan) || is_renewed;
        let mut report = self.report.lock();
        if report.refusal.take().is_some() || changed {
            info!("the config was reloaded");
            super::limits::fit(&config);
            config.warnings.iter().for_each(|warning| {
                warn!(warning = warning.to_string(), "the config deserves a look")
            });
            report.loads += 1;
        }
        let keys = self.started.keys_that_need_a_restart(&config);
        if !keys.is_empty() && keys != report.needs_restart {
            warn!(
                keys = keys.join(", "),
                "these keys have changed, and take effect only after a restart"
            );
        }
        report.needs_restart = keys;
        Ok(())
    }
}

/// What the last reading of the config came across, whether it was accepted or not.
struct Reading {
    sources: Vec<Source>,
    handlers: Vec<PathBuf>,
}
