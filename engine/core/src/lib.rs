//! The decisions of the wasmill engine, as state machines that are handed the time and do no I/O.
//!
//! Start at [`pipeline::Pipeline`], which is one subscription's data path. It joins the machines in
//! [`group`], [`partition`], [`lane`] and [`sink`].
//!
//! This crate is an implementation detail of the `wasmill` binary, not a library to build on.

pub mod action;
pub mod checkpoint;
mod clock;
pub mod cluster;
pub mod command;
pub mod config;
pub mod counters;
pub mod cpu_cache;
mod error;
pub mod group;
mod ids;
pub mod lane;
pub mod partition;
pub mod payload;
pub mod pipeline;
pub mod policy;
pub mod run;
pub mod settle;
pub mod sink;
pub mod topic_limits;

pub use error::{ClientError, ErrorKind};
pub use ids::{
    Generation, KeyHash, Offset, Offsets, PartitionId, TopicId, TopicIds, TopicPartition,
};
