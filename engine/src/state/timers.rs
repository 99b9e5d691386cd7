//! One key's timers, which are one record.

use serde::{Deserialize, Serialize};

use crate::sandbox::Clock;

const FORMAT: u8 = 1;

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
