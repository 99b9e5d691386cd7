//! One entry into the guest for a pack of messages. The import `finish` ends each message's call, and begins the next.

use std::pin::pin;
use std::sync::Arc;

use wasmtime::StoreContextMut;
use wasmtime::component::{TypedFunc, WasmList};

use super::wear::MemoryUse;
use super::{COPY_SLACK, Call, CallObserver, Faulted, Instance, Progress, conclude};
use crate::sandbox::abi::Message;
use crate::sandbox::fault::Fault;
use crate::sandbox::host::State;
use crate::sandbox::meter::Timed;
use crate::sandbox::pack::{self, Breach, Pack};

pub(super) type HandlePack = TypedFunc<(&'static [u8],), ()>;

/// The pack that the guest is at work on.
pub(in crate::sandbox) struct OpenPack {
    observer: Arc<dyn CallObserver>,
    /// The observer's index for the first message.
    first: usize,
    count: usize,
    answers: usize,
    /// What the observer last said, and what the guest was last told.
    is_wanted: bool,
    continues: bool,
}

impl OpenPack {
    /// The message whose call it is. What a guest does after it was told to return counts for its last.
    fn present(&self) -> usize {
        self.answers - usize::from(!self.continues)
    }
}

/// `finish` traps the guest with this.
#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
struct Refused {
    index: usize,
    fault: Fault,
}

pub(in crate::sandbox) fn finish(
    mut store: StoreContextMut<'_, State>,
    (index, answer): (u32, WasmList<u8>),
) -> wasmtime::Result<(bool,)> {
    let limits = store.data().environment.config.limits;
    let answer = pack::read_answer(answer.as_le_slice(&store), limits.output.0 + COPY_SLACK);
    let fuel = limits.fuel.map_or(u64::MAX, u64::from);
    let fuel_used = fuel.saturating_sub(store.get_fuel()?);
    let state = store.data_mut();
    let pack = state.pack.as_mut().ok_or(Breach::OutsideCall)?;

    let refuse = |index, breach| Refused {
        index,
        fault: Fault::breach(&breach, &limits),
    };
    if !pack.continues || index as usize + 1 == pack.answers {
        return Err(refuse(pack.answers - 1, Breach::SecondAnswer).into());
    } else if index as usize != pack.answers {
        return Err(refuse(pack.answers, Breach::WrongIndex).into());
    }
    let index = pack.answers;
    let answer = answer.map_err(|breach| refuse(index, breach))?;
    let answer = Fault::check(answer, &limits).map_err(|fault| Refused { index, fault })?;

    let times = state.meter.lap(limits.timeout.0)?;
    state.log.end();
    state.limiter.denied = None;
    state.hook.after_lap();
    pack.is_wanted = pack.observer.ended(
        pack.first + index,
        Call::new(
            times.with(Ok(answer)),
            fuel_used,
            &state.http_access.end_call(),
        ),
    );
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

impl Instance {
    pub(super) async fn enter(
        &mut self,
        function: HandlePack,
        pack: &[u8],
        fuel: u64,
    ) -> Timed<wasmtime::Result<()>> {
        let timeout = self.store.data().environment.config.limits.timeout.0;
        // SAFETY: the two types differ only in a lifetime. The bytes are copied into the guest, and not kept.
        #[allow(unsafe_code)]
        let function = unsafe { TypedFunc::<(&[u8],), ()>::new_unchecked(*function.func()) };
        let call = pin!(async {
            self.store.set_fuel(fuel)?;
            function.call_async(&mut self.store, (pack,)).await
        });
        self.timer.time(timeout, call).await
    }

    /// Calls the messages that fit one pack. See [`Instance::call_some`].
    pub(super) async fn call_pack(
        &mut self,
        handle: HandlePack,
        messages: &[Message<'_>],
        first: usize,
        observer: &Arc<dyn CallObserver>,
    ) -> Result<Progress, Faulted> {
        let Pack { bytes, count } = Pack::of(messages);
        let fuel = self.begin_call(&messages[..count]);
        let state = self.store.data_mut();
        let limits = state.environment.config.limits;
        state.pack = Some(OpenPack {
            observer: observer.clone(),
            first,
            count,
            answers: 0,
            is_wanted: true,
            continues: true,
        });
        let (result, times) = self.enter(handle, &bytes, fuel).await.split();

        let pack = self
            .store
            .data_mut()
            .pack
            .take()
            .expect("only this takes the pack");
        let refused = result
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<Refused>());
        let refused = refused.map(|refused| (refused.index, refused.fault.clone()));
        let (index, fault) = match (refused, conclude(&mut self.store, result)) {
            (Some(refused), _) => refused,
            (None, Err(fault)) => (pack.present(), fault),
            (None, Ok(_)) if pack.continues => {
                (pack.present(), Fault::breach(&Breach::NoAnswer, &limits))
            }
            (None, Ok(_)) => {
                self.sound = true;
                return Ok(Progress {
                    answers: pack.answers,
                    is_wanted: pack.is_wanted,
                });
            }
        };
        let fuel_used = fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        let request = self.store.data_mut().http_access.end_call();
        Err(Faulted {
            index: first + index,
            was_answered: index < pack.answers,
            call: Call::new(times.with(Err(fault)), fuel_used, &request),
        })
    }
}
