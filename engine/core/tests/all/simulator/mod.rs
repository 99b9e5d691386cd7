//! Runs real [`Pipeline`](wasmill_core::pipeline::Pipeline)s against models of all that is around them.
//!
//! | File | Stands for |
//! |---|---|
//! | `payload.rs` | messages, each with a script for what the handler does with it |
//! | `broker.rs` | the input topic, the group's offsets and the output topics |
//! | `coordinator.rs` | who owns which partition |
//! | `transactions.rs` | the transaction coordinator |
//! | `consumer.rs` | librdkafka's consumer, with its queues |
//! | `workers.rs` | the workers and the handler |
//! | `batches.rs` | a handler that takes batches |
//! | `state.rs` | stores and timers |
//! | `node.rs` | the driver |
//! | `ledger.rs` | the promises, which are checked at every call, output and commit |
//!
//! All chance comes from the seed, so a run replays exactly.

mod batches;
mod broker;
mod consumer;
mod coordinator;
mod ledger;
mod node;
mod payload;
mod setup;
mod state;
mod transactions;
mod workers;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wasmill_core::action::{OffsetCommit, Query};
use wasmill_core::cluster::pauses::PauseSetting;
use wasmill_core::command::{CommandId, Instruction, PartitionCommand};
use wasmill_core::counters::Counters;
use wasmill_core::group::{Deadline, Holds, Phase};
use wasmill_core::partition::PartitionStatus;
use wasmill_core::pipeline::{Event, LetterLog, RedriveEvent};
use wasmill_core::run::RunId;
use wasmill_core::{ClientError, ErrorKind, Offset, TopicPartition};

pub use broker::{DEAD_LETTERS, OUTPUT};
pub use ledger::Leniency;
pub use payload::{Failure, Flaw, Message, Script};
pub use setup::Setup;
pub use state::TimerScript;

use broker::{Broker, ProduceRequest};
use coordinator::Coordinator;
use ledger::Ledger;
use node::Node;
use payload::Models;
use state::Stores;
use transactions::Transactions;

pub const BUDGET: Duration = Duration::from_secs(5);
const STOP_TIME: Duration = Duration::from_secs(30);
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn input(partition: usize) -> TopicPartition {
    TopicPartition::new("in", partition as i32)
}

/// Names one pipeline. A node that starts again, or replaces its clients, gets a new one.
pub type NodeId = usize;

/// What is due at some time.
enum Timer {
    Advance(NodeId),
    Deliver(NodeId, Event<Models>),
    Fetch(NodeId),
    Answer(NodeId, Query),
    /// A request names the membership that it was sent under, so joining again does not make it valid.
    Commit {
        id: NodeId,
        was_member: bool,
        commits: Vec<OffsetCommit>,
    },
    Produce(ProduceRequest),
    Transaction {
        id: NodeId,
        generation: Option<u64>,
        step: wasmill_core::action::TransactionStep,
    },
    Expire(NodeId, u64),
    Work(NodeId, RunId),
    Expel(NodeId),
    Sweep(NodeId),
    Start,
}

pub struct World {
    pub setup: Setup,
    pub random: fastrand::Rng,
    pub now: Instant,
    pub broker: Broker,
    pub transactions: Transactions,
    pub stores: Stores,
    pub ledger: Ledger,
    /// Of all nodes together.
    pub counters: Counters,
    /// From here on, every call that could fail succeeds.
    pub is_handler_fixed: bool,
    /// Tenants whose every call fails like this, and takes this long.
    pub outages: BTreeMap<u32, (Failure, Duration)>,
    /// Print what happens, as when a seed is replayed.
    pub is_verbose: bool,
    began: Instant,
    coordinator: Coordinator,
    nodes: BTreeMap<NodeId, Node>,
    nodes_started: usize,
    holds: Holds,
    commands_sent: u64,
    pub command_timeout: Duration,
    pub redrive_lease: Duration,
    timers: BTreeMap<(Instant, u64), Timer>,
    timers_set: u64,
}

impl World {
    pub fn new(setup: Setup, seed: u64) -> Self {
        let now = Instant::now();
        Self {
            setup,
            random: fastrand::Rng::with_seed(seed),
            now,
            is_verbose: false,
            began: now,
            broker: Broker::new(&setup),
            transactions: Transactions::default(),
            stores: Stores::default(),
            ledger: Ledger::new(&setup),
            counters: Counters::default(),
            is_handler_fixed: false,
            outages: BTreeMap::new(),
            coordinator: Coordinator::new(setup.partitions),
            nodes: BTreeMap::new(),
            nodes_started: 0,
            holds: Holds::default(),
            commands_sent: 0,
            command_timeout: seconds(30),
            redrive_lease: seconds(3600),
            timers: BTreeMap::new(),
            timers_set: 0,
        }
    }

