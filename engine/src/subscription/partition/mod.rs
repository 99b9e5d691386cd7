//! The poller's side of one partition: it moves messages from Kafka's queue into the lane, as far
//! as the lane has credit. What is not taken stays in the queue, which is what stops the fetching.

mod orders;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;
use tracing::{debug, warn};
use wasmill_core::lane::{Credit, Intake, Message, OVERHEAD};

use super::lane::{Lane, Machine};
use super::output::{Outlet, PATIENCE};
use super::runner::Runner;
use super::status::{FailingMessage, PartitionStatus};
use super::{Counters, Shared};
use crate::kafka::{Error, Fetched, PartitionQueue, Record, TopicPartition};
use orders::Progress;
pub use orders::{Order, seek_note, seek_outcome};

/// The most messages handed over at once, so that one partition cannot keep the poller from others.
const MAX_BATCH: usize = 2048;

/// Each message in librdkafka's queue pins the whole response that brought it, other partitions'
/// data included. So a queue from which the lane takes less than `STAGE_BYTES` in this time is
/// copied out, and its partition is paused once that much is staged.
const UNPIN_EVERY: Duration = Duration::from_secs(1);
const STAGE_BYTES: usize = 4 << 20;
const REMIND_EVERY: Duration = Duration::from_millis(100);

pub struct Partition {
    shared: Arc<Shared>,
    outlet: Arc<Outlet>,
    queue: PartitionQueue,
    /// Taken from the queue, but not yet by the lane.
    staged: VecDeque<Fetched>,
    lane: Arc<Lane>,
    task: JoinHandle<()>,
    credit: Credit,
    seek_to: Option<i64>,
    /// The lane takes no more until it rings.
    full: bool,
    /// When the lane was last told to close.
    closed_at: Option<Instant>,
    cancelled: bool,
    paused: bool,
    /// It is paused, or the node is quiet.
    held: bool,
    /// The first is the one that `progress` is about.
    orders: VecDeque<Order>,
    progress: Option<Progress>,
    /// The metadata of its commits.
    note: Option<String>,
    /// Bytes that the lane has taken since this time.
    taken: (usize, Instant),
    /// The lowest offset with an output under way, and since when it has been that.
    unacknowledged: Option<(i64, Instant)>,
    /// The end of the log, as the broker last reported it.
    pub end: Option<i64>,
}

/// What a visit to a partition found.
#[derive(Default)]
pub struct Visit {
    /// More is ready at once.
    pub again: bool,
    pub wants_commit: bool,
    pub errors: Vec<Error>,
}

impl Partition {
    pub fn start(
        shared: &Arc<Shared>,
        outlet: &Arc<Outlet>,
        id: TopicPartition,
        queue: PartitionQueue,
        committed: Option<i64>,
        note: Option<String>,
    ) -> Self {
        // A new lane takes one message at a time until the poller has divided the buffer anew.
        let credit = Credit {
            input: 0,
            output: 0,
        };
        let (lane, task) = start_lane(shared, outlet, id, credit, committed);
        let (shared, outlet, staged) = (shared.clone(), outlet.clone(), VecDeque::new());
        Self {
            shared,
            outlet,
            queue,
            staged,
            lane,
            task,
            credit,
            seek_to: None,
            full: false,
            closed_at: None,
            cancelled: false,
            paused: false,
            held: false,
            orders: VecDeque::new(),
            progress: None,
            note: note.filter(|note| note.starts_with("wasmill.")),
            taken: (0, Instant::now()),
            unacknowledged: None,
            end: None,
        }
    }

    pub fn set_credit(&mut self, credit: Credit) {
        self.credit = credit;
        self.lane.lock().machine.set_credit(credit);
    }

    /// librdkafka pauses and resumes every partition around a rebalance, at a position of its own
    /// reckoning. A seek makes the lane's position the one that counts, and wakes the fetcher.
    pub fn realign(&mut self) {
        let machine = &mut self.lane.lock().machine;
        self.seek_to = machine.take_seek().or(machine.position());
    }

    pub fn visit(&mut self, visit: &mut Visit) {
        if self.lane.poller.take() {
            let machine = &mut self.lane.lock().machine;
            self.seek_to = machine.take_seek().or(self.seek_to);
            visit.wants_commit |= self.is_closing() || machine.awaits_commit();
            self.full = false;
        }
        visit.wants_commit |= self.follow_orders();
        if self.is_closing() {
            return;
        }
        if self.queue.is_paused() && self.staged.is_empty() {
            self.realign();
        }
        if let Some(offset) = self.seek_to {
            self.staged.clear();
            // It fails while the fetcher is still starting. Nothing is fed until it has worked.
            if let Err(error) = self.queue.seek(offset) {
                return debug!(partition = %self.lane.id, %error, "the seek will be tried again");
            }
            self.seek_to = None;
        }
        if self.has_work() {
            self.feed(visit);
            visit.again |= self.has_work();
        }
    }

