//! A lane's task. It takes each message to an end itself, or, where several may run, on a task of its own.

mod attempt;
mod deliver;
mod recover;
mod wait;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::JoinSet;
use tracing::{info, warn};
use wasmill_core::lane::{Message as _, Next, Ordering, Start};
use wasmill_core::retry::HandlerFailure;

use super::lane::Lane;
use super::output::{Outlet, Route};
use super::{MessageOutcome, Shared};
use crate::handler::{Lease, Undecided, Version};
use crate::kafka::Record;
use attempt::Try;
use deliver::Parcel;

/// How long a run of short calls may keep a worker and an instance.
const SLICE: Duration = Duration::from_millis(1);

/// Why a try did not finish its message.
enum Halt {
    /// The lane is closing or must rewind, so the message is left for later.
    Interrupted,
    /// An operator has given up on the message.
    Skipped,
    /// The handler's own word.
    Failed(HandlerFailure, String),
    /// A trap, a limit, or an output that cannot be sent.
    Faulted(String),
    /// The handler's `init` failed, which no message is to blame for.
    NoInstance(String),
}

pub struct Runner {
    shared: Arc<Shared>,
    outlet: Arc<Outlet>,
    lane: Arc<Lane>,
    version: Arc<Version>,
    versions: watch::Receiver<Arc<Version>>,
    /// These two are kept from one message to the next, and given up before any wait.
    lease: Option<Lease>,
    slot: Option<OwnedSemaphorePermit>,
    /// The subscription's `output` for this lane's topic, and its route once that is known.
    output: Option<(Arc<str>, Option<Arc<Route>>)>,
    route_epoch: u64,
    /// The present message has started since the last wait, so it needs no further clearance.
    cleared: bool,
    is_probe: bool,
    /// When the present message was first tried, and whether its last try waited on the host.
    first_try: Option<Instant>,
    waited: bool,
    undecided: Option<Undecided>,
    /// The last reading of the clock. Calls read it anyway, so the loop need not.
    now: Instant,
    /// When this turn on a worker began, on both clocks.
    slice: (Instant, f64),
}

impl Runner {
    pub fn new(shared: Arc<Shared>, outlet: Arc<Outlet>, lane: Arc<Lane>) -> Self {
        let output = shared
            .config
            .output
            .as_ref()
            .map(|template| (template.for_topic(&lane.id.topic).into(), None));
        let mut versions = shared.handler.versions();
        let (version, now) = (versions.borrow_and_update().clone(), Instant::now());
        let (lease, slot, route_epoch, cleared, is_probe, first_try, waited, undecided) =
            Default::default();
        let slice = (now, 0.0);
        Self {
            shared,
            outlet,
            lane,
            version,
            versions,
            lease,
            slot,
            output,
            route_epoch,
            cleared,
            is_probe,
            first_try,
            waited,
            undecided,
            now,
            slice,
        }
    }

    /// A runner for one message beside others.
    fn fork(&mut self) -> Self {
        if let Some((name, route @ None)) = &mut self.output {
            let state = self.lane.lock();
            *route = state
                .route(name)
                .filter(|_| state.machine.route_epoch() == self.route_epoch);
        }
        Self {
            shared: self.shared.clone(),
            outlet: self.outlet.clone(),
            lane: self.lane.clone(),
            version: self.version.clone(),
            versions: self.versions.clone(),
            lease: None,
            slot: None,
            undecided: None,
            output: self.output.clone(),
            ..*self
        }
    }

