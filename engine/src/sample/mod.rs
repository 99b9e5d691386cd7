//! The JSON form of messages that `wasmill test` reads, and that other commands print.

pub mod bytes;
pub mod object;
