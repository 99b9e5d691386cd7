//! What the instances of one version of a handler have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::counters::HandlerCounters;
use crate::config;

/// What the instances of one version of a handler have in common.
pub struct Environment {
    pub subscription: Arc<str>,
    pub config: config::Handler,
    pub counters: Arc<HandlerCounters>,
    pub log: Arc<LogAllowance>,
}

/// One subscription's share of the log.
#[derive(Default)]
pub struct LogAllowance {
    /// When the present second began, and the bytes logged in it.
    second: Mutex<Option<(Instant, usize)>>,
    pub(super) dropped: AtomicU64,
}

impl LogAllowance {
    /// Bytes that were left out of the log so far.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Charges the present second, and returns what it had been charged before.
    pub(super) fn charge(&self, bytes: usize) -> usize {
        let mut second = self.second.lock();
        let now = Instant::now();
        second.take_if(|(start, _)| now - *start >= Duration::from_secs(1));
        let (_, used) = second.get_or_insert((now, 0));
        std::mem::replace(used, *used + bytes)
    }
}
