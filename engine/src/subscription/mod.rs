//! One running subscription: a poller thread, and a lane for each partition that it is assigned.

mod commit;
mod counters;
mod dead_letter;
mod errand;
mod gate;
mod lane;
mod output;
mod partition;
mod poller;
mod redrive;
mod runner;
mod status;
mod survey;
mod topic_ids;
mod trace;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use wasmill_core::pauses::Pauses;

pub use counters::{CallOutcome, Counters, Histogram, MessageOutcome};
pub use dead_letter::{
    DeadLetterHeaders, DeadLetterPartition, dead_letter_partitions, redrive_group,
};
pub use partition::{Order, seek_note, seek_outcome};
pub use redrive::Redrive;
pub use status::{FailingMessage, PartitionStatus, Phase, Progress, Status};
pub use trace::Trace;

use crate::config;
use crate::handler::Handler;
use crate::kafka::TopicPartition;

/// Since the Unix epoch.
pub fn now_millis() -> i64 {
    std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64
}

/// What all subscriptions of a node share.
pub struct Resources {
    /// Runs lanes.
    pub workers: Handle,
    /// Runs blocking questions to the brokers.
    pub control: Handle,
    /// `node.buffer`, which is divided evenly among this many subscriptions.
    pub buffer: usize,
    pub subscriptions: AtomicUsize,
    /// Track how far the group is from the offsets that were the end at the start.
    pub until_end: bool,
    pub stop_timeout: Duration,
    pub session_timeout: Duration,
    pub quiet: AtomicBool,
    /// By subscription.
    pub pauses: Mutex<Arc<BTreeMap<String, Pauses>>>,
}

impl Resources {
    /// The end of a stop, in which no call runs any more.
    fn stop_reserve(&self) -> Duration {
        (self.stop_timeout / 4).min(Duration::from_secs(5))
    }
}

/// How a subscription ended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Everything that was handled is committed.
    Clean,
    /// Calls were cancelled or the last commit failed, so some messages will be handled again.
    Forced,
    Failed(String),
}

/// The times by which partitions must be handed over.
#[derive(Clone, Copy)]
struct Deadline {
    /// Calls that are still running are cancelled.
    calls: Instant,
    /// The partitions are let go, committed or not.
    commit: Instant,
}

struct Shared {
    config: Arc<config::Subscription>,
    handler: Arc<Handler>,
    resources: Arc<Resources>,
    status: Mutex<Status>,
    stop: OnceLock<Deadline>,
    gate: gate::Gate,
    /// It joins no group, and only watches the group's offsets for `--until-end`.
    watching: bool,
    orders: Mutex<Vec<(TopicPartition, Order)>>,
    /// There are new orders or pauses.
    nudged: AtomicBool,
    /// The poller's, for traces and redrives.
    lanes: Mutex<Vec<Weak<lane::Lane>>>,
    outlet: Mutex<Weak<output::Outlet>>,
    redriving: Mutex<()>,
    has_started: AtomicBool,
}

impl Shared {
    fn lane_settings(&self) -> wasmill_core::lane::Settings {
        self.config
            .lane_settings(self.resources.stop_timeout - self.resources.stop_reserve())
    }
}

pub struct Subscription {
    shared: Arc<Shared>,
    poller: Option<Thread>,
    ending: watch::Receiver<Option<Ending>>,
}

impl Subscription {
    /// `counters` carries the counts of an earlier run over.
    pub fn start(
        config: Arc<config::Subscription>,
        handler: Arc<Handler>,
        resources: Arc<Resources>,
        counters: Counters,
        watching: bool,
    ) -> Self {
        let (orders, nudged, lanes, outlet, redriving, has_started) = Default::default();
        let shared = Arc::new(Shared {
            gate: gate::Gate::new(config.clone()),
            config,
            handler,
            resources,
            status: Mutex::new(Status {
                counters,
                ..Status::new(Instant::now())
            }),
            stop: OnceLock::new(),
            watching,
            orders,
            nudged,
            lanes,
            outlet,
            redriving,
            has_started,
        });
        let (report, ending) = watch::channel(None);
        let own = shared.clone();
        // Without a thread `report` is dropped, which shows as a failure.
        let thread = std::thread::Builder::new()
            .name("poller".into())
            .spawn(move || report.send(Some(poller::run(&own))));
        Self {
            shared,
            poller: thread.ok().map(|thread| thread.thread().clone()),
            ending,
        }
    }

    pub fn config(&self) -> &Arc<config::Subscription> {
        &self.shared.config
    }

    pub fn handler(&self) -> &Arc<Handler> {
        &self.shared.handler
    }

    /// At most a tenth of a second old.
    pub fn status(&self) -> Status {
        Status {
            probing: self.shared.gate.is_probing(),
            rate_limit: self.shared.gate.rate(),
            ..self.shared.status.lock().clone()
        }
    }

    /// A cheap look at what a report must not be late with.
    pub fn outline(&self) -> (Phase, usize) {
        let status = self.shared.status.lock();
        (status.phase, status.partitions.len())
    }

    pub fn is_watching(&self) -> bool {
        self.shared.watching
    }

    pub fn order(&self, id: TopicPartition, order: Order) {
        self.shared.orders.lock().push((id, order));
        self.nudge();
    }

    pub fn nudge(&self) {
        self.shared.nudged.store(true, Relaxed);
        self.poller.iter().for_each(Thread::unpark);
    }

    pub async fn redrive(&self, limit: Option<u64>) -> Result<Redrive, String> {
        let shared = self.shared.clone();
        let redrive = move || {
            shared
                .redriving
                .try_lock()
                .map(|_alone| redrive::run(&shared, limit))
        };
        let ended = self
            .shared
            .resources
            .control
            .spawn_blocking(redrive)
            .await
            .map_err(|error| error.to_string())?;
        ended.ok_or_else(|| "another redrive is under way".into())
    }

    /// Starts nothing more, finishes what is under way, commits and leaves the group, all within the timeout.
    pub fn stop(&self) {
        let (end, reserve) = (
            Instant::now() + self.shared.resources.stop_timeout,
            self.shared.resources.stop_reserve(),
        );
        self.shared.stop.get_or_init(|| Deadline {
            calls: end - reserve,
            commit: end - reserve / 2,
        });
        self.poller.iter().for_each(Thread::unpark);
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.stop.get().is_some()
    }

    /// Whether it has ended without being asked to.
    pub fn has_failed(&self) -> bool {
        !self.is_stopping() && self.ending.has_changed().unwrap_or(true)
    }

    pub fn ended(&self) -> impl Future<Output = Ending> + use<> {
        let mut ending = self.ending.clone();
        async move {
            let reported = ending
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|ending| ending.clone());
            reported.unwrap_or_else(|| {
                Ending::Failed("its poller crashed, or could not be started".into())
            })
        }
    }
}
