//! A subscription's tables: each the latest value for every key of a topic, kept level with it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tracing::{error, warn};
use wasmill_json::Json;

use super::follower::{Conversion, FollowerThread, Reading, Setback, Source};
use super::replica::{Content, Replica};
use super::topics::Description;
use super::{Counters, Disk, Error};
use crate::config::{self, Part};
use crate::format::{Field, FormatError, Formats};
use crate::kafka::{self, Consumer, Record};
use crate::sandbox::StateError;

const CHECK_TOPIC_EVERY: Duration = Duration::from_secs(10);
const MAX_JSON_BYTES: usize = 16 << 20;
const WARN_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct TableStatus {
    pub name: String,
    pub topic: String,
    /// It has caught up once, and so answers lookups.
    pub ready: bool,
    /// In offsets. It is not given while the topic cannot be read.
    pub lag: Option<u64>,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Tables(Vec<Table>);

struct Table {
    name: Arc<str>,
    /// `None` until it has caught up.
    replica: RwLock<Option<Arc<Replica>>>,
    status: Mutex<TableStatus>,
}

impl Tables {
    pub fn new(configs: &[config::Table]) -> Arc<Self> {
        let table = |config: &config::Table| Table {
            name: config.name.clone(),
            replica: RwLock::default(),
            status: Mutex::new(TableStatus {
                name: config.name.to_string(),
                topic: config.topic.clone(),
                ..TableStatus::default()
            }),
        };
        Arc::new(Self(configs.iter().map(table).collect()))
    }

    pub fn are_ready(&self) -> bool {
        self.0.iter().all(|table| table.replica.read().is_some())
    }

    pub fn status(&self) -> Vec<TableStatus> {
        self.0
            .iter()
            .map(|table| table.status.lock().clone())
            .collect()
    }

    pub(super) fn serve(&self, index: usize, replica: Arc<Replica>) {
        *self.0[index].replica.write() = Some(replica);
    }

    pub(super) fn lookup(&self, name: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        let table = self.0.iter().find(|table| *table.name == *name);
        let replica = table
            .ok_or_else(|| StateError::no_such("table", name))?
            .replica
            .read();
        let loading = || StateError::Unavailable(format!("the table {name:?} has not caught up"));
        let entry = replica.as_ref().ok_or_else(loading)?.get(key)?;
        Ok(entry.map(|entry| entry.bytes))
    }
}

/// Keeps tables up to date, until it is dropped.
pub struct TableReader {
    _thread: FollowerThread,
}

impl TableReader {
    /// `report` hears when a table has caught up, and why the reader has ended by itself.
    pub fn start(
        subscription: &Arc<config::Subscription>,
        tables: &Arc<Tables>,
        disk: Arc<Disk>,
        counters: Arc<Counters>,
        report: impl Fn(Result<(), kafka::Error>) + Clone + Send + 'static,
    ) -> Result<Self, kafka::Error> {
        let feed = |(index, config): (usize, &config::Table)| Feed {
            subscription: subscription.clone(),
            tables: tables.clone(),
            index,
            decoder: Decoder {
                formats: Formats::new(&config.formats),
                counters: counters.clone(),
                warned_at: None,
            },
            reading: None,
            checked_at: Instant::now(),
            setback: Setback::default(),
            has_warned: false,
        };
        let mut feeds = Vec::from_iter(subscription.state.tables.iter().enumerate().map(feed));
        let (tables, caught_up) = (tables.clone(), report.clone());
        let turn = move |consumer: &Consumer| {
            let were_ready = tables.are_ready();
            let busy = feeds.iter_mut().map(|feed| feed.turn(consumer, &disk));
            let is_busy = busy.fold(false, |any, busy| any | busy);
            if !were_ready && tables.are_ready() {
                caught_up(Ok(()));
            }
            is_busy
        };
        let failed = move |error| report(Err(error));
        let thread = FollowerThread::start("tables", subscription.clone(), turn, failed)?;
        Ok(Self { _thread: thread })
    }
}

/// One table's way from its topic to the disk.
struct Feed {
    subscription: Arc<config::Subscription>,
    tables: Arc<Tables>,
    index: usize,
    decoder: Decoder,
    reading: Option<(Reading, Description)>,
    checked_at: Instant,
    setback: Setback,
    has_warned: bool,
}

impl Feed {
    fn turn(&mut self, consumer: &Consumer, disk: &Disk) -> bool {
        if !self.setback.is_due() {
            return false;
        }
        let result = self.advance(consumer, disk);
        if let Err(error) = &result {
            if let Some((reading, _)) = self.reading.take() {
                reading.replica.set_level(false);
                reading.close(consumer);
            }
            if let Some(error) = self.setback.note(error) {
                let table = &*self.tables.0[self.index].name;
                error!(
                    subscription = &*self.subscription.name,
                    table, error, "a table cannot be read"
                );
            }
        }
        let table = &self.tables.0[self.index];
        let status = &mut *table.status.lock();
        status.ready = table.replica.read().is_some();
        status.lag = self.reading.as_ref().map(|(reading, _)| reading.lag());
        status.error = self.setback.problem().map(Into::into);
        result.unwrap_or(false)
    }

    fn advance(&mut self, consumer: &Consumer, disk: &Disk) -> Result<bool, Error> {
        let subscription = self.subscription.clone();
        let config = &subscription.state.tables[self.index];
        if self.reading.is_none() || self.checked_at.elapsed() >= CHECK_TOPIC_EVERY {
            self.checked_at = Instant::now();
            self.follow_topic(config, consumer, disk)?;
        }
        let Some((reading, _)) = &mut self.reading else {
            return Ok(false);
        };
        let is_busy =
            reading.step(|record| self.decoder.convert(record, &subscription.name, config))?;
        if is_busy || reading.lag() == 0 {
            self.setback = Setback::default();
        }
        if reading.is_level() {
            self.tables.serve(self.index, reading.replica.clone());
        }
        Ok(is_busy)
    }

    /// Starts reading, or starts again if the topic was recreated or has grown.
    fn follow_topic(
        &mut self,
        config: &config::Table,
        consumer: &Consumer,
        disk: &Disk,
    ) -> Result<(), Error> {
        let topic = Description::of(&config.topic, &consumer.queries()).map_err(|error| {
            kafka::Error::other(format!(
                "cannot look up the topic {}: {error}",
                config.topic
            ))
        })?;
        if topic.has_policy("compact") == Some(false)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!(
                subscription = &*self.subscription.name,
                table = &*config.name,
                topic = config.topic,
                "a table's topic is not compacted, so retention will delete keys; set cleanup.policy=compact on it"
            );
        }
        if let Some((outdated, known)) = self.reading.take_if(|(_, known)| *known != topic) {
            if known.id == topic.id && known.partitions != topic.partitions {
                warn!(
                    subscription = &*self.subscription.name,
                    table = &*config.name,
                    topic = config.topic,
                    "a table's topic has gained partitions, so a key that moves may keep its old value; copy the table to a new topic"
                );
            }
            outdated.close(consumer);
        }
        if self.reading.is_some() {
            return Ok(());
        }
        let source = Source {
            name: format!(
                "{}/{}/{}",
                self.subscription.group,
                config.topic,
                config.formats.fingerprint()
            ),
            content: Content::Values(None),
            topic: &topic,
            partitions: &topic.partitions,
        };
        let reading = Reading::open(source, consumer, disk)?;
        // A copy that is being rebuilt has lost the old one's place on disk.
        let new = &reading.replica;
        let is_replaced =
            |old: &mut Arc<Replica>| old.id != new.id || !Arc::ptr_eq(&old.database, &new.database);
        self.tables.0[self.index]
            .replica
            .write()
            .take_if(is_replaced);
        self.reading = Some((reading, topic));
        Ok(())
    }
}

