//! The import `state`. It only passes calls on, and ends the guest's own when one is refused.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, WasmList, WasmStr};

use super::host::State;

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
}

impl StateError {
    /// `kind` is `store` or `table`.
    pub fn no_such(kind: &str, name: &str) -> Self {
        let name = format!("{name:.100}");
        Self::Fault(format!(
            "there is no {kind} {name:?}; add it under the subscription's `{kind}s`"
        ))
    }

    pub fn no_stores() -> Self {
        Self::Fault(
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

type Context<'a> = StoreContextMut<'a, State>;

/// `ask` reads its arguments from the guest's memory, so that they are not copied.
fn access<T>(
    mut store: Context<'_>,
    ask: impl FnOnce(&mut dyn StateAccess, &Context<'_>) -> wasmtime::Result<T>,
) -> wasmtime::Result<T> {
    store.data_mut().hook.in_import();
    let absent = || {
        let why = "the handler uses state in `init`, or in a subscription that has neither `stores` nor `tables`";
        StateError::Fault(why.into())
    };
    let state = store.data().state.as_ref().ok_or_else(absent)?;
    ask(&mut *state.lock(), &store)
}

pub(super) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut interface = linker.instance("wasmill:plugin/state@2.0.0")?;
    interface.func_wrap("get", |cx, (store, name): (WasmStr, WasmStr)| {
        access(cx, |state, cx| {
            Ok((state.get(&store.to_str(cx)?, &name.to_str(cx)?)?,))
        })
    })?;
    interface.func_wrap(
        "put",
        |cx, (store, name, value): (WasmStr, WasmStr, WasmList<u8>)| {
            access(cx, |state, cx| {
                Ok(state.put(&store.to_str(cx)?, &name.to_str(cx)?, value.as_le_slice(cx))?)
            })
        },
    )?;
    interface.func_wrap("delete", |cx, (store, name): (WasmStr, WasmStr)| {
        access(cx, |state, cx| {
            Ok(state.delete(&store.to_str(cx)?, &name.to_str(cx)?)?)
        })
    })?;
    interface.func_wrap(
        "set-timer",
        |cx, (name, clock, at): (WasmStr, Clock, i64)| {
            access(cx, |state, cx| {
                Ok(state.set_timer(&name.to_str(cx)?, clock, at)?)
            })
        },
    )?;
    interface.func_wrap("cancel-timer", |cx, (name,): (WasmStr,)| {
        access(cx, |state, cx| Ok(state.cancel_timer(&name.to_str(cx)?)?))
    })?;
    interface.func_wrap("now", |cx, (clock,): (Clock,)| {
        access(cx, |state, _| Ok((state.now(clock)?,)))
    })?;
    interface.func_wrap("lookup", |cx, (table, key): (WasmStr, WasmList<u8>)| {
        access(cx, |state, cx| {
            Ok((state.lookup(&table.to_str(cx)?, key.as_le_slice(cx))?,))
        })
    })
}
