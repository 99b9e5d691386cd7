//! A subscription's handler: its file, its versions and their instances.

mod cache;
mod files;
mod history;
mod loader;
mod pool;
mod progress;
mod store;
mod version;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use schemars::JsonSchema;
use tokio::runtime::Handle;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::AbortHandle;
use tracing::{error, info, warn};
use wasmill_core::policy::probation::{AfterFault, Probation};

pub use cache::Cache;
pub use loader::{Loader, Refusal};
pub use pool::Lease;
pub use store::Store;
pub use version::Version;
pub use watch::Watcher;

use crate::config;
use crate::sandbox::{CallInspectors, Environment, HandlerCounters, LogAllowance};
use history::History;
use loader::Wasm;

/// Which version runs, and what became of the others.
#[derive(Clone, Debug, Default, serde::Deserialize, JsonSchema, serde::Serialize)]
#[schemars(rename = "Handler")]
pub struct Report {
    pub hash: String,
    /// Seconds since the Unix epoch.
    pub since: u64,
    pub probation_remaining: u32,
    /// The hash of what is configured and why it does not run, for as long as it does not.
    pub refusal: Option<(String, String)>,
    pub loads: u64,
    pub refusals: u64,
    pub rollbacks: u64,
    /// The last few changes, the oldest first.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, serde::Deserialize, JsonSchema, serde::Serialize)]
#[schemars(rename = "HandlerEvent")]
pub struct Event {
    /// Seconds since the Unix epoch.
    pub at: u64,
    /// `loaded`, `refused` or `rolled_back`.
    pub kind: String,
    pub hash: String,
    pub reason: String,
}

impl Report {
    fn note(&mut self, kind: &str, hash: &str, reason: &str) {
        self.events.push(Event {
            at: unix_time(),
            kind: kind.into(),
            hash: hash.into(),
            reason: format!("{reason:.500}"),
        });
        self.events.drain(..self.events.len().saturating_sub(5));
    }
}

/// A call that a version on probation must be judged by. Dropping it ends the wait for its outcome.
pub struct Undecided {
    handler: Arc<Handler>,
    version: Arc<Version>,
}

impl Drop for Undecided {
    fn drop(&mut self) {
        self.handler.judge(&self.version, Probation::decided);
    }
}

/// Makes the versions of one subscription's handler, which share its counters and its log.
pub struct VersionFactory {
    name: Arc<str>,
    loader: Arc<Loader>,
    pub counters: Arc<HandlerCounters>,
    pub log: Arc<LogAllowance>,
    pub inspectors: Arc<CallInspectors>,
}

impl VersionFactory {
    pub fn new(name: Arc<str>, loader: &Arc<Loader>) -> Self {
        Self {
            name,
            loader: loader.clone(),
            counters: Arc::default(),
            log: Arc::default(),
            inspectors: Arc::default(),
        }
    }

    /// The file as it is, with no regard to any history.
    pub async fn load(&self, config: config::Handler) -> Result<Arc<Version>, Refusal> {
        self.make(Wasm::read(config.path.clone()).await?, config)
            .await
    }

    async fn make(&self, wasm: Wasm, config: config::Handler) -> Result<Arc<Version>, Refusal> {
        let (subscription, counters, log) =
            (self.name.clone(), self.counters.clone(), self.log.clone());
        self.loader
            .load(
                wasm,
                Environment {
                    subscription,
                    config,
                    counters,
                    log,
                    inspectors: self.inspectors.clone(),
                    http: self.loader.http.clone(),
                },
            )
            .await
    }

    /// The version that the file and `config` now stand for. One of the `known` is not made again.
    async fn prepare(
        &self,
        config: &config::Handler,
        known: &[Arc<Version>],
        history: &History,
    ) -> Result<Arc<Version>, Refused> {
        let wasm = Wasm::read(config.path.clone())
            .await
            .map_err(|why| Refused {
                hash: String::new(),
                why,
            })?;
        let hash = wasm.hash().to_owned();
        let version = match (
            known.iter().find(|version| version.is(&wasm, config)),
            history.objection(&wasm, config),
        ) {
            (Some(version), _) => Ok(version.clone()),
            (None, Some(reason)) => Err(Refusal::RolledBack(reason)),
            (None, None) => self.make(wasm, config.clone()).await,
        };
        version.map_err(|why| Refused { hash, why })
    }
}

pub struct Refused {
    /// Empty if the file could not be read.
    hash: String,
    pub why: Refusal,
}

/// The hashes of the two versions.
pub struct RolledBack {
    from: String,
    to: String,
}

impl fmt::Display for RolledBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rolled back from {} to {}", self.from, self.to)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RollbackError {
    #[error("it no longer has that subscription")]
    NotHere,
    #[error("it knows no version before {0}")]
    NothingEarlier(String),
}

