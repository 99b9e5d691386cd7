//! One subscription's data path, from fetch to commit, as one machine with one owner.
//!
//! A driver repeats three steps, and holds no rule of its own:
//!
//! 1. It passes on what has happened, with [`Pipeline::handle`].
//! 2. It calls [`Pipeline::advance`], which says when to do so again at the latest.
//! 3. It carries out each [`Pipeline::next_action`]. If that led to an event, it goes round at once.
//!
//! The engine's driver does that with librdkafka and Wasmtime, and the simulator's with models of them.

mod commit;
mod event;
mod redrive;

use std::time::Instant;

pub use event::{Answer, Event};
pub use redrive::{LetterLog, RedriveEvent};

use crate::action::outbox::Outbox;
use crate::action::{Action, BatchId};
use crate::clock::WallClock;
pub use crate::config::{Config, LaneSettings};
use crate::counters::Counters;
use crate::group::{Goal, Group, Phase, Progress};
use crate::lane::{self, LaneTrace, Lanes};
use crate::partition::PartitionStatus;
use crate::payload::Payloads;
use crate::policy::Outage;
use crate::policy::destinations::DownDestination;
use crate::sink::Batch;
use crate::{TopicIds, TopicPartition};
use redrive::Redrive;

/// What a pipeline shows of itself.
pub struct Status {
    pub phase: Phase,
    pub activity: &'static str,
    /// The handler said `unavailable`, and calls are slowed to probes.
    pub outage: Option<Outage>,
    pub down_destinations: Vec<DownDestination>,
    /// This node's share of `rate_limit`, in tries a second.
    pub rate_limit: Option<f64>,
    pub partitions: Vec<PartitionStatus>,
    pub missing_topics: Vec<String>,
    /// Only under `--until-end`, once the end is known.
    pub progress: Option<Progress>,
}

pub struct Pipeline<P: Payloads> {
    lane_settings: LaneSettings,
    group: Group<P>,
    lanes: Lanes<P>,
    prefetch_budget: usize,
    is_redriving: bool,
    redrive: Option<Redrive<P>>,
}

impl<P: Payloads> Pipeline<P> {
    /// `goal` is that of the pipeline which this one replaces.
    pub fn new(config: Config, payloads: P, goal: Option<Goal>, now: Instant) -> Self {
        Self {
            lane_settings: config.lane,
            group: Group::new(config, goal, now),
            lanes: Lanes::new(&config, payloads, Outbox::new(now)),
            prefetch_budget: 0,
            is_redriving: false,
            redrive: None,
        }
    }

    pub fn handle(&mut self, event: Event<P>, now: Instant) {
        let Self { group, lanes, .. } = self;
        lanes.cx.out.now = now;
        match event {
            Event::Assigned(partitions) => group.assigned(partitions, now),
            Event::Revoked(partitions) => group.revoked(partitions, now),
            Event::MembershipLost(is_lost) => group.is_lost = is_lost,
            Event::Fetched {
                partition,
                items,
                watermarks,
            } => {
                if let Some(partition) = group.partitions.get_mut(&partition) {
                    partition.take_fetched(items, watermarks, lanes);
                }
            }
            Event::Unreadable(id, error) => {
                if let Some(partition) = group.partitions.get_mut(&id) {
                    partition.take_unreadable(error, &mut lanes.cx.out);
                }
            }
            Event::Queued(id, bytes) => group
                .partitions
                .get_mut(&id)
                .into_iter()
                .for_each(|partition| partition.set_queued_bytes(bytes)),
            Event::SeekFailed(id) => group
                .partitions
                .get_mut(&id)
                .into_iter()
                .for_each(|partition| partition.seek_failed(now)),
            Event::Committed(stored, failure) => group.take_commit_answer(&stored, failure, lanes),
            Event::Produced(batch, result) => lanes.produced(batch, result),
            Event::Transaction(answer) => self.take_transaction_step(answer),
            Event::ProducerDisconnected => lanes.cx.sink.note_disconnection(),
            Event::KafkaError(error) => group.client_failed(error, &mut lanes.cx.out),
            Event::Answer(answer) => self.take_answer(answer),
            Event::Restored(restore) => {
                let partition = group.partitions.get(&restore.partition);
                if partition.is_some_and(|partition| partition.generation == restore.generation) {
                    lanes.get_mut(restore.generation).0.restored();
                }
            }
            Event::TimersDue(partition, wake_ups) => {
                if let Some(partition) = group.partitions.get_mut(&partition) {
                    partition.timers.offer(wake_ups, lanes);
                }
            }
            Event::RunReported(report) => lanes.take_report(report),
            Event::FaultJudged(fault, verdict) => lanes.take_verdict(fault, verdict),
            Event::HandlerChanged => lanes.handler_changed(),
            Event::Budget { buffer, prefetch } => {
                lanes.buffer = buffer;
                self.prefetch_budget = prefetch;
            }
            Event::Holds(holds) => {
                lanes.cx.out.clock = WallClock {
                    reading: holds.clock,
                    read_at: now,
                };
                group.set_holds(holds, lanes);
            }
            Event::Command(partition, instruction) => match group.partitions.get_mut(&partition) {
                Some(partition) => partition.take_command(instruction, lanes),
                None => lanes.cx.out.push(Action::Reply(instruction.id, None)),
            },
            Event::ResetAttempts(partition) => {
                if let Some(partition) = group.partitions.get(&partition) {
                    lanes.get_mut(partition.generation).0.reset_attempts(now);
                }
            }
            Event::Redrive(event) => self.take_redrive_event(event),
            Event::Stop(deadline) => _ = group.stop.get_or_insert(deadline),
        }
    }

