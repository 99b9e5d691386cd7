//! wasmill is a Kafka consumer engine that runs WebAssembly handlers. This library is its binary.
//!
//! Imports point one way: `cli` > `admin` > `cluster` > `node` > `subscription` > `chain` > `state` > `handler`,
//! `format` > `sandbox`, `kafka`, `sample` > `telemetry` > `config`, `allocator` > `wasmill_core`, `wasmill_codec`.

mod admin;
/// Public for the binary alone.
#[doc(hidden)]
pub mod allocator;
mod chain;
mod cli;
mod cluster;
mod config;
mod format;
mod handler;
mod kafka;
mod node;
mod sample;
mod sandbox;
mod state;
mod subscription;
mod telemetry;

pub use cli::main;

/// For `engine/fuzz` alone.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::cli::fuzzing::*;
    pub use crate::config::fuzzing::*;
}
