//! A subscription's handler: its code, its versions and their instances.
//!
//! Whatever happens, whether a saved file, a mark from the cluster or a fault, changes the [`State`].
//! [`Handler::settle`] then works out what runs, and starts loading what is missing.

mod announce;
mod cache;
mod calls;
pub mod code;
mod commands;
mod factory;
mod files;
mod loader;
mod loading;
mod marks;
mod pool;
mod progress;
mod projection;
mod refusal;
mod report;
mod state;
mod store;
mod sync;
mod version;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch::{Receiver, Sender};
use tracing::warn;

pub use cache::Cache;
pub use calls::Undecided;
pub use commands::{Command, CommandError};
pub use factory::VersionFactory;
pub use loader::Loader;
pub use pool::Lease;
pub use projection::Selector;
pub use refusal::Refusal;
pub use report::Report;
pub use state::{Configured, Running};
pub use store::{Store, migrate_all};
pub use sync::{ClusterView, HistoryChange};
pub use version::{History, Spec, Version};
pub use watch::Watcher;

use crate::config;
use code::{CodeTopic, Sources};
use loading::{Occasion, Tasks};
use report::CanaryReport;
use state::State;
use store::Stored;
use sync::{Exchange, Meter};

/// Whether a subscription can run on this node, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Availability {
    Ready,
    /// It is not to start yet, but goes on if it has.
    Loading,
    NotDeployed,
    /// The node's own version does not run, and no other is within reach.
    Lacking,
}

impl Availability {
    /// Whether it has no version, and that is more than a matter of time.
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::NotDeployed | Self::Lacking)
    }
}

struct Inner {
    state: State,
    tasks: Tasks,
    exchange: Exchange,
}

pub struct Handler {
    pub factory: VersionFactory,
    inner: Mutex<Inner>,
    meter: Mutex<Meter>,
    /// These three mirror `inner`, so that a run takes no lock on it once a version has passed.
    running: Sender<Running>,
    availability: Sender<Availability>,
    on_probation: AtomicBool,
    store: Option<Arc<Store>>,
    /// What the store holds. It is locked for a whole write, so that an older state cannot land on a newer one.
    saved: Mutex<Option<Stored>>,
    control: Handle,
}

impl Handler {
    /// Loads a file or a built-in handler or, if that is refused, the last good version in `store`.
    /// Remote code is left until the first [`Handler::sync`].
    pub async fn load(
        loader: &Arc<Loader>,
        config: &config::Handler,
        store: Option<Store>,
        topic: Option<CodeTopic>,
    ) -> Result<Arc<Self>, Refusal> {
        let name = &config.name;
        let store = store.map(Arc::new);
        let stored = read_store(store.clone(), config.clone()).await;
        let sources = Sources {
            topic,
            ..Sources::default()
        };
        let handler = Arc::new(Self {
            factory: VersionFactory::new(name.clone(), loader),
            inner: Mutex::new(Inner {
                state: State::new(name.clone(), config.clone(), stored, sources),
                tasks: Tasks::default(),
                exchange: Exchange::default(),
            }),
            meter: Mutex::default(),
            running: Sender::default(),
            availability: Sender::new(Availability::Loading),
            on_probation: false.into(),
            store,
            saved: Mutex::default(),
            control: Handle::current(),
        });
        if config.location.is_remote() {
            handler.inner.lock().state.report.location = config.location.to_string();
            return Ok(handler);
        }
        if let Some(read) = handler.read_configured(config, Occasion::NewConfig).await {
            let inner = &mut *handler.inner.lock();
            inner.state.take_configured(read);
            handler.settle(inner);
        }
        let mut availability = handler.availability.subscribe();
        let _ = availability
            .wait_for(|now| *now != Availability::Loading)
            .await;
        let mut inner = handler.inner.lock();
        let is_lacking = inner.state.probation.is_none();
        match inner.state.refused.take_if(|_| is_lacking) {
            Some(refused) => Err(refused.why),
            None => Ok(handler.clone()),
        }
    }

    /// The subscription's, or `SUBSCRIPTION@STEP`.
    pub fn name(&self) -> &Arc<str> {
        &self.factory.name
    }

    pub fn is_on_probation(&self) -> bool {
        self.on_probation.load(Relaxed)
    }

    pub fn running(&self) -> Receiver<Running> {
        self.running.subscribe()
    }

    pub fn availability(&self) -> Availability {
        match self.inner.lock().state.node {
            Some(_) => *self.availability.borrow(),
            None => Availability::Loading,
        }
    }

    pub fn history(&self) -> History {
        self.inner.lock().state.stored.history.clone()
    }

