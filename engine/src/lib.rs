//! wasmill is a Kafka consumer engine that runs WebAssembly handlers. This library is its binary.
//!
//! Imports point one way: `cli` > `admin` > `cluster` > `node` > `subscription` > `handler` > `sandbox`,
//! `kafka`, `sample` > `config` > `wasmill_core`.

mod admin;
mod cli;
mod cluster;
mod config;
mod handler;
mod kafka;
mod node;
mod sample;
mod sandbox;
mod subscription;

pub use cli::main;

/// For `engine/fuzz` alone.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::cli::fuzzing::*;
    pub use crate::config::fuzzing::*;
}
