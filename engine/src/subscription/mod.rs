//! One running subscription. Its rules are in [`wasmill_core::pipeline`], and this is their driver.
//!
//! A *poller* owns the pipeline and the Kafka clients. It gives runs of messages to the *workers*,
//! which call the handler and report back.

mod cluster;
mod dead_letter;
mod message;
mod payload;
mod poller;
mod redrive;
mod resources;
mod status;
mod trace;
mod version;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use wasmill_core::command::{CommandError, CommandOutcome, PartitionCommand};
use wasmill_core::counters::Counters;
use wasmill_core::group::{Deadline, Phase};

pub use dead_letter::DeadLetterHeaders;
pub use redrive::{LetterEnding, LetterSource, RedriveError, Redriver};
pub use resources::Resources;
pub use status::Status;
pub use trace::Trace;

use crate::chain::Usage;
use crate::config;
use crate::format::Formats;
use crate::handler::{Handler, Running, now_millis};
use crate::kafka::TopicPartition;
use poller::Request;

/// A partition's answer to a command. There is none from a partition that this node does not own.
pub type CommandReply = oneshot::Receiver<Result<CommandOutcome, CommandError>>;

/// How a subscription ended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Everything that was handled is committed.
    Clean,
    /// Calls were cancelled or the last commit failed, so some messages will be handled again.
    Forced,
    Failed(String),
}

/// What the poller, the workers and the node all see of a subscription.
struct Shared {
    config: Arc<config::Subscription>,
    handlers: Vec<Arc<Handler>>,
    formats: Formats,
    /// For decoding, each step and encoding.
    usage: Mutex<Vec<Usage>>,
    /// A message has no destination for want of its schema, and this many were known then.
    lacked_schema_at: Mutex<Option<u64>>,
    resources: Arc<Resources>,
    status: Mutex<Status>,
    stop: OnceLock<Deadline>,
    /// It joins no group, and only watches the group's offsets for `--until-end`.
    watching: bool,
    /// The group has been given its starting offsets.
    has_started: AtomicBool,
}

impl Shared {
    fn versions(&self) -> Vec<watch::Receiver<Running>> {
        self.handlers
            .iter()
            .map(|handler| handler.running())
            .collect()
    }
}

pub struct Subscription {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedSender<Request>,
    ending: watch::Receiver<Option<Ending>>,
}

impl Subscription {
    /// `counters` carries the counts of an earlier run over.
    pub fn start(
        config: Arc<config::Subscription>,
        handlers: Vec<Arc<Handler>>,
        resources: Arc<Resources>,
        counters: Counters,
        watching: bool,
    ) -> Self {
        let shared = Arc::new(Shared {
            formats: Formats::new(&config.formats),
            usage: Mutex::new(vec![Usage::default(); handlers.len() + 2]),
            lacked_schema_at: Mutex::default(),
            config,
            handlers,
            resources,
            status: Mutex::new(Status {
                counters,
                ..Status::new(Instant::now())
            }),
            stop: OnceLock::new(),
            watching,
            has_started: AtomicBool::new(false),
        });
        let (requests, inbox) = mpsc::unbounded_channel();
        let (report, ending) = watch::channel(None);
        let poller = poller::run(shared.clone(), inbox);
        // After a panic `report` is dropped, which shows as a failure.
        shared
            .resources
            .pollers
            .spawn(async move { report.send(Some(poller.await)) });
        Self {
            shared,
            requests,
            ending,
        }
    }

    pub fn config(&self) -> &Arc<config::Subscription> {
        &self.shared.config
    }

    pub fn handlers(&self) -> &[Arc<Handler>] {
        &self.shared.handlers
    }

    /// For decoding, each step and encoding, whether it has them or not.
    pub fn usage(&self) -> Vec<Usage> {
        self.shared.usage.lock().clone()
    }

    /// At most a tenth of a second old.
    pub fn status(&self) -> Status {
        self.shared.status.lock().clone()
    }

    /// A cheap look at what a report must not be late with.
    pub fn outline(&self) -> (Phase, usize) {
        let status = self.shared.status.lock();
        (status.phase, status.partitions.len())
    }

    pub fn is_watching(&self) -> bool {
        self.shared.watching
    }

    /// A poller that has ended drops the request, and with it any channel for the answer.
    fn request(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    pub fn command(
        &self,
        partition: TopicPartition,
        command: PartitionCommand,
        expires: Instant,
    ) -> CommandReply {
        let (reply, answer) = oneshot::channel();
        self.request(Request::Command {
            partition,
            command,
            expires,
            reply,
        });
        answer
    }

    pub fn reset_attempts(&self, partition: TopicPartition) {
        self.request(Request::ResetAttempts(partition));
    }

    /// Has the poller look at the node's pauses now, rather than at its next tick.
    pub fn nudge(&self) {
        self.request(Request::Tick);
    }

    /// The caller sees to it that there is only one at a time.
    pub fn redriver(&self) -> Redriver {
        Redriver::new(self.shared.config.clone(), self.requests.clone())
    }

    /// Starts nothing more, finishes what is under way, commits and leaves the group, all within the timeout.
    pub fn stop(&self) {
        self.shared
            .stop
            .get_or_init(|| self.shared.resources.stop_deadline(Instant::now()));
        self.nudge();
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
            reported.unwrap_or_else(|| Ending::Failed("its poller crashed".into()))
        }
    }
}
