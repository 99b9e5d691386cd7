//! All lanes of a subscription, and how they share the buffer and take turns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::Context;
use super::{Credit, Lane};
use crate::action::outbox::Outbox;
use crate::action::{BatchId, FaultId};
use crate::checkpoint::{Checkpoint, metadata};
use crate::config::{Config, LaneSettings};
use crate::cpu_cache;
use crate::payload::Payloads;
use crate::policy::admission::{Admission, Denied};
use crate::policy::destinations::Destinations;
use crate::policy::probation::AfterFault;
use crate::run::RunReport;
use crate::sink::{BatchFailure, Deliveries, Sink, TransactionOutcome};
use crate::topic_limits::TopicInfo;
use crate::{ClientError, Generation, TopicPartition};

/// Only messages that wait behind failing keys can fill this much.
const MAX_INPUT: usize = 32 << 20;
/// Lanes that share a worker each make outputs more slowly, and so need less room for those under way.
const OUTPUT_PER_WORKER: usize = 7 << 20;
/// The same where they are kept until their transaction has committed, and what each millisecond of a round trip adds.
const UNCOMMITTED_PER_WORKER: usize = 32 << 20;
const UNCOMMITTED_PER_MILLISECOND: usize = 2 << 20;
/// Each producer has batches of its own under way, which would otherwise be small.
const OUTPUT_PER_FURTHER_PRODUCER: usize = 512 << 10;
/// Room for a full batch and part of the next, with the messages that they were made from.
const MIN_USEFUL_OUTPUT: usize = 3 << 20;
const MAX_USEFUL_OUTPUT: usize = 32 << 20;

pub(crate) struct Lanes<P: Payloads> {
    pub cx: Context<P>,
    lanes: BTreeMap<Generation, Lane<P>>,
    last_generation: Generation,
    /// The lane that started the last run. The next gets the first chance at another.
    last_served: Generation,
    /// The subscription's part of `node.buffer`.
    pub buffer: usize,
    /// More messages would not be handled any sooner.
    pub is_saturated: bool,
}

impl<P: Payloads> Lanes<P> {
    pub fn new(config: &Config, payloads: P, out: Outbox<P>) -> Self {
        let mut random = fastrand::Rng::with_seed(config.seed);
        let cx = Context {
            destinations: Destinations::new(config.lane.inflight, out.now),
            sink: Sink::new(config.sink, random.usize(..1 << 16), out.now),
            out,
            admission: Admission::new(config.lane.inflight, config.rate_limit),
            metadata_limit: metadata::DEFAULT_LIMIT,
            payloads,
            retry: config.retry,
            random,
            workers: config.workers,
            packed_runs: 0,
            runs_started: 0,
            sink_is_full: false,
        };
        Self {
            cx,
            lanes: BTreeMap::new(),
            last_generation: Generation(0),
            last_served: Generation(0),
            buffer: 0,
            is_saturated: false,
        }
    }

    pub fn open(
        &mut self,
        partition: TopicPartition,
        settings: LaneSettings,
        start: Option<&Checkpoint>,
    ) -> Generation {
        self.last_generation.0 += 1;
        let lane = Lane::new(
            self.last_generation,
            partition,
            settings,
            start,
            self.cx.out.now,
        );
        self.lanes.insert(self.last_generation, lane);
        self.last_generation
    }

    /// Cancels what the lane still has under way, and forgets it.
    pub fn remove(&mut self, generation: Generation) {
        if let Some(mut lane) = self.lanes.remove(&generation) {
            lane.cancel(&mut self.cx);
            // A transaction may have its offsets, even if it was cancelled before.
            self.cx.sink.abandon(generation);
        }
    }

    /// Whoever opened a lane may ask for it, until they remove it.
    pub fn get(&self, generation: Generation) -> &Lane<P> {
        &self.lanes[&generation]
    }

    pub fn get_mut(&mut self, generation: Generation) -> (&mut Lane<P>, &mut Context<P>) {
        let lane = self
            .lanes
            .get_mut(&generation)
            .expect("a lane lives until its owner removes it");
        (lane, &mut self.cx)
    }

    pub fn take_report(&mut self, report: RunReport<P>) {
        if let Some(lane) = self.lanes.get_mut(&report.id.generation) {
            lane.take_report(report, &mut self.cx);
        }
    }

    pub fn take_verdict(&mut self, fault: FaultId, verdict: AfterFault) {
        if let Some(lane) = self
            .lanes
            .get_mut(&fault.generation)
            .filter(|lane| !lane.cancelled)
        {
            lane.take_verdict(fault.offset, verdict, &mut self.cx);
        }
    }

    pub fn produced(&mut self, batch: BatchId, result: Result<(), BatchFailure>) {
        let deliveries = self.cx.sink.produced(batch, result, &mut self.cx.out);
        self.deliver(deliveries);
    }

