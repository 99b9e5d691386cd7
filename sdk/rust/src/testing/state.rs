//! Stores, timers and tables in memory. One clock stands for both, and nothing expires.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::{Clock, Message, Output, Result, Timer};

#[derive(Clone, Default)]
struct KeyState {
    /// By store and name.
    values: BTreeMap<(String, String), Vec<u8>>,
    timers: BTreeMap<String, i64>,
}

#[derive(Default)]
struct Memory {
    keys: BTreeMap<Vec<u8>, KeyState>,
    tables: BTreeMap<(String, Vec<u8>), Vec<u8>>,
    /// That of the call under way, as the call has changed it.
    present: Option<KeyState>,
    now: i64,
}

thread_local! {
    static MEMORY: RefCell<Memory> = RefCell::default();
}

/// Calls a handler with the state of the message's key, and keeps its changes if it succeeds.
/// The clock moves on to the message's timestamp.
pub fn call(
    message: Message,
    handle: impl FnOnce(Message) -> Result<Vec<Output>>,
) -> Result<Vec<Output>> {
    move_clock(message.timestamp.unwrap_or(0));
    under_key(message.key.clone(), || handle(message))
}

/// Moves the clock on, and fires the timers that are due by then, the earliest first.
pub fn advance_to(
    time: i64,
    mut on_timer: impl FnMut(Timer) -> Result<Vec<Output>>,
) -> Result<Vec<Output>> {
    move_clock(time);
    let mut outputs = Vec::new();
    while let Some(timer) = next_due() {
        outputs.extend(under_key(Some(timer.key.clone()), || {
            cancel_timer(&timer.name);
            on_timer(timer)
        })?);
    }
    Ok(outputs)
}

pub fn fill_table(table: &str, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
    let place = (table.into(), key.into());
    MEMORY.with_borrow_mut(|memory| memory.tables.insert(place, value.into()));
}

fn move_clock(time: i64) {
    MEMORY.with_borrow_mut(|memory| memory.now = memory.now.max(time));
}

fn next_due() -> Option<Timer> {
    MEMORY.with_borrow(|memory| {
        let all = memory.keys.iter().flat_map(|(key, state)| {
            let timers = state.timers.iter();
            timers.map(move |(name, &at)| (at, key, name))
        });
        let (at, key, name) = all.min().filter(|&(at, ..)| at <= memory.now)?;
        Some(Timer {
            name: name.clone(),
            key: key.clone(),
            at,
        })
    })
}

fn under_key<T>(key: Option<Vec<u8>>, call: impl FnOnce() -> Result<T>) -> Result<T> {
    MEMORY.with_borrow_mut(|memory| {
        let stored = |key| memory.keys.get(key).cloned().unwrap_or_default();
        memory.present = key.as_ref().map(stored);
    });
    let result = call();
    MEMORY.with_borrow_mut(|memory| {
        let changed = memory.present.take().filter(|_| result.is_ok());
        memory.keys.extend(key.zip(changed));
    });
    result
}

fn with_present<T>(access: impl FnOnce(&mut KeyState) -> T) -> T {
    MEMORY.with_borrow_mut(|memory| {
        let present = memory.present.as_mut();
        access(
            present
                .expect("state is kept by key: use `testing::call`, with a message that has one"),
        )
    })
}

pub(crate) fn get(store: &str, name: &str) -> Option<Vec<u8>> {
    with_present(|state| state.values.get(&(store.into(), name.into())).cloned())
}

pub(crate) fn put(store: &str, name: &str, value: &[u8]) {
    with_present(|state| {
        state
            .values
            .insert((store.into(), name.into()), value.into())
    });
}

pub(crate) fn delete(store: &str, name: &str) {
    with_present(|state| state.values.remove(&(store.into(), name.into())));
}

pub(crate) fn set_timer(name: &str, _: Clock, at: i64) {
    with_present(|state| state.timers.insert(name.into(), at));
}

pub(crate) fn cancel_timer(name: &str) {
    with_present(|state| state.timers.remove(name));
}

pub(crate) fn now(_: Clock) -> i64 {
    MEMORY.with_borrow(|memory| memory.now)
}

pub(crate) fn lookup(table: &str, key: &[u8]) -> Option<Vec<u8>> {
    MEMORY.with_borrow(|memory| memory.tables.get(&(table.into(), key.into())).cloned())
}