    /// Frees the fetch responses that a slow or stuck lane would keep in memory.
    pub fn unpin(&mut self, now: Instant) {
        if now.saturating_duration_since(self.taken.1) < UNPIN_EVERY {
            return;
        }
        let (taken, _) = std::mem::replace(&mut self.taken, (0, now));
        if taken >= STAGE_BYTES
            || self.is_closing()
            || self.seek_to.is_some()
            || self.queue.is_paused()
        {
            return;
        }
        let size = |fetched: &Fetched| {
            OVERHEAD
                + if let Fetched::Record(record) = fetched {
                    record.size()
                } else {
                    0
                }
        };
        let mut bytes: usize = self.staged.iter().map(size).sum();
        while bytes < 2 * STAGE_BYTES && self.queue.is_ready() {
            let known = self.staged.len();
            self.queue.fetch(&mut self.staged);
            bytes += self.staged.range(known..).map(size).sum::<usize>();
        }
        if bytes >= STAGE_BYTES
            && let Err(error) = self.queue.pause()
        {
            debug!(partition = %self.lane.id, %error, "the pause will be tried again");
        }
        // The lane may have room for what is now staged.
        self.lane.poller.wake();
    }

    fn has_work(&mut self) -> bool {
        !self.full && (!self.staged.is_empty() || self.queue.is_ready())
    }

    fn feed(&mut self, visit: &mut Visit) {
        let (intake, mut position) = {
            let machine = &self.lane.lock().machine;
            (machine.intake(), machine.position())
        };
        // A lane that takes nothing is about to ask for a seek.
        let Some(mut intake) = intake else {
            return self.full = true;
        };
        let (batch, stop) = self.gather(&mut intake, &mut position, visit);
        let end = self.queue.watermarks().1;

        let mut state = self.lane.lock();
        let accepted = state.machine.push(batch, Instant::now());
        if let Some(position) = position {
            state.machine.skip_to(position);
        }
        if stop == Stop::LogEnded {
            state.machine.reach_end();
        } else if let Some(end) = end {
            state.machine.see_end(end);
        }
        if stop == Stop::LaneFull && accepted {
            state.machine.want_refill();
            // The runner may have emptied the lane while the batch was gathered.
            self.full = !state.machine.take_refill();
        }
        drop(state);
        self.lane.runner.notify_one();
        if stop == Stop::LogShrank {
            let (subscription, partition) = (&*self.shared.config.name, &self.lane.id);
            warn!(subscription, %partition, "the offset is past the end of the log; starting again from the earliest");
            self.restart_lane(None);
            self.end = None;
        }
    }

    /// Takes what the lane admits, and moves `position` past it.
    fn gather(
        &mut self,
        intake: &mut Intake,
        position: &mut Option<i64>,
        visit: &mut Visit,
    ) -> (Vec<Record>, Stop) {
        let mut batch = Vec::new();
        while batch.len() < MAX_BATCH {
            if self.staged.is_empty() && !self.queue.is_paused() {
                self.queue.fetch(&mut self.staged);
            }
            let offset = match self.staged.front() {
                None => break,
                Some(Fetched::Record(record)) if !intake.admit(record.size()) => {
                    return (batch, Stop::LaneFull);
                }
                Some(Fetched::Record(Record { offset, .. }) | Fetched::End(offset)) => {
                    Some(*offset)
                }
                Some(Fetched::Failed(_)) => None,
            };
            match (offset, *position) {
                (Some(offset), Some(expected)) if offset < expected => {
                    return (batch, Stop::LogShrank);
                }
                (Some(offset), Some(expected)) if offset > expected => {
                    self.check_gap(expected, offset)
                }
                _ => {}
            }
            match self.staged.pop_front() {
                Some(Fetched::Record(record)) => {
                    *position = Some(record.offset + 1);
                    self.taken.0 += record.size() + OVERHEAD;
                    batch.push(record);
                }
                Some(Fetched::End(end)) => {
                    *position = Some(end);
                    return (batch, Stop::LogEnded);
                }
                Some(Fetched::Failed(error)) => visit.errors.push(error),
                None => {}
            }
        }
        (batch, Stop::Enough)
    }

    /// Compaction and transactions leave gaps too. One below the log's start means deleted messages.
    fn check_gap(&self, expected: i64, found: i64) {
        if let Some(earliest) = self
            .queue
            .watermarks()
            .0
            .filter(|&earliest| earliest > expected)
        {
            let resumed_at = earliest.min(found);
            self.lane.lock().counters.offsets_lost += resumed_at.abs_diff(expected);
            let (subscription, partition) = (&*self.shared.config.name, &self.lane.id);
            warn!(subscription, %partition, expected, resumed_at, "messages were deleted from the topic before they were handled");
        }
    }