    /// Returns how the transaction has ended, if it has.
    pub fn take_transaction_step(
        &mut self,
        answer: Result<(), ClientError>,
    ) -> Option<TransactionOutcome> {
        let (outcome, deliveries) = self.cx.sink.take_step(answer, &mut self.cx.out)?;
        self.deliver(deliveries);
        if let TransactionOutcome::Aborted(_) = outcome {
            self.lanes
                .values_mut()
                .for_each(|lane| lane.stall_overtakers(&mut self.cx));
        }
        Some(outcome)
    }

    pub fn deliver(&mut self, deliveries: Vec<Deliveries<P::Output>>) {
        for mut rest in deliveries {
            while let Some(delivery) = rest.next() {
                if let Some(later) = rest.token_after(cpu_cache::AHEAD)
                    && let Some(lane) = self.lanes.get(&later.generation)
                {
                    lane.window.load_into_cache(later.offset);
                }
                if let Some(lane) = self.lanes.get_mut(&delivery.token.generation) {
                    lane.take_delivery(delivery, &mut self.cx);
                }
            }
        }
    }

    pub fn topic_looked_up(&mut self, name: &Arc<str>, answer: Result<TopicInfo, ClientError>) {
        let now = self.cx.out.now;
        if self.cx.sink.looked_up(name, answer, now) {
            self.lanes
                .values_mut()
                .for_each(|lane| lane.topic_looked_up(now));
        }
    }

    pub fn handler_changed(&mut self) {
        self.lanes
            .values_mut()
            .for_each(|lane| lane.handler_changed(&self.cx));
    }

    /// Half of the buffer is for input and half for output, evenly by lane.
    pub fn divide_buffer(&mut self) {
        let count = self.lanes.len().max(1);
        let half = self.buffer / 2;
        let abandoned = self.cx.sink.abandoned_bytes();
        let per_worker = self.cx.sink.round_trip().map_or(OUTPUT_PER_WORKER, |trip| {
            UNCOMMITTED_PER_WORKER + UNCOMMITTED_PER_MILLISECOND * trip.as_millis() as usize
        });
        let for_all = per_worker * self.cx.workers
            + OUTPUT_PER_FURTHER_PRODUCER * (self.cx.sink.producers() - 1);
        let useful = (for_all / count).clamp(MIN_USEFUL_OUTPUT, MAX_USEFUL_OUTPUT);
        let credit = Credit {
            input: (half / count).min(MAX_INPUT),
            output: (half.saturating_sub(abandoned) / count).min(useful),
        };
        self.cx.sink_is_full = abandoned > 0 && abandoned >= half;
        self.lanes
            .values_mut()
            .for_each(|lane| lane.credit = credit);
    }

    /// Starts the runs that may start, and sends the batches that are due.
    pub fn advance(&mut self) {
        self.cx.destinations.prune(self.cx.out.now);
        self.lanes
            .values_mut()
            .for_each(|lane| lane.advance(&mut self.cx));
        let runs = self.lanes.values().flat_map(|lane| &lane.runs);
        self.cx.packed_runs = runs.filter(|run| run.is_packed).count();
        let is_denied = self.start_runs().is_err();
        self.is_saturated = is_denied || self.cx.packed_runs >= self.cx.workers;
        let is_held = |lane: &Lane<P>| !lane.cancelled && lane.is_held_by_linger(&self.cx);
        let is_hurried = self.lanes.values().any(is_held) || self.is_half_lingering();
        self.cx.sink.advance(is_hurried, &mut self.cx.out);
    }

    /// Whether unsent records take half of the room for outputs. Sent now, they are answered while the other half fills.
    fn is_half_lingering(&self) -> bool {
        let lanes = || self.lanes.values().filter(|lane| lane.writes.in_sink > 0);
        if lanes().any(|lane| lane.writes.has_outgrown_metadata) {
            return false;
        }
        let in_sink: usize = lanes().map(|lane| lane.writes.in_sink).sum();
        let bytes: usize = lanes().map(|lane| lane.writing.bytes).sum();
        let room: usize = lanes().map(|lane| lane.credit.output).sum();
        in_sink > 0 && 2 * self.cx.sink.lingering_records() * (bytes / in_sink) >= room
    }

    /// Gives each lane one run in turn, for as long as any wants another.
    fn start_runs(&mut self) -> Result<(), Denied> {
        let has_work = |(&generation, lane): (&Generation, &Lane<P>)| {
            (lane.unhandled.count > 0).then_some(generation)
        };
        let mut turns = Vec::from_iter(self.lanes.iter().filter_map(has_work));
        let served = turns.partition_point(|&generation| generation <= self.last_served);
        turns.rotate_left(served);
        let mut turns = std::collections::VecDeque::from(turns);
        while let Some(generation) = turns.pop_front() {
            let permit = self
                .cx
                .admission
                .permit(self.cx.out.now)
                .inspect_err(|denied| {
                    if let Denied::Until(due) = denied {
                        self.cx.out.wake_at(*due);
                    }
                })?;
            let (lane, cx) = self.get_mut(generation);
            if lane.start_run(permit, cx) {
                self.last_served = generation;
                turns.push_back(generation);
            }
        }
        Ok(())
    }
}
