//! The node's runtimes: control, pollers and workers each have threads of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

/// Blocking work goes to the spare threads in turn. With tokio's stock 10 seconds, the periodic
/// queries of idle subscriptions would keep one alive for each.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(500);

/// What workers add to the node's nice value, which leaves them a third of another thread's share.
#[cfg(target_os = "linux")]
const WORKER_NICENESS: i32 = 5;

/// Each turn of a busy handler takes a millisecond, so timers and new work must be looked at far
/// more often than tokio's stock 61 turns.
fn builder(name: &'static str, threads: usize) -> Builder {
    let number = AtomicUsize::new(1);
    let mut builder = Builder::new_multi_thread();
    builder
        .thread_name_fn(move || format!("{name}-{}", number.fetch_add(1, Relaxed)))
        .worker_threads(threads)
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .enable_all()
        .event_interval(2)
        .global_queue_interval(2);
    builder
}

pub fn runtime(name: &'static str, threads: usize) -> std::io::Result<Runtime> {
    builder(name, threads).build()
}

/// A runtime that may be dropped from within another.
pub(super) struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    pub fn pollers(count: usize) -> std::io::Result<Self> {
        runtime("poller", count).map(Self::from)
    }

    /// They give way to the threads that bring them work. While one of those waits for a busy
    /// worker's core, the other workers run dry.
    pub fn workers(count: usize) -> std::io::Result<Self> {
        let mut builder = builder("worker", count);
        // Elsewhere the value is that of the whole process.
        #[cfg(target_os = "linux")]
        if let Ok(own) = rustix::process::getpriority_process(None) {
            let lower =
                move || _ = rustix::process::setpriority_process(None, own + WORKER_NICENESS);
            builder.on_thread_start(lower);
        }
        builder.build().map(Self::from)
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn count(&self) -> usize {
        self.handle.metrics().num_workers()
    }
}

impl From<Runtime> for Threads {
    fn from(runtime: Runtime) -> Self {
        Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
