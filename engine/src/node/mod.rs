//! One process's subscriptions: starting them, keeping them as the files say, and stopping them.

mod commands;
mod plan;
mod reload;
mod snapshot;
mod state_dir;
mod subscriptions;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

pub use crate::handler::Report as HandlerReport;
pub use crate::subscription::{
    CallOutcome, Counters, DeadLetterHeaders, DeadLetterPartition, Ending, FailingMessage,
    Histogram, MessageOutcome, PartitionStatus, Phase, Status, dead_letter_partitions, now_millis,
    redrive_group, seek_note, seek_outcome,
};
pub use commands::CommandReply;
pub use snapshot::{Snapshot, SubscriptionSnapshot};

use crate::config::{self, Config, Problems};
use crate::handler::{Handler, Loader, Watcher};
use crate::sandbox::{Capacity, HttpClient};
use crate::subscription::Resources;
use plan::{Plan, Planner};
use reload::Reloader;
use state_dir::StateDir;
use subscriptions::RunningSubscriptions;

/// A config whose handlers have loaded and whose Kafka properties work: all that can be known
/// without a broker.
pub struct Checked {
    config: Arc<Config>,
    planner: Planner,
    plan: Plan,
}

impl Checked {
    /// Judges the files alone. It neither reads nor writes `node.state_dir`.
    pub async fn strictly(config: Config) -> Result<Self, Problems> {
        Self::new(config, None).await
    }

    /// A handler that cannot be used gives way to its last good version, if one is stored.
    pub async fn for_running(config: Config) -> Result<Self, Problems> {
        let state_dir = StateDir::of(&config);
        Self::new(config, state_dir).await
    }

    async fn new(config: Config, state_dir: Option<StateDir>) -> Result<Self, Problems> {
        let planner = Planner::new(&config, state_dir)?;
        Ok(Self {
            plan: planner.plan(&config, &BTreeMap::new()).await?,
            planner,
            config: config.into(),
        })
    }

    /// Each subscription with the hash of its handler.
    pub fn versions(&self) -> impl Iterator<Item = (&config::Subscription, String)> {
        self.plan
            .values()
            .map(|(wanted, _)| (&*wanted.config, wanted.handler.report().hash))
    }
}

/// A loader for handlers that run outside a node, one call at a time. Without a config, HTTP is denied.
pub fn lone_loader(http: Option<&Config>) -> Result<Arc<Loader>, Problems> {
    let http = http.map(HttpClient::new).transpose()?;
    let loader = Loader::new(
        Capacity::new(usize::MAX, usize::MAX),
        state_dir::usual_cache(),
        http,
    );
    Ok(loader.map_err(plan::no_sandbox)?)
}

/// Each turn of a busy handler takes a millisecond, so timers and new work must be looked at far
/// more often than tokio's stock 61 turns.
pub fn runtime(name: &'static str, threads: usize) -> std::io::Result<Runtime> {
    let (mut builder, count) = (Builder::new_multi_thread(), AtomicUsize::new(1));
    builder.thread_name_fn(move || format!("{name}-{}", count.fetch_add(1, Relaxed)));
    builder
        .worker_threads(threads)
        .enable_all()
        .event_interval(2)
        .global_queue_interval(2)
        .build()
}

pub struct Node {
    id: String,
    workers: Option<Runtime>,
    threads: usize,
    stop_requested: AtomicBool,
    ending: watch::Sender<Option<Ending>>,
    reloader: Arc<Reloader>,
    reloading: AbortHandle,
}

impl Node {
    /// Call it on the control runtime. Lanes get a runtime of their own. Nothing runs before [`Node::assign`].
    pub fn start(
        Checked {
            config,
            planner,
            plan,
        }: Checked,
        until_end: bool,
    ) -> std::io::Result<Arc<Self>> {
        let (settings, watcher) = (&config.node, Watcher::start()?);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = settings
            .workers
            .map_or(cores, |workers| workers.get() as usize);
        let workers = runtime("worker", threads)?;
        let resources = Resources {
            workers: workers.handle().clone(),
            control: Handle::current(),
            buffer: settings.buffer.0,
            subscriptions: 0.into(),
            until_end,
            stop_timeout: settings.shutdown_timeout.0,
            session_timeout: config.session_timeout(),
            quiet: false.into(),
            pauses: Default::default(),
        };

        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let id = settings.id.clone().map_or_else(
            || format!("{host}-{:06x}", fastrand::u32(..1 << 24)),
            |id| id.0,
        );
        info!(
            id,
            workers = threads,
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
        let reloading = tokio::spawn(reloader.clone().run(watcher)).abort_handle();
        let (stop_requested, ending) = Default::default();
        Ok(Arc::new(Self {
            id,
            workers: Some(workers),
            threads,
            stop_requested,
            ending,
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
    pub fn catalog(&self) -> Vec<(Arc<config::Subscription>, Arc<Handler>)> {
        self.subscriptions()
            .wanted()
            .into_values()
            .map(|wanted| (wanted.config, wanted.handler))
            .collect()
    }

    /// Runs these subscriptions, or with `None` all.
    pub fn assign(&self, names: Option<BTreeSet<Arc<str>>>) {
        self.subscriptions().assign(names);
    }

    /// Changes when the cluster should hear of it at once.
    pub fn outline(&self) -> u64 {
        let (subscriptions, mut hasher) = (self.subscriptions(), DefaultHasher::new());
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
            workers: self.threads,
            quiet: subscriptions.resources.quiet.load(Relaxed),
            unassigned: subscriptions.awaits_assignment(),
            retired: subscriptions.retired(),
            stopping: subscriptions.is_closed(),
            instances: planner.capacity.instances(),
            handler_memory: planner.capacity.memory(),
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

    /// Stops every subscription at once, and returns the worst ending within `node.shutdown_timeout`.
    pub async fn stop(&self) -> Ending {
        self.reloading.abort();
        let timeout = self.reloader.started.node.shutdown_timeout.0;
        let mut endings = JoinSet::new();
        for subscription in self.reloader.subscriptions.close() {
            subscription.stop();
            endings.spawn(async move {
                let ending = subscription.ended().await;
                let _ = subscription.handler().save().await;
                match ending {
                    Ending::Failed(why) => Ending::Failed(format!(
                        "subscription `{}`: {why}",
                        subscription.config().name
                    )),
                    ending => ending,
                }
            });
        }
        // A little is kept back for the process to exit in.
        let endings =
            tokio::time::timeout(timeout - Duration::from_millis(100), endings.join_all()).await;
        let ending = endings.map_or(Ending::Forced, |endings| {
            endings.into_iter().max().unwrap_or(Ending::Clean)
        });
        self.ending.send_replace(Some(ending.clone()));
        ending
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(workers) = self.workers.take() {
            workers.shutdown_background();
        }
    }
}
