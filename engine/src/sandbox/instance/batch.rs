//! One call for a whole batch.

use wasmill_core::policy::cost::Cost;
use wasmtime::Store;
use wasmtime::component::{self};

use super::packed::HandlePack;
use super::{Instance, conclude};
use crate::sandbox::abi::Message;
use crate::sandbox::call::{BatchAnswer, BatchCall};
use crate::sandbox::fault::Fault;
use crate::sandbox::host::State;
use crate::sandbox::host::batch::OpenBatch;
use crate::sandbox::load::BatchEntry;
use crate::sandbox::pack::{Breach, Pack};

/// `None` if the handler takes one message at a time.
pub(super) async fn function(
    instance: &component::Instance,
    entry: &BatchEntry,
    store: &mut Store<State>,
) -> wasmtime::Result<Option<HandlePack>> {
    let ask = instance.get_typed_func::<(), (bool,)>(&mut *store, entry.takes_batches)?;
    let (takes_batches,) = ask.call_async(&mut *store, ()).await?;
    let handle = instance.get_typed_func(store, entry.handle)?;
    Ok(takes_batches.then_some(handle))
}

impl Instance {
    /// The version must be one that is called with batches, and the messages of one partition.
    pub async fn call_batch(&mut self, messages: &[Message<'_>]) -> BatchCall {
        let handle = self.handle_batch.expect("it was checked at the start");
        let Pack { bytes, count } = Pack::of_batch(messages);
        let fuel = self.begin_call(messages);
        self.store.data_mut().batch = Some(OpenBatch {
            count,
            answers: Vec::with_capacity(count),
            is_for_all: false,
            output_bytes: 0,
            answer_bytes: 0,
            refusal: None,
        });
        let (result, times) = self.enter(handle, &bytes, fuel).await.split();

        let state = self.store.data_mut();
        let limits = state.environment.config.limits;
        let request = state.http_access.end_call();
        let mut batch = state.batch.take().expect("only this takes the batch");
        let answer = match (batch.refusal.take(), conclude(&mut self.store, result)) {
            (Some(fault), _) | (None, Err(fault)) => BatchAnswer::Faulted(fault),
            (None, Ok(_)) if !batch.is_answered() => {
                BatchAnswer::Faulted(Fault::breach(&Breach::NoAnswer, &limits))
            }
            (None, Ok(_)) => {
                self.sound = true;
                for answer in &mut batch.answers {
                    request.explain(answer);
                }
                batch.into_answer()
            }
        };
        BatchCall {
            answer,
            cost: Cost {
                fuel: fuel.saturating_sub(self.store.get_fuel().unwrap_or(0)),
                running: times.running,
                waiting: times.waiting,
            },
            contact: request.contact,
        }
    }
}
