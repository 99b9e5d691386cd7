//! The meeting point of a partition's poller and runners.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::counters::Counters;
use super::output::Route;
use super::status::FailingMessage;
use crate::kafka::{Record, TopicPartition, Waker};

pub type Machine = wasmill_core::lane::Lane<Record>;

/// A lane is one generation of its partition: a new assignment gets a new lane, and whatever
/// reports to an old one can no longer move an offset.
pub struct Lane {
    pub id: TopicPartition,
    state: Mutex<LaneState>,
    /// For the lane's own task: another message may be able to start.
    pub runner: Notify,
    /// For messages that wait: their clearance may have changed.
    pub cleared: Notify,
    /// For messages that wait: Kafka has answered for outputs.
    pub reported: Notify,
    pub poller: Arc<Waker>,
}

pub struct LaneState {
    pub machine: Machine,
    pub counters: Counters,
    /// The messages that wait for another try, by offset.
    pub troubles: BTreeMap<i64, FailingMessage>,
    /// The lane keeps to these, even once the outlet has newer ones, until it forgets them all.
    pub routes: HashMap<String, Arc<Route>>,
    /// How often an operator has reset the count of attempts.
    pub resets: u64,
}

impl Lane {
    /// Call it on the poller's thread.
    pub fn new(id: TopicPartition, machine: Machine) -> Arc<Self> {
        let (counters, troubles, routes, resets) = Default::default();
        let state = Mutex::new(LaneState {
            machine,
            counters,
            troubles,
            routes,
            resets,
        });
        let (runner, cleared, reported) = Default::default();
        Arc::new(Self {
            id,
            state,
            runner,
            cleared,
            reported,
            poller: Waker::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, LaneState> {
        self.state.lock()
    }

    /// Has everything that waits on the lane look again.
    pub fn wake(&self) {
        self.runner.notify_one();
        self.cleared.notify_waiters();
        self.reported.notify_waiters();
    }

    /// Waits until `check` has an answer, looking again at each `signal`.
    pub async fn until<T>(&self, signal: &Notify, check: impl Fn(&LaneState) -> Option<T>) -> T {
        loop {
            let signalled = signal.notified();
            let answer = check(&self.lock());
            match answer {
                Some(answer) => return answer,
                None => signalled.await,
            }
        }
    }
}

impl LaneState {
    /// The route that the lane has used for this topic at its present pace.
    pub fn route(&self, name: &str) -> Option<Arc<Route>> {
        self.routes
            .get(name)
            .filter(|route| route.pace == self.machine.pace())
            .cloned()
    }
}
