//! What the nodes of a cluster decide together.

pub mod balancer;
pub mod command;
pub mod letters;
pub mod pauses;
pub mod versions;
