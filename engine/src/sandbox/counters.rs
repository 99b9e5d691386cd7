//! A handler's own counters, bounded in number so that it cannot flood the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

const MAX_COUNTERS: usize = 100;
const MAX_NAME: usize = 64;
/// A list is searched for each update, so it is kept short.
const MAX_OWN_COUNTERS: usize = 16;

/// One subscription's counters, and the number of updates that were refused.
#[derive(Default)]
pub struct HandlerCounters(Mutex<(BTreeMap<String, u64>, u64)>);

impl HandlerCounters {
    /// Returns false if it is refused.
    fn add(&self, name: &str, amount: u64) -> bool {
        let (counters, refused) = &mut *self.0.lock();
        if let Some(counter) = counters.get_mut(name) {
            *counter = counter.saturating_add(amount);
        } else if counters.len() < MAX_COUNTERS && is_name(name) {
            counters.insert(name.into(), amount);
        } else {
            *refused += 1;
            return false;
        }
        true
    }

    pub fn read(&self) -> (BTreeMap<String, u64>, u64) {
        self.0.lock().clone()
    }
}

/// What one instance has counted since it was last entered. Workers would otherwise contend for every update.
pub(super) struct InstanceCounters {
    shared: Arc<HandlerCounters>,
    /// Only names that `shared` has accepted.
    own: Vec<(String, u64)>,
}

impl InstanceCounters {
    pub fn new(shared: Arc<HandlerCounters>) -> Self {
        let own = Vec::new();
        Self { shared, own }
    }

    pub fn add(&mut self, name: &str, amount: u64) {
        if let Some((_, sum)) = self.own.iter_mut().find(|(own, _)| own == name) {
            *sum = sum.saturating_add(amount);
        } else if self.shared.add(name, amount) && self.own.len() < MAX_OWN_COUNTERS {
            self.own.push((name.into(), 0));
        }
    }

    pub fn flush(&mut self) {
        for (name, sum) in self.own.iter_mut().filter(|(_, sum)| *sum > 0) {
            self.shared.add(name, std::mem::take(sum));
        }
    }
}

impl Drop for InstanceCounters {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Names become metric labels, so they are kept to characters that need no escaping.
fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-:/ $*[]".contains(&byte))
}
