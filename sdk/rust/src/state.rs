//! What a handler remembers between messages, and what it looks up.
//!
//! Stores and timers are those of the present message's key. Changes count only if the call succeeds.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(target_arch = "wasm32")]
use crate::glue::state as host;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing::state as host;
use crate::{OrFail, Output, Result, to_json};

/// One of the subscription's `stores`: named values, for each key.
///
/// ```
/// use wasmill_sdk::{Message, Output, Result, Store};
///
/// const VISITS: Store = Store::new("visits");
///
/// fn handle(message: Message) -> Result<Vec<Output>> {
///     let count = VISITS.get_json::<u64>("count")?.unwrap_or(0) + 1;
///     VISITS.put_json("count", &count)?;
///     Ok(vec![message.into_output().with_json(&count)?])
/// }
///
/// let visit = || wasmill_sdk::testing::call(Message::new("").with_key("ada"), handle);
/// visit().unwrap();
/// assert_eq!(visit().unwrap()[0].value.as_deref(), Some(&b"2"[..]));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Store<'a>(&'a str);

impl<'a> Store<'a> {
    pub const fn new(name: &'a str) -> Self {
        Self(name)
    }

    pub fn get(self, name: &str) -> Option<Vec<u8>> {
        host::get(self.0, name)
    }

    /// A value that does not fit `T` rejects the message.
    pub fn get_json<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        parse(self.get(name), "the stored value is not the expected JSON")
    }

    /// The store's `ttl` counts from here.
    pub fn put(self, name: &str, value: impl AsRef<[u8]>) {
        host::put(self.0, name, value.as_ref());
    }

    pub fn put_json(self, name: &str, value: &impl Serialize) -> Result<()> {
        self.put(name, to_json(value)?);
        Ok(())
    }

    pub fn delete(self, name: &str) {
        host::delete(self.0, name);
    }
}

/// One of the subscription's `tables`: the latest value for each key of a topic.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a>(&'a str);

impl<'a> Table<'a> {
    pub const fn new(name: &'a str) -> Self {
        Self(name)
    }

    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        host::lookup(self.0, key.as_ref())
    }

    /// A value that does not fit `T` rejects the message.
    pub fn get_json<T: DeserializeOwned>(self, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        parse(self.get(key), "the table's value is not the expected JSON")
    }
}

fn parse<T: DeserializeOwned>(json: Option<Vec<u8>>, context: &str) -> Result<Option<T>> {
    let parsed = json.map(|json| serde_json::from_slice(&json));
    parsed.transpose().or_reject(context)
}

/// Times are in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Wall,
    /// The highest timestamp that the partition has had up to the present message.
    Message,
}

impl Clock {
    pub fn now(self) -> i64 {
        host::now(self)
    }

    /// Has the timer function called once this clock reaches `at`. It replaces any timer of that name.
    pub fn set_timer(self, name: &str, at: i64) {
        host::set_timer(name, self, at);
    }
}

pub fn cancel_timer(name: &str) {
    host::cancel_timer(name);
}

/// A timer that is due. The function that `export!(handle, timer = f)` names gets it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    pub name: String,
    pub key: Vec<u8>,
    /// The time that it was set for.
    pub at: i64,
}

impl Timer {
    /// An output with this timer's key, and no value yet.
    pub fn into_output(self) -> Output {
        Output::default().with_key(self.key)
    }
}
