//! A look at calls while they run. The call hook notes the stack at its next turn, and nothing is stopped.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Serialize;

use super::log::GuestLog;
use super::meter::Meter;

#[derive(Serialize)]
pub struct CallSnapshot {
    pub attempt: u32,
    pub elapsed_ms: u64,
    /// As of the guest's last yield or host call.
    pub fuel: u64,
    /// The pending host call, if the guest is suspended in one.
    pub waiting_for: Option<String>,
    /// These two are known if the guest has run since the trace was asked for. The innermost frame comes first.
    pub worker: Option<String>,
    pub backtrace: Vec<String>,
}

/// Each instance holds its own.
pub(super) struct CallInspector(pub Arc<Meter>, pub GuestLog);

/// Those of one subscription's instances.
#[derive(Default)]
pub struct CallInspectors(Mutex<Vec<Weak<CallInspector>>>);

impl CallInspectors {
    pub(super) fn add(&self, inspector: CallInspector) -> Arc<CallInspector> {
        let (inspector, mut all) = (Arc::new(inspector), self.0.lock());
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
            .for_each(|inspector| inspector.0.request_backtrace());
        move || all.iter().all(|inspector| inspector.0.has_answered())
    }

    /// By topic, partition and offset.
    pub fn look(&self) -> HashMap<(String, i32, i64), CallSnapshot> {
        let look = |inspector: &Arc<CallInspector>| {
            let (place, attempt) = inspector.1.message()?;
            Some((
                place,
                CallSnapshot {
                    attempt,
                    ..inspector.0.snapshot()?
                },
            ))
        };
        self.all().iter().filter_map(look).collect()
    }
}
