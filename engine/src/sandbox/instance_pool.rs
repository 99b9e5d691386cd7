//! Memory that stays mapped for plain commands, which get a fresh instance for each message.
//!
//! Mapping and unmapping is most of what such an instance costs. The instance pool is only a short cut: a command that does not fit
//! it, a call that finds it full and a machine without the address space all take the usual way.

use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::{Config, PoolingAllocationConfig};

use super::memory::{MAX_CORE_INSTANCES, MAX_TABLE_ELEMENTS};

const SLOTS: u32 = 32;
const TABLES: u32 = 4;
pub(super) const SLOT_MEMORY: usize = 4 << 30;
/// This much of a slot is wiped by hand, which spares the next instance its page faults. It covers a small Rust
/// command whole, so that nothing is unmapped, which would interrupt every other worker.
const KEPT_RESIDENT: usize = 2 << 20;

pub(super) fn configure(config: &mut Config) -> &mut Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS).total_stacks(SLOTS);
    pool.total_core_instances(SLOTS * MAX_CORE_INSTANCES as u32);
    // A heap for garbage-collected objects takes the place of a second memory.
    pool.total_gc_heaps(SLOTS);
    pool.total_memories(2 * SLOTS)
        .max_memories_per_component(1)
        .max_memories_per_module(1)
        .max_memory_size(SLOT_MEMORY);
    pool.total_tables(SLOTS * TABLES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES);
    pool.table_elements(MAX_TABLE_ELEMENTS)
        .table_keep_resident(16 << 10);
    pool.linear_memory_keep_resident(KEPT_RESIDENT);
    config.allocation_strategy(pool)
}

pub(super) fn slots() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(SLOTS as usize))
}
