//! A place in a partition's log, and how people write one.

use std::str::FromStr;

use super::Offset;
use crate::config::StartFrom;

#[derive(Clone, Copy)]
pub enum Edge {
    Earliest,
    /// The end. Under `read_committed`, the start of the oldest open transaction.
    Latest,
    /// The first message at or after this many milliseconds since the Unix epoch.
    Time(i64),
    /// It may lie outside the log.
    Offset(Offset),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give an offset from 0 up, earliest, latest, or a time with its zone such as 2026-01-31T09:00:00Z"
)]
pub struct NotAnEdge;

impl FromStr for Edge {
    type Err = NotAnEdge;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.trim().parse(), text.trim().parse()) {
            (Ok(offset @ 0..), _) => Ok(Self::Offset(Offset(offset))),
            (_, Ok(StartFrom::Earliest)) => Ok(Self::Earliest),
            (_, Ok(StartFrom::Latest)) => Ok(Self::Latest),
            (_, Ok(StartFrom::Time(time))) => Ok(Self::Time(time)),
            _ => Err(NotAnEdge),
        }
    }
}
