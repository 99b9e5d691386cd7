//! A look at calls while they run. The call hook notes the stack at its next turn, and nothing is stopped.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::log::GuestLog;
use super::meter::{CallSnapshot, Meter};

/// What a trace reads from one instance. The instance owns it.
pub(super) struct CallInspector {
    pub meter: Arc<Meter>,
    pub log: GuestLog,
}

/// The inspectors of one subscription's instances.
#[derive(Default)]
pub struct CallInspectors(Mutex<Vec<Weak<CallInspector>>>);

impl CallInspectors {
    pub(super) fn add(&self, inspector: CallInspector) -> Arc<CallInspector> {
        let inspector = Arc::new(inspector);
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|inspector| inspector.strong_count() > 0);
        }
        all.push(Arc::downgrade(&inspector));
        inspector
    }

    fn all(&self) -> Vec<Arc<CallInspector>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The result says whether each call that can answer has.
    pub fn request_backtrace(&self) -> impl Fn() -> bool + use<> {
        let all = self.all();
        all.iter()
            .for_each(|inspector| inspector.meter.request_backtrace());
        move || all.iter().all(|inspector| inspector.meter.has_answered())
    }

    /// By topic, partition and offset.
    pub fn look(&self) -> HashMap<(String, i32, i64), CallSnapshot> {
        let look = |inspector: &Arc<CallInspector>| {
            let (place, attempt) = inspector.log.message()?;
            Some((
                place,
                CallSnapshot {
                    attempt,
                    ..inspector.meter.snapshot()?
                },
            ))
        };
        self.all().iter().filter_map(look).collect()
    }
}
