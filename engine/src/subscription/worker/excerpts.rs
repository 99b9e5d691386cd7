//! Shows `builtin:filter` and `builtin:route` only the members of a JSON value that they read.
//!
//! The engine checks the whole value in half of the time that they would take. Whatever it has doubts
//! about, they get whole, so it is still they who reject a message.

use std::ops::Range;
use std::time::{Duration, Instant};

use wasmill_core::policy::cost::Cost;

use crate::handler::{self, Selector};
use crate::sandbox::Message;

/// A smaller value is quicker to show whole.
const MIN_VALUE_BYTES: usize = 128;
/// About what the handler's own check would burn.
const FUEL_PER_BYTE: u64 = 16;

pub(super) struct Excerpts {
    bytes: Vec<u8>,
    /// For each message.
    places: Vec<Option<Range<usize>>>,
    time: Duration,
}

impl Excerpts {
    pub fn of(messages: &[Message<'_>], version: &handler::Version) -> Option<Self> {
        let Selector { names, max_outputs } = version.selector.as_ref()?;
        // It is the sandbox that refuses outputs which are too large, so it has to see those.
        let max_size = version.config().limits.output.0 / max_outputs;
        let began = Instant::now();
        let mut bytes = Vec::new();
        let cut = |message: &Message<'_>| {
            let is_worth_it = |value: &&[u8]| value.len() >= MIN_VALUE_BYTES;
            let value = message.value.filter(is_worth_it)?;
            let start = bytes.len();
            (message.size() <= max_size && wasmill_json::excerpt(value, names, &mut bytes))
                .then_some(start..bytes.len())
        };
        Some(Self {
            places: messages.iter().map(cut).collect(),
            bytes,
            time: began.elapsed(),
        })
    }

    /// Puts them in the place of the values, and returns what that has cost for each message.
    pub fn replace_values<'a>(&'a self, messages: &mut [Message<'a>]) -> Cost {
        let mut left_out = 0;
        for (message, place) in messages.iter_mut().zip(&self.places) {
            if let (Some(value), Some(place)) = (&mut message.value, place) {
                left_out += value.len() - place.len();
                *value = &self.bytes[place.clone()];
            }
        }
        let all = Cost {
            fuel: FUEL_PER_BYTE * left_out as u64,
            running: self.time,
            ..Cost::default()
        };
        all.share(messages.len())
    }
}
