//! One entry into the guest for a pack of messages.

use std::pin::pin;
use std::sync::Arc;

use wasmtime::component::TypedFunc;

use super::{Faulted, Instance, Progress, conclude};
use crate::sandbox::abi::Message;
use crate::sandbox::call::{Call, CallObserver};
use crate::sandbox::fault::Fault;
use crate::sandbox::host::packed::{OpenPack, Refused};
use crate::sandbox::meter::Timed;
use crate::sandbox::pack::{Breach, Pack};

pub(super) type HandlePack = TypedFunc<(&'static [u8],), ()>;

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
