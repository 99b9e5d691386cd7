//! Makes the running subscriptions match the wanted ones, each on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tracing::{info, warn};

use super::Counters;
use super::plan::{HandlerChanges, Plan, Wanted};
use crate::handler::{Availability, Handler};
use crate::subscription::{Ending, Resources, Subscription};

/// Which of the config's subscriptions are this node's to run.
#[derive(Default, PartialEq)]
enum Assignment {
    #[default]
    Unknown,
    All,
    Only(BTreeSet<Arc<str>>),
}

#[derive(Default)]
struct State {
    wanted: BTreeMap<Arc<str>, Wanted>,
    assignment: Assignment,
    /// One that is no longer wanted as it is stays here until it has stopped.
    running: BTreeMap<Arc<str>, Arc<Subscription>>,
    /// Versions that wait for such a stop, so that they never run with the old `output` or `retry`.
    deferred: BTreeMap<Arc<str>, HandlerChanges>,
    /// The counts of those that ran here and are still in the config.
    retired: BTreeMap<Arc<str>, Counters>,
    closed: bool,
}

pub struct RunningSubscriptions {
    pub resources: Arc<Resources>,
    state: Mutex<State>,
}

impl RunningSubscriptions {
    pub fn new(resources: Resources) -> Arc<Self> {
        Arc::new(Self {
            resources: resources.into(),
            state: Mutex::default(),
        })
    }

    pub fn wanted(&self) -> BTreeMap<Arc<str>, Wanted> {
        self.state.lock().wanted.clone()
    }

    pub fn running(&self) -> Vec<Arc<Subscription>> {
        self.state.lock().running.values().cloned().collect()
    }

