//! Which handled messages still wait for Kafka to acknowledge their outputs.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// The most messages that may lie between the oldest unacknowledged one and the newest. It bounds
/// both the tracker's memory and what a crash repeats while one output partition is down.
const WINDOW: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Acknowledged,
    /// For the sake of this record, or of another in its batch.
    Refused,
    /// For a reason that no record is to blame for, such as a missing topic or right.
    Undelivered,
}

/// The messages with an output that Kafka did not take.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub offsets: RangeInclusive<i64>,
    pub last_suspect: Option<i64>,
}

#[derive(Debug)]
struct Open {
    offset: i64,
    /// Outputs not acknowledged. A refused one stays here, and so holds the commit.
    missing: usize,
}

/// Offsets may have gaps, and reports may come in any order.
#[derive(Debug, Default)]
pub struct OffsetTracker {
    open: VecDeque<Open>,
    reports_due: usize,
    bytes_due: usize,
    refused: Option<Refusal>,
}

impl OffsetTracker {
    /// Notes that the message at `offset` has `outputs` records under way.
    pub fn sent(&mut self, offset: i64, outputs: usize, bytes: usize) {
        if outputs > 0 {
            let index = self
                .open
                .iter()
                .rposition(|open| open.offset < offset)
                .map_or(0, |before| before + 1);
            self.open.insert(
                index,
                Open {
                    offset,
                    missing: outputs,
                },
            );
            self.reports_due += outputs;
            self.bytes_due += bytes;
        }
    }

    /// Takes Kafka's answer for one output of `bytes`.
    pub fn report(&mut self, offset: i64, bytes: usize, delivery: Delivery) {
        let index = match self.open.front() {
            Some(front) if front.offset == offset => Ok(0),
            _ => self.open.binary_search_by_key(&offset, |open| open.offset),
        };
        let Ok(index) = index else { return };
        self.reports_due = self.reports_due.saturating_sub(1);
        self.bytes_due = self.bytes_due.saturating_sub(bytes);
        match delivery {
            Delivery::Acknowledged => {
                self.open[index].missing = self.open[index].missing.saturating_sub(1)
            }
            Delivery::Refused | Delivery::Undelivered => {
                let refusal = self.refused.get_or_insert(Refusal {
                    offsets: offset..=offset,
                    last_suspect: None,
                });
                refusal.offsets =
                    offset.min(*refusal.offsets.start())..=offset.max(*refusal.offsets.end());
                refusal.last_suspect = refusal
                    .last_suspect
                    .max((delivery == Delivery::Refused).then_some(offset));
            }
        }
        while self.open.pop_front_if(|open| open.missing == 0).is_some() {}
    }

    /// The offset that no commit may pass.
    pub fn lowest_open(&self) -> Option<i64> {
        self.open.front().map(|open| open.offset)
    }

    pub fn highest_open(&self) -> Option<i64> {
        self.open.back().map(|open| open.offset)
    }

    pub fn reports_due(&self) -> usize {
        self.reports_due
    }

    /// Whether another message may add its outputs. One always may when none are under way.
    pub fn has_room(&self, byte_limit: usize) -> bool {
        self.reports_due == 0 || (self.bytes_due < byte_limit && self.open.len() < WINDOW)
    }

    pub fn has_refusal(&self) -> bool {
        self.refused.is_some()
    }

    /// `None` until every report is in. The tracker then starts afresh, and no report from before can reach it.
    pub(crate) fn take_refused(&mut self) -> Option<Refusal> {
        if self.reports_due > 0 || self.refused.is_none() {
            return None;
        }
        std::mem::take(self).refused
    }
}
