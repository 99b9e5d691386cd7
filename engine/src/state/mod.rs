//! Stores, timers and tables. When they may be used is decided in [`wasmill_core`]; here is where they are kept.
//!
//! A read looks in three places, from the newest to the oldest:
//!
//! | File | Holds |
//! |---|---|
//! | `session/` | what the calls of one run have written |
//! | `pending.rs`, in `shard.rs` | what one partition's lanes have accepted, and Kafka has not committed yet |
//! | `replica.rs`, in `disk.rs` | what Kafka has committed, for one changelog partition or one table; `row_cache.rs` has the newest in memory, until `checkpoint.rs` saves them |
//!
//! Replicas are filled by `follower.rs`, which `restorer.rs` steers for changelogs and `tables.rs` for tables.

mod change;
mod checkpoint;
mod database;
mod disk;
mod follower;
mod janitor;
mod label;
mod pending;
mod record;
mod replica;
mod restorer;
mod row_cache;
mod scratch;
mod session;
mod shard;
mod sweep;
mod tables;
mod timers;
mod topics;

use std::sync::atomic::AtomicU64;

pub use change::Change;
pub use database::DiskError;
pub use disk::Disk;
pub use record::{KeyBytes, MAX_KEY_BYTES, key_prefix, split_name};
pub use restorer::{Restorer, RestorerEvent, Restoring, Standby};
pub use scratch::Scratch;
pub use session::{Scope, Session};
pub use shard::{Shard, Write};
pub use sweep::Sweep;
pub use tables::{TableReader, TableStatus, Tables, lookup_key};
pub use timers::{Clocks, Timer, Timers};
pub use topics::new_changelog;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kafka(#[from] crate::kafka::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
    /// Only an operator can put it right.
    #[error("{0}")]
    Refused(String),
}

/// What a subscription counts of its state, apart from the pipeline's own counters.
#[derive(Default)]
pub struct Counters {
    pub timers_fired: AtomicU64,
    pub restored_records: AtomicU64,
    pub table_records_passed_over: AtomicU64,
}