struct State {
    /// What is asked for, which after a refusal or a rollback is not what runs.
    config: config::Handler,
    probation: Probation<Arc<Version>>,
    /// What a commanded rollback goes back to, once the present version has passed.
    previous: Option<Arc<Version>>,
    report: Report,
    reloading: Option<AbortHandle>,
}

pub struct Handler {
    pub factory: VersionFactory,
    history: History,
    state: Mutex<State>,
    /// These two mirror `state`, so that a message takes no lock once a version has passed.
    current: Sender<Arc<Version>>,
    on_probation: AtomicBool,
    control: Handle,
}

impl Handler {
    /// Loads the configured version. If that is refused, the last good one in `store` runs instead.
    pub async fn load(
        loader: &Arc<Loader>,
        subscription: &config::Subscription,
        store: Option<Store>,
    ) -> Result<Arc<Self>, Refusal> {
        let name = subscription.name.clone();
        let config = subscription.handler.clone();
        let factory = VersionFactory::new(name, loader);
        let (history, good) = History::restore(store, &factory, &config).await;
        let known = Vec::from_iter(good.iter().map(|good| good.version.clone()));
        let (version, refused) = match (
            factory.prepare(&config, &known, &history).await,
            known.into_iter().next(),
        ) {
            (Ok(version), _) => (version, None),
            (Err(refused), Some(good)) => (good, Some(refused)),
            (Err(refused), None) => return Err(refused.why),
        };
        let probation = Probation::new(version.clone(), config.probation, good);
        let report = Report {
            since: unix_time(),
            ..Report::default()
        };
        let state = Mutex::new(State {
            config,
            probation,
            previous: None,
            report,
            reloading: None,
        });
        let current = Sender::new(version);
        let control = Handle::current();
        let handler = Arc::new(Self {
            factory,
            history,
            state,
            current,
            on_probation: true.into(),
            control,
        });
        refused.inspect(|refused| handler.refuse(&mut handler.state.lock(), refused));
        handler.publish(&mut handler.state.lock());
        Ok(handler)
    }

    pub fn versions(&self) -> Receiver<Arc<Version>> {
        self.current.subscribe()
    }

    /// The last version that is known to work.
    pub fn good(&self) -> Option<Arc<Version>> {
        self.state
            .lock()
            .probation
            .good()
            .map(|good| good.version.clone())
    }

    pub fn report(&self) -> Report {
        let state = self.state.lock();
        let hash = state.probation.current().hash().into();
        let probation_remaining = state.probation.remaining();
        Report {
            hash,
            probation_remaining,
            ..state.report.clone()
        }
    }

    /// Makes a version ready for [`Handler::deploy`], and changes nothing.
    pub async fn prepare(&self, config: &config::Handler) -> Result<Arc<Version>, Refused> {
        let known = {
            let probation = &self.state.lock().probation;
            Vec::from_iter(
                [probation.current()]
                    .into_iter()
                    .chain(probation.good().map(|good| &good.version))
                    .cloned(),
            )
        };
        self.factory.prepare(config, &known, &self.history).await
    }

    /// Lanes switch before their next call.
    pub fn deploy(self: &Arc<Self>, version: Arc<Version>, config: config::Handler) {
        let mut state = self.state.lock();
        state.reloading.take().inspect(|older| older.abort());
        state.config = config;
        self.install(&mut state, version);
    }

    /// Reads the file again in the background, in place of any reload that is still under way.
    pub fn reload(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let handler = self.clone();
        let config = state.config.clone();
        let task = self.control.spawn(async move {
            let prepared = handler.prepare(&config).await;
            let mut state = handler.state.lock();
            // An abort comes too late for a task that is past its last wait.
            if state
                .reloading
                .take_if(|latest| latest.id() == tokio::task::id())
                .is_some()
            {
                match prepared {
                    Ok(version) => handler.install(&mut state, version),
                    Err(refused) => handler.refuse(&mut state, &refused),
                }
            }
        });
        state
            .reloading
            .replace(task.abort_handle())
            .inspect(|older| older.abort());
    }

    pub fn begin(self: &Arc<Self>, version: &Arc<Version>) -> Option<Undecided> {
        let counts = self.on_probation.load(Relaxed) && self.state.lock().probation.began(version);
        counts.then(|| Undecided {
            handler: self.clone(),
            version: version.clone(),
        })
    }

    pub fn succeeded(self: &Arc<Self>, version: &Arc<Version>) {
        if self.on_probation.load(Relaxed) {
            self.judge(version, Probation::succeeded);
        }
    }