    /// Starts a new generation, after a seek or once the topic was truncated or made anew.
    fn restart_lane(&mut self, committed: Option<i64>) {
        self.task.abort();
        let counters = std::mem::take(&mut self.lane.lock().counters);
        (self.lane, self.task) = start_lane(
            &self.shared,
            &self.outlet,
            self.lane.id.clone(),
            self.credit,
            committed,
        );
        let mut state = self.lane.lock();
        state.counters = counters;
        state.machine.set_paused(self.held, Instant::now());
    }

    pub fn lane(&self) -> &Arc<Lane> {
        &self.lane
    }

    /// Starts only the gaps. Call it again as time passes, since a message can cease to be one.
    pub fn close(&mut self, now: Instant) {
        if self
            .closed_at
            .is_none_or(|at| now.saturating_duration_since(at) >= REMIND_EVERY)
        {
            self.closed_at = Some(now);
            self.lane.lock().machine.close();
            self.lane.wake();
        }
    }

    fn is_closing(&self) -> bool {
        self.closed_at.is_some()
    }

    /// Cancels what is still under way. Returns whether there was anything.
    pub fn cancel(&mut self) -> bool {
        let was_busy = !self.is_drained();
        self.task.abort();
        self.cancelled = true;
        was_busy
    }

    /// Closed, and with nothing left that could move the offset.
    pub fn is_drained(&self) -> bool {
        self.is_closing() && (self.cancelled || self.lane.lock().machine.is_drained())
    }

    pub fn has_crashed(&self) -> bool {
        !self.is_closing() && self.task.is_finished()
    }

    /// The offset to commit, if Kafka does not have it yet.
    pub fn uncommitted(&self) -> Option<i64> {
        if let Some(Progress::Committing { offset, .. }) = self.progress {
            return Some(offset);
        }
        let machine = &self.lane.lock().machine;
        machine
            .committable()
            .filter(|&offset| Some(offset) > machine.committed())
    }

    pub fn set_committed(&mut self, offset: i64) {
        if self.finish_seek(offset) {
            return;
        }
        let mut state = self.lane.lock();
        // An answer from before the log shrank is not about this lane.
        if Some(offset) <= state.machine.committable() {
            state.machine.set_committed(offset);
        }
        self.lane.runner.notify_one();
    }

    /// Moves the lane's counts to `total`, and describes the partition.
    pub fn sweep(&mut self, total: &mut Counters, now: Instant) -> PartitionStatus {
        let end = self.end.max(self.queue.watermarks().1);
        let mut state = self.lane.lock();
        *total += std::mem::take(&mut state.counters);
        let waiting = state.machine.lowest_unacknowledged();
        self.unacknowledged
            .take_if(|(offset, _)| Some(*offset) != waiting);
        let since = waiting.map(|offset| self.unacknowledged.get_or_insert((offset, now)).1);
        let overdue = waiting
            .filter(|_| since.is_some_and(|since| now.saturating_duration_since(since) > PATIENCE));
        let error = || "Kafka has not yet acknowledged an output".into();
        let overdue = overdue.map(|offset| FailingMessage {
            offset,
            key: None,
            attempt: None,
            error: error(),
            stuck: true,
        });
        let troubles = || state.troubles.values().chain(&overdue);
        PartitionStatus {
            id: self.lane.id.clone(),
            done: state.machine.committable(),
            committed: state.machine.committed(),
            end,
            in_flight: state.machine.in_flight(),
            buffered_bytes: state.machine.bytes_held(),
            trouble: troubles()
                .min_by_key(|trouble| (!trouble.stuck, trouble.offset))
                .cloned(),
            paused: self.paused,
            at_rest: self.held
                && state.machine.is_at_rest()
                && state.machine.committed() >= state.machine.committable(),
            failing: state.troubles.len(),
            stuck: troubles().filter(|trouble| trouble.stuck).count(),
        }
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.task.abort();
        // Outputs under way keep the lane alive, but need not keep its messages.
        let mut state = self.lane.lock();
        state.machine.close();
        let counters = std::mem::take(&mut state.counters);
        drop(state);
        self.shared.status.lock().counters += counters;
    }
}

#[derive(PartialEq)]
enum Stop {
    Enough,
    LaneFull,
    LogEnded,
    LogShrank,
}

fn start_lane(
    shared: &Arc<Shared>,
    outlet: &Arc<Outlet>,
    id: TopicPartition,
    credit: Credit,
    committed: Option<i64>,
) -> (Arc<Lane>, JoinHandle<()>) {
    let lane = Lane::new(id, Machine::new(shared.lane_settings(), credit, committed));
    let runner = Runner::new(shared.clone(), outlet.clone(), lane.clone());
    (lane, shared.resources.workers.spawn(runner.run()))
}
