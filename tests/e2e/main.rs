//! The `wasmill` binary against real Apache Kafka. `tests/run` starts these.
#![allow(clippy::unwrap_used)]

mod admin;
mod ages;
mod api;
mod batches;
mod commands;
mod compat;
mod concurrency;
mod examples;
mod failures;
mod finished_offsets;
mod groups;
mod http;
mod iterator;
mod languages;
mod letters;
mod membership;
mod messages;
mod outputs;
mod packed;
mod partition_commands;
mod probation;
mod records;
mod reload_config;
mod reload_handler;
mod replay;
mod resources;
mod sandbox;
mod security;
mod shutdown;
mod status;
mod steps;
mod topics;
mod versions;
mod webhooks;
mod workload;
