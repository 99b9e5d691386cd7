//! The thread that owns a subscription's consumer. It runs no handler code, and waits for no broker.

mod lookout;
mod membership;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tracing::{error, warn};
use wasmill_core::lane::{Credit, Ordering};

use super::commit::CommitTimer;
use super::errand::Errand;
use super::output::Outlet;
use super::partition::{Partition, Visit};
use super::survey::{self, Goal, Start};
use super::{Counters, Deadline, Ending, Phase, Shared};
use crate::config::{Client, StartFrom};
use crate::kafka::{
    CommitMetadata, Consumer, ConsumerEvent, Error, ErrorKind, Offsets, TopicPartition,
};
use membership::Rebalance;

const TICK: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const REPEAT_ERRORS_AFTER: Duration = Duration::from_secs(30);
/// A member that leaves in the middle of its first join stays in the group until its session ends, and holds the others up.
const JOIN_PATIENCE: Duration = Duration::from_secs(8);
/// More than this in one lane buys no speed, unless it runs many messages at once.
const MAX_CREDIT: Credit = Credit {
    input: 2 << 20,
    output: 16 << 20,
};
const MAX_CONCURRENT_INPUT: usize = 32 << 20;
/// Lanes that share a worker each make outputs more slowly, and so need less room for those under way.
const OUTPUT_PER_WORKER: usize = 6 << 20;
/// Room for a batch that fills, and two on their way.
const AMPLE_OUTPUT: usize = 3 << 20;

/// Runs the subscription until it is stopped, with new clients after each fatal error.
pub fn run(shared: &Arc<Shared>) -> Ending {
    let subscription = &*shared.config.name;
    let mut goal = None;
    loop {
        let error = match Poller::new(shared, &mut goal).and_then(Poller::run) {
            Ok(ending) => return ending,
            Err(error) => error,
        };
        // Joining again would fence the other in turn.
        if error.kind == ErrorKind::Fenced {
            return Ending::Failed(format!(
                "another consumer has joined with the same `group.instance.id`: {error}"
            ));
        }
        error!(
            subscription,
            error = error.to_string(),
            "the Kafka client failed, and will be replaced"
        );
        let mut status = shared.status.lock();
        (status.phase, status.partitions, status.last_turn) =
            (Phase::Joining, Vec::new(), Instant::now());
        status.counters.kafka_errors += 1;
        drop(status);
        let resume = Instant::now() + 5 * RETRY_AFTER;
        while Instant::now() < resume {
            if shared.stop.get().is_some() {
                return Ending::Forced;
            }
            std::thread::park_timeout(TICK);
        }
    }
}

struct Poller<'a> {
    shared: &'a Arc<Shared>,
    goal: &'a mut Option<Goal>,
    partitions: BTreeMap<TopicPartition, Partition>,
    consumer: Consumer,
    outlet: Arc<Outlet>,
    /// `None` once the consumer has subscribed.
    preparing: Option<Errand<Start>>,
    subscribed_at: Option<Instant>,
    rebalances: VecDeque<Rebalance>,
    commits: CommitTimer,
    /// The ends of the assigned partitions, the group's offsets for the others of the goal, and `all_partitions`.
    survey: Errand<(Offsets, Offsets, Option<usize>)>,
    recreated: Errand<Vec<String>>,
    /// How many there are on all nodes together. It is kept up to date only for a `rate_limit`.
    all_partitions: usize,
    phase: Phase,
    forced: bool,
    counters: Counters,
    errors_logged: HashMap<String, Instant>,
}

impl<'a> Poller<'a> {
    fn new(shared: &'a Arc<Shared>, goal: &'a mut Option<Goal>) -> Result<Self, Error> {
        let outlet = Outlet::new(shared);
        *shared.outlet.lock() = Arc::downgrade(&outlet);
        Ok(Self {
            shared,
            goal,
            partitions: BTreeMap::new(),
            consumer: Consumer::new(Client {
                session: shared.resources.session_timeout,
                ..shared.config.client()
            })?,
            outlet,
            preparing: Some(Errand::default()),
            subscribed_at: None,
            rebalances: VecDeque::new(),
            commits: CommitTimer::new(shared.config.commit_interval, Instant::now()),
            survey: Errand::default(),
            recreated: Errand::default(),
            all_partitions: 0,
            phase: Phase::Joining,
            forced: false,
            counters: Counters::default(),
            errors_logged: HashMap::new(),
        })
    }

