//! The sandbox's results in the lane's terms, and in a canary's.

use std::time::Duration;

use wasmill_core::counters::CallOutcome;
use wasmill_core::payload::Version;
use wasmill_core::policy::canary::Traffic;
use wasmill_core::policy::retry::HandlerFailure;
use wasmill_core::run::{CallResult, Outcome};

use crate::chain::{Usage, Why};
use crate::sandbox::{Failure, Fault, FaultKind};
use crate::subscription::message::Message;
use crate::subscription::payload::Output;

/// What a canary is judged by.
pub fn traffic(results: &[CallResult<Output>], messages: &[Message]) -> Traffic {
    let mut traffic = Traffic::default();
    for (result, message) in results.iter().zip(messages) {
        let Some(cost) = result.cost else { continue };
        traffic.calls += 1;
        match result.outcome {
            Outcome::Done(_) => {
                traffic.fuel += cost.fuel;
                traffic.bytes += message.record.size().max(1) as u64;
            }
            Outcome::Failed(HandlerFailure::Reject, _) => traffic.rejects += 1,
            Outcome::Failed(..) | Outcome::AwaitsTimer => traffic.retries += 1,
            Outcome::Faulted(..) | Outcome::NoInstance(_) => traffic.faults += 1,
        }
    }
    traffic
}

/// The same for a step, from the usage of its own stage and the later ones. Their faults may be its doing.
pub fn step_traffic(stages: &[Usage]) -> Traffic {
    let own = stages[0];
    let faults: u64 = stages.iter().map(|stage| stage.faults).sum();
    Traffic {
        calls: own.calls(),
        faults: faults.min(own.calls()),
        rejects: own.rejects,
        retries: own.retries,
        fuel: own.done_fuel,
        bytes: own.done_bytes,
        repeats: 0,
    }
}

fn declined(failure: Failure) -> Outcome<Output> {
    let after = |millis: Option<u32>| millis.map(|millis| Duration::from_millis(millis.into()));
    match failure {
        Failure::Retry(retry) => Outcome::Failed(
            HandlerFailure::Retry {
                after: after(retry.after_ms),
            },
            retry.reason,
        ),
        Failure::Reject(reason) => Outcome::Failed(HandlerFailure::Reject, reason),
        Failure::Unavailable(down) => Outcome::Failed(
            HandlerFailure::Unavailable {
                after: after(down.after_ms),
            },
            down.reason,
        ),
    }
}

/// A config without a store or table is no fault of the message. It counts against a version on probation. Any
/// other waits for it, such as a fallback whose store has gone with the change that was rolled back.
pub fn excused(why: Why, version: &impl Version) -> Why {
    match why {
        Why::Fault(fault) if fault.kind == FaultKind::Undeclared && !version.is_on_probation() => {
            Fault::new(FaultKind::Unavailable, fault).into()
        }
        why => why,
    }
}

pub fn failed(why: Why) -> Outcome<Output> {
    match why {
        Why::Declined(failure) => declined(failure),
        Why::Fault(fault) => Outcome::Faulted(label(fault.kind), fault.to_string()),
        Why::NoInstance(reason) => Outcome::NoInstance(reason),
        Why::AwaitsTimer => Outcome::AwaitsTimer,
    }
}

fn label(fault: FaultKind) -> CallOutcome {
    match fault {
        FaultKind::Trap => CallOutcome::Trap,
        FaultKind::Fuel => CallOutcome::Fuel,
        FaultKind::Timeout => CallOutcome::Timeout,
        FaultKind::Memory | FaultKind::Handles => CallOutcome::Memory,
        FaultKind::Output | FaultKind::Undeclared => CallOutcome::Output,
        FaultKind::Rejected => CallOutcome::Reject,
        FaultKind::Unavailable => CallOutcome::Unavailable,
    }
}
