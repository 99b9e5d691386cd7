//! Holds all of an instance's memories and tables, together, to `limits.memory`.

use std::sync::Arc;

use super::capacity::InstanceSlot;
use super::meter::Meter;

pub(super) const MAX_TABLE_ELEMENTS: usize = 1_000_000;
/// Each memory reserves 4 GiB of address space, however little of it is used.
const MAX_MEMORIES: usize = 4;
const MAX_TABLES: usize = 100;
pub(super) const MAX_CORE_INSTANCES: usize = 200;

/// The limit that a call ran into.
#[derive(Clone, Copy)]
pub(super) enum Denied {
    Memory,
    Table,
}

pub(super) struct Limiter {
    limit: usize,
    pub slot: InstanceSlot,
    meter: Arc<Meter>,
    /// A refusal is no trap in itself. It explains the one that usually follows.
    pub denied: Option<Denied>,
}

impl Limiter {
    pub fn new(limit: usize, slot: InstanceSlot, meter: Arc<Meter>) -> Self {
        Self {
            limit,
            slot,
            meter,
            denied: None,
        }
    }

    async fn grow(&mut self, bytes: usize) -> bool {
        if bytes > self.limit - self.slot.memory() {
            self.denied = Some(Denied::Memory);
            return false;
        }
        let _exempt = self.meter.exempt_wait();
        self.slot.grow(bytes).await;
        true
    }
}

#[async_trait::async_trait]
impl wasmtime::ResourceLimiterAsync for Limiter {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        // Growth past the module's own maximum fails anyway, and must not be charged.
        if maximum.is_some_and(|maximum| desired > maximum) && desired <= self.limit {
            return Ok(false);
        }
        Ok(self.grow(desired.saturating_sub(current)).await)
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            self.denied = Some(Denied::Table);
            return Ok(false);
        }
        let fits = maximum.is_none_or(|maximum| desired <= maximum);
        Ok(fits
            && self
                .grow(desired.saturating_sub(current) * size_of::<usize>())
                .await)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

/// The streams, pollables and other resources that one instance may hold at once.
pub const MAX_HANDLES: usize = 10_000;
