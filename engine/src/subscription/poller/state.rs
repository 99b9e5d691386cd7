//! Has the state of the pipeline's partitions restored, lends it to their runs, and finds the timers that are due.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use tokio::sync::Notify;
use wasmill_core::Generation;
use wasmill_core::action::Restore;
use wasmill_core::config::StateUse;
use wasmill_core::lane::FailingMessage;
use wasmill_core::partition::TIMER_OFFSET;
use wasmill_core::pipeline::{Event, Pipeline};

use crate::handler::now_millis;
use crate::kafka::{Error, Record, TopicPartition};
use crate::state::{
    Clocks, Counters, DiskError, Restorer, RestorerEvent, Session, Shard, Sweep, TableReader,
    Tables,
};
use crate::subscription::payload::Payloads;
use crate::subscription::{Shared, Status};

enum News {
    Restored(Restore, Arc<Shard>),
    TablesReady,
    Swept(
        TopicPartition,
        Generation,
        Sweep,
        Result<Vec<Vec<u8>>, DiskError>,
    ),
    Failed(Error),
}

#[derive(Clone)]
struct Messenger {
    news: mpsc::Sender<News>,
    poller: Arc<Notify>,
}

impl Messenger {
    /// The poller may have gone, and then nobody needs to know.
    fn send(&self, news: News) {
        let _ = self.news.send(news);
        self.poller.notify_one();
    }
}

struct PartitionState {
    restore: Restore,
    shard: Option<Arc<Shard>>,
    /// The pipeline has been told that it may run.
    is_restored: bool,
    /// `None` while it reads the disk.
    sweep: Option<Sweep>,
}

pub struct State {
    shared: Arc<Shared>,
    partitions: BTreeMap<TopicPartition, PartitionState>,
    /// `None` without stores.
    restorer: Option<Restorer>,
    tables: Arc<Tables>,
    _table_reader: Option<TableReader>,
    counters: Arc<Counters>,
    news: mpsc::Receiver<News>,
    messenger: Messenger,
}

impl State {
    /// `None` for a subscription that needs none.
    pub fn start(shared: &Arc<Shared>, poller: &Arc<Notify>) -> Result<Option<Self>, Error> {
        let config = &shared.config;
        if config.state.kind() == StateUse::None || shared.watching {
            return Ok(None);
        }
        let (sender, news) = mpsc::channel();
        let messenger = Messenger {
            news: sender,
            poller: poller.clone(),
        };
        let counters = Arc::<Counters>::default();
        let tables = Tables::new(&config.state.tables);
        let disk = &shared.resources.disk;
        let _for_the_readers = shared.resources.control.enter();
        let restorer = config.state.has_stores().then(|| {
            let messenger = messenger.clone();
            Restorer::start(config, disk.clone(), counters.clone(), move |event| {
                messenger.send(match event {
                    RestorerEvent::Restored(restore, shard) => News::Restored(restore, shard),
                    RestorerEvent::Failed(error) => News::Failed(error),
                });
            })
        });
        let table_reader = (!config.state.tables.is_empty()).then(|| {
            let messenger = messenger.clone();
            TableReader::start(
                config,
                &tables,
                disk.clone(),
                counters.clone(),
                move |result| {
                    messenger.send(result.map_or_else(News::Failed, |()| News::TablesReady));
                },
            )
        });
        Ok(Some(Self {
            shared: shared.clone(),
            partitions: BTreeMap::new(),
            restorer: restorer.transpose()?,
            tables,
            _table_reader: table_reader.transpose()?,
            counters,
            news,
            messenger,
        }))
    }

    pub fn restore(&mut self, restore: Restore) {
        if let Some(restorer) = &self.restorer {
            restorer.restore(restore.clone());
        }
        let state = PartitionState {
            restore,
            shard: None,
            is_restored: false,
            sweep: Some(Sweep::new(Instant::now())),
        };
        self.partitions
            .insert(state.restore.partition.clone(), state);
    }

    pub fn release(&mut self, partitions: &[TopicPartition]) {
        for id in partitions {
            if let Some((restorer, _)) = self.restorer.as_ref().zip(self.partitions.remove(id)) {
                restorer.release(id.partition);
            }
        }
    }

    pub fn session(&self, partition: &TopicPartition) -> Session {
        let shard = self
            .partitions
            .get(partition)
            .and_then(|state| state.shard.clone());
        Session::new(shard, self.tables.clone())
    }

