//! Brings the changelogs of a subscription's new partitions to disk, and under `standby` those of the others too.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::{error, info, warn};
use wasmill_core::action::Restore;

use super::follower::{Conversion, FollowerThread, Reading, Setback, Source};
use super::replica::Content;
use super::topics::{Description, ensure_changelogs};
use super::{Counters, Disk, Error, Shard};
use crate::config::{self, Changelog};
use crate::kafka::{self, Consumer, PartitionId};

const CHECK_TOPICS_EVERY: Duration = Duration::from_secs(5);
const OUT_OF_STEP: &str = "there is state, and the offsets were not committed with it: another tool has reset them, they have expired, or the subscription has run without its stores. If the two belong together, say so with `wasmill seek` to the present offset; otherwise start over with a new `group`";

pub enum RestorerEvent {
    Restored(Restore, Arc<Shard>),
    /// The partitions that run must start over.
    Failed(kafka::Error),
}

/// How far a partition's state is from being restored, in offsets of its changelogs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Restoring {
    pub remaining: u64,
    pub total: u64,
}

/// The copies that a node keeps of other nodes' partitions.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Standby {
    pub partitions: usize,
    /// In offsets of their changelogs.
    pub lag: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Restoration {
    /// Each with what keeps it from getting on.
    pub partitions: BTreeMap<PartitionId, (Restoring, Option<String>)>,
    pub standby: Option<Standby>,
}

pub struct Restorer {
    /// `None` gives a partition up.
    wishes: mpsc::Sender<(PartitionId, Option<Restore>)>,
    status: Arc<Mutex<Restoration>>,
    thread: FollowerThread,
}

impl Restorer {
    pub fn start(
        subscription: &Arc<config::Subscription>,
        disk: Arc<Disk>,
        counters: Arc<Counters>,
        report: impl Fn(RestorerEvent) + Clone + Send + 'static,
    ) -> Result<Self, kafka::Error> {
        let (wishes, inbox) = mpsc::channel();
        let status = Arc::<Mutex<Restoration>>::default();
        let mut work = Work {
            subscription: subscription.clone(),
            disk,
            counters,
            inbox,
            report: Box::new(report.clone()),
            status: status.clone(),
            topics: None,
            checked_at: Instant::now(),
            setback: Setback::default(),
            partitions: BTreeMap::new(),
        };
        let turn = move |consumer: &Consumer| work.turn(consumer);
        let failed = move |error| report(RestorerEvent::Failed(error));
        Ok(Self {
            wishes,
            status,
            thread: FollowerThread::start("restorer", subscription.clone(), turn, failed)?,
        })
    }

    pub fn restore(&self, restore: Restore) {
        self.wish(restore.partition.partition, Some(restore));
    }

    pub fn release(&self, partition: PartitionId) {
        self.wish(partition, None);
    }

    fn wish(&self, partition: PartitionId, restore: Option<Restore>) {
        // A thread that has ended has reported that.
        let _ = self.wishes.send((partition, restore));
        self.thread.wake();
    }

    pub fn status(&self) -> Restoration {
        self.status.lock().clone()
    }
}

enum Role {
    Restoring(Restore),
    /// Its replicas are written by its own commits.
    Active,
    Standby,
}

struct Partition {
    role: Role,
    /// One for each changelog, or none.
    readings: Vec<Reading>,
    setback: Setback,
}

impl Partition {
    fn new(role: Role) -> Self {
        Self {
            role,
            readings: Vec::new(),
            setback: Setback::default(),
        }
    }

    fn close(&mut self, consumer: &Consumer) {
        self.readings
            .drain(..)
            .for_each(|reading| reading.close(consumer));
    }

    fn lag(&self) -> u64 {
        self.readings.iter().map(Reading::lag).sum()
    }
}

struct Work {
    subscription: Arc<config::Subscription>,
    disk: Arc<Disk>,
    counters: Arc<Counters>,
    inbox: mpsc::Receiver<(PartitionId, Option<Restore>)>,
    report: Box<dyn Fn(RestorerEvent) + Send>,
    status: Arc<Mutex<Restoration>>,
    /// `None` until they were found to be in order.
    topics: Option<Vec<Description>>,
    checked_at: Instant,
    setback: Setback,
    partitions: BTreeMap<PartitionId, Partition>,
}

impl Work {
    fn turn(&mut self, consumer: &Consumer) -> bool {
        let mut has_new = false;
        while let Ok((id, wish)) = self.inbox.try_recv() {
            has_new |= wish.is_some();
            self.partitions
                .remove(&id)
                .iter_mut()
                .for_each(|old| old.close(consumer));
            self.partitions
                .extend(wish.map(|restore| (id, Partition::new(Role::Restoring(restore)))));
        }
        let is_check_due =
            has_new || self.topics.is_none() || self.checked_at.elapsed() >= CHECK_TOPICS_EVERY;
        if is_check_due && self.setback.is_due() {
            self.check_topics(consumer);
        }
        let mut partitions = std::mem::take(&mut self.partitions);
        let mut is_busy = false;
        // A copy that is cut off from the brokers must not pass for one that is up to date.
        if let Some(topics) = self
            .topics
            .as_ref()
            .filter(|_| self.setback.problem().is_none())
        {
            for id in topics[0]
                .partitions
                .iter()
                .filter(|_| self.subscription.state.has_standby)
            {
                partitions
                    .entry(id.partition)
                    .or_insert_with(|| Partition::new(Role::Standby));
            }
            for (&id, partition) in partitions
                .iter_mut()
                .filter(|(_, each)| each.setback.is_due())
            {
                match self.advance(id, partition, topics, consumer) {
                    Ok(had_work) => is_busy |= had_work,
                    Err(error) => self.set_back(id, partition, &error, consumer),
                }
            }
        } else {
            partitions
                .values_mut()
                .for_each(|partition| partition.close(consumer));
        }
        self.partitions = partitions;
        self.publish();
        is_busy
    }

