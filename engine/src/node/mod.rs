//! One process's subscriptions: starting them, keeping them as the files say, and stopping them.

mod commands;
mod limits;
mod plan;
mod reload;
mod snapshot;
mod state_dir;
mod subscriptions;
mod threads;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

pub use crate::chain::Usage;
pub use crate::handler::{Report as HandlerReport, now_millis};
pub use crate::subscription::{
    CommandReply, DeadLetterHeaders, Ending, LetterEnding, LetterSource, RedriveError, Status,
};
pub use commands::Trace;
pub use plan::Wanted;
pub use snapshot::{HandlerSnapshot, Snapshot, SubscriptionSnapshot};
pub use threads::runtime;
pub use wasmill_core::counters::{CallOutcome, Counters, Histogram, MessageOutcome};
pub use wasmill_core::group::Phase;
pub use wasmill_core::lane::FailingMessage;
pub use wasmill_core::partition::PartitionStatus;

use crate::config::{Config, Problem, Problems};
use crate::handler::{Handler, Loader, Watcher};
use crate::kafka;
use crate::sandbox::{Capacity, HttpClient};
use crate::state::Disk;
use crate::subscription::Resources;
use crate::telemetry::Tracer;
use plan::{Plan, Planner, off_the_runtime};
use reload::Reloader;
use state_dir::StateDir;
use subscriptions::RunningSubscriptions;
use threads::Threads;

/// A config whose handlers have loaded and whose Kafka properties work: all that can be known
/// without a broker.
pub struct Checked {
    config: Arc<Config>,
    id: String,
    tracer: Option<Tracer>,
    workers: Threads,
    planner: Planner,
    plan: Plan,
}

impl Checked {
    /// Judges the files alone. It writes nothing to `node.state_dir`, and reads only compiled code there.
    pub async fn strictly(config: Config) -> Result<Self, Problems> {
        let state_dir = StateDir::for_checking(&config);
        let checked = Self::new(config, state_dir).await?;
        // A node starts all the same, since it consumes without control.
        if checked.config.has_control() {
            let control = checked.config.control.current();
            off_the_runtime(move || kafka::check_control(&control)).await?;
        }
        Ok(checked)
    }

    /// A handler that cannot be used gives way to its last good version, if one is stored.
    pub async fn for_running(config: Config) -> Result<Self, Problems> {
        limits::fit(&config);
        let state_dir = StateDir::of(&config);
        let checked = Self::new(config, state_dir).await?;
        checked.planner.migrate_other_stores();
        Ok(checked)
    }

    async fn new(config: Config, state_dir: Option<StateDir>) -> Result<Self, Problems> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = config
            .node
            .workers
            .map_or(cores, |workers| workers.get() as usize);
        let workers = Threads::workers(count)
            .map_err(|error| Problem::new(format!("the workers cannot start: {error}")))?;
        let planner = Planner::new(&config, state_dir, workers.handle())?;
        let plan = planner.plan(&config, &BTreeMap::new()).await?;
        let (id, config) = (node_id(&config), Arc::new(config));
        let start_tracer = {
            let (id, config) = (id.clone(), config.clone());
            move || Tracer::start(&config, &id)
        };
        Ok(Self {
            tracer: off_the_runtime(start_tracer).await?,
            id,
            plan,
            planner,
            workers,
            config,
        })
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &Wanted> {
        self.plan.values().map(|(wanted, _)| wanted)
    }
}

fn node_id(config: &Config) -> String {
    if let Some(id) = &config.node.id {
        return id.0.clone();
    }
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    format!("{host}-{:06x}", fastrand::u32(..1 << 24))
}

/// A loader for handlers that run outside a node, one call at a time. Without a config, HTTP is denied.
pub fn lone_loader(http: Option<&Config>) -> Result<Arc<Loader>, Problems> {
    let http = http.map(HttpClient::new).transpose()?;
    let loader = Loader::new(
        Capacity::new(usize::MAX, usize::MAX),
        Handle::current(),
        state_dir::usual_cache(),
        http,
    );
    Ok(loader.map_err(plan::no_sandbox)?)
}

pub struct Node {
    id: String,
    workers: Threads,
    _pollers: Threads,
    stop_requested: AtomicBool,
    ending: watch::Sender<Option<Ending>>,
    reloader: Arc<Reloader>,
    reloading: AbortHandle,
}