    fn judge(
        self: &Arc<Self>,
        version: &Arc<Version>,
        event: fn(&mut Probation<Arc<Version>>, &Arc<Version>) -> bool,
    ) {
        let mut state = self.state.lock();
        if event(&mut state.probation, version) {
            if state.probation.remaining() == 0 {
                info!(
                    subscription = &*self.factory.name,
                    handler = version.hash(),
                    "the handler has passed probation"
                );
            }
            self.publish(&mut state);
        }
    }

    pub fn faulted(&self, version: &Arc<Version>) -> AfterFault<Arc<Version>> {
        self.state.lock().probation.faulted(version)
    }

    /// The last good version has handled a message on which `version` faulted, for `reason`.
    pub fn roll_back(self: &Arc<Self>, version: &Arc<Version>, reason: &str) {
        let mut state = self.state.lock();
        let successes = state.config.probation;
        if state.probation.roll_back(version, successes) {
            self.rolled_back(&mut state, version, reason);
        }
    }

    /// An operator's rollback.
    pub fn go_back(self: &Arc<Self>, who: &str) -> Result<RolledBack, RollbackError> {
        let mut state = self.state.lock();
        let current = state.probation.current().clone();
        let good = state.probation.good().map(|good| good.version.clone());
        let earlier = good
            .into_iter()
            .chain(state.previous.take())
            .find(|version| *version != current);
        let earlier =
            earlier.ok_or_else(|| RollbackError::NothingEarlier(current.hash().into()))?;
        let outcome = RolledBack {
            from: current.hash().into(),
            to: earlier.hash().into(),
        };
        state.probation.deploy(earlier, 0);
        self.rolled_back(&mut state, &current, &format!("{who} commanded it"));
        Ok(outcome)
    }

    fn rolled_back(self: &Arc<Self>, state: &mut State, version: &Version, reason: &str) {
        let reason = self.history.record_rollback(version, reason);
        let refused = version.hash();
        let handler = state.probation.current().hash();
        error!(
            subscription = &*self.factory.name,
            refused, handler, reason, "rolled back to the last good version"
        );
        state.report.rollbacks += 1;
        state.report.note("rolled_back", refused, &reason);
        state.report.refusal = Some((refused.into(), Refusal::RolledBack(reason).to_string()));
        state.previous = None;
        self.publish(state);
    }

    /// Ends once the last good version is on disk.
    pub fn save(self: &Arc<Self>) -> tokio::task::JoinHandle<()> {
        let handler = self.clone();
        self.control.spawn_blocking(move || {
            handler
                .history
                .save(|| handler.state.lock().probation.good().cloned())
        })
    }

    fn install(self: &Arc<Self>, state: &mut State, version: Arc<Version>) {
        // It may have been rolled back since it was prepared, as the version that was running.
        if let Some(reason) = self.history.objection(&version.wasm, &state.config) {
            return self.refuse(
                state,
                &Refused {
                    hash: version.hash().into(),
                    why: Refusal::RolledBack(reason),
                },
            );
        }
        state.report.refusal = None;
        let previous = state.probation.current().clone();
        let successes = state.config.probation;
        if version != previous {
            info!(
                subscription = &*self.factory.name,
                handler = version.hash(),
                previous = previous.hash(),
                "a new version of the handler runs"
            );
            state.report.loads += 1;
            state.report.note("loaded", version.hash(), "");
        } else if successes >= state.probation.remaining() {
            return;
        }
        self.history.forget_rollback(&version);
        let good = |state: &State| state.probation.good().map(|good| good.version.clone());
        let was_good = good(state);
        state.probation.deploy(version.clone(), successes);
        if version != previous {
            state.previous = [good(state), was_good, Some(previous)]
                .into_iter()
                .flatten()
                .find(|each| *each != version);
        }
        self.publish(state);
    }

    fn refuse(&self, state: &mut State, Refused { hash, why }: &Refused) {
        let refusal = Some((hash.clone(), why.to_string()));
        if state.report.refusal != refusal {
            let path = state.config.path.display();
            let handler = state.probation.current().hash();
            let subscription = &*self.factory.name;
            let reason = why.to_string();
            warn!(subscription, %path, refused = hash, handler, reason, "a handler was refused; the one that runs carries on");
            state.report.note("refused", hash, &reason);
            state.report.refusal = refusal;
            state.report.refusals += 1;
        }
    }

    /// Passes a change of `state` on to the lanes and the disk.
    fn publish(self: &Arc<Self>, state: &mut State) {
        self.on_probation
            .store(state.probation.remaining() > 0, Relaxed);
        if *self.current.borrow() != *state.probation.current() {
            self.current.send_replace(state.probation.current().clone());
            state.report.since = unix_time();
        }
        drop(self.save());
    }
}

fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
