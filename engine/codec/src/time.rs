//! Dates and times, between their counts of units and RFC 3339.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime, Time};
use jiff::fmt::temporal::{DateTimePrinter, Pieces};

use crate::error::{DataError, Problem, Result};
use crate::output::JsonText;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub(crate) const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Each number is that of the digits after the second.
#[derive(Clone, Copy)]
pub(crate) enum Temporal {
    Date,
    TimeOfDay(usize),
    Timestamp(usize),
    LocalTimestamp(usize),
}

impl Temporal {
    pub fn example(self) -> &'static str {
        match self {
            Self::Date => "a date such as \"2026-01-31\"",
            Self::TimeOfDay(_) => "a time such as \"12:30:00\"",
            Self::Timestamp(_) => "a time with a zone, such as \"2026-01-31T12:30:00Z\"",
            Self::LocalTimestamp(_) => "a time without a zone, such as \"2026-01-31T12:30:00\"",
        }
    }

    /// In nanoseconds.
    fn unit(self) -> i128 {
        match self {
            Self::Date => DAY,
            Self::TimeOfDay(digits) | Self::Timestamp(digits) | Self::LocalTimestamp(digits) => {
                10_i128.pow(9 - digits as u32)
            }
        }
    }

    /// Writes nothing, and returns false, for a count outside the day or the years 0 to 9999.
    pub fn write(self, count: i128, out: &mut JsonText) -> bool {
        let nanos = count * self.unit();
        let Some(time) = civil_time(nanos) else {
            return false;
        };
        if matches!(self, Self::TimeOfDay(_)) && !(0..DAY).contains(&nanos) {
            return false;
        }
        let printer = |digits: usize| DateTimePrinter::new().precision(Some(digits as u8));
        out.raw("\"");
        // A vector takes all that is written.
        let _ = match self {
            Self::Date => printer(0).print_date(&time.date(), &mut out.bytes),
            Self::TimeOfDay(digits) => printer(digits).print_time(&time.time(), &mut out.bytes),
            Self::Timestamp(digits) | Self::LocalTimestamp(digits) => {
                printer(digits).print_datetime(&time, &mut out.bytes)
            }
        };
        out.raw(if let Self::Timestamp(_) = self {
            "Z\""
        } else {
            "\""
        });
        true
    }

    pub fn parse(self, text: &str) -> Result<i128> {
        let nanos = self.nanos(text);
        let nanos = nanos.ok_or(Problem::Expected(self.example(), "another string"))?;
        if nanos % self.unit() != 0 {
            return Err(DataError::invalid(
                "the time has more digits than its type keeps",
            ));
        }
        Ok(nanos / self.unit())
    }

    fn nanos(self, text: &str) -> Option<i128> {
        if let Self::TimeOfDay(_) = self {
            let is_bare = text.bytes().all(|byte| matches!(byte, b'0'..=b':' | b'.'));
            let time: Time = text.parse().ok().filter(|_| is_bare)?;
            return Some(time.duration_since(Time::midnight()).as_nanos());
        }
        let pieces = Pieces::parse(text).ok()?;
        let (time, offset) = match (self, pieces.time(), pieces.to_numeric_offset()) {
            (Self::Date, None, None) => (Time::midnight(), 0),
            (Self::Timestamp(_), Some(time), Some(offset)) => (time, offset.seconds()),
            (Self::LocalTimestamp(_), Some(time), None) => (time, 0),
            _ => return None,
        };
        let since = pieces.date().to_datetime(time).duration_since(EPOCH);
        Some(since.as_nanos() - i128::from(offset) * SECOND)
    }
}

/// So long after the epoch, within the years 0 to 9999.
fn civil_time(nanos: i128) -> Option<DateTime> {
    // Dividing 128 bits is slow, and five centuries need only 64.
    let since = match i64::try_from(nanos) {
        Ok(nanos) => SignedDuration::from_nanos(nanos),
        Err(_) => SignedDuration::try_from_nanos_i128(nanos)?,
    };
    EPOCH
        .checked_add(since)
        .ok()
        .filter(|time| time.year() >= 0)
}
