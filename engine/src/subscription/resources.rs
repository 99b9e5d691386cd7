//! What all subscriptions of a node share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use wasmill_core::cluster::pauses::Pauses;
use wasmill_core::group::{Deadline, Holds};

use crate::config::Config;
use crate::kafka::{BufferBudget, Error};
use crate::state::Disk;
use crate::telemetry::Tracer;

/// Each question to the brokers blocks a thread, so only so many are asked at once. Those that are
/// asked again and again have threads of their own, so that they delay none that work waits for.
const URGENT_QUERIES: usize = 32;
const PERIODIC_QUERIES: usize = 16;
const CLIENTS_MADE_AT_ONCE: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Priority {
    Urgent,
    Periodic,
    /// It needs no broker, and so must not wait behind those that do.
    Local,
}

pub struct Resources {
    pub(super) node_id: String,
    /// Runs handlers.
    pub(super) workers: Handle,
    pub(super) pollers: Handle,
    /// Has the threads for calls that block.
    pub(super) control: Handle,
    urgent_queries: Arc<Semaphore>,
    periodic_queries: Arc<Semaphore>,
    local_work: Arc<Semaphore>,

    pub disk: Arc<Disk>,
    pub tracer: Option<Arc<Tracer>>,
    buffer: usize,
    pub(super) output_buffers: BufferBudget,
    /// How many subscriptions run, and how many of them have a backlog.
    pub subscriptions: AtomicUsize,
    pub(super) backlogged: AtomicUsize,

    /// Track how far the group is from the offsets that were the end at the start.
    pub until_end: bool,
    stop_timeout: Duration,
    pub(super) session_timeout: Duration,
    pub quiet: AtomicBool,
    /// By subscription.
    pub pauses: Mutex<Arc<BTreeMap<String, Pauses>>>,
}

impl Resources {
    /// Call it on the control runtime.
    pub fn new(
        config: &Config,
        node_id: String,
        workers: Handle,
        pollers: Handle,
        disk: Arc<Disk>,
        tracer: Option<Tracer>,
        until_end: bool,
    ) -> Self {
        Self {
            node_id,
            workers,
            pollers,
            control: Handle::current(),
            urgent_queries: Arc::new(Semaphore::new(URGENT_QUERIES)),
            periodic_queries: Arc::new(Semaphore::new(PERIODIC_QUERIES)),
            local_work: Arc::new(Semaphore::new(CLIENTS_MADE_AT_ONCE)),
            disk,
            tracer: tracer.map(Arc::new),
            buffer: config.node.buffer.0,
            output_buffers: BufferBudget::new(config.node.buffer.0 / 8),
            subscriptions: AtomicUsize::new(0),
            backlogged: AtomicUsize::new(0),
            until_end,
            stop_timeout: config.node.shutdown_timeout.0,
            session_timeout: config.session_timeout(),
            quiet: AtomicBool::new(false),
            pauses: Mutex::default(),
        }
    }

    /// One subscription's part of `node.buffer`.
    pub(super) fn buffer_share(&self) -> usize {
        self.buffer / self.subscriptions.load(Relaxed).max(1)
    }

    /// Prefetch may take half as much again as `node.buffer`. Only a backlog needs any of it.
    pub(super) fn prefetch_share(&self) -> usize {
        self.buffer / 2 / self.backlogged.load(Relaxed).max(1)
    }

    /// The most for one fetch response, which arrives whole before any of it can be dropped.
    pub(super) fn fetch_bytes(&self) -> usize {
        (self.buffer / 2).clamp(1 << 20, 16 << 20)
    }

    pub(super) fn holds(&self, subscription: &str) -> Holds {
        Holds {
            pauses: self
                .pauses
                .lock()
                .get(subscription)
                .cloned()
                .unwrap_or_default(),
            quiet: self.quiet.load(Relaxed),
            clock: super::now_millis(),
        }
    }

    /// The part of a stop in which calls may still run. The rest is for the commit, and for leaving.
    pub(super) fn time_for_calls_in_stop(&self) -> Duration {
        self.stop_timeout - (self.stop_timeout / 4).min(Duration::from_secs(5))
    }

    pub(super) fn stop_deadline(&self, now: Instant) -> Deadline {
        let for_calls = self.time_for_calls_in_stop();
        Deadline {
            calls: now + for_calls,
            commit: now + (for_calls + self.stop_timeout) / 2,
        }
    }

    /// Runs work that blocks, on a thread where that holds nothing else up.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let limit = match priority {
            Priority::Urgent => &self.urgent_queries,
            Priority::Periodic => &self.periodic_queries,
            Priority::Local => &self.local_work,
        };
        let permit = limit.clone().acquire_owned().await;
        let work = move || {
            let _permit = permit;
            work()
        };
        let ended = self.control.spawn_blocking(work).await;
        ended.map_err(|error| Error::other(error.to_string()))?
    }
}
