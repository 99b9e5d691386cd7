//! What the calls of a version on probation lead to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wasmill_core::cluster::versions::MarkKind;
use wasmill_core::policy::probation::AfterFault;

use super::{Handler, Version};

/// A call that a version on probation must be judged by. Dropping it ends the wait for its outcome.
pub struct Undecided {
    handler: Arc<Handler>,
    version: Arc<Version>,
}

impl Undecided {
    pub fn succeeded(self) {
        self.handler.succeeded(&self.version);
    }
}

impl Drop for Undecided {
    fn drop(&mut self) {
        let inner = &mut *self.handler.inner.lock();
        let Some(probation) = &mut inner.state.probation else {
            return;
        };
        probation.decided(&self.version);
        if probation.remaining() == 0 && self.handler.on_probation.load(Relaxed) {
            self.handler.settle(inner);
        }
    }
}

impl Handler {
    pub fn begin(self: &Arc<Self>, version: &Arc<Version>) -> Option<Undecided> {
        let began = || {
            self.inner
                .lock()
                .state
                .probation
                .as_mut()
                .is_some_and(|probation| probation.began(version))
        };
        (self.on_probation.load(Relaxed) && began()).then(|| Undecided {
            handler: self.clone(),
            version: version.clone(),
        })
    }

    fn succeeded(self: &Arc<Self>, version: &Arc<Version>) {
        let inner = &mut *self.inner.lock();
        let state = &mut inner.state;
        state
            .probation
            .iter_mut()
            .for_each(|probation| probation.succeeded(version));
        if state
            .entry(&version.id)
            .is_some_and(|entry| entry.mark(MarkKind::Worked).is_none())
        {
            state.add_mark(&version.spec, MarkKind::Worked, "");
            self.settle(inner);
        }
    }

    pub fn faulted(&self, version: &Arc<Version>) -> AfterFault {
        let probation = &mut self.inner.lock().state.probation;
        probation
            .as_mut()
            .map_or(AfterFault::TryCurrent, |probation| {
                probation.faulted(version)
            })
    }

    /// The version to try after [`AfterFault::TryGood`].
    pub fn second_opinion(&self) -> Option<Arc<Version>> {
        self.inner
            .lock()
            .state
            .probation
            .as_ref()?
            .second_opinion()
            .cloned()
    }

    /// The last good version has handled a message on which `version` faulted, for `reason`.
    pub fn roll_back(self: &Arc<Self>, version: &Arc<Version>, reason: &str) {
        let inner = &mut *self.inner.lock();
        let state = &mut inner.state;
        if state
            .probation
            .as_ref()
            .is_some_and(|probation| probation.condemns(version))
        {
            state.add_mark(&version.spec, MarkKind::Refused, reason);
            self.settle(inner);
        }
    }
}
