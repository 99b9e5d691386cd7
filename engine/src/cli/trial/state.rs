//! A trial's stores, tables and clocks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::input::{self, Format};
use super::lines;
use crate::cli::Error;
use crate::config::{self, Part, Subscription};
use crate::kafka::PartitionId;
use crate::sample::bytes::Bytes;
use crate::sandbox::Message;
use crate::state::{Clocks, DiskError, Scratch, Session, TableReader, Tables, lookup_key};

const LOOK_EVERY: Duration = Duration::from_millis(100);

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        Self::Failed(error.to_string())
    }
}

pub struct State {
    scratch: Scratch,
    config: config::State,
    /// For each partition, what both of its clocks read.
    times: BTreeMap<PartitionId, i64>,
    /// That of a partition which has had no message yet.
    start: i64,
}

impl State {
    /// Every table is empty.
    pub fn new(config: config::State) -> Result<Self, Error> {
        let scratch = Scratch::new(&config);
        for index in 0..config.tables.len() {
            scratch.fill_table(index, std::iter::empty())?;
        }
        Ok(Self {
            scratch,
            config,
            times: BTreeMap::new(),
            start: 0,
        })
    }

    pub fn fill_table(&self, name: &str, file: &Path) -> Result<(), Error> {
        let tables = &self.config.tables;
        let index = tables.iter().position(|table| *table.name == *name);
        let index =
            index.ok_or_else(|| Error::Usage(format!("the subscription has no table {name:?}")))?;
        let decodes_keys = tables[index].formats.decode[Part::Key as usize].is_some();
        let mut records = Vec::new();
        for (line, sample) in lines::read(file, |line| input::sample(line, Format::Records))? {
            let keyless = || {
                Error::Usage(format!(
                    "{}:{line}: a table's record needs a `key`",
                    file.display()
                ))
            };
            let key = sample.key.ok_or_else(keyless)?;
            let decoded = key
                .json()
                .filter(|_| decodes_keys)
                .and_then(|_| lookup_key(key.as_slice()));
            records.push((
                decoded.unwrap_or_else(|| key.as_slice().into()),
                sample.value,
            ));
        }
        let records = records
            .iter()
            .map(|(key, value)| (&key[..], value.as_ref().map(Bytes::as_slice)));
        Ok(self.scratch.fill_table(index, records)?)
    }

    /// Reads the tables from their topics, once, so that they stay as they are for the whole trial.
    pub async fn read_tables(&mut self, subscription: &Arc<Subscription>) -> Result<(), Error> {
        if self.config.tables.is_empty() {
            return Ok(());
        }
        let tables = Tables::new(&self.config.tables);
        let (sender, mut reports) = mpsc::unbounded_channel();
        let report = move |result| _ = sender.send(result);
        let _reader = TableReader::start(
            subscription,
            &tables,
            self.scratch.disk.clone(),
            Arc::default(),
            report,
        )?;
        while !tables.are_ready() {
            if let Ok(Some(result)) = tokio::time::timeout(LOOK_EVERY, reports.recv()).await {
                result?;
            }
            if let Some((error, name)) = tables
                .status()
                .into_iter()
                .find_map(|table| Some((table.error?, table.name)))
            {
                return Err(Error::Failed(format!(
                    "the table {name:?} cannot be read: {error}"
                )));
            }
        }
        self.scratch.tables = tables;
        Ok(())
    }

    pub fn share_tables(&mut self, other: &Self) {
        self.scratch.tables = other.scratch.tables.clone();
    }

    pub fn has_stores(&self) -> bool {
        self.config.has_stores()
    }

    pub(super) fn session(&mut self, partition: PartitionId) -> Result<Arc<Mutex<Session>>, Error> {
        Ok(Arc::new(Mutex::new(self.scratch.session(partition)?)))
    }

    /// Moves its partition's clocks on to the message's timestamp, and returns what they read.
    pub(super) fn pass(&mut self, message: &Message<'_>) -> i64 {
        let time = self
            .times
            .entry(PartitionId(message.partition))
            .or_insert(self.start);
        *time = message.timestamp.unwrap_or(0).max(*time);
        *time
    }

    pub(super) fn advance(&mut self, millis: i64) {
        for time in self.times.values_mut().chain([&mut self.start]) {
            *time = time.saturating_add(millis);
        }
    }

    /// The timer that has been due the longest.
    pub(super) fn first_due(&self) -> Result<Option<Due>, Error> {
        let mut found = Vec::new();
        for (&partition, &now) in &self.times {
            let due = self.scratch.first_due(
                partition,
                Clocks {
                    wall: now,
                    message: now,
                },
            )?;
            found.extend(due.map(|(at, key)| Due {
                at,
                partition,
                key,
                now,
            }));
        }
        Ok(found.into_iter().min_by_key(|due| due.at))
    }
}

pub(super) struct Due {
    pub at: i64,
    pub partition: PartitionId,
    pub key: Vec<u8>,
    /// What its partition's clocks read.
    pub now: i64,
}
