//! The driver. Unlike the engine's it has no tick, so a machine that forgets to ask for its next turn hangs.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use wasmill_core::action::notice::{MessageEvent, Notice};
use wasmill_core::action::{Action, BatchId, Ending, Query, RedriveStep};
use wasmill_core::config::Config;
use wasmill_core::lane::Fetched;
use wasmill_core::payload::Message as _;
use wasmill_core::pipeline::{Answer, Event, Pipeline, RedriveEvent};
use wasmill_core::policy::probation::{Backup, Probation};
use wasmill_core::run::RunId;
use wasmill_core::{ClientError, ErrorKind};

use super::broker::ProduceRequest;
use super::consumer::Consumer;
use super::payload::{Build, Message, Models, Output, SharedProbation};
use super::workers::RunTask;
use super::{NodeId, Timer, World, input, millis, seconds};

/// A pipeline that asks for this many turns at one instant is spinning.
const MAX_TURNS: usize = 10_000;

pub struct Node {
    pub pipeline: Pipeline<Models>,
    pub consumer: Consumer,
    pub runs: BTreeMap<RunId, RunTask>,
    pub probation: SharedProbation,
    pub letters: VecDeque<Message>,
    pub is_stopping: bool,
    given_up: Rc<RefCell<Vec<Message>>>,
    is_looking_up: bool,
    deadline: Option<Instant>,
}

impl World {
    pub fn start_node(&mut self) -> NodeId {
        self.nodes_started += 1;
        let id = self.nodes_started;
        let given_up = Rc::<RefCell<_>>::default();
        let config = Config {
            seed: self.random.u64(..),
            ..self.setup.config
        };
        let mut pipeline = Pipeline::new(
            config,
            Models {
                given_up: given_up.clone(),
            },
            None,
            self.now,
        );
        pipeline.handle(
            Event::Budget {
                buffer: self.setup.buffer,
                prefetch: self.setup.prefetch,
            },
            self.now,
        );
        pipeline.handle(Event::Holds(self.holds()), self.now);
        let node = Node {
            pipeline,
            consumer: Consumer::default(),
            runs: BTreeMap::new(),
            probation: Rc::new(RefCell::new(Probation::new(
                Build {
                    number: 0,
                    is_broken: false,
                },
                Backup::None,
                0,
            ))),
            letters: VecDeque::new(),
            is_stopping: false,
            given_up,
            is_looking_up: false,
            deadline: None,
        };
        self.nodes.insert(id, node);
        if self.setup.has_stores() {
            self.sweep(id);
        }
        self.advance(id);
        id
    }

    pub(super) fn remove_node(&mut self, id: NodeId) {
        let Some(mut node) = self.nodes.remove(&id) else {
            return;
        };
        self.counters += node.pipeline.take_counters();
        for message in node.runs.values().flat_map(|task| &task.in_call) {
            self.ledger.call_ended(message, None);
        }
    }

    pub(super) fn deliver(&mut self, id: NodeId, event: Event<Models>) {
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        match &event {
            Event::Assigned(_) | Event::Revoked(_) => node.consumer.begin_rebalance(),
            Event::Answer(Answer::OutputTopic(..)) => node.is_looking_up = false,
            _ => {}
        }
        // In the engine, these two are seen in the same turn.
        let revocation_follows = matches!(event, Event::MembershipLost(true));
        node.pipeline.handle(event, self.now);
        if !revocation_follows {
            self.advance(id);
        }
    }

    pub(super) fn wake(&mut self, id: NodeId) {
        let now = self.now;
        if self
            .nodes
            .get_mut(&id)
            .is_some_and(|node| node.deadline.take_if(|deadline| *deadline <= now).is_some())
        {
            self.advance(id);
        }
    }

