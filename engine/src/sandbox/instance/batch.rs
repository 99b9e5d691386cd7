//! One call for a whole batch. The import `finish` only collects its answers.

use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;
use wasmtime::component::{self, WasmList};
use wasmtime::{Store, StoreContextMut};

use super::packed::HandlePack;
use super::{COPY_SLACK, Instance, conclude};
use crate::sandbox::abi::{Answer, Failure, Message, Output};
use crate::sandbox::fault::Fault;
use crate::sandbox::host::State;
use crate::sandbox::load::BatchEntry;
use crate::sandbox::pack::{self, Breach, Pack};

/// The index with which `finish` answers for all messages.
const ALL: u32 = u32::MAX;

pub enum BatchAnswer {
    Each(Vec<Answer>),
    Failed(Failure),
    Faulted(Fault),
}

pub struct BatchCall {
    pub answer: BatchAnswer,
    pub cost: Cost,
    pub contact: Contact,
}

/// The batch that the guest is at work on.
pub(in crate::sandbox) struct OpenBatch {
    count: usize,
    answers: Vec<Answer>,
    is_for_all: bool,
    /// The bytes of all outputs so far, and of all answers as they were handed over.
    output_bytes: usize,
    answer_bytes: usize,
    /// Why `finish` has trapped the guest.
    refusal: Option<Fault>,
}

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

pub(in crate::sandbox) fn finish(
    mut store: StoreContextMut<'_, State>,
    (index, answer): (u32, WasmList<u8>),
) -> wasmtime::Result<(bool,)> {
    let limits = store.data().environment.config.limits;
    let used = store
        .data()
        .batch
        .as_ref()
        .map_or(0, |batch| batch.answer_bytes);
    let room = (limits.output.0 + COPY_SLACK).saturating_sub(used);
    let bytes = answer.as_le_slice(&store);
    let length = bytes.len();
    let answer = pack::read_answer(bytes, room);
    let batch = store.data_mut().batch.as_mut().ok_or(Breach::OutsideCall)?;
    batch.answer_bytes += length;
    let answer = answer
        .and_then(|answer| batch.check(index, answer, limits.output.0))
        .map_err(|breach| Fault::breach(&breach, &limits))
        .and_then(|answer| Fault::check(answer, &limits));
    match answer {
        Ok(answer) => batch.answers.push(answer),
        Err(fault) => wasmtime::bail!("{}", batch.refusal.insert(fault)),
    }
    Ok((!batch.is_answered(),))
}

impl OpenBatch {
    fn is_answered(&self) -> bool {
        self.answers.len() == if self.is_for_all { 1 } else { self.count }
    }

    fn check(&mut self, index: u32, answer: Answer, max_output: usize) -> Result<Answer, Breach> {
        if self.is_answered() {
            return Err(Breach::SecondAnswer);
        }
        self.is_for_all = index == ALL && self.answers.is_empty();
        let outputs = answer.as_deref().unwrap_or_default();
        self.output_bytes += outputs.iter().map(Output::size).sum::<usize>();
        if self.is_for_all && !outputs.is_empty() {
            Err(Breach::OutputsForAll)
        } else if !self.is_for_all && index as usize != self.answers.len() {
            Err(Breach::WrongIndex)
        } else if self.output_bytes > max_output {
            Err(Breach::TooLarge)
        } else {
            Ok(answer)
        }
    }

    fn into_answer(mut self) -> BatchAnswer {
        match self.answers.pop_if(|_| self.is_for_all) {
            None => BatchAnswer::Each(self.answers),
            Some(Ok(_)) => BatchAnswer::Each(vec![Ok(Vec::new()); self.count]),
            Some(Err(failure)) => BatchAnswer::Failed(failure),
        }
    }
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
