//! A log, a poller, runners and a broker around one lane. It checks the promises at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use wasmill_core::cost::Cost;
use wasmill_core::lane::{Clearance, Credit, Lane, Message, Next, OVERHEAD, Ordering, Settings};
use wasmill_core::offsets::Delivery;

pub const BUDGET: Duration = Duration::from_millis(5400);
pub const SETTINGS: Settings = Settings {
    ordering: Ordering::Partition,
    inflight: 8,
    stop: BUDGET,
    budget: Some(BUDGET),
    sync_marking: false,
    fixed_pace: false,
    clean_after_yielding: true,
};
pub const CREDIT: Credit = Credit {
    input: 100_000,
    output: 1000,
};
const OUTPUT_BYTES: usize = 100;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub offset: i64,
    pub size: usize,
    pub millis: u64,
    pub outputs: usize,
    pub key: Option<u64>,
    /// How many of its tries fail.
    pub failures: u32,
}

impl Message for Record {
    fn offset(&self) -> i64 {
        self.offset
    }

    fn size(&self) -> usize {
        self.size
    }

    fn key_hash(&self) -> Option<u64> {
        self.key
    }
}

/// A log of 100-byte records with these costs and one output each.
pub fn log(millis: impl IntoIterator<Item = u64>) -> Vec<Record> {
    millis
        .into_iter()
        .zip(0..)
        .map(|(millis, offset)| Record {
            offset,
            size: 100,
            millis,
            outputs: 1,
            key: None,
            failures: 0,
        })
        .collect()
}

/// A message that has started. It is in a call, or else waits for one.
struct Task {
    record: Record,
    calling: bool,
    due: Instant,
}

pub struct Simulation {
    pub lane: Lane<Record>,
    pub now: Instant,
    /// Time that each message spends queued for a worker.
    pub contention: Duration,
    /// The tries that succeeded, in the order in which they began.
    pub calls: Vec<i64>,
    /// The messages that were told to send their outputs alone.
    pub careful: Vec<i64>,
    pub widest: usize,
    pub stops: usize,
    pub freed: usize,
    /// The longest that any message had been held when it started.
    pub longest_hold: Duration,
    pub closed: bool,
    log: Vec<Record>,
    polled_at: Vec<Instant>,
    cursor: usize,
    settings: Settings,
    running: Vec<Task>,
    unreported: Vec<i64>,
    refused: BTreeMap<i64, Delivery>,
    finished: BTreeSet<i64>,
    highest_commit: Option<i64>,
}

impl Simulation {
    pub fn new(settings: Settings, log: Vec<Record>) -> Self {
        let now = Instant::now();
        Self {
            lane: Lane::new(settings, CREDIT, Some(0)),
            now,
            contention: Duration::ZERO,
            calls: Vec::new(),
            careful: Vec::new(),
            widest: 0,
            settings,
            stops: 0,
            freed: 0,
            longest_hold: Duration::ZERO,
            closed: false,
            polled_at: vec![now; log.len()],
            log,
            cursor: 0,
            running: Vec::new(),
            unreported: Vec::new(),
            refused: BTreeMap::new(),
            finished: BTreeSet::new(),
            highest_commit: None,
        }
    }

    /// The log ends with two offsets that hold no message, as after a transaction.
    pub fn end(&self) -> i64 {
        self.log.last().map_or(0, |record| record.offset + 1) + 2
    }

    pub fn poll(&mut self) {
        self.poll_around(|_| {});
    }

    /// Polls, with `between` happening after the intake is sized and before the batch arrives.
    pub fn poll_around(&mut self, between: impl FnOnce(&mut Self)) {
        if let Some(offset) = self.lane.take_seek() {
            self.cursor = self.log.partition_point(|record| record.offset < offset);
        }
        let Some(mut intake) = self.lane.intake() else {
            return;
        };
        let was_empty = self.lane.bytes_held() == 0;
        let batch: Vec<Record> = self.log[self.cursor..]
            .iter()
            .copied()
            .take_while(|record| intake.admit(record.size))
            .collect();
        assert!(
            !was_empty || !batch.is_empty() || self.cursor == self.log.len(),
            "an empty lane took nothing"
        );
        between(self);
        self.polled_at[self.cursor..][..batch.len()].fill(self.now);
        self.cursor += batch.len();
        self.lane.push(batch, self.now);
        if self.cursor == self.log.len() {
            self.lane.skip_to(self.end());
        }
        let largest = self
            .log
            .iter()
            .map(|record| record.size + OVERHEAD)
            .max()
            .unwrap_or(0);
        assert!(
            self.lane.bytes_held() <= CREDIT.input.max(largest),
            "the lane holds more than its credit"
        );
    }

    /// Starts a message, or else moves on the one that is due first.
    pub fn step(&mut self) {
        if !self.start() {
            let movable = |task: &Task| {
                task.calling || self.lane.clearance(task.record.offset) != Clearance::Wait
            };
            let tasks = self
                .running
                .iter()
                .enumerate()
                .filter(|(_, task)| movable(task));
            tasks
                .min_by_key(|(_, task)| task.due)
                .map(|(index, _)| index)
                .into_iter()
                .for_each(|index| self.advance(index));
        }
    }

