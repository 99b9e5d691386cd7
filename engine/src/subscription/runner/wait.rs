//! A runner's waits. It holds no instance and no slot during any of them.

use std::time::{Duration, Instant, SystemTime};

use wasmill_core::lane::Clearance;

use super::{Halt, Runner};

fn obey(clearance: Clearance) -> Result<(), Halt> {
    match clearance {
        Clearance::Go | Clearance::Wait => Ok(()),
        Clearance::Abandon => Err(Halt::Interrupted),
        Clearance::Skip => Err(Halt::Skipped),
    }
}

impl Runner {
    pub(super) fn begin_slice(&mut self) {
        self.now = Instant::now();
        self.slice = (
            self.now,
            SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs_f64(),
        );
    }

    pub(super) async fn rest<T>(&mut self, wait: impl Future<Output = T>) -> T {
        (self.lease, self.slot, self.cleared) = (None, None, false);
        let result = wait.await;
        self.begin_slice();
        result
    }

    /// Like `rest`, but a new version of the handler ends the wait.
    pub(super) async fn rest_until_new_version<T>(
        &mut self,
        wait: impl Future<Output = T>,
    ) -> Option<T> {
        let mut versions = self.versions.clone();
        self.rest(async {
            tokio::select! {
                result = wait => Some(result),
                Ok(()) = versions.changed() => None,
            }
        })
        .await
    }

    /// Waits before another try. An operator's reset ends the wait, and so does a new version if it
    /// `may_mend` things. A hand-over ends it too, if the message is `hopeless` or no gap.
    pub(super) async fn back_off(
        &mut self,
        offset: i64,
        duration: Duration,
        may_mend: bool,
        hopeless: bool,
    ) -> Result<(), Halt> {
        let lane = self.lane.clone();
        lane.lock().machine.failed(offset, hopeless);
        lane.runner.notify_one();
        let resets = lane.lock().resets;
        let news = lane.until(&lane.cleared, |state| {
            obey(state.machine.clearance(offset))
                .err()
                .map(Err)
                .or((state.resets != resets).then_some(Ok(())))
        });
        let wait = tokio::time::timeout(duration, news);
        let news = if may_mend {
            self.rest_until_new_version(wait).await
        } else {
            Some(self.rest(wait).await)
        };
        news.and_then(Result::ok).unwrap_or(Ok(()))
    }

    /// Whether the next try can start at once, with what the last one left.
    pub(super) fn is_admitted(&mut self) -> bool {
        self.is_probe = false;
        std::mem::take(&mut self.cleared)
            && self.lease.is_some()
            && self.slot.is_some()
            && self.shared.gate.is_open()
    }

    /// Gets clearance, a turn at the gate and an instance. `newest` moves on to a new version first.
    pub(super) async fn admit(&mut self, offset: i64, newest: bool) -> Result<(), Halt> {
        let (lane, shared) = (self.lane.clone(), self.shared.clone());
        let change_from = |present| {
            lane.until(&lane.cleared, move |state| {
                (state.machine.clearance(offset) != present).then_some(())
            })
        };
        loop {
            (self.lease, self.slot) = (None, None);
            let mut versions = self.versions.clone();
            let version = self.version.clone();
            let entry = async {
                let turn = shared.gate.pass().await;
                let version = if newest {
                    versions.borrow_and_update().clone()
                } else {
                    version
                };
                (turn, version.pool.lease().await, version)
            };
            let entry = tokio::select! {
                biased;
                () = change_from(Clearance::Go) => None,
                entry = entry => Some(entry),
            };
            self.begin_slice();
            if newest {
                self.follow_handler();
            }
            let clearance = lane.lock().machine.begin(offset);
            obey(clearance)?;
            match entry
                .filter(|(.., version)| clearance == Clearance::Go && *version == self.version)
            {
                Some((turn, lease, _)) => {
                    (self.slot, self.is_probe) = turn;
                    return lease
                        .map(|lease| self.lease = Some(lease))
                        .map_err(Halt::no_instance);
                }
                None => change_from(Clearance::Wait).await,
            }
        }
    }
}
