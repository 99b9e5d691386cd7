//! What a handler's state is to the sandbox.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::component::{ComponentType, Lift};

#[derive(Clone, Copy, Debug, PartialEq, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
pub enum Clock {
    #[component(name = "wall")]
    Wall,
    #[component(name = "message")]
    Message,
}

impl Clock {
    pub const BOTH: [Self; 2] = [Self::Wall, Self::Message];
}

/// How the call ends.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StateError {
    #[error("{0}")]
    Reject(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Fault(String),
    /// The subscription's config lacks a store or a table.
    #[error("{0}")]
    Undeclared(String),
}

impl StateError {
    /// `kind` is `store` or `table`.
    pub fn no_such(kind: &str, name: &str) -> Self {
        let name = format!("{name:.100}");
        Self::Undeclared(format!(
            "there is no {kind} {name:?}; add it under the subscription's `{kind}s`"
        ))
    }

    pub fn no_stores() -> Self {
        Self::Undeclared(
            "timers and message time need a store; add one under the subscription's `stores`"
                .into(),
        )
    }
}

/// The state of the message whose call is under way.
pub trait StateAccess: Send {
    /// The guest is entered for that call. If it was before, what it wrote then is void.
    fn restart_call(&mut self);
    fn get(&mut self, store: &str, name: &str) -> Result<Option<Vec<u8>>, StateError>;
    fn put(&mut self, store: &str, name: &str, value: &[u8]) -> Result<(), StateError>;
    fn delete(&mut self, store: &str, name: &str) -> Result<(), StateError>;
    fn set_timer(&mut self, name: &str, clock: Clock, at: i64) -> Result<(), StateError>;
    fn cancel_timer(&mut self, name: &str) -> Result<(), StateError>;
    fn now(&mut self, clock: Clock) -> Result<i64, StateError>;
    fn lookup(&mut self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;
}

pub type SharedState = Arc<Mutex<dyn StateAccess>>;