    /// Returns whether the lane had something to say.
    pub fn start(&mut self) -> bool {
        match self.lane.next(self.now) {
            Next::Run(record, start) => {
                let is_suspect = self.refused.get(&record.offset) == Some(&Delivery::Refused);
                assert!(
                    start.careful || !is_suspect,
                    "a refused output is resent blindly"
                );
                self.careful.extend(start.careful.then_some(record.offset));
                let index = self
                    .log
                    .partition_point(|earlier| earlier.offset < record.offset);
                let precedes = |earlier: &&Record| match self.settings.ordering {
                    Ordering::Partition => true,
                    Ordering::Key => record.key.is_some() && earlier.key == record.key,
                    Ordering::None => false,
                };
                let before = self.log[..index]
                    .iter()
                    .rfind(precedes)
                    .filter(|_| self.settings.ordering != Ordering::None);
                assert!(
                    before.is_none_or(|before| self.finished.contains(&before.offset)),
                    "out of order"
                );
                self.longest_hold = self.longest_hold.max(self.now - self.polled_at[index]);
                self.running.push(Task {
                    record,
                    calling: false,
                    due: self.now,
                });
                if self.settings.ordering == Ordering::Partition {
                    self.advance(0);
                }
            }
            Next::Stopped { freed } => {
                (self.stops, self.freed) = (self.stops + 1, self.freed + freed)
            }
            Next::Rewound { offset, .. } => self.finished.retain(|&finished| finished < offset),
            Next::Closed => self.closed = true,
            Next::Wait => return false,
        }
        true
    }

    /// Begins or ends a try of any running message.
    pub fn advance(&mut self, pick: usize) {
        let Some(index) = pick.checked_rem(self.running.len()) else {
            return;
        };
        let Task {
            mut record,
            calling,
            due,
        } = self.running.remove(index);
        let running = Duration::from_millis(record.millis) + Duration::from_micros(1);
        if !calling {
            let clearance = self.lane.begin(record.offset);
            if clearance == Clearance::Abandon {
                return self.lane.abandon(record.offset);
            }
            let calling = clearance == Clearance::Go;
            self.now = self.now.max(due);
            self.calls
                .extend((calling && record.failures == 0).then_some(record.offset));
            self.running.push(Task {
                record,
                calling,
                due: self.now + running + self.contention,
            });
            return self.widest = self
                .widest
                .max(self.running.iter().filter(|task| task.calling).count());
        }
        self.now = self.now.max(due);
        self.lane.observe(
            record.offset,
            Cost {
                fuel: running.as_nanos() as u64,
                running,
                waiting: Duration::ZERO,
            },
        );
        if record.failures > 0 {
            record.failures -= 1;
            self.lane.failed(record.offset, record.failures > 3);
            self.running.push(Task {
                record,
                calling: false,
                due: self.now + Duration::from_millis(100),
            });
        } else if self
            .lane
            .sending(record.offset, record.outputs, record.outputs * OUTPUT_BYTES)
        {
            self.lane.finish(record, self.now);
            self.finished.insert(record.offset);
            self.refused.remove(&record.offset);
            self.unreported
                .extend(std::iter::repeat_n(record.offset, record.outputs));
        } else {
            self.lane.abandon(record.offset);
        }
    }

    /// The broker answers for one of the outputs under way.
    pub fn report(&mut self, pick: usize, delivery: Delivery) {
        if !self.unreported.is_empty() {
            let offset = self.unreported.remove(pick % self.unreported.len());
            if delivery != Delivery::Acknowledged
                && self.refused.get(&offset) != Some(&Delivery::Refused)
            {
                self.refused.insert(offset, delivery);
            }
            self.lane.report(offset, OUTPUT_BYTES, delivery);
        }
    }

    pub fn commit(&mut self) {
        let offset = self.lane.committable();
        assert!(offset >= self.highest_commit, "the commit went backwards");
        let first = self
            .log
            .partition_point(|record| Some(record.offset) < self.highest_commit);
        for record in self.log[first..]
            .iter()
            .take_while(|record| Some(record.offset) < offset)
        {
            let done = self.finished.contains(&record.offset)
                && !self.unreported.contains(&record.offset)
                && !self.refused.contains_key(&record.offset);
            assert!(
                done,
                "commit {offset:?} passes unfinished {}",
                record.offset
            );
        }
        self.highest_commit = offset;
        self.lane.set_committed(offset.unwrap());
    }

    /// Runs without faults until `enough`, and returns false if that never comes.
    pub fn run_until(&mut self, enough: impl Fn(&Self) -> bool) -> bool {
        (0..30_000).any(|_| {
            self.poll();
            self.step();
            self.report(0, Delivery::Acknowledged);
            self.commit();
            enough(self)
        })
    }

    /// Runs until all is committed or the lane has closed.
    pub fn run_to_end(&mut self) {
        let ended = self.run_until(|this| this.closed || this.lane.committed() == Some(this.end()));
        assert!(ended, "the lane stalled at {:?}", self.lane.committed());
    }

    /// The messages that were handled, and that the next owner would handle again.
    pub fn repeats(&self) -> usize {
        self.calls
            .iter()
            .filter(|&&offset| Some(offset) >= self.lane.committed())
            .count()
    }

    pub fn highest_called(&self) -> Option<i64> {
        let calling = self
            .running
            .iter()
            .filter(|task| task.calling)
            .map(|task| task.record.offset);
        calling.chain(self.calls.iter().copied()).max()
    }

    pub fn offsets(&self) -> Vec<i64> {
        self.log.iter().map(|record| record.offset).collect()
    }
}