    fn take_answer(&mut self, answer: Answer) {
        let Self { group, lanes, .. } = self;
        match answer {
            Answer::Start(answer) => group.started(answer, &mut lanes.cx.out),
            Answer::Topics(answer) => group.topics_found(answer, &mut lanes.cx.out),
            Answer::Committed(answer) => group.assign(answer, lanes),
            Answer::Survey(answer) => group.surveyed(answer, lanes),
            Answer::TopicIds(answer) => group.topics_checked(answer, &mut lanes.cx.out),
            Answer::OutputTopic(name, answer) => {
                if let Ok(info) = &answer {
                    group.watch_topics([name.clone()].into_iter());
                    let ids = TopicIds::from_iter(info.id.map(|id| (name.clone(), id)));
                    group.check_topic_ids(&ids, &mut lanes.cx.out);
                }
                lanes.topic_looked_up(&name, answer);
            }
        }
    }

    fn take_redrive_event(&mut self, event: RedriveEvent<P::Message>) {
        match event {
            RedriveEvent::Began => self.is_redriving = true,
            RedriveEvent::Open { log, start } => {
                self.end_redrive();
                self.redrive = Some(Redrive::open(
                    log,
                    start,
                    self.lane_settings,
                    &mut self.lanes,
                ));
            }
            RedriveEvent::Letters { items, is_last } => {
                if let Some(redrive) = &mut self.redrive {
                    redrive.take_letters(items, is_last);
                }
            }
            RedriveEvent::Saved => self.redrive.iter_mut().for_each(Redrive::saved),
            RedriveEvent::OwnedUntil(time) => {
                self.redrive
                    .iter_mut()
                    .for_each(|redrive| redrive.owned_until = time);
            }
            RedriveEvent::Cancel => {
                if let Some(redrive) = &mut self.redrive {
                    redrive.cancel(self.lanes.cx.out.now);
                }
            }
            RedriveEvent::Finished => {
                self.is_redriving = false;
                self.end_redrive();
            }
        }
    }

    fn end_redrive(&mut self) {
        if let Some(redrive) = self.redrive.take() {
            redrive.end(&mut self.lanes);
        }
    }

    /// Does all that is due. Returns when it must be called again, if no event comes before.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.lanes.cx.out.now = now;
        self.deliver_committed();
        let Self { group, lanes, .. } = self;
        group.prepare_lanes(self.is_redriving, lanes);
        let must_end = group.stop.is_some() || group.is_quiet();
        self.redrive = self
            .redrive
            .take()
            .and_then(|redrive| redrive.advance(must_end, lanes));
        // A node that has lost its partitions during a redrive goes on as if it had one.
        let own_partitions = group.partitions.len().max(self.is_redriving.into());
        lanes
            .cx
            .admission
            .set_share(own_partitions, group.all_partitions);
        lanes.advance();
        group.steer_consumer(self.prefetch_budget, lanes);
        self.commit_if_due();
        self.lanes.cx.out.deadline.take()
    }

    pub fn next_action(&mut self) -> Option<Action<P>> {
        self.lanes.cx.out.actions.pop_front()
    }

    /// Whether the driver should pass on more of what the consumer has fetched for this partition.
    pub fn wants_records(&self, partition: &TopicPartition) -> bool {
        self.group
            .partitions
            .get(partition)
            .is_some_and(|partition| partition.wants_records())
    }

    /// The partition's message time, if the driver should look for timers that are due.
    pub fn timer_clock(&self, partition: &TopicPartition) -> Option<i64> {
        self.group
            .partitions
            .get(partition)?
            .timers
            .clock(&self.lanes)
    }

    /// Whether any partition is using the node's memory for prefetch.
    pub fn has_backlog(&self) -> bool {
        self.group
            .partitions
            .values()
            .any(|partition| partition.has_slot())
    }

    /// A batch that is under way.
    pub fn batch(&self, id: BatchId) -> Option<&Batch<P::Output>> {
        self.lanes.cx.sink.batch(id)
    }

    pub fn status(&mut self) -> Status {
        let admission = &self.lanes.cx.admission;
        Status {
            phase: self.group.phase(),
            activity: match self.lanes.cx.sink.awaits_producer() {
                true => "starting its transactional producer",
                false => self.group.activity(),
            },
            outage: admission.breaker.outage().cloned(),
            down_destinations: self.lanes.cx.destinations.down(),
            rate_limit: admission.rate(),
            partitions: self
                .group
                .partitions
                .values_mut()
                .map(|partition| partition.status(&self.lanes))
                .collect(),
            missing_topics: self.group.missing_topics.clone(),
            progress: self.group.goal.as_ref().map(Goal::progress),
        }
    }

    /// What was counted since this was last called.
    pub fn take_counters(&mut self) -> Counters {
        std::mem::take(&mut self.lanes.cx.out.counters)
    }

    /// Lists at most `max_messages`, but one of each lane at least.
    pub fn trace(&self, mut max_messages: usize) -> Vec<LaneTrace> {
        let lanes = self
            .group
            .partitions
            .values()
            .map(|partition| self.lanes.get(partition.generation));
        let trace = |lane: &lane::Lane<P>| {
            let trace = lane.trace(max_messages.max(1));
            max_messages = max_messages.saturating_sub(trace.messages.len());
            trace
        };
        lanes.map(trace).collect()
    }

    pub fn take_goal(&mut self) -> Option<Goal> {
        self.group.goal.take()
    }
}