    pub async fn run(mut self) {
        let (config, lane) = (self.shared.config.clone(), self.lane.clone());
        let (subscription, partition) = (&*config.name, &lane.id);
        // Dropping these, as when the lane's task is cancelled, cancels them.
        let mut forks = JoinSet::new();
        self.begin_slice();
        loop {
            let next = lane.lock().machine.next(self.now);
            match next {
                Next::Run(record, start) => {
                    self.follow_routes(start.route_epoch);
                    if config.ordering == Ordering::Partition {
                        self.cleared = true;
                        self.process(record, start).await;
                        if self.now - self.slice.0 >= SLICE {
                            self.rest(tokio::task::yield_now()).await;
                        }
                    } else {
                        self.follow_handler();
                        let mut fork = Box::new(self.fork());
                        forks.spawn(async move { fork.process(record, start).await });
                    }
                }
                Next::Wait => {
                    if Self::needs_poller(&lane) {
                        lane.poller.wake();
                    }
                    let woken = async {
                        tokio::select! {
                            Some(ended) = forks.join_next() => ended.is_ok(),
                            () = lane.runner.notified() => true,
                        }
                    };
                    let sound = self.rest_until_new_version(woken).await != Some(false);
                    // After a panic the lane ends, and the poller replaces it.
                    if !sound
                        || std::iter::from_fn(|| forks.try_join_next()).any(|ended| ended.is_err())
                    {
                        return;
                    }
                    // An idle lane must not keep an old version alive.
                    self.follow_handler();
                }
                Next::Stopped { freed } => {
                    info!(subscription, %partition, freed, "the iterator stopped to stay within its budget, and will fetch the rest again");
                    let counters = &mut lane.lock().counters;
                    (counters.iterator_stops, counters.refetched) = (
                        counters.iterator_stops + 1,
                        counters.refetched + freed as u64,
                    );
                    lane.poller.wake();
                }
                Next::Rewound { offset, freed } => {
                    warn!(subscription, %partition, offset, "Kafka refused an output; going back to its message");
                    self.forget_routes();
                    let counters = &mut lane.lock().counters;
                    (counters.rewinds, counters.refetched) =
                        (counters.rewinds + 1, counters.refetched + freed as u64);
                    lane.poller.wake();
                }
                Next::Closed => return lane.poller.wake(),
            }
        }
    }

    fn needs_poller(lane: &Lane) -> bool {
        let machine = &mut lane.lock().machine;
        machine.take_refill() || machine.awaits_commit()
    }

    async fn process(&mut self, record: Record, start: Start) {
        let (mut history, mut attempt) = (None, 1);
        self.first_try = None;
        let ending = loop {
            let result = self
                .attempt(Try {
                    record: &record,
                    attempt,
                    start,
                })
                .await;
            self.undecided = None;
            let halt = match result {
                Ok(parcel) => break Some((MessageOutcome::Done, parcel)),
                Err(halt) => halt,
            };
            let history =
                history.get_or_insert_with(|| self.history(self.first_try.unwrap_or(self.now)));
            // Boxed, since the future is large and seldom needed.
            match Box::pin(self.recover(&record, history, halt)).await {
                Ok(None) => attempt = history.attempt(),
                Ok(Some(fate)) => break Some((fate, Parcel::default())),
                Err(Halt::Skipped) => break Some((self.skipped(&record), Parcel::default())),
                Err(_) => break None,
            }
        };
        let sendable = |(_, parcel): &(MessageOutcome, Parcel)| {
            parcel.outputs.is_empty()
                || self.lane.lock().machine.sending(
                    record.offset,
                    parcel.outputs.len(),
                    parcel.charge(),
                )
        };
        let Some((fate, parcel)) = ending.filter(sendable) else {
            return self.abandon(&record);
        };
        if !parcel.outputs.is_empty() {
            self.send_pipelined(&parcel, &record).await;
        }

        let mut state = self.lane.lock();
        let counters = &mut state.counters;
        counters.messages[fate as usize] += 1;
        counters.input_bytes += record.size() as u64;
        counters.outputs += parcel.count as u64;
        counters.output_bytes += parcel.bytes as u64;
        if let Some(timestamp) = record.timestamp {
            let now = self.slice.1 + (self.now - self.slice.0).as_secs_f64();
            counters
                .message_age
                .observe((now - timestamp as f64 / 1000.0).max(0.0));
        }
        state.troubles.remove(&record.offset);
        state.machine.finish(record, self.now);
        if state.machine.take_refill() {
            drop(state);
            self.lane.poller.wake();
        }
    }

    fn abandon(&self, record: &Record) {
        let mut state = self.lane.lock();
        state.troubles.remove(&record.offset);
        state.machine.abandon(record.offset);
        drop(state);
        self.lane.cleared.notify_waiters();
        self.lane.poller.wake();
    }
}
