//! Reads topics into their replicas, with a consumer that joins no group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::replica::{Content, Replica, Saving, Update};
use super::topics::Description;
use super::{Disk, Error, checkpoint};
use crate::config;
use crate::handler::now_millis;
use crate::kafka::{
    self, Consumer, Edge, Fetched, Offset, PartitionId, PartitionQueue, Position, Record,
    TopicPartition,
};

/// What is read of one partition before it is written, and before the others get their turn.
const BATCH_BYTES: usize = 1 << 20;
const IDLE_WAIT: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// A topic that was just made takes a moment to be found, which is worth no word.
const SHOW_PROBLEM_AFTER: Duration = Duration::from_secs(3);
const RETRY_SHOWN_AFTER: Duration = Duration::from_secs(2);

/// A replica that is being filled.
pub(super) struct Reading {
    pub replica: Arc<Replica>,
    tails: Vec<Tail>,
    pub records: u64,
    has_been_level: bool,
}

struct Tail {
    id: TopicPartition,
    queue: PartitionQueue,
    start: Offset,
    position: Offset,
    /// The high watermark when the reading began. An open transaction below it may yet commit, and is waited for.
    goal: Offset,
    end: Offset,
}

pub(super) enum Conversion {
    None,
    /// To this key and value.
    To(Vec<u8>, Option<Vec<u8>>),
    PassOver,
}

/// Which replica to fill, and from where.
pub(super) struct Source<'a> {
    pub name: String,
    pub content: Content,
    pub topic: &'a Description,
    pub partitions: &'a [TopicPartition],
}

impl Reading {
    /// It blocks. End it with [`Reading::close`].
    pub fn open(source: Source<'_>, consumer: &Consumer, disk: &Disk) -> Result<Self, Error> {
        let Source {
            name,
            content,
            topic,
            partitions,
        } = source;
        let queries = consumer.queries();
        let firsts = queries.offsets(partitions, Edge::Earliest)?;
        let ends = queries.high_watermarks(partitions)?;
        let log = |id: &TopicPartition| Some((id.partition, *firsts.get(id)?..*ends.get(id)?));
        let logs: Option<BTreeMap<PartitionId, _>> = partitions.iter().map(log).collect();
        let logs = logs.ok_or_else(|| kafka::Error::other("the broker gave no offsets"))?;
        let suits = |copy: &_| topic.suits(copy, &logs, now_millis());
        let database = disk.database()?;
        checkpoint::take_before_claim(&database, &name)?;
        let (replica, label) = Replica::claim(&database, name, content, topic.id, suits)?;
        let tail = |id: &TopicPartition| {
            let log = &logs[&id.partition];
            let position = label
                .progress
                .positions
                .get(&id.partition)
                .copied()
                .unwrap_or(log.start);
            Ok(Tail {
                id: id.clone(),
                queue: consumer.split(id)?,
                start: position,
                position,
                goal: log.end,
                end: log.end,
            })
        };
        let tails: Vec<Tail> = partitions.iter().map(tail).collect::<Result<_, Error>>()?;
        let starts = tails
            .iter()
            .map(|tail| (tail.id.clone(), Position::at(tail.position)));
        consumer.add(&Vec::from_iter(starts))?;
        Ok(Self {
            replica: Arc::new(replica),
            tails,
            records: 0,
            has_been_level: false,
        })
    }

    pub fn close(self, consumer: &Consumer) {
        let ids = Vec::from_iter(self.tails.into_iter().map(|tail| tail.id));
        // It fails only for partitions that are not assigned.
        let _ = consumer.remove(&ids);
    }

    /// Whether it has all that was written before the reading began.
    pub fn is_level(&self) -> bool {
        self.tails.iter().all(|tail| tail.position >= tail.goal)
    }

    /// In offsets.
    pub fn lag(&self) -> u64 {
        self.tails
            .iter()
            .map(|tail| tail.end.since(tail.position))
            .sum()
    }

    /// The same, with what it has read so far.
    pub fn total(&self) -> u64 {
        self.tails
            .iter()
            .map(|tail| tail.end.since(tail.start))
            .sum()
    }

    /// Writes what has arrived, after `convert` has had each record. Returns whether there was anything.
    pub fn step(
        &mut self,
        mut convert: impl FnMut(&Record) -> Result<Conversion, Error>,
    ) -> Result<bool, Error> {
        let replica = &self.replica;
        replica.database.failure().map_or(Ok(()), Err)?;
        let mut is_busy = false;
        for tail in &mut self.tails {
            let (records, position) = tail.fetch()?;
            if position == tail.position {
                continue;
            }
            if !records.is_empty() {
                replica.database.require_room()?;
            }
            let conversions: Vec<_> = records.iter().map(&mut convert).collect::<Result<_, _>>()?;
            let updates = records
                .iter()
                .zip(&conversions)
                .filter_map(|(record, conversion)| {
                    let (key, value) = match conversion {
                        Conversion::None => (record.key()?, record.value()),
                        Conversion::To(key, value) => (&key[..], value.as_deref()),
                        Conversion::PassOver => return None,
                    };
                    let written_at = record.timestamp.unwrap_or(0);
                    Some(Update {
                        key,
                        value,
                        written_at,
                    })
                });
            replica.apply(updates, tail.id.partition, position, Saving::AtOnce)?;
            tail.position = position;
            self.records += records.len() as u64;
            is_busy = true;
        }
        if !self.has_been_level && self.is_level() {
            self.has_been_level = true;
            self.replica.set_level(true);
        }
        Ok(is_busy)
    }
}