    pub fn report(&self) -> Report {
        let Inner {
            state, exchange, ..
        } = &*self.inner.lock();
        let meter = self.meter.lock();
        let canary = meter.canary.as_ref().map(|(id, _)| CanaryReport {
            version: id.clone(),
            is_running: state.current().is_some_and(|current| current.id == *id),
            traffic: meter.traffic,
            finding: exchange.finding.clone(),
        });
        Report {
            probation_remaining: state
                .probation
                .as_ref()
                .map_or(0, |probation| probation.remaining()),
            canary,
            ..state.report.clone()
        }
    }

    /// Changes when the cluster should hear of it at once.
    pub fn outline(&self) -> impl std::hash::Hash + use<> {
        let report = &self.inner.lock().state.report;
        let changes = report.loads + report.refusals + report.rollbacks;
        (
            changes,
            report.version.clone(),
            report.upload.clone(),
            report.waiting.is_some(),
        )
    }

    /// Makes a file's version ready for [`Handler::configure`], and changes nothing.
    ///
    /// A renewed secret makes no new version, and must reach the one that runs whatever has become of the file.
    pub async fn prepare(&self, config: &config::Handler) -> Result<Option<Configured>, Refusal> {
        let present = self.inner.lock().state.config.clone();
        let is_same = present.location == config.location && present.terms() == config.terms();
        if is_same && present.settings != config.settings {
            self.try_secrets(config).await?;
        }
        if is_same || config.location.is_remote() {
            return Ok(None);
        }
        let read = self.read_configured(config, Occasion::NewConfig).await;
        read.transpose().map_err(|refused| refused.why)
    }

    /// Lanes switch before their next call.
    pub fn configure(self: &Arc<Self>, config: config::Handler, prepared: Option<Configured>) {
        let inner = &mut *self.inner.lock();
        inner.tasks.cancel();
        inner.state.config = config;
        inner.state.failures.clear();
        match prepared {
            Some(configured) => inner.state.take_configured(Ok(configured)),
            None => self.start_reading(inner, Occasion::NewConfig),
        }
        self.settle(inner);
    }

    /// Passes a change of the state on to the history, the workers, the report and the disk.
    fn settle(self: &Arc<Self>, inner: &mut Inner) {
        let state = &mut inner.state;
        let is_informed = state.node.is_some();
        if is_informed {
            state.propose();
        }
        state.switch();
        if is_informed && state.note_pass() {
            state.switch();
        }

        // A node's own version is the likeliest to run, so no other is fetched before that is known.
        let awaits_own = inner.tasks.is_reading_new_config() && state.configured.is_none();
        let missing = state.next_to_load().filter(|_| !awaits_own);
        let is_loading = missing.is_some() || inner.tasks.is_reading_new_config();
        if state.probation.is_some() || !is_loading {
            state.announce();
        }
        if !is_loading {
            state.report.upload = state.last_upload().map(|upload| upload.id.clone());
        }
        self.meter.lock().follow(state);
        let owed = state
            .probation
            .as_ref()
            .map_or(0, |probation| probation.remaining());
        self.on_probation.store(owed > 0, Relaxed);
        let running = state.running();
        self.running
            .send_if_modified(|present| !std::mem::replace(present, running).is(present));
        self.availability.send_replace(if is_loading {
            Availability::Loading
        } else {
            state.availability()
        });

        missing
            .into_iter()
            .for_each(|id| self.start_fetching(inner, id));
        inner.exchange.send_at = Some(Instant::now());
        drop(self.save());
    }

    /// Ends once the history and the code in use are on disk.
    pub fn save(self: &Arc<Self>) -> tokio::task::JoinHandle<()> {
        let handler = self.clone();
        self.control.spawn(async {
            let _turn = files::turn().await;
            let _ = tokio::task::spawn_blocking(move || handler.write_store()).await;
        })
    }

    fn write_store(&self) {
        let Some(store) = &self.store else { return };
        let mut saved = self.saved.lock();
        let (stored, code) = {
            let state = &self.inner.lock().state;
            let code = state.loaded.values().map(|version| version.wasm.clone());
            (state.stored.clone(), Vec::from_iter(code))
        };
        let is_saved = saved.as_ref() == Some(&stored) && code.iter().all(|wasm| store.has(wasm));
        if is_saved || stored.history.is_empty() {
            return;
        }
        match store.write(&stored, &code) {
            Ok(()) => *saved = Some(stored),
            Err(error) => {
                warn!(path = %store.path.display(), %error, "the last good version cannot be stored, so a restart will forget it")
            }
        }
    }
}

/// A store that is of no use is only a warning.
async fn read_store(store: Option<Arc<Store>>, config: config::Handler) -> Stored {
    let read = move || {
        let store = store?;
        let stored = store.read(Some(&config)).inspect_err(|error| {
            warn!(subscription = &*config.name, path = %store.path.display(), %error, "the stored last good version cannot be used")
        });
        stored.ok()
    };
    tokio::task::spawn_blocking(read)
        .await
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// Since the Unix epoch.
pub fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64
}
