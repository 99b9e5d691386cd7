//! A handler's own counters, bounded in number so that it cannot flood the metrics.

use std::collections::BTreeMap;

use parking_lot::Mutex;

const MAX_COUNTERS: usize = 100;
const MAX_NAME: usize = 64;

/// One subscription's counters, and the number of updates that were refused.
#[derive(Default)]
pub struct HandlerCounters(Mutex<(BTreeMap<String, u64>, u64)>);

impl HandlerCounters {
    pub(super) fn add(&self, name: String, amount: u64) {
        let (counters, refused) = &mut *self.0.lock();
        if let Some(counter) = counters.get_mut(&name) {
            *counter = counter.saturating_add(amount);
        } else if counters.len() < MAX_COUNTERS && is_name(&name) {
            counters.insert(name, amount);
        } else {
            *refused += 1;
        }
    }

    pub fn read(&self) -> (BTreeMap<String, u64>, u64) {
        self.0.lock().clone()
    }
}

/// Names become metric labels, so they are kept to characters that need no escaping.
fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-:/ $*[]".contains(&byte))
}