impl Tail {
    /// The records that have arrived, and the offset after them.
    fn fetch(&mut self) -> Result<(Vec<Record>, Offset), kafka::Error> {
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut position = self.position;
        let mut failure = None;
        while bytes < BATCH_BYTES && failure.is_none() && self.queue.is_ready() {
            for fetched in self.queue.fetch() {
                match fetched {
                    Fetched::Failed(error) => failure = Some(error),
                    Fetched::End(offset) | Fetched::Record(Record { offset, .. })
                        if offset < position =>
                    {
                        failure = Some(kafka::Error::other("it was truncated or recreated"));
                    }
                    Fetched::End(offset) => position = offset,
                    Fetched::Record(record) => {
                        position = record.offset.next();
                        bytes += record.size() + size_of::<Record>();
                        records.push(record);
                    }
                }
            }
        }
        self.end = self
            .queue
            .watermarks()
            .high
            .unwrap_or(self.end)
            .max(self.goal);
        match failure {
            Some(error) => Err(kafka::Error::other(format!(
                "cannot read {}: {error}",
                self.id
            ))),
            None => Ok((records, position)),
        }
    }
}

/// Why a reading does not get on.
#[derive(Default)]
pub(super) struct Setback {
    last: Option<(String, Instant)>,
    /// Until then, it is not shown.
    quiet_until: Option<Instant>,
}

impl Setback {
    pub fn is_due(&self) -> bool {
        let wait = if self.problem().is_some() {
            RETRY_SHOWN_AFTER
        } else {
            RETRY_AFTER
        };
        self.last
            .as_ref()
            .is_none_or(|(_, at)| at.elapsed() >= wait)
    }

    /// Returns the problem if it is news, and worth a line in the log.
    pub fn note(&mut self, error: &Error) -> Option<&str> {
        let now = Instant::now();
        let shown = self.problem().map(str::to_owned);
        if self.last.is_none() {
            self.quiet_until = Some(now + SHOW_PROBLEM_AFTER);
        }
        self.quiet_until
            .take_if(|until| *until <= now || !matches!(error, Error::Kafka(_)));
        self.last = Some((error.to_string(), now));
        self.problem()
            .filter(|&problem| Some(problem) != shown.as_deref())
    }

    pub fn problem(&self) -> Option<&str> {
        let (text, _) = self.last.as_ref().filter(|_| self.quiet_until.is_none())?;
        Some(text)
    }
}

/// Dropping this ends the thread.
pub(super) struct FollowerThread {
    thread: Thread,
    is_stopped: Arc<AtomicBool>,
}

impl FollowerThread {
    /// `work` is called again and again, and returns whether it had any. `failed` hears why the thread has ended by itself.
    pub fn start(
        name: &str,
        subscription: Arc<config::Subscription>,
        mut work: impl FnMut(&Consumer) -> bool + Send + 'static,
        failed: impl FnOnce(kafka::Error) + Send + 'static,
    ) -> Result<Self, kafka::Error> {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let must_stop = is_stopped.clone();
        let runtime = tokio::runtime::Handle::current();
        let follow = move || {
            let _for_the_registry = runtime.enter();
            let consumer = Consumer::new(config::Client {
                reads_state: true,
                ..subscription.client()
            })?;
            while !must_stop.load(Relaxed) {
                // Any other error shows in the readings that it concerns.
                if let Some(error) = consumer.reported_error().filter(|error| error.fatal) {
                    return Err(error);
                }
                if !work(&consumer) {
                    std::thread::park_timeout(IDLE_WAIT);
                }
            }
            Ok(())
        };
        let run = move || {
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(follow));
            let crash = |_| Err(kafka::Error::other("a reader of state has crashed"));
            ended.unwrap_or_else(crash).unwrap_or_else(failed);
        };
        let spawned = std::thread::Builder::new().name(name.into()).spawn(run);
        let spawned = spawned.map_err(|error| kafka::Error::other(error.to_string()))?;
        Ok(Self {
            thread: spawned.thread().clone(),
            is_stopped,
        })
    }

    pub fn wake(&self) {
        self.thread.unpark();
    }
}

impl Drop for FollowerThread {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
        self.wake();
    }
}
