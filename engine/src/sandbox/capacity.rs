//! The node's room for instances: `node.max_instances` and `node.handler_memory`.
//!
//! When either is used up, calls wait. Two exceptions keep that from becoming a deadlock: each
//! handler has one reserved slot that never waits, and one other instance at a time may overdraw
//! the memory to finish its call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

pub struct Capacity {
    max_instances: usize,
    max_memory: usize,
    instances: AtomicUsize,
    memory: AtomicUsize,
    waiting: AtomicUsize,
    overdraft: Arc<Semaphore>,
    freed: Notify,
    wanted: Notify,
}

impl Capacity {
    pub fn new(max_instances: usize, max_memory: usize) -> Arc<Self> {
        Arc::new(Self {
            max_instances,
            max_memory,
            instances: AtomicUsize::new(0),
            memory: AtomicUsize::new(0),
            waiting: AtomicUsize::new(0),
            overdraft: Arc::new(Semaphore::new(1)),
            freed: Notify::new(),
            wanted: Notify::new(),
        })
    }

    pub fn instances(&self) -> usize {
        self.instances.load(SeqCst)
    }

    pub fn memory(&self) -> usize {
        self.memory.load(SeqCst)
    }

    /// The slot that `reservation` entitles a handler to, whatever is in use.
    pub fn reserved_slot(self: &Arc<Self>, reservation: OwnedSemaphorePermit) -> InstanceSlot {
        self.instances.fetch_add(1, SeqCst);
        InstanceSlot {
            capacity: self.clone(),
            memory: 0,
            reservation: Some(reservation),
            overdraft: None,
        }
    }

    /// Waits for room for one more instance.
    pub async fn slot(self: &Arc<Self>) -> InstanceSlot {
        self.wait_until(|| {
            self.memory() < self.max_memory && add_within(&self.instances, 1, self.max_instances)
        })
        .await;
        InstanceSlot {
            capacity: self.clone(),
            memory: 0,
            reservation: None,
            overdraft: None,
        }
    }

    /// Whether a call waits for room that an idle instance could give up.
    pub fn is_wanted(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }

    /// Ends when a call next starts to wait.
    pub fn wanted(&self) -> tokio::sync::futures::Notified<'_> {
        self.wanted.notified()
    }

    async fn wait_until(&self, mut take: impl FnMut() -> bool) {
        struct Waiter<'a>(&'a AtomicUsize);
        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        loop {
            let freed = self.freed.notified();
            if take() {
                return;
            }
            self.waiting.fetch_add(1, SeqCst);
            let _waiter = Waiter(&self.waiting);
            self.wanted.notify_waiters();
            freed.await;
        }
    }
}

fn add_within(total: &AtomicUsize, amount: usize, max: usize) -> bool {
    total
        .fetch_update(SeqCst, SeqCst, |total| {
            total.checked_add(amount).filter(|&sum| sum <= max)
        })
        .is_ok()
}

/// One instance's part of the capacity.
pub struct InstanceSlot {
    capacity: Arc<Capacity>,
    memory: usize,
    reservation: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl InstanceSlot {
    pub fn is_reserved(&self) -> bool {
        self.reservation.is_some()
    }

    /// An overdrawn instance must go after its call, so that the next can overdraw.
    pub(super) fn is_overdrawn(&self) -> bool {
        self.overdraft.is_some()
    }

    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    /// Waits until the node can spare `bytes` more.
    pub(super) async fn grow(&mut self, bytes: usize) {
        let capacity = &*self.capacity;
        let mut counted = false;
        if self.reservation.is_none() && self.overdraft.is_none() {
            tokio::select! {
                biased;
                () = capacity.wait_until(|| add_within(&capacity.memory, bytes, capacity.max_memory)) => counted = true,
                permit = capacity.overdraft.clone().acquire_owned() => self.overdraft = permit.ok(),
            }
        }
        if !counted {
            capacity.memory.fetch_add(bytes, SeqCst);
        }
        self.memory += bytes;
    }
}

impl Drop for InstanceSlot {
    fn drop(&mut self) {
        self.capacity.memory.fetch_sub(self.memory, SeqCst);
        self.capacity.instances.fetch_sub(1, SeqCst);
        self.capacity.freed.notify_waiters();
    }
}
