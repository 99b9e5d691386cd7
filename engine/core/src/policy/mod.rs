//! When a message may be tried, and what follows when a try fails.

pub(crate) mod acceptance;
pub(crate) mod admission;
mod breaker;
pub mod canary;
pub mod cost;
pub mod destinations;
pub mod fetch_wait;
pub mod lookups;
pub mod probation;
mod rate;
pub mod retry;
pub mod token;

pub use breaker::Outage;
pub(crate) use breaker::{CircuitBreaker, Suspicion};