    pub(super) fn advance(&mut self, id: NodeId) {
        for _ in 0..MAX_TURNS {
            self.carry_out_actions(id);
            self.deliver_fetched(id);
            let Some(node) = self.nodes.get_mut(&id) else {
                return;
            };
            for (partition, bytes) in node.consumer.queue_sizes() {
                node.pipeline
                    .handle(Event::Queued(input(partition), bytes), self.now);
            }
            let deadline = node.pipeline.advance(self.now);
            let has_news = self.carry_out_actions(id);
            let Some(node) = self.nodes.get_mut(&id) else {
                return;
            };
            let has_more = node
                .consumer
                .partitions_with_items()
                .into_iter()
                .any(|partition| node.pipeline.wants_records(&input(partition)));
            if has_news || has_more || deadline.is_some_and(|deadline| deadline <= self.now) {
                continue;
            }
            self.counters += node.pipeline.take_counters();
            if std::mem::replace(&mut node.deadline, deadline) != deadline
                && let Some(deadline) = deadline
            {
                self.after(deadline - self.now, Timer::Advance(id));
            }
            return self.fetch_if_due(id);
        }
        panic!("the pipeline is spinning: {:#?}", self.partitions());
    }

    fn deliver_fetched(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id) else {
            return;
        };
        for partition in node.consumer.partitions_with_items() {
            if self.nodes[&id].pipeline.wants_records(&input(partition)) {
                self.deliver_chunk(id, partition);
            }
        }
    }

    /// Returns whether there was anything.
    fn deliver_chunk(&mut self, id: NodeId, partition: usize) -> bool {
        let node = self.nodes.get_mut(&id).unwrap();
        let mut items = node.consumer.take_chunk(partition);
        let has_items = !items.is_empty();
        let watermarks = self.broker.watermarks(partition);
        let is_damaged = |item: &Fetched<Message>| matches!(item, Fetched::Record(message) if Some(message.id) == self.broker.damaged);
        let fetched = |items| Event::Fetched {
            partition: input(partition),
            items,
            watermarks,
        };
        // librdkafka reports a damaged batch, and goes on after it.
        if let Some(index) = items.iter().position(is_damaged) {
            let before = Vec::from_iter(items.drain(..index));
            items.remove(0);
            let error = ClientError::new(ErrorKind::Unreadable, "bad checksum");
            node.pipeline.handle(fetched(before), self.now);
            node.pipeline
                .handle(Event::Unreadable(input(partition), error), self.now);
        }
        node.pipeline.handle(fetched(items), self.now);
        has_items
    }

    /// Returns whether that led to an event.
    fn carry_out_actions(&mut self, id: NodeId) -> bool {
        let mut has_news = false;
        while let Some(node) = self.nodes.get_mut(&id) {
            node.given_up
                .take()
                .iter()
                .for_each(|message| self.ledger.given_up(message));
            let Some(action) = node.pipeline.next_action() else {
                break;
            };
            has_news |= matches!(
                action,
                Action::JudgeFault { .. } | Action::Unload(_) | Action::Seek(_)
            );
            self.carry_out(id, action);
        }
        has_news
    }

    fn send(&mut self, node: NodeId, id: BatchId) {
        let batch = self.nodes[&node].pipeline.batch(id).unwrap();
        let copy = |record: &Output| Output {
            visible: None,
            ..record.clone()
        };
        let records = Vec::from_iter(batch.records().map(copy));
        self.ledger.sent_bytes += records.iter().map(|record| record.size).sum::<usize>();
        let request = ProduceRequest {
            node,
            producer: batch.producer,
            batch: id,
            partition: batch.partition.clone(),
            records,
        };
        self.after_latency(Timer::Produce(request));
    }

    fn carry_out(&mut self, id: NodeId, action: Action<Models>) {
        match &action {
            Action::Assign(positions) => self.note(format_args!("node {id} takes {positions:?}")),
            Action::Seek(positions) => self.note(format_args!("node {id} seeks {positions:?}")),
            Action::Log(notice) => self.note(format_args!("node {id}: {notice:?}")),
            Action::End(ending) => self.note(format_args!("node {id} ends: {ending:?}")),
            _ => {}
        }
        let node = self.nodes.get_mut(&id).unwrap();
        match action {
            Action::Subscribe(_) => self.join(id),
            Action::Assign(positions) => {
                node.consumer.assign(&positions);
                self.acknowledge(id, &[]);
            }
            Action::Unassign(partitions) => {
                node.consumer.unassign(&partitions);
                if self.coordinator.is_member(id) {
                    return self.acknowledge(id, &partitions);
                }
                node.pipeline.handle(Event::MembershipLost(false), self.now);
                self.join(id);
            }
            Action::Seek(positions) => {
                self.ledger.seeks += 1;
                for (partition, position) in positions {
                    match self.random.u8(..20) {
                        0 => node.pipeline.handle(Event::SeekFailed(partition), self.now),
                        _ => node.consumer.seek(&partition, position),
                    }
                }
            }
            Action::Pause(partitions) => partitions
                .iter()
                .for_each(|partition| node.consumer.pause(partition)),
            Action::Unload(partition) => {
                while self.deliver_chunk(id, partition.partition.0 as usize) {}
                self.nodes.get_mut(&id).unwrap().consumer.pause(&partition);
            }
            Action::Commit(commits) => self.after_latency(Timer::Commit {
                id,
                was_member: self.coordinator.is_member(id),
                commits,
            }),
            Action::Produce(batches) => batches.into_iter().for_each(|batch| self.send(id, batch)),
            Action::Transaction(step) => {
                let generation = self.coordinator.generation(id);
                self.after_latency(Timer::Transaction {
                    id,
                    generation,
                    step,
                });
            }
            Action::Query(query) => {
                if let Query::OutputTopic(_) = query {
                    assert!(
                        !std::mem::replace(&mut node.is_looking_up, true),
                        "two lookups at once"
                    );
                }
                self.after_latency(Timer::Answer(id, query));
            }
            Action::Restore(restore) => self.restore(id, restore),
            Action::StartRun(run) => self.start_run(id, run),
            Action::RecallRun(run) => {
                _ = node
                    .runs
                    .entry(run)
                    .and_modify(|task| task.is_ending = true)
            }
            Action::CancelRun(run) => {
                for message in node
                    .runs
                    .remove(&run)
                    .into_iter()
                    .flat_map(|task| task.in_call)
                {
                    self.ledger.call_ended(&message, None);
                }
            }
            Action::Succeeded(version) => {
                if let Some(undecided) = version.undecided.take() {
                    node.probation.borrow_mut().succeeded(&undecided.build);
                }
            }
            Action::JudgeFault { fault, version } => {
                let verdict = node.probation.borrow_mut().faulted(&version.build);
                node.pipeline
                    .handle(Event::FaultJudged(fault, verdict), self.now);
            }
            Action::RollBack { version, .. } => self.roll_back(id, &version),
            Action::Reply(_, result) => self.ledger.replies.extend(result),
            Action::Redrive(RedriveStep::Read) => {
                let items = Vec::from_iter(
                    node.letters
                        .drain(..node.letters.len().min(1000))
                        .map(Fetched::Record),
                );
                let event = RedriveEvent::Letters {
                    items,
                    is_last: node.letters.is_empty(),
                };
                self.after_latency(Timer::Deliver(id, Event::Redrive(event)));
            }
            Action::Redrive(RedriveStep::Save(endings)) => {
                self.ledger.marked(&endings);
                self.after(
                    millis(5),
                    Timer::Deliver(id, Event::Redrive(RedriveEvent::Saved)),
                );
            }
            Action::Redrive(RedriveStep::Closed {
                interruption,
                endings,
            }) => {
                self.ledger.marked(&endings);
                self.ledger.redrives.push(interruption.is_none());
                self.after_latency(Timer::Deliver(id, Event::Redrive(RedriveEvent::Finished)));
            }
            Action::Log(Notice::Message {
                message,
                event: MessageEvent::Skipped { .. },
                ..
            }) => self.ledger.skipped(&message),
            Action::Log(Notice::Message {
                message,
                event: MessageEvent::SkippedForAge,
                ..
            }) => {
                let age = millis((self.clock() - message.timestamp().unwrap()) as u64);
                assert!(age >= self.setup.config.lane.age.max_age.unwrap());
                self.ledger.forget(&message);
            }
            Action::Log(Notice::CancelledForHandOver(_)) => self.hand_over_ran_out(id),
            Action::Log(_) => {}
            Action::End(Ending::Leave { is_clean, .. }) => {
                self.ledger.stopped(is_clean);
                self.remove_node(id);
                self.leave(id);
            }
            Action::End(Ending::Fenced(_)) => self.crash(id),
            Action::End(_) => {
                let is_stopping = node.is_stopping;
                self.crash(id);
                if !is_stopping {
                    self.after(seconds(5), Timer::Start);
                }
            }
        }
    }
}
