//! When a message may be tried, and what follows when a try fails.

pub(crate) mod admission;
mod breaker;
pub mod canary;
pub mod cost;
pub mod probation;
mod rate;
pub mod retry;

pub(crate) use breaker::Suspicion;
