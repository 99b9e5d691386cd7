//! The import `finish` in a packed call. It ends each message's call, and begins the next.

use std::sync::Arc;

use wasmtime::StoreContextMut;
use wasmtime::component::WasmList;

use super::{COPY_SLACK, State};
use crate::sandbox::call::{Call, CallObserver};
use crate::sandbox::fault::Fault;
use crate::sandbox::pack::Breach;
use crate::sandbox::wear::MemoryUse;

/// The pack that the guest is at work on.
pub(in crate::sandbox) struct OpenPack {
    pub observer: Arc<dyn CallObserver>,
    /// The observer's index for the first message.
    pub first: usize,
    pub count: usize,
    pub answers: usize,
    /// What the observer last said, and what the guest was last told.
    pub is_wanted: bool,
    pub continues: bool,
}

impl OpenPack {
    /// The message whose call it is. What a guest does after it was told to return counts for its last.
    pub fn present(&self) -> usize {
        self.answers - usize::from(!self.continues)
    }
}

/// `finish` traps the guest with this.
#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
pub struct Refused {
    pub index: usize,
    pub fault: Fault,
}

pub(in crate::sandbox) fn finish(
    mut store: StoreContextMut<'_, State>,
    (index, answer): (u32, WasmList<u8>),
) -> wasmtime::Result<(bool,)> {
    let limits = store.data().environment.config.limits;
    let fuel = limits.fuel.map_or(u64::MAX, u64::from);
    let fuel_used = fuel.saturating_sub(store.get_fuel()?);
    let is_wanted = end_call(store.data(), index, answer.as_le_slice(&store), fuel_used)?;

    let state = store.data_mut();
    let pack = state.pack.as_mut().ok_or(Breach::OutsideCall)?;
    state.limiter.denied = None;
    state.hook.after_lap();
    pack.is_wanted = is_wanted;
    pack.answers += 1;
    let memory = MemoryUse::of(&state.limiter.slot);
    let continues = pack.is_wanted && pack.answers < pack.count && state.wear.allows_call(memory);
    pack.continues = continues;
    if continues {
        state.wear.begin_call(memory, true);
        state.log.move_to(pack.answers);
    }
    state.meter.give_fuel(fuel);
    store.set_fuel(fuel)?;
    Ok((continues,))
}

/// Hands the answer to the observer, and returns whether that wants the next.
#[inline]
fn end_call(state: &State, index: u32, answer: &[u8], fuel_used: u64) -> wasmtime::Result<bool> {
    let limits = &state.environment.config.limits;
    let pack = state.pack.as_ref().ok_or(Breach::OutsideCall)?;
    let refuse = |index, breach| Refused {
        index,
        fault: Fault::breach(&breach, limits),
    };
    if !pack.continues || index as usize + 1 == pack.answers {
        return Err(refuse(pack.answers - 1, Breach::SecondAnswer).into());
    } else if index as usize != pack.answers {
        return Err(refuse(pack.answers, Breach::WrongIndex).into());
    }
    let index = pack.answers;
    let answer = state
        .read_answer(answer, limits.output.0 + COPY_SLACK)
        .map_err(|breach| refuse(index, breach))?;
    let answer = answer.as_deref().map_err(Clone::clone);
    Fault::check(answer.as_deref().unwrap_or_default(), limits)
        .map_err(|fault| Refused { index, fault })?;

    let times = state.meter.lap(limits.timeout.0)?;
    state.log.end();
    let call = Call::new(
        times.with(Ok(answer)),
        fuel_used,
        &state.http_access.end_call(),
    );
    Ok(pack.observer.answered(pack.first + index, call))
}
