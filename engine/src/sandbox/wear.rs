//! What its calls have left behind in an instance, and so whether it is fit for another.

use super::capacity::InstanceSlot;
use super::fault::{Fault, FaultKind};

#[derive(Clone, Copy)]
pub(in crate::sandbox) struct MemoryUse {
    bytes: usize,
    is_overdrawn: bool,
}

impl MemoryUse {
    pub fn of(slot: &InstanceSlot) -> Self {
        Self {
            bytes: slot.memory(),
            is_overdrawn: slot.is_overdrawn(),
        }
    }
}

#[derive(Default)]
pub(in crate::sandbox) struct Wear {
    /// Memory in use after `init`, and the room from there to `limits.memory`.
    baseline: usize,
    headroom: usize,
    /// What earlier calls had added to the memory when the last one began.
    inherited: usize,
    /// Other messages were in the memory during the last call.
    was_packed: bool,
    calls: u64,
}

impl Wear {
    pub fn new(memory: MemoryUse, limit: usize) -> Self {
        Self {
            baseline: memory.bytes,
            headroom: limit - memory.bytes,
            inherited: 0,
            was_packed: false,
            calls: 0,
        }
    }

    pub fn begin_call(&mut self, memory: MemoryUse, is_packed: bool) {
        self.inherited = memory.bytes - self.baseline;
        self.was_packed = is_packed;
        self.calls += 1;
    }

    /// False once memory has crept halfway from its start to its limit.
    pub fn allows_call(&self, memory: MemoryUse) -> bool {
        memory.bytes - self.baseline <= self.headroom / 2 && !memory.is_overdrawn
    }

    /// Whether other messages may be to blame for `fault`. Memory can double in one step, and open
    /// handles cannot be counted, so replacing an instance early is not enough.
    pub fn may_have_caused(&self, fault: &Fault) -> bool {
        match fault.kind {
            FaultKind::Memory => self.was_packed || self.inherited > self.headroom / 16,
            FaultKind::Handles => self.calls > 1,
            _ => false,
        }
    }
}
