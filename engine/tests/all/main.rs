//! The `wasmill` binary, in what it can do without a real broker or a WebAssembly toolchain.
#![allow(clippy::unwrap_used)]

mod acls;
mod authoring;
mod config;
mod demo;
mod describe;
mod handlers;
mod imports;
mod project;
mod projections;
mod state;
