//! Dates and times, between their counts of units and RFC 3339.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime, Time};
use jiff::fmt::temporal::Pieces;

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
        let time = SignedDuration::try_from_nanos_i128(nanos)
            .and_then(|since| EPOCH.checked_add(since).ok())
            .filter(|time| time.year() >= 0);
        let Some(time) = time else { return false };
        match self {
            Self::Date => out.quoted(time.date()),
            Self::TimeOfDay(_) if !(0..DAY).contains(&nanos) => return false,
            Self::TimeOfDay(digits) => out.quoted(format_args!("{:.digits$}", time.time())),
            Self::Timestamp(digits) => out.quoted(format_args!("{time:.digits$}Z")),
            Self::LocalTimestamp(digits) => out.quoted(format_args!("{time:.digits$}")),
        }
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
