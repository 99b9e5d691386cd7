//! What the nodes of a cluster decide together.

pub mod balancer;
pub mod pauses;
