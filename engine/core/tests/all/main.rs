//! The engine's machines on a virtual clock, against a model of Kafka.
#![allow(clippy::unwrap_used)]

mod ages;
mod balancer;
mod batches;
mod command_life;
mod commands;
mod commits;
mod destinations;
mod exactly_once;
mod iterator;
mod letters;
mod membership;
mod metadata;
mod outputs;
mod schedules;
mod scheduling;
mod simulator;
mod state;
mod versions;
