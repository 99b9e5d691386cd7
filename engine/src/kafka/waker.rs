//! How librdkafka's threads tell the owner of a queue that it has something.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::Thread;

use tokio::sync::Notify;

/// Wakes a thread or a task, and remembers that it did. It starts woken, so that the first look is not skipped.
#[derive(Debug)]
pub struct Waker {
    woken: AtomicBool,
    owner: Owner,
}

#[derive(Clone, Debug)]
enum Owner {
    Thread(Thread),
    Task(Arc<Notify>),
}

impl Waker {
    /// For the calling thread.
    pub fn for_thread() -> Arc<Self> {
        Self::new(Owner::Thread(std::thread::current()))
    }

    pub fn for_task(notify: &Arc<Notify>) -> Arc<Self> {
        Self::new(Owner::Task(notify.clone()))
    }

    /// For another queue of the same owner.
    pub(super) fn sibling(&self) -> Arc<Self> {
        Self::new(self.owner.clone())
    }

    fn new(owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            woken: AtomicBool::new(true),
            owner,
        })
    }

    pub fn wake(&self) {
        self.woken.store(true, SeqCst);
        match &self.owner {
            Owner::Thread(thread) => thread.unpark(),
            Owner::Task(notify) => notify.notify_one(),
        }
    }

    /// Whether it was woken since the last time that this was asked.
    pub fn take(&self) -> bool {
        self.woken.load(SeqCst) && self.woken.swap(false, SeqCst)
    }
}
