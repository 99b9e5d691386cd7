//! The engine's machines on a virtual clock, against a model of Kafka.
#![allow(clippy::unwrap_used)]

mod balancer;
mod command_life;
mod commands;
mod commits;
mod iterator;
mod letters;
mod membership;
mod metadata;
mod outputs;
mod schedules;
mod scheduling;
mod simulator;
mod versions;