struct Decoder {
    formats: Formats,
    counters: Arc<Counters>,
    warned_at: Option<Instant>,
}

impl Decoder {
    fn convert(
        &mut self,
        record: &Record,
        subscription: &str,
        table: &config::Table,
    ) -> Result<Conversion, Error> {
        let (conversion, error) = match (
            self.decode(record, Part::Key),
            self.decode(record, Part::Value),
        ) {
            (Err(FormatError::Unavailable(why)), _) | (_, Err(FormatError::Unavailable(why))) => {
                return Err(kafka::Error::other(&*why).into());
            }
            (Ok(None), _) => (Conversion::PassOver, "it has no key".into()),
            (Err(error), _) => (Conversion::PassOver, error.to_string()),
            (Ok(Some(key)), Err(error)) => (Conversion::To(key, None), error.to_string()),
            (Ok(Some(key)), Ok(value)) => return Ok(Conversion::To(key, value)),
        };
        self.counters
            .table_records_passed_over
            .fetch_add(1, Relaxed);
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned_at = Some(Instant::now());
            let offset = record.offset.0;
            warn!(
                subscription,
                table = &*table.name,
                offset,
                error,
                "a record of a table was passed over"
            );
        }
        Ok(conversion)
    }

    fn decode(&self, record: &Record, part: Part) -> Result<Option<Vec<u8>>, FormatError> {
        let bytes = [record.key(), record.value()][part as usize];
        let field = Field::of(part, bytes, record.headers());
        let Some(field) = field.filter(|_| self.formats.decodes(part)) else {
            return Ok(bytes.map(Into::into));
        };
        let json = Handle::current()
            .block_on(self.formats.decode(field, MAX_JSON_BYTES))?
            .json;
        Ok(Some(match part {
            Part::Key => lookup_key(&json).unwrap_or(json),
            Part::Value => json,
        }))
    }
}

/// What a decoded key is looked up by.
pub fn lookup_key(json: &[u8]) -> Option<Vec<u8>> {
    let json = Json::parse(str::from_utf8(json).ok()?).ok()?;
    Some(json.text().ok()?.as_bytes().into())
}
