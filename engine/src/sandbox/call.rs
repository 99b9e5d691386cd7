//! How a call has ended, and who hears of it.

use std::time::Instant;

use wasmill_core::policy::cost::Cost;
use wasmill_core::policy::destinations::Contact;

use super::abi::{Answer, Failure};
use super::fault::Fault;
use super::http::LastRequest;
use super::meter::Timed;

pub struct Call {
    pub result: Result<Answer, Fault>,
    pub cost: Cost,
    pub ended: Instant,
    pub contact: Contact,
}

impl Call {
    pub(super) fn new(
        mut timed: Timed<Result<Answer, Fault>>,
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
