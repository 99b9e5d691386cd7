//! A handler's own counters, bounded in number so that it cannot flood the metrics.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

const MAX_COUNTERS: usize = 100;
const MAX_NAME: usize = 64;
/// A list is searched for each update, so it is kept short.
const MAX_OWN_COUNTERS: usize = 16;

/// One subscription's counters.
#[derive(Default)]
pub struct HandlerCounters(Mutex<Totals>);

#[derive(Default)]
struct Totals {
    by_name: BTreeMap<String, u64>,
    refused: u64,
    parts: Vec<Arc<Part>>,
}

/// What one instance has added to a counter. Each figure has one writer, so that no update needs a locked instruction.
struct Part {
    name: String,
    added: AtomicU64,
    /// How much of that is in the totals.
    collected: AtomicU64,
}

impl HandlerCounters {
    /// With the number of updates that were refused.
    pub fn read(&self) -> (BTreeMap<String, u64>, u64) {
        let mut totals = self.0.lock();
        totals.collect();
        (totals.by_name.clone(), totals.refused)
    }
}

impl Totals {
    /// Returns false if it is refused.
    fn add(&mut self, name: &str, amount: u64) -> bool {
        if let Some(counter) = self.by_name.get_mut(name) {
            *counter = counter.saturating_add(amount);
        } else if self.by_name.len() < MAX_COUNTERS && is_name(name) {
            self.by_name.insert(name.into(), amount);
        } else {
            self.refused += 1;
            return false;
        }
        true
    }

    fn collect(&mut self) {
        for part in std::mem::take(&mut self.parts) {
            let is_in_use = Arc::strong_count(&part) > 1;
            let added = part.added.load(Relaxed);
            self.add(&part.name, added - part.collected.swap(added, Relaxed));
            self.parts.extend(is_in_use.then_some(part));
        }
    }
}

/// One instance's way to the counters. Without parts of its own, workers would contend for every update.
pub(super) struct InstanceCounters {
    shared: Arc<HandlerCounters>,
    parts: RefCell<Vec<Arc<Part>>>,
}

impl InstanceCounters {
    pub fn new(shared: Arc<HandlerCounters>) -> Self {
        let parts = RefCell::default();
        Self { shared, parts }
    }

    #[inline]
    pub fn add(&self, name: &[u8], amount: u64) {
        let parts = &mut *self.parts.borrow_mut();
        if let Some(part) = parts.iter().find(|part| part.name.as_bytes() == name) {
            let sum = part.added.load(Relaxed).saturating_add(amount);
            return part.added.store(sum, Relaxed);
        }
        // What is not UTF-8 is refused like any other bad name.
        let name = str::from_utf8(name).unwrap_or_default();
        let mut totals = self.shared.0.lock();
        if totals.add(name, amount) && parts.len() < MAX_OWN_COUNTERS {
            let part = Arc::new(Part {
                name: name.into(),
                added: AtomicU64::new(0),
                collected: AtomicU64::new(0),
            });
            totals.parts.push(part.clone());
            parts.push(part);
        }
    }
}

impl Drop for InstanceCounters {
    fn drop(&mut self) {
        let parts = self.parts.get_mut();
        if !parts.is_empty() {
            let mut totals = self.shared.0.lock();
            parts.clear();
            totals.collect();
        }
    }
}

/// Names become metric labels, so they are kept to characters that need no escaping.
fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-:/ $*[]".contains(&byte))
}