    pub fn retired(&self) -> Vec<(Arc<str>, Counters)> {
        self.state.lock().retired.clone().into_iter().collect()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Subscription>> {
        self.state
            .lock()
            .running
            .get(name)
            .filter(|running| !running.is_watching())
            .cloned()
    }

    pub fn awaits_assignment(&self) -> bool {
        self.state.lock().assignment == Assignment::Unknown
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Starts nothing more, and returns what runs.
    pub fn close(&self) -> Vec<Arc<Subscription>> {
        self.state.lock().closed = true;
        self.running()
    }

    /// `None` stands for all.
    pub fn assign(self: &Arc<Self>, names: Option<BTreeSet<Arc<str>>>) {
        let mut state = self.state.lock();
        let assignment = names.map_or(Assignment::All, Assignment::Only);
        if state.assignment != assignment {
            state.assignment = assignment;
            self.reconcile(&mut state);
        }
    }

    /// Starts and stops subscriptions whose handlers have come or gone.
    pub fn follow_handlers(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        let is_out_of_step = |(name, wanted): (&Arc<str>, &Wanted)| {
            let availability = wanted.availability();
            match state.running.get(name) {
                Some(running) => availability.is_stuck() && !running.is_stopping(),
                None => {
                    availability == Availability::Ready
                        && self.role(&state.assignment, name).is_some()
                }
            }
        };
        if state.wanted.iter().any(is_out_of_step) {
            self.reconcile(state);
        }
    }

    /// The subscriptions that have not started for want of a handler.
    pub fn waiting(&self) -> Vec<Waiting> {
        let state = self.state.lock();
        let idle = state
            .wanted
            .iter()
            .filter(|(name, _)| !state.running.contains_key(*name));
        let waiting = idle.filter_map(|(name, wanted)| {
            let availability = wanted.availability();
            let is_due = self.role(&state.assignment, name).is_some();
            let reason = match availability {
                Availability::Ready | Availability::Loading if !is_due => return None,
                Availability::Ready | Availability::Loading => "loading its handler".into(),
                _ => wanted.waiting().unwrap_or_default(),
            };
            Some(Waiting {
                name: name.clone(),
                availability,
                reason,
            })
        });
        waiting.collect()
    }

    /// Returns whether the plan differs from what was wanted before.
    pub fn apply(self: &Arc<Self>, plan: Plan) -> bool {
        let mut state = self.state.lock();
        let changed = !plan
            .values()
            .map(|(wanted, _)| &wanted.config)
            .eq(state.wanted.values().map(|wanted| &wanted.config));
        for (name, (_, changes)) in plan.iter().filter(|(_, (_, changes))| !changes.is_empty()) {
            let deferred = state.deferred.entry(name.clone()).or_default();
            deferred.extend(changes.clone());
        }
        // Also for one that is about to stop, which may have to log in again for its last commit.
        for (name, running) in &state.running {
            let new = plan
                .get(name)
                .into_iter()
                .flat_map(|(wanted, _)| wanted.config.clusters());
            for (own, new) in running.config().clusters().zip(new) {
                own.renew_password(new);
            }
        }
        state.wanted = plan
            .into_iter()
            .map(|(name, (wanted, _))| (name, wanted))
            .collect();
        self.reconcile(&mut state);
        changed
    }

    /// `None` if it should not run, and else whether only to watch for the end that other nodes reach.
    fn role(&self, assignment: &Assignment, name: &str) -> Option<bool> {
        match assignment {
            Assignment::Unknown => None,
            Assignment::Only(names) if !names.contains(name) => {
                self.resources.until_end.then_some(true)
            }
            _ => Some(false),
        }
    }

    fn reconcile(self: &Arc<Self>, state: &mut State) {
        let State {
            wanted,
            assignment,
            running,
            deferred,
            retired,
            closed: false,
        } = state
        else {
            return;
        };
        retired.retain(|name, _| wanted.contains_key(name));
        for (name, running) in running.iter().filter(|(_, running)| !running.is_stopping()) {
            let why = match wanted.get(name) {
                None => "removed, so it stops",
                Some(_) if self.role(assignment, name) != Some(running.is_watching()) => {
                    "its assignment has changed"
                }
                Some(wanted) if running.config().needs_restart_for(&wanted.config) => {
                    "changed, so it restarts"
                }
                Some(wanted) if wanted.availability().is_stuck() => {
                    "no version of its handler may run here, so it stops"
                }
                Some(_) => continue,
            };
            info!(subscription = &**name, "{why}");
            running.stop();
            tokio::spawn(self.clone().succeed(running.clone()));
        }
        deferred.retain(|name, changes| {
            let Some(wanted) = wanted.get(name) else {
                return false;
            };
            let waits = running.get(name).is_some_and(|old| old.is_stopping());
            for (config, handler) in wanted.steps().filter(|_| !waits) {
                if let Some(prepared) = changes.remove(&config.name) {
                    handler.configure(config.clone(), prepared);
                }
            }
            waits
        });
        for (name, each) in wanted.iter() {
            let Wanted { config, handlers } = each;
            let Some(watching) = self
                .role(assignment, name)
                .filter(|_| !running.contains_key(name))
                .filter(|_| each.availability() == Availability::Ready)
            else {
                continue;
            };
            info!(
                subscription = &**name,
                group = config.group,
                handler = Vec::from_iter(handlers.iter().map(|each| each.report().hash)).join(","),
                watching,
                "starting"
            );
            let counters = retired.remove(name).unwrap_or_default();
            let started = Subscription::start(
                config.clone(),
                handlers.clone(),
                self.resources.clone(),
                counters,
                watching,
            );
            running.insert(name.clone(), started.into());
        }
        self.resources.subscriptions.store(running.len(), Relaxed);
    }

    /// Once `old` has stopped, starts what is wanted under its name by then.
    async fn succeed(self: Arc<Self>, old: Arc<Subscription>) {
        let name = &old.config().name;
        let ending = old.ended().await;
        match ending {
            Ending::Clean => info!(subscription = &**name, "stopped"),
            ending => warn!(subscription = &**name, ?ending, "did not stop cleanly"),
        }
        let mut state = self.state.lock();
        if !state.closed {
            let was_deferred = state.deferred.contains_key(name);
            state.running.remove(name);
            state.retired.insert(name.clone(), old.status().counters);
            self.reconcile(&mut state);
            // Its file may have changed during the wait.
            if let Some(wanted) = state.wanted.get(name).filter(|_| was_deferred) {
                wanted.handlers.iter().for_each(Handler::reload);
            }
        }
    }
}

/// A subscription that has no version to run.
pub struct Waiting {
    pub name: Arc<str>,
    pub availability: Availability,
    pub reason: String,
}
