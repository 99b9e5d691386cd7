//! The search for keys that have a timer due.

use std::time::{Duration, Instant};

use super::replica::Due;
use super::timers::Clocks;
use super::{DiskError, Shard};
use crate::sandbox::Clock;

const SWEEP_EVERY: Duration = Duration::from_millis(100);

/// The most keys that are read from the disk at once, for each clock.
const CHUNK: usize = 256;

/// Goes through a shard's due timers again and again. A timer stays until it has fired and that
/// is committed, so a pass goes on from where it was, and does not find the same ones at every step.
pub struct Sweep {
    /// For each clock: the last that this pass has found, unless it has ended.
    cursors: [Cursor; 2],
    next_pass: Instant,
}

enum Cursor {
    Start,
    After(Due),
    End,
}

impl Sweep {
    pub fn new(now: Instant) -> Self {
        Self {
            cursors: [Cursor::End, Cursor::End],
            next_pass: now,
        }
    }

    /// Whether [`Sweep::step`] might find something. It reads no disk.
    pub fn is_due(&mut self, shard: &Shard, clocks: Clocks, now: Instant) -> bool {
        let has_ended = |cursors: &[Cursor; 2]| matches!(cursors, [Cursor::End, Cursor::End]);
        if has_ended(&self.cursors) && now >= self.next_pass {
            self.next_pass = now + SWEEP_EVERY;
            self.cursors = Clock::BOTH.map(|clock| {
                match shard.timers().may_be_due(clock, clocks.read(clock)) {
                    true => Cursor::Start,
                    false => Cursor::End,
                }
            });
        }
        !has_ended(&self.cursors)
    }

    /// The next keys. It reads the disk.
    pub fn step(&mut self, shard: &Shard, clocks: Clocks) -> Result<Vec<Vec<u8>>, DiskError> {
        let mut keys = Vec::new();
        for (clock, cursor) in Clock::BOTH.into_iter().zip(&mut self.cursors) {
            let after = match &*cursor {
                Cursor::Start => None,
                Cursor::After(due) => Some(due),
                Cursor::End => continue,
            };
            let found = shard
                .timers()
                .due(clock, after, clocks.read(clock), CHUNK)?;
            let last = found.last().filter(|_| found.len() == CHUNK);
            *cursor = last.cloned().map_or(Cursor::End, Cursor::After);
            keys.extend(found.into_iter().map(|due| due.key));
        }
        Ok(keys)
    }
}
