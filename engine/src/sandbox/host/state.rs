//! The import `state`. It only passes calls on, and ends the guest's own when one is refused.

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmList, WasmStr};

use super::State;
use crate::sandbox::state::{Clock, StateAccess, StateError};

type Context<'a> = StoreContextMut<'a, State>;

/// `ask` reads its arguments from the guest's memory, so that they are not copied.
fn access<T>(
    mut store: Context<'_>,
    ask: impl FnOnce(&mut dyn StateAccess, &Context<'_>) -> wasmtime::Result<T>,
) -> wasmtime::Result<T> {
    store.data_mut().hook.in_quick_import();
    let absent = || {
        let why = "the handler uses state in `init`, or in a subscription that has neither `stores` nor `tables`";
        StateError::Undeclared(why.into())
    };
    let state = store.data().state.as_ref().ok_or_else(absent)?;
    ask(&mut *state.lock(), &store)
}

pub fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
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
