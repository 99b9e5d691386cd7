//! How a call has ended, and who hears of it.

use std::time::Instant;

use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;

use super::abi::{Answer, Failure, Output, OutputRef};
use super::fault::Fault;
use super::http::LastRequest;
use super::meter::Timed;

pub struct Call<O = Vec<Output>> {
    pub result: Result<Answer<O>, Fault>,
    pub cost: Cost,
    pub ended: Instant,
    pub contact: Contact,
}

impl<O> Call<O> {
    #[inline]
    pub(super) fn new(
        mut timed: Timed<Result<Answer<O>, Fault>>,
        fuel: u64,
        request: &LastRequest,
    ) -> Self {
        if let Ok(answer) = &mut timed.result {
            request.explain(answer);
        }
        Self {
            contact: request.contact,
            result: timed.result,
            cost: Cost {
                fuel,
                running: timed.running,
                waiting: timed.waiting,
            },
            ended: timed.ended,
        }
    }
}

/// Learns how calls end. It is asked from inside the guest's own call, so it must be quick.
pub trait CallObserver: Send + Sync {
    /// Returns whether the message after that at `index` is to be called.
    fn ended(&self, index: usize, call: Call) -> bool;

    /// The same, for outputs that are still in the guest's memory.
    fn answered(&self, index: usize, call: Call<&[OutputRef<'_>]>) -> bool {
        let copy = |outputs: &[OutputRef<'_>]| outputs.iter().map(OutputRef::to_output).collect();
        let call = Call {
            result: call.result.map(|answer| answer.map(copy)),
            cost: call.cost,
            ended: call.ended,
            contact: call.contact,
        };
        self.ended(index, call)
    }
}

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