impl Node {
    /// Call it on the control runtime. Nothing runs before [`Node::assign`].
    pub fn start(checked: Checked, until_end: bool) -> std::io::Result<Arc<Self>> {
        let Checked {
            config,
            id,
            tracer,
            workers,
            planner,
            plan,
        } = checked;
        let settings = &config.node;
        let watcher = Watcher::start()?;
        // A poller spends about half of what the cheapest handler does on a message.
        let pollers = Threads::pollers(workers.count().div_ceil(2))?;

        let resources = Resources::new(
            &config,
            id.clone(),
            workers.handle(),
            pollers.handle(),
            Disk::new(planner.state_folder(), settings.state_size.0 as u64),
            tracer,
            until_end,
        );
        info!(
            id,
            workers = workers.count(),
            version = env!("CARGO_PKG_VERSION"),
            "the node is starting"
        );
        let subscriptions = RunningSubscriptions::new(resources);
        subscriptions.apply(plan);
        let reloader = Arc::new(Reloader {
            started: config,
            planner,
            subscriptions,
            report: Default::default(),
            everything: Notify::new(),
        });
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        tokio::spawn(crate::allocator::keep_trimmed());
        let reloading = tokio::spawn(reloader.clone().run(watcher)).abort_handle();
        Ok(Arc::new(Self {
            id,
            workers,
            _pollers: pollers,
            stop_requested: AtomicBool::new(false),
            ending: watch::Sender::new(None),
            reloader,
            reloading,
        }))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The config that the node started with.
    pub fn config(&self) -> &Arc<Config> {
        &self.reloader.started
    }

    fn subscriptions(&self) -> &Arc<RunningSubscriptions> {
        &self.reloader.subscriptions
    }

    /// Every subscription of the present config, whether it runs here or not.
    pub fn catalog(&self) -> Vec<Wanted> {
        self.subscriptions().wanted().into_values().collect()
    }

    /// Those of all these subscriptions.
    pub fn handlers(&self) -> Vec<Arc<Handler>> {
        let catalog = self.catalog().into_iter();
        catalog.flat_map(|wanted| wanted.handlers).collect()
    }

    /// Runs these subscriptions, or with `None` all.
    pub fn assign(&self, names: Option<BTreeSet<Arc<str>>>) {
        self.subscriptions().assign(names);
    }

    /// Call it after the handlers have been told of the cluster.
    pub fn follow_handlers(&self) {
        self.subscriptions().follow_handlers();
    }

    /// Changes when the cluster should hear of it at once.
    pub fn outline(&self) -> u64 {
        let subscriptions = self.subscriptions();
        let mut hasher = DefaultHasher::new();
        (
            subscriptions.is_closed(),
            subscriptions.resources.quiet.load(Relaxed),
            self.reloader.report.lock().loads,
        )
            .hash(&mut hasher);
        subscriptions
            .running()
            .iter()
            .for_each(|running| (&running.config().name, running.outline()).hash(&mut hasher));
        for handler in self.handlers() {
            handler.outline().hash(&mut hasher);
        }
        hasher.finish()
    }

    pub fn is_stopping(&self) -> bool {
        self.subscriptions().is_closed()
    }

    /// Reads the config and every handler again, whether they seem to have changed or not.
    pub fn reload(&self) {
        self.reloader.everything.notify_one();
    }

    pub fn snapshot(&self) -> Snapshot {
        let Reloader {
            planner,
            subscriptions,
            report,
            ..
        } = &*self.reloader;
        let config = report.lock().clone();
        Snapshot {
            id: self.id.clone(),
            workers: self.workers.count(),
            quiet: subscriptions.resources.quiet.load(Relaxed),
            unassigned: subscriptions.awaits_assignment(),
            waiting: subscriptions.waiting(),
            retired: subscriptions.retired(),
            stopping: subscriptions.is_closed(),
            instances: planner.capacity.instances(),
            handler_memory: planner.capacity.memory(),
            state_bytes: subscriptions.resources.disk.bytes(),
            spans: subscriptions
                .resources
                .tracer
                .as_deref()
                .map(Tracer::counts)
                .unwrap_or_default(),
            config,
            subscriptions: subscriptions
                .running()
                .iter()
                .map(|subscription| SubscriptionSnapshot::of(subscription))
                .collect(),
        }
    }

    /// Whether an operator has said so, or a subscription has ended by itself.
    pub fn must_stop(&self) -> bool {
        self.stop_requested.load(Relaxed)
            || self
                .reloader
                .subscriptions
                .running()
                .iter()
                .any(|subscription| subscription.has_failed())
    }

    /// Sends the spans that are still queued. Call it after the stop.
    pub async fn finish_traces(&self, timeout: Duration) {
        if let Some(tracer) = self.subscriptions().resources.tracer.clone() {
            let _ = tokio::task::spawn_blocking(move || tracer.finish(timeout)).await;
        }
    }

    /// Stops every subscription at once, and returns the worst ending within `node.shutdown_timeout`.
    pub async fn stop(&self) -> Ending {
        self.reloading.abort();
        let timeout = self.reloader.started.node.shutdown_timeout.0;
        let mut endings = JoinSet::new();
        for subscription in self.reloader.subscriptions.close() {
            subscription.stop();
            endings.spawn(async move {
                let ending = subscription.ended().await;
                match ending {
                    Ending::Failed(why) => Ending::Failed(format!(
                        "subscription `{}`: {why}",
                        subscription.config().name
                    )),
                    ending => ending,
                }
            });
        }
        let stop = async {
            let endings = endings.join_all().await;
            for handler in self.handlers() {
                let _ = handler.save().await;
            }
            endings
        };
        // A little is kept back for the process to exit in.
        let deadline = tokio::time::Instant::now() + timeout - Duration::from_millis(100);
        let endings = tokio::time::timeout_at(deadline, stop).await;
        let disk = self.subscriptions().resources.disk.clone();
        let _ = tokio::time::timeout_at(deadline, tokio::task::spawn_blocking(move || disk.save()))
            .await;
        let ending = endings.map_or(Ending::Forced, |endings| {
            endings.into_iter().max().unwrap_or(Ending::Clean)
        });
        self.ending.send_replace(Some(ending.clone()));
        ending
    }
}
