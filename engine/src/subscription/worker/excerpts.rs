//! Shows `builtin:filter` and `builtin:route` only the members of a JSON value that they read.
//!
//! The engine checks the whole value in half of the time that they would take. A value that fails
//! this check, or that a limit might refuse, they get whole. So every failure is still their own.

use std::ops::Range;
use std::time::{Duration, Instant};

use wasmill_core::cpu_cache;

use crate::handler::{self, Selector};
use crate::sandbox::Message;

/// A smaller value is quicker to show whole.
const MIN_VALUE_BYTES: usize = 128;
/// More than the copies of each output that a handler has in its memory.
const COPIES: usize = 8;

pub(super) struct Excerpts {
    bytes: Vec<u8>,
    /// For each message.
    places: Vec<Option<Range<usize>>>,
    /// The mean for a message.
    pub time: Duration,
}

impl Excerpts {
    pub fn of(messages: &[Message<'_>], version: &handler::Version) -> Option<Self> {
        let limits = version.config().limits;
        let selector = version.selector.as_ref().filter(|_| limits.fuel.is_none());
        let Selector { names, max_outputs } = selector?;
        let max_size = limits.output.0.min(limits.memory.0 / COPIES) / max_outputs;
        let began = Instant::now();
        let mut bytes = Vec::new();
        let mut later = messages.iter().skip(cpu_cache::AHEAD);
        let cut = |message: &Message<'_>| {
            later.next().inspect(|later| later.load_into_cache());
            let value = message.value?;
            if value.len() < MIN_VALUE_BYTES || message.size() > max_size {
                return None;
            }
            wasmill_json::excerpt(value, names, value.len() / 2, &mut bytes)
        };
        Some(Self {
            places: messages.iter().map(cut).collect(),
            bytes,
            time: began.elapsed() / messages.len() as u32,
        })
    }

    pub fn replace_values<'a>(&'a self, messages: &mut [Message<'a>]) {
        for (message, place) in messages.iter_mut().zip(&self.places) {
            if let Some(place) = place {
                message.value = Some(&self.bytes[place.clone()]);
            }
        }
    }
}
