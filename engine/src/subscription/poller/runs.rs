//! The runs that the workers have.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use wasmill_core::run::{Run, RunId, RunReport};

use crate::kafka::Partitioner;
use crate::state::Session;
use crate::subscription::Shared;
use crate::subscription::payload::Payloads;
use crate::subscription::worker::Worker;

struct RunTask {
    task: AbortHandle,
    /// Dropping it recalls the run.
    recall: Option<oneshot::Sender<()>>,
}

/// Dropping this cancels them all.
pub struct Runs {
    pub reports: mpsc::UnboundedReceiver<RunReport<Payloads>>,
    worker: Arc<Worker>,
    tasks: JoinSet<()>,
    active: BTreeMap<RunId, RunTask>,
}

impl Runs {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        let worker = Worker {
            shared: shared.clone(),
            partitioner: Partitioner::of(shared.config.output_client().kafka),
            reports: sender,
        };
        Self {
            reports,
            worker: Arc::new(worker),
            tasks: JoinSet::new(),
            active: BTreeMap::new(),
        }
    }

    pub fn start(&mut self, run: Run<Payloads>, session: Option<Session>) {
        let id = run.id;
        let (recall, recalled) = oneshot::channel();
        let calls = self.worker.clone().execute(run, session, recalled);
        let task = self
            .tasks
            .spawn_on(calls, &self.worker.shared.resources.workers);
        self.active.insert(
            id,
            RunTask {
                task,
                recall: Some(recall),
            },
        );
    }

    pub fn recall(&mut self, id: RunId) {
        if let Some(run) = self.active.get_mut(&id) {
            run.recall = None;
        }
    }

    pub fn cancel(&mut self, id: RunId) {
        if let Some(run) = self.active.remove(&id) {
            run.task.abort();
        }
    }

    /// Whether it is neither over nor cancelled.
    pub fn is_active(&self, id: RunId) -> bool {
        self.active.contains_key(&id)
    }

    /// The run has made its last report.
    pub fn forget(&mut self, id: RunId) {
        self.active.remove(&id);
    }

    /// Whether a run has panicked, and so will never report.
    pub fn has_crashed(&mut self) -> bool {
        std::iter::from_fn(|| self.tasks.try_join_next())
            .any(|ended| ended.is_err_and(|error| error.is_panic()))
    }
}
