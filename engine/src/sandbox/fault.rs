//! Why a call ended without an answer, in words that its author can act on.

use std::fmt::{self, Write};

use wasmtime::component::ResourceTableError;
use wasmtime::{ThrownException, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::abi::{Failure, OutputRef, Retry};
use super::memory::{Denied, MAX_HANDLES};
use super::meter::TimedOut;
use super::pack::Breach;
use super::state::StateError;
use crate::config::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Trap,
    Fuel,
    Timeout,
    Memory,
    Handles,
    Output,
    /// It has used a store or a table that the subscription's config lacks.
    Undeclared,
    /// The engine has ended the call, and the message is to count as rejected.
    Rejected,
    /// The same, where the handler's state cannot be had for now.
    Unavailable,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    text: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Fault {
    pub fn new(kind: FaultKind, text: impl ToString) -> Self {
        let text = text.to_string();
        Self { kind, text }
    }

    /// What the handler is taken to have answered, if it is not to blame.
    pub fn as_failure(&self) -> Option<Failure> {
        let reason = self.text.clone();
        match self.kind {
            FaultKind::Rejected => Some(Failure::Reject(reason)),
            FaultKind::Unavailable => Some(Failure::Unavailable(Retry {
                reason,
                after_ms: None,
            })),
            _ => None,
        }
    }

    /// Refuses what is over the limit, and what no topic would take.
    #[inline]
    pub(super) fn check(outputs: &[OutputRef<'_>], limits: &Limits) -> Result<(), Self> {
        if outputs.iter().map(OutputRef::size).sum::<usize>() > limits.output.0 {
            return Err(Self::output(limits));
        }
        if outputs
            .iter()
            .any(|output| output.timestamp.is_some_and(i64::is_negative))
        {
            return Err(Self {
                kind: FaultKind::Output,
                text: "an output has a negative timestamp".into(),
            });
        }
        Ok(())
    }

    pub(super) fn breach(breach: &Breach, limits: &Limits) -> Self {
        match breach {
            Breach::TooLarge => Self::output(limits),
            _ => Self {
                kind: FaultKind::Output,
                text: format!("the handler broke the contract: {breach}"),
            },
        }
    }

    pub(super) fn output(limits: &Limits) -> Self {
        Self {
            kind: FaultKind::Output,
            text: format!(
                "the handler returned more than `limits.output` ({})",
                limits.output
            ),
        }
    }

    /// The cause, what the guest last said, and its stack. Of a guest that gave up, its own words come first.
    pub(super) fn explain(
        error: &wasmtime::Error,
        limits: &Limits,
        denied: Option<Denied>,
        stderr_tail: &str,
    ) -> Self {
        if let Some(refusal) = error.downcast_ref::<StateError>() {
            let kind = match refusal {
                StateError::Reject(_) => FaultKind::Rejected,
                StateError::Unavailable(_) => FaultKind::Unavailable,
                StateError::Fault(_) => FaultKind::Output,
                StateError::Undeclared(_) => FaultKind::Undeclared,
            };
            return Self::new(kind, refusal);
        }
        let root = error.root_cause().to_string();
        // A heap that may not grow is collected instead. If that is not enough, there is a trap.
        let denied = denied.filter(|_| !error.is::<ThrownException>());
        let (kind, mut text) = match (error.downcast_ref::<Trap>(), denied) {
            _ if error.is::<TimedOut>() => (
                FaultKind::Timeout,
                format!(
                    "the call ran past `limits.timeout` ({})",
                    humantime::format_duration(limits.timeout.0)
                ),
            ),
            (Some(Trap::OutOfFuel), _) => (
                FaultKind::Fuel,
                format!(
                    "the call used up `limits.fuel` ({})",
                    limits.fuel.map_or(u64::MAX, u64::from)
                ),
            ),
            (_, Some(Denied::Memory)) => (
                FaultKind::Memory,
                format!(
                    "the handler needs more than `limits.memory` ({})",
                    limits.memory
                ),
            ),
            (_, Some(Denied::Table)) => (
                FaultKind::Memory,
                "the handler grew a table past the limit of a million elements".into(),
            ),
            _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full))
                || root.contains("handles") =>
            {
                (
                    FaultKind::Handles,
                    format!("the handler holds more than the limit of {MAX_HANDLES} handles"),
                )
            }
            // wasmtime does not export the type of this error, so it is recognised by its text.
            _ if root.contains("fuel allocated for hostcalls") => {
                (FaultKind::Output, Self::output(limits).text)
            }
            _ => (
                FaultKind::Trap,
                format!(
                    "the handler crashed ({})",
                    root.trim_start_matches("wasm trap: ")
                ),
            ),
        };
        let last_words = last_words(stderr_tail);
        let gave_up = kind == FaultKind::Trap
            && (error.downcast_ref() == Some(&Trap::UnreachableCodeReached)
                || error.is::<I32Exit>());
        if !last_words.is_empty() {
            text = if gave_up {
                format!("{last_words}\n{text}")
            } else {
                format!("{text}: {last_words}")
            };
        }
        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
            append_frames(&mut text, backtrace);
        }
        Self { kind, text }
    }
}

/// Rust gives a panic's place on one line and its message on the next. They become `message (place)`.
fn last_words(stderr_tail: &str) -> String {
    let is_useful =
        |line: &&str| !line.is_empty() && !line.starts_with("note: run with `RUST_BACKTRACE");
    let text = Vec::from_iter(stderr_tail.lines().filter(is_useful)).join("\n");
    let panic = || {
        let (_, panic) = text.rsplit_once("panicked at ")?;
        let (place, message) = panic.split_once(":\n")?;
        let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
        Some(format!("{first} ({place}){rest}"))
    };
    panic().unwrap_or(text)
}

pub(super) fn frame_names(backtrace: &WasmBacktrace) -> Vec<String> {
    let name = |frame: &wasmtime::FrameInfo| match frame.func_name() {
        Some(name) => format!("{:.200}", format!("{:#}", rustc_demangle::demangle(name))),
        None => format!("function {}", frame.func_index()),
    };
    backtrace.frames().iter().map(name).collect()
}

fn append_frames(text: &mut String, backtrace: &WasmBacktrace) {
    let names = frame_names(backtrace);
    // The frames through which Rust aborts say nothing about the handler.
    let is_runtime = |name: &&String| {
        ["panic", "abort", "__rust", "std::sys::"]
            .iter()
            .any(|word| name.contains(word))
            && is_standard(name)
    };
    for name in names.iter().skip_while(is_runtime) {
        let _ = write!(text, "\n  at {name}");
    }
}

fn is_standard(name: &str) -> bool {
    name == "abort"
        || ["std::", "core::", "__rust", "rust_", "panic_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