    /// One node, and these messages spread evenly over the partitions.
    pub fn running(setup: Setup, scripts: impl IntoIterator<Item = Script>) -> Self {
        let mut world = Self::new(setup, 1);
        world.append_all(scripts);
        world.start_node();
        world
    }

    pub fn append_all(&mut self, scripts: impl IntoIterator<Item = Script>) {
        for (index, script) in scripts.into_iter().enumerate() {
            self.append(index % self.setup.partitions, script);
        }
    }

    pub fn append(&mut self, partition: usize, script: Script) {
        let message = self
            .broker
            .append(partition, self.ledger.message_count(), script);
        self.note(format_args!("appended {message:?}"));
        self.ledger
            .add(&message, self.broker.is_rewritten(&message));
        self.fetch_where_due();
    }

    /// The time of day, in milliseconds since the world began.
    pub fn clock(&self) -> i64 {
        (self.now - self.began).as_millis() as i64
    }

    fn holds(&self) -> Holds {
        Holds {
            clock: self.clock(),
            ..self.holds.clone()
        }
    }

    pub fn note(&self, what: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{:>12.6} {what}", (self.now - self.began).as_secs_f64());
        }
    }

    fn after(&mut self, delay: Duration, timer: Timer) {
        self.timers_set += 1;
        self.timers
            .insert((self.now + delay, self.timers_set), timer);
    }

    fn after_latency(&mut self, timer: Timer) {
        let latency = self.setup.latency.mul_f64(0.5 + self.random.f64() / 2.0);
        self.after(latency, timer);
    }

    /// Returns whether the condition came true within the time.
    pub fn run_until(
        &mut self,
        time: Duration,
        mut condition: impl FnMut(&mut Self) -> bool,
    ) -> bool {
        let end = self.now + time;
        while !condition(self) {
            let Some(next) = self.timers.first_entry().filter(|next| next.key().0 <= end) else {
                self.now = end;
                return false;
            };
            self.now = next.key().0;
            let timer = next.remove();
            self.fire(timer);
        }
        true
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Runs until every message has ended and is committed. Returns how long that took.
    pub fn run_to_end(&mut self) -> Duration {
        let start = self.now;
        let has_ended = self.run_until(seconds(3600), |world| {
            world.broker.is_all_committed()
                && world.ledger.unsettled() == 0
                && !world.has_timers_to_fire()
        });
        assert!(
            has_ended,
            "it never finished: {:?} {:#?}",
            self.ledger.first_unsettled(),
            self.partitions()
        );
        self.now - start
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Advance(id) => self.wake(id),
            Timer::Deliver(id, event) => self.deliver(id, event),
            Timer::Fetch(id) => self.fetch(id),
            Timer::Answer(id, query) => self.answer(id, query),
            Timer::Commit {
                id,
                was_member,
                commits,
            } => self.commit(id, was_member, commits),
            Timer::Produce(request) if self.setup.config.lane.is_exactly_once => {
                self.produce_in_transaction(request)
            }
            Timer::Produce(request) => self.produce(request),
            Timer::Transaction {
                id,
                generation,
                step,
            } => self.transaction_step(id, generation, step),
            Timer::Expire(id, number) => self.expire(id, number),
            Timer::Work(id, run) => self.work(id, run),
            Timer::Expel(id) => self.expel(id),
            Timer::Sweep(id) => self.sweep(id),
            Timer::Start => _ = self.start_node(),
        }
    }

    pub fn node_ids(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    /// Those that are not stopping.
    pub fn staying_nodes(&self) -> usize {
        self.nodes.values().filter(|node| !node.is_stopping).count()
    }

    pub fn partitions(&mut self) -> Vec<PartitionStatus> {
        self.nodes
            .values_mut()
            .flat_map(|node| node.pipeline.status().partitions)
            .collect()
    }

    /// The message at the head of the partition's run, if it has one.
    pub fn called_offset(&self, partition: usize) -> Option<Offset> {
        let lanes = self.nodes.values().flat_map(|node| node.pipeline.trace(1));
        let mut own = lanes.filter(|lane| lane.partition == input(partition));
        Some(own.next()?.messages.first()?.offset)
    }

    pub fn down_destinations(&mut self) -> Vec<String> {
        let statuses = self.nodes.values_mut().map(|node| node.pipeline.status());
        let down = statuses.flat_map(|status| status.down_destinations);
        down.map(|down| down.name.to_string()).collect()
    }

    pub fn phases(&mut self) -> Vec<Phase> {
        self.nodes
            .values_mut()
            .map(|node| node.pipeline.status().phase)
            .collect()
    }

    /// Kafka tells a node that another has its `group.instance.id`.
    pub fn fence(&mut self, id: NodeId) {
        let mut error = ClientError::new(ErrorKind::Fenced, "fenced");
        error.fatal = true;
        self.deliver(id, Event::KafkaError(error));
    }

    pub fn disconnect_producer(&mut self, id: NodeId) {
        self.deliver(id, Event::ProducerDisconnected);
    }

    pub fn stop(&mut self, id: NodeId) {
        let calls = self.now + STOP_TIME;
        self.nodes
            .entry(id)
            .and_modify(|node| node.is_stopping = true);
        self.deliver(
            id,
            Event::Stop(Deadline {
                calls,
                commit: calls + seconds(2),
            }),
        );
    }

    /// Stops every node, waits for that, and starts a new one.
    pub fn restart(&mut self) {
        self.node_ids().into_iter().for_each(|id| self.stop(id));
        assert!(self.run_until(2 * STOP_TIME, |world| world.nodes.is_empty()));
        self.start_node();
    }

    pub fn crash(&mut self, id: NodeId) {
        self.ledger.excuse(Leniency::Duplicates);
        self.remove_node(id);
        self.after(SESSION_TIMEOUT, Timer::Expel(id));
    }

    pub fn pause(&mut self, partition: usize, is_paused: bool) {
        let setting = PauseSetting {
            order: 1,
            until: if is_paused { i64::MAX } else { 0 },
        };
        self.holds
            .pauses
            .0
            .insert(Some(("in".into(), Some(partition as i32))), setting);
        self.tell_all(|world| Event::Holds(world.holds()));
    }

    pub fn set_quiet(&mut self, quiet: bool) {
        self.holds.quiet = quiet;
        self.tell_all(|world| Event::Holds(world.holds()));
    }

    pub fn seek(&mut self, partition: usize, offset: Offset) {
        self.ledger.excuse(Leniency::Disorder);
        let command = format!("seek-{}", self.commands_sent);
        self.command(
            partition,
            PartitionCommand::Seek {
                offset,
                command,
                unless_past: false,
            },
        );
    }

    pub fn skip(&mut self, partition: usize, offset: Offset) {
        let message = self
            .broker
            .messages(partition)
            .iter()
            .find(|message| message.offset == offset);
        message.inspect(|message| self.ledger.allow_skip(message));
        self.command(partition, PartitionCommand::Skip(offset));
    }

    pub fn command(&mut self, partition: usize, command: PartitionCommand) {
        self.commands_sent += 1;
        let instruction = Instruction {
            id: CommandId(self.commands_sent),
            command,
            expires: self.now + self.command_timeout,
        };
        self.tell_all(|_| Event::Command(input(partition), instruction.clone()));
    }

    pub fn cancel_redrive(&mut self, id: NodeId) {
        self.deliver(id, Event::Redrive(RedriveEvent::Cancel));
    }

    /// Has a node handle these as it would dead letters.
    pub fn redrive(&mut self, id: NodeId, scripts: impl IntoIterator<Item = Script>) {
        let partition = self.setup.partitions;
        for (offset, script) in (0..).zip(scripts) {
            let letter = Message {
                id: self.ledger.message_count(),
                partition,
                offset: Offset(offset),
                epoch: 0,
                time: 0,
                script,
            };
            self.ledger.add(&letter, false);
            self.nodes.get_mut(&id).unwrap().letters.push_back(letter);
        }
        self.deliver(id, Event::Redrive(RedriveEvent::Began));
        self.deliver(
            id,
            Event::Redrive(RedriveEvent::Open {
                log: LetterLog {
                    partition: input(partition),
                    topic_id: None,
                    first_waiting: Offset(0),
                },
                start: Offset(0),
            }),
        );
        let owned = RedriveEvent::OwnedUntil(self.now + self.redrive_lease);
        self.deliver(id, Event::Redrive(owned));
    }

    /// An unclean election cuts the log.
    pub fn truncate(&mut self, partition: usize, end: Offset) {
        self.ledger.went_back();
        for message in self.broker.truncate(partition, end) {
            self.ledger.forget(&message);
        }
        self.fetch_where_due();
    }

    /// Retention deletes the messages below `start`.
    pub fn delete_before(&mut self, partition: usize, start: Offset) {
        self.ledger.excuse(Leniency::Disorder);
        for message in self.broker.delete_before(partition, start) {
            self.ledger.forget(&message);
        }
        self.fetch_where_due();
    }

    pub fn recreate_input(&mut self) {
        self.ledger.went_back();
        for message in self.broker.recreate_input() {
            self.ledger.forget(&message);
        }
        self.fetch_where_due();
    }

    fn tell_all(&mut self, event: impl Fn(&Self) -> Event<Models>) {
        for id in self.node_ids() {
            self.deliver(id, event(self));
        }
    }
}