    fn run(mut self) -> Result<Ending, Error> {
        let mut next_tick = Instant::now();
        loop {
            let now = Instant::now();
            while let Some(event) = self.consumer.poll() {
                self.take_event(event, now)?;
            }
            if let Some(ending) = self.prepare()? {
                return Ok(ending);
            }
            self.rebalance(now)?;
            if self.shared.nudged.swap(false, Relaxed) {
                self.take_orders(now);
                next_tick = now;
            }

            let mut visit = Visit {
                errors: self.outlet.take_reports(),
                ..Visit::default()
            };
            self.partitions
                .values_mut()
                .for_each(|partition| partition.visit(&mut visit));
            visit
                .errors
                .into_iter()
                .try_for_each(|error| self.take_error(error))?;
            if visit.wants_commit {
                self.commits.hurry(now);
            }
            if now >= next_tick {
                self.tick(now)?;
                next_tick = now + TICK;
            }
            if let Some(&deadline) = self.shared.stop.get() {
                let all: Vec<_> = self.partitions.keys().cloned().collect();
                // A redrive needs delivery reports until it has come to a halt.
                let is_redriving = self.shared.redriving.is_locked();
                let is_joining = self.phase == Phase::Joining
                    && self
                        .subscribed_at
                        .is_some_and(|at| at.elapsed() < JOIN_PATIENCE);
                if let Some(clean) = self
                    .hand_over(&all, deadline, now)
                    .filter(|_| !(is_redriving || is_joining) || now >= deadline.calls)
                {
                    let clean = clean && !is_redriving;
                    return Ok(self.leave(clean, deadline));
                }
            }
            self.commit(now)?;

            if !visit.again {
                let wake_at = self
                    .commits
                    .next()
                    .map_or(next_tick, |due| due.min(next_tick));
                std::thread::park_timeout(wake_at.saturating_duration_since(Instant::now()));
            }
        }
    }

    fn take_event(&mut self, event: ConsumerEvent, now: Instant) -> Result<(), Error> {
        let config = &self.shared.config;
        match event {
            ConsumerEvent::Assigned(partitions) => {
                self.rebalances.push_back(Rebalance::Assign {
                    partitions,
                    committed: Errand::default(),
                });
            }
            ConsumerEvent::Revoked(partitions) => {
                // The safety margin is what is left for the commit, and for joining again.
                let calls = now + config.budget;
                let deadline = Deadline {
                    calls,
                    commit: calls + (config.max_poll_interval - config.budget) / 2,
                };
                self.rebalances.push_back(Rebalance::Revoke {
                    partitions,
                    deadline,
                });
            }
            ConsumerEvent::Committed(stored, failure) => {
                let futile = |error: &Error| {
                    matches!(error.kind, ErrorKind::UnknownTopic | ErrorKind::NotAMember)
                };
                self.commits.answered(failure.as_ref().map(futile), now);
                for (id, offset) in stored {
                    self.partitions
                        .get_mut(&id)
                        .into_iter()
                        .for_each(|partition| partition.set_committed(offset));
                }
                self.counters.commits += u64::from(failure.is_none());
                if let Some(error) = failure {
                    self.counters.commit_failures += 1;
                    self.log_error(format!("a commit failed, and will be tried again: {error}"));
                }
            }
            ConsumerEvent::Failed(error) => return self.take_error(error),
        }
        Ok(())
    }

    fn take_error(&mut self, error: Error) -> Result<(), Error> {
        if error.fatal {
            return Err(error);
        }
        self.counters.kafka_errors += 1;
        self.log_error(error.to_string());
        Ok(())
    }

    /// librdkafka reports an outage many times a second, in texts that differ only in their numbers.
    fn log_error(&mut self, error: String) {
        self.errors_logged
            .retain(|_, at| at.elapsed() < REPEAT_ERRORS_AFTER);
        self.errors_logged
            .entry(error.replace(|c: char| c.is_ascii_digit(), ""))
            .or_insert_with(|| {
                warn!(
                    subscription = &*self.shared.config.name,
                    error, "Kafka reported an error"
                );
                Instant::now()
            });
    }

    /// Subscribes once the group has its starting offsets.
    fn prepare(&mut self) -> Result<Option<Ending>, Error> {
        let Some(errand) = &mut self.preparing else {
            return Ok(None);
        };
        let (config, resources) = (&self.shared.config, &self.shared.resources);
        let answer = errand.poll(&resources.control, RETRY_AFTER, || {
            let (queries, config, until_end) =
                (self.consumer.queries(), config.clone(), resources.until_end);
            // If the offsets have gone with their topic since then, "latest" would skip messages.
            let start_from = if self.shared.has_started.load(Relaxed) {
                StartFrom::Earliest
            } else {
                config.start_from
            };
            move || survey::prepare_group(&queries, &config, start_from, until_end)
        });
        match answer {
            Some(Ok(Start { missing, .. })) if resources.until_end && !missing.is_empty() => {
                return Ok(Some(Ending::Failed(format!(
                    "the topic {} does not exist",
                    missing.join(", ")
                ))));
            }
            Some(Ok(Start {
                missing,
                goal,
                partitions,
            })) => {
                self.all_partitions = partitions;
                self.shared.has_started.store(true, Relaxed);
                for topic in missing {
                    warn!(
                        subscription = &*config.name,
                        topic, "the topic does not exist yet; waiting for it"
                    );
                }
                if resources.until_end {
                    self.goal.get_or_insert(goal);
                }
                if self.shared.watching {
                    self.phase = Phase::Running;
                } else {
                    self.consumer.subscribe(config.topics.for_kafka())?;
                    self.subscribed_at = (partitions > 0).then(Instant::now);
                }
                self.preparing = None;
            }
            Some(Err(error)) => self.take_error(error)?,
            None => {}
        }
        Ok(None)
    }

