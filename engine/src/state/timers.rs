//! One key's timers, which are one record, and the search for keys that have one due.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::replica::Due;
use super::{DiskError, Shard};
use crate::sandbox::Clock;

const FORMAT: u8 = 1;
const SWEEP_EVERY: Duration = Duration::from_millis(100);
/// The most keys that are read from the disk at once, for each clock.
const CHUNK: usize = 256;

/// It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Timers {
    /// The key as handlers see it, if it is decoded.
    pub decoded_key: Option<Vec<u8>>,
    /// In the order in which they were set.
    pub timers: Vec<Timer>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Timer {
    /// The one that has set it.
    pub step: String,
    pub name: String,
    pub is_wall: bool,
    pub at: i64,
    /// The message time when it was set.
    pub since: i64,
}

/// In milliseconds since the Unix epoch.
#[derive(Clone, Copy, Default)]
pub struct Clocks {
    pub wall: i64,
    pub message: i64,
}

impl Clocks {
    pub fn read(self, clock: Clock) -> i64 {
        match clock {
            Clock::Wall => self.wall,
            Clock::Message => self.message,
        }
    }
}

impl Timer {
    /// A step that is alone has all timers, so that its file can be renamed.
    pub fn belongs_to(&self, step: &str, is_alone: bool) -> bool {
        is_alone || self.step == step
    }

    pub fn clock(&self) -> Clock {
        match self.is_wall {
            true => Clock::Wall,
            false => Clock::Message,
        }
    }
}

impl Timers {
    /// `None` if the bytes are no such record.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
    }

    /// `None` is a tombstone.
    pub(super) fn encode(&self) -> Option<Vec<u8>> {
        let bytes = postcard::to_extend(self, vec![FORMAT]).ok();
        bytes.filter(|_| !self.timers.is_empty())
    }

    pub(super) fn earliest(&self, clock: Clock) -> Option<i64> {
        let own = self.timers.iter().filter(|timer| timer.clock() == clock);
        own.map(|timer| timer.at).min()
    }

    /// The index of the one to fire next.
    pub(super) fn first_due(&self, clocks: Clocks) -> Option<usize> {
        let timers = self.timers.iter().enumerate();
        let due = timers.filter(|(_, timer)| timer.at <= clocks.read(timer.clock()));
        due.min_by_key(|(_, timer)| timer.at)
            .map(|(index, _)| index)
    }
}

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

#[test]
fn timers_keep_their_stored_form() {
    let timers = Timers {
        decoded_key: None,
        timers: vec![Timer {
            step: "s".into(),
            name: "t".into(),
            is_wall: true,
            at: 64,
            since: 1,
        }],
    };
    let bytes = b"\x01\0\x01\x01s\x01t\x01\x80\x01\x02";
    assert_eq!(timers.encode().unwrap(), bytes);
    assert_eq!(Timers::decode(bytes), Some(timers));
    assert_eq!(Timers::decode(&bytes[1..]), None);
    assert_eq!(Timers::default().encode(), None);
}
