//! What a handler may do with its state, and the limits on that.

use std::sync::Arc;

use super::Session;
use crate::config::{Changelog, Size};
use crate::sandbox::{Clock, StateAccess, StateError};
use crate::state::change::Key;
use crate::state::record::{KeyBytes, MAX_KEY_BYTES, MAX_NAME_BYTES, value_key};
use crate::state::{Change, DiskError, Shard, Timer};

const MAX_TIMERS: usize = 500;
/// What a write takes in memory besides its bytes, roughly.
const WRITE_OVERHEAD: usize = 200;

impl From<DiskError> for StateError {
    fn from(error: DiskError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Session {
    fn shard(&self) -> Result<&Arc<Shard>, StateError> {
        self.shard.as_ref().ok_or_else(StateError::no_stores)
    }

    fn key(&self) -> Result<&[u8], StateError> {
        self.shard()?;
        match self.accounts[self.present].scope.key.as_deref() {
            None => Err("the message has no key, and state is kept by key"),
            Some(key) if key.len() > MAX_KEY_BYTES => {
                Err("the message's key has more than 16 KiB, which is too long to keep state by")
            }
            Some(_) if self.is_rekeyed => {
                Err("an earlier step has changed the key, and state is kept by the key that was consumed; write the message to a topic, and read that")
            }
            Some(key) => Ok(key),
        }
        .map_err(|why| StateError::Reject(why.into()))
    }

    /// The index of the store's changelog, and the value's key there.
    fn locate(&self, store: &str, name: &str) -> Result<(usize, KeyBytes), StateError> {
        let own = self
            .step
            .own_store
            .as_ref()
            .filter(|own| own.alias == store);
        let store = own.map_or(store, |own| &own.name);
        let changelogs = self.shard.iter().flat_map(|shard| shard.changelogs.iter());
        let index = changelogs
            .into_iter()
            .position(|changelog| changelog.store.as_deref() == Some(store));
        let index = index.ok_or_else(|| StateError::no_such("store", store))?;
        check_name(name)?;
        Ok((index, value_key(self.key()?, name)))
    }

    fn changelog(&self, index: usize) -> Result<&Changelog, StateError> {
        Ok(&self.shard()?.changelogs[index])
    }

    fn write(
        &mut self,
        changelog: usize,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), StateError> {
        let written = &mut self.accounts[self.present].written_bytes;
        *written += key.len() + value.map_or(0, <[u8]>::len) + WRITE_OVERHEAD;
        if *written > self.step.max_bytes {
            return Err(StateError::Fault(format!(
                "the handler wrote more to its stores for one message than `limits.output` ({})",
                Size(self.step.max_bytes)
            )));
        }
        let change = Change::new(changelog, Key::new(key), value, self.wall);
        self.journal.push(change);
        Ok(())
    }

    fn is_named(&self, timer: &Timer, name: &str) -> bool {
        timer.name == name && timer.belongs_to(&self.step.name, self.step.is_alone)
    }
}

fn check_name(name: &str) -> Result<(), StateError> {
    match name.len() > MAX_NAME_BYTES {
        true => Err(StateError::Fault(
            "the name of a value or a timer has more than 1 KiB".into(),
        )),
        false => Ok(()),
    }
}

impl StateAccess for Session {
    fn restart_call(&mut self) {
        let savepoint = std::mem::take(&mut self.before_call);
        self.go_back(savepoint);
        self.before_call = self.savepoint();
    }

    fn get(&mut self, store: &str, name: &str) -> Result<Option<Vec<u8>>, StateError> {
        let (index, key) = self.locate(store, name)?;
        let entry = match self.uncommitted(self.shard()?, index, Key::new(&key)) {
            Some(change) => self.accounts[self.present].relies_on.insert(change).entry(),
            None => self.shard()?.committed(index, &key)?,
        };
        let ttl = self.changelog(index)?.ttl;
        let oldest = ttl.map(|ttl| self.wall.saturating_sub(ttl.as_millis() as i64));
        let alive = entry.filter(|entry| Some(entry.written_at) > oldest);
        Ok(alive.map(|entry| entry.bytes))
    }

    fn put(&mut self, store: &str, name: &str, value: &[u8]) -> Result<(), StateError> {
        let (index, key) = self.locate(store, name)?;
        let max_value = self.changelog(index)?.max_value;
        if value.len() > max_value.0 {
            return Err(StateError::Fault(format!(
                "the handler put {} bytes in the store {store:?}, whose `max_value` is {max_value}",
                value.len()
            )));
        }
        self.shard()?.require_room()?;
        self.write(index, &key, Some(value))
    }

    fn delete(&mut self, store: &str, name: &str) -> Result<(), StateError> {
        let (index, key) = self.locate(store, name)?;
        self.write(index, &key, None)
    }

    fn set_timer(&mut self, name: &str, clock: Clock, at: i64) -> Result<(), StateError> {
        self.cancel_timer(name)?;
        let timer = Timer {
            step: self.step.name.to_string(),
            name: name.into(),
            is_wall: clock == Clock::Wall,
            at: at.max(0),
            since: self.now(Clock::Message)?,
        };
        // Each timer that sets another must bring an end nearer, or the key's messages would wait for ever.
        let would_loop = self.firing.as_ref().is_some_and(|firing| {
            timer.at <= self.clocks(self.present).read(clock)
                && (firing.clock() != clock || timer.at <= firing.at)
        });
        if would_loop {
            return Err(StateError::Fault(
                "a timer has set one that is due already, and is not later than itself on the same clock".into(),
            ));
        }
        let draft = self.draft()?;
        if draft.timers.timers.len() >= MAX_TIMERS {
            return Err(StateError::Fault(format!(
                "the key has the limit of {MAX_TIMERS} timers"
            )));
        }
        draft.timers.timers.push(timer);
        draft.is_changed = true;
        Ok(())
    }

    fn cancel_timer(&mut self, name: &str) -> Result<(), StateError> {
        check_name(name)?;
        let shard = self.shard()?;
        if let Some(change) = self.uncommitted(shard, shard.timers_index(), Key::new(self.key()?)) {
            self.accounts[self.present].relies_on = Some(change);
        }
        self.draft()?;
        let mut timers = self.draft.iter().flat_map(|draft| &draft.timers.timers);
        if let Some(index) = timers.position(|timer| self.is_named(timer, name)) {
            let draft = self.draft()?;
            draft.timers.timers.remove(index);
            draft.is_changed = true;
        }
        Ok(())
    }

    fn now(&mut self, clock: Clock) -> Result<i64, StateError> {
        if clock == Clock::Message {
            self.shard()?;
        }
        Ok(match &self.firing {
            // How far the partition has got by now depends on the backlog.
            Some(timer) if clock == Clock::Message && !timer.is_wall => timer.at.max(timer.since),
            _ => self.clocks(self.present).read(clock),
        })
    }

    fn lookup(&mut self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.tables.lookup(table, key)
    }
}
