//! The import `finish` in a call for a whole batch, where it only collects the answers.

use wasmtime::StoreContextMut;
use wasmtime::component::WasmList;

use super::{COPY_SLACK, State};
use crate::sandbox::abi::{Answer, Output, OutputRef};
use crate::sandbox::call::BatchAnswer;
use crate::sandbox::fault::Fault;
use crate::sandbox::pack::Breach;

/// The index with which `finish` answers for all messages.
const ALL: u32 = u32::MAX;

/// The batch that the guest is at work on.
pub(in crate::sandbox) struct OpenBatch {
    pub count: usize,
    pub answers: Vec<Answer>,
    pub is_for_all: bool,
    /// The bytes of all outputs so far, and of all answers as they were handed over.
    pub output_bytes: usize,
    pub answer_bytes: usize,
    /// Why `finish` has trapped the guest.
    pub refusal: Option<Fault>,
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
    let fault = |breach| Fault::breach(&breach, &limits);
    let answer = store
        .data()
        .read_answer(bytes, room)
        .map_err(fault)
        .and_then(|answer| {
            Fault::check(answer.as_deref().unwrap_or_default(), &limits)?;
            Ok(answer.map(|outputs| outputs.iter().map(OutputRef::to_output).collect()))
        });
    let batch = store.data_mut().batch.as_mut().ok_or(Breach::OutsideCall)?;
    batch.answer_bytes += length;
    match answer.and_then(|answer| batch.check(index, answer, limits.output.0).map_err(fault)) {
        Ok(answer) => batch.answers.push(answer),
        Err(fault) => wasmtime::bail!("{}", batch.refusal.insert(fault)),
    }
    Ok((!batch.is_answered(),))
}

impl OpenBatch {
    pub fn is_answered(&self) -> bool {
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

    pub fn into_answer(mut self) -> BatchAnswer {
        match self.answers.pop_if(|_| self.is_for_all) {
            None => BatchAnswer::Each(self.answers),
            Some(Ok(_)) => BatchAnswer::Each(vec![Ok(Vec::new()); self.count]),
            Some(Err(failure)) => BatchAnswer::Failed(failure),
        }
    }
}
