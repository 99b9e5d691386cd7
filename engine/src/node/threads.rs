//! The node's runtimes: control, pollers and workers each have threads of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

/// Blocking work goes to the spare threads in turn. With tokio's stock 10 seconds, the periodic
/// queries of idle subscriptions would keep one alive for each.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(500);

/// Each turn of a busy handler takes a millisecond, so timers and new work must be looked at far
/// more often than tokio's stock 61 turns.
pub fn runtime(name: &'static str, threads: usize) -> std::io::Result<Runtime> {
    let number = AtomicUsize::new(1);
    Builder::new_multi_thread()
        .thread_name_fn(move || format!("{name}-{}", number.fetch_add(1, Relaxed)))
        .worker_threads(threads)
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .enable_all()
        .event_interval(2)
        .global_queue_interval(2)
        .build()
}

/// A runtime that may be dropped from within another.
pub(super) struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    pub fn start(name: &'static str, count: usize) -> std::io::Result<Self> {
        let runtime = runtime(name, count)?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn count(&self) -> usize {
        self.handle.metrics().num_workers()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