    fn commit(&mut self, now: Instant) -> Result<(), Error> {
        if self.commits.next().is_none_or(|due| now < due) {
            return Ok(());
        }
        let (mut offsets, mut notes) = (Offsets::new(), CommitMetadata::new());
        for (id, partition) in &mut self.partitions {
            if let Some((offset, note)) = partition.start_commit() {
                offsets.insert(id.clone(), offset);
                notes.extend(note.map(|note| (id.clone(), note)));
            }
        }
        let send = !offsets.is_empty() && !self.consumer.is_lost();
        if send {
            self.consumer.commit(&offsets, &notes)?;
        }
        self.commits.started(send.then_some(offsets), now);
        Ok(())
    }

    /// Half of the subscription's buffer is for input and half for output, evenly by lane. Its rate goes by partitions too.
    fn divide_shares(&mut self) {
        let resources = &self.shared.resources;
        let lanes = resources.subscriptions.load(Relaxed).max(1) * self.partitions.len().max(1);
        let share = resources.buffer / 2 / lanes;
        let in_turn = self.shared.config.ordering == Ordering::Partition;
        let input = share.min(if in_turn {
            MAX_CREDIT.input
        } else {
            MAX_CONCURRENT_INPUT
        });
        self.shared
            .gate
            .set_share(self.partitions.len(), self.all_partitions);
        let useful = OUTPUT_PER_WORKER * resources.workers.metrics().num_workers() / lanes;
        let credit = Credit {
            input,
            output: share.min(useful.clamp(AMPLE_OUTPUT, MAX_CREDIT.output)),
        };
        self.partitions
            .values_mut()
            .for_each(|partition| partition.set_credit(credit));
    }

    /// An order for a partition that is not this node's is dropped.
    fn take_orders(&mut self, now: Instant) {
        for (id, order) in std::mem::take(&mut *self.shared.orders.lock()) {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.take_order(order);
            }
        }
        self.follow_pauses(now);
    }

    fn follow_pauses(&mut self, now: Instant) {
        let resources = &self.shared.resources;
        let (all, quiet, clock) = (
            resources.pauses.lock().clone(),
            resources.quiet.load(Relaxed),
            super::now_millis(),
        );
        let pauses = all.get(&*self.shared.config.name);
        for (id, partition) in &mut self.partitions {
            let paused =
                pauses.is_some_and(|pauses| pauses.until(&id.topic, id.partition, clock).is_some());
            partition.set_paused(paused, quiet, now);
            if (paused || quiet) && partition.uncommitted().is_some() {
                self.commits.hurry(now);
            }
        }
    }

    fn tick(&mut self, now: Instant) -> Result<(), Error> {
        if self.partitions.values().any(Partition::has_crashed) {
            return Err(Error::other("a lane crashed"));
        }
        self.divide_shares();
        self.take_orders(now);
        self.partitions
            .values_mut()
            .for_each(|partition| partition.unpin(now));
        self.survey()?;
        self.check_topics()?;
        self.publish(now);
        if self.goal.as_ref().is_some_and(Goal::awaits_commit) {
            self.commits.hurry(now);
        }
        Ok(())
    }

    fn publish(&mut self, now: Instant) {
        let mut counters = std::mem::take(&mut self.counters);
        let partitions: Vec<_> = self
            .partitions
            .values_mut()
            .map(|partition| partition.sweep(&mut counters, now))
            .collect();
        if let Some(goal) = self.goal {
            partitions.iter().for_each(|partition| {
                goal.advance(&partition.id, partition.done, partition.committed)
            });
        }
        *self.shared.lanes.lock() = self
            .partitions
            .values()
            .map(|partition| Arc::downgrade(partition.lane()))
            .collect();
        let mut status = self.shared.status.lock();
        status.activity = match (self.rebalances.front(), self.phase) {
            _ if self.shared.stop.get().is_some() => "stopping",
            (Some(Rebalance::Assign { .. }), _) => "reading the offsets of new partitions",
            (Some(Rebalance::Revoke { .. }), _) => "handing partitions over",
            (_, Phase::Joining) => "joining its group",
            (_, Phase::Disconnected) => "waiting for the brokers",
            _ if self.commits.next().is_none() => "polling, with a commit under way",
            _ => "polling",
        };
        status.counters += counters;
        status.phase = if self.shared.stop.get().is_some() {
            Phase::Stopping
        } else {
            self.phase
        };
        (status.last_turn, status.partitions) = (now, partitions);
        status.progress = self.goal.as_ref().map(Goal::progress);
    }
}