    /// What the pipeline has to hear. After an error, the state can only be restored again.
    pub fn turn(
        &mut self,
        pipeline: &Pipeline<Payloads>,
        now: Instant,
    ) -> Result<Vec<Event<Payloads>>, Error> {
        let mut events = Vec::new();
        while let Ok(news) = self.news.try_recv() {
            events.extend(self.take(news)?);
        }
        for state in self.partitions.values_mut() {
            if let Some(error) = state.shard.as_ref().and_then(|shard| shard.failure()) {
                return Err(Error::other(error.to_string()));
            }
            if state.is_restored {
                state.look_for_timers(pipeline, now, &self.shared, &self.messenger);
            } else if state.shard.is_some() == self.restorer.is_some() && self.tables.are_ready() {
                state.is_restored = true;
                events.push(Event::Restored(state.restore.clone()));
            }
        }
        Ok(events)
    }

    fn take(&mut self, news: News) -> Result<Option<Event<Payloads>>, Error> {
        match news {
            News::Failed(error) => return Err(error),
            News::TablesReady => {}
            News::Restored(restore, shard) => {
                if let Some(state) = self.present(&restore.partition, restore.generation) {
                    state.shard = Some(shard);
                }
            }
            News::Swept(partition, generation, sweep, keys) => {
                if let Some(state) = self.present(&partition, generation) {
                    state.sweep = Some(sweep);
                    let keys = keys.map_err(|error| Error::other(error.to_string()))?;
                    let wake_up = |key: &Vec<u8>| Record::of_key(TIMER_OFFSET, Some(key)).into();
                    return Ok(Some(Event::TimersDue(
                        partition,
                        keys.iter().map(wake_up).collect(),
                    )));
                }
            }
        }
        Ok(None)
    }

    /// `None` if the partition has gone since, or has started over.
    fn present(
        &mut self,
        partition: &TopicPartition,
        generation: Generation,
    ) -> Option<&mut PartitionState> {
        let state = self.partitions.get_mut(partition)?;
        (state.restore.generation == generation).then_some(state)
    }

    /// Adds to what the pipeline has said.
    pub fn show(&self, status: &mut Status) {
        let Counters {
            timers_fired,
            restored_records,
            table_records_passed_over,
        } = &*self.counters;
        status.counters.timers_fired += timers_fired.swap(0, Relaxed);
        status.counters.restored_records += restored_records.swap(0, Relaxed);
        status.counters.table_records_passed_over += table_records_passed_over.swap(0, Relaxed);

        let mut restoration = self
            .restorer
            .as_ref()
            .map(Restorer::status)
            .unwrap_or_default();
        status.standby = restoration.standby;
        status.tables = self.tables.status();
        let loading = Vec::from_iter(status.tables.iter().filter(|table| !table.ready));
        let of_tables = loading.iter().find_map(|table| {
            Some(format!(
                "the table {:?} cannot be read: {}",
                table.name,
                table.error.as_ref()?
            ))
        });
        for partition in &mut status.partitions {
            if self
                .partitions
                .get(&partition.id)
                .is_none_or(|state| state.is_restored)
            {
                continue;
            }
            let own = restoration.partitions.remove(&partition.id.partition);
            let (progress, problem) = own.unwrap_or_default();
            status.restoring.insert(partition.id.clone(), progress);
            if let Some(error) = problem.or_else(|| of_tables.clone()) {
                partition.stuck += 1;
                partition.worst_failure = Some(FailingMessage {
                    offset: partition.done.unwrap_or_default(),
                    key: None,
                    attempt: None,
                    error,
                    stuck: true,
                });
            }
        }
    }
}

impl PartitionState {
    fn look_for_timers(
        &mut self,
        pipeline: &Pipeline<Payloads>,
        now: Instant,
        shared: &Shared,
        messenger: &Messenger,
    ) {
        let Some((shard, message)) = self
            .shard
            .as_ref()
            .zip(pipeline.timer_clock(&self.restore.partition))
        else {
            return;
        };
        let clocks = Clocks {
            wall: now_millis(),
            message,
        };
        let Some(mut sweep) = self.sweep.take_if(|sweep| sweep.is_due(shard, clocks, now)) else {
            return;
        };
        let (shard, messenger) = (shard.clone(), messenger.clone());
        let Restore {
            partition,
            generation,
            ..
        } = self.restore.clone();
        shared.resources.control.spawn_blocking(move || {
            let keys = sweep.step(&shard, clocks);
            messenger.send(News::Swept(partition, generation, sweep, keys));
        });
    }
}