    fn check_topics(&mut self, consumer: &Consumer) {
        let config = &self.subscription;
        let input = config.topics.names().next().unwrap_or_default();
        let found = ensure_changelogs(&config.state.changelogs, input, &consumer.queries());
        self.checked_at = Instant::now();
        let is_running = self
            .partitions
            .values()
            .any(|each| matches!(each.role, Role::Active));
        let ids = |topics: &[Description]| Vec::from_iter(topics.iter().map(|topic| topic.id));
        let upset = match (&found, &self.topics) {
            (Ok(new), Some(old)) if ids(new) != ids(old) => {
                Some("a changelog was recreated, and its state is lost")
            }
            (Err(Error::Refused(why)), _) if is_running => Some(&**why),
            _ => None,
        };
        if let Some(why) = upset {
            (self.report)(RestorerEvent::Failed(kafka::Error::other(why)));
        }
        match found {
            Ok(topics) => {
                self.topics = Some(topics);
                self.setback = Setback::default();
            }
            Err(error) => {
                self.topics.take_if(|_| matches!(error, Error::Refused(_)));
                if let Some(error) = self.setback.note(&error) {
                    error!(
                        subscription = &*config.name,
                        error, "the changelogs cannot be used"
                    );
                }
            }
        }
    }

    fn advance(
        &self,
        id: PartitionId,
        partition: &mut Partition,
        topics: &[Description],
        consumer: &Consumer,
    ) -> Result<bool, Error> {
        if let Role::Active = partition.role {
            return Ok(false);
        }
        let changelogs = &self.subscription.state.changelogs;
        for (changelog, topic) in changelogs.iter().zip(topics).skip(partition.readings.len()) {
            let source = source(changelog, topic, id)?;
            partition
                .readings
                .push(Reading::open(source, consumer, &self.disk)?);
        }
        let mut is_busy = false;
        for reading in &mut partition.readings {
            let before = reading.records;
            is_busy |= reading.step(|_| Ok(Conversion::None))?;
            self.counters
                .restored_records
                .fetch_add(reading.records - before, Relaxed);
        }
        if is_busy {
            partition.setback = Setback::default();
        }
        if let Role::Restoring(restore) = &partition.role
            && partition.readings.iter().all(Reading::is_level)
        {
            self.hand_over(restore.clone(), partition, consumer)?;
        }
        Ok(is_busy)
    }

    fn hand_over(
        &self,
        restore: Restore,
        partition: &mut Partition,
        consumer: &Consumer,
    ) -> Result<(), Error> {
        let config = &self.subscription;
        let replicas = partition
            .readings
            .iter()
            .map(|reading| reading.replica.clone());
        let (id, changelogs) = (restore.partition.partition, config.state.changelogs.clone());
        let shard = Shard::new(id, changelogs, replicas.collect(), self.counters.clone())?;
        if !restore.is_in_step && !shard.is_empty()? {
            return Err(Error::Refused(OUT_OF_STEP.into()));
        }
        let records: u64 = partition
            .readings
            .iter()
            .map(|reading| reading.records)
            .sum();
        info!(subscription = &*config.name, partition = %restore.partition, records, "the state is restored");
        partition.close(consumer);
        *partition = Partition::new(Role::Active);
        (self.report)(RestorerEvent::Restored(restore, shard));
        Ok(())
    }

    fn set_back(
        &self,
        id: PartitionId,
        partition: &mut Partition,
        error: &Error,
        consumer: &Consumer,
    ) {
        partition.close(consumer);
        let subscription = &*self.subscription.name;
        match (partition.setback.note(error), &partition.role) {
            (None, _) => {}
            (Some(error), Role::Restoring(restore)) => {
                error!(subscription, partition = %restore.partition, error, "the state cannot be restored");
            }
            (Some(error), _) => warn!(
                subscription,
                partition = id.0,
                error,
                "a standby copy falls behind"
            ),
        }
    }

    fn publish(&self) {
        let mut status = Restoration {
            partitions: BTreeMap::new(),
            standby: self.subscription.state.has_standby.then(Standby::default),
        };
        for (&id, partition) in &self.partitions {
            match (&partition.role, &mut status.standby) {
                (Role::Restoring(_), _) => {
                    let progress = Restoring {
                        remaining: partition.lag(),
                        total: partition.readings.iter().map(Reading::total).sum(),
                    };
                    let of_topics = self.setback.problem();
                    let problem = of_topics.or(partition.setback.problem());
                    status
                        .partitions
                        .insert(id, (progress, problem.map(Into::into)));
                }
                (Role::Standby, Some(standby)) if !partition.readings.is_empty() => {
                    standby.partitions += 1;
                    standby.lag += partition.lag();
                }
                _ => {}
            }
        }
        *self.status.lock() = status;
    }
}

pub(super) fn content(changelog: &Changelog) -> Content {
    match changelog.store {
        Some(_) => Content::Values(changelog.ttl),
        None => Content::Timers,
    }
}

fn source<'a>(
    changelog: &Changelog,
    topic: &'a Description,
    id: PartitionId,
) -> Result<Source<'a>, Error> {
    let name = format!("{}/{id}", changelog.topic);
    let own = topic.partitions.get(id.0 as usize);
    let own =
        own.ok_or_else(|| kafka::Error::other(format!("there is no changelog partition {name}")))?;
    Ok(Source {
        name,
        content: content(changelog),
        topic,
        partitions: std::slice::from_ref(own),
    })
}
