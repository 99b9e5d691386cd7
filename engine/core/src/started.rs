//! The messages of a lane that have left its queue: those that run, and those parked behind their key.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

#[derive(Debug)]
pub struct Running {
    pub size: usize,
    /// `None` where no other message waits for this one.
    pub key: Option<u64>,
    /// Its place among all that the lane has started.
    pub serial: u64,
    pub ends_batch: bool,
    pub ready_at: Instant,
    pub in_calls: Duration,
    pub route_epoch: u64,
    /// A try is under way, or has succeeded.
    pub calling: bool,
    /// It has had to wait for another try.
    pub failing: bool,
    /// Nothing suggests that it will end soon, so no hand-over waits for it.
    pub hopeless: bool,
    pub skipped: bool,
}

/// The messages of one key, behind the one that runs or is ready to.
#[derive(Debug, Default)]
struct Chain {
    parked: VecDeque<i64>,
    failing: bool,
}

#[derive(Debug)]
pub struct Started<M> {
    running: BTreeMap<i64, Running>,
    parked: BTreeMap<i64, (M, Running)>,
    /// Parked messages whose turn has come.
    ready: BTreeSet<i64>,
    chains: HashMap<u64, Chain>,
    failing: usize,
    behind_failing: usize,
    /// No chain that moves is longer than this.
    longest: usize,
}

impl<M> Default for Started<M> {
    fn default() -> Self {
        let (running, parked, ready, chains) = Default::default();
        Self {
            running,
            parked,
            ready,
            chains,
            failing: 0,
            behind_failing: 0,
            longest: 0,
        }
    }
}

impl<M> Started<M> {
    pub fn running(&self) -> &BTreeMap<i64, Running> {
        &self.running
    }

    pub fn get_mut(&mut self, offset: i64) -> Option<&mut Running> {
        self.running.get_mut(&offset)
    }

    pub fn lowest(&self) -> Option<i64> {
        self.running
            .keys()
            .next()
            .into_iter()
            .chain(self.ready.first())
            .min()
            .copied()
    }

    pub fn first_ready(&self) -> Option<i64> {
        self.ready.first().copied()
    }

    pub fn failing(&self) -> usize {
        self.failing
    }

    /// Failing messages and those behind them. Nobody can say when these will finish.
    pub fn blocked(&self) -> usize {
        self.failing + self.behind_failing
    }

    /// Whether more than `limit` messages of one key, which is not failing, must run in turn.
    pub fn has_chain_over(&mut self, limit: usize) -> bool {
        if self.longest > limit {
            let moving = self.chains.values().filter(|chain| !chain.failing);
            self.longest = moving
                .map(|chain| chain.parked.len() + 1)
                .max()
                .unwrap_or(0);
        }
        self.longest > limit
    }

    /// Takes the highest offset so far. Returns the message if it may run now, and otherwise parks it.
    pub fn add(&mut self, offset: i64, message: M, entry: Running) -> Option<M> {
        match entry.key.map(|key| self.chains.entry(key)) {
            Some(Entry::Occupied(chain)) => {
                let chain = chain.into_mut();
                chain.parked.push_back(offset);
                if chain.failing {
                    self.behind_failing += 1;
                } else {
                    self.longest = self.longest.max(chain.parked.len() + 1);
                }
                self.parked.insert(offset, (message, entry));
                return None;
            }
            Some(Entry::Vacant(place)) => _ = place.insert(Chain::default()),
            None => {}
        }
        self.running.insert(offset, entry);
        Some(message)
    }

    pub fn start_ready(&mut self, now: Instant, route_epoch: u64) -> Option<(i64, M)> {
        let (offset, (message, entry)) = self.parked.remove_entry(&self.ready.pop_first()?)?;
        self.running.insert(
            offset,
            Running {
                ready_at: now,
                route_epoch,
                ..entry
            },
        );
        Some((offset, message))
    }

    pub fn mark_failing(&mut self, offset: i64) {
        let Some(entry) = self.running.get_mut(&offset).filter(|entry| !entry.failing) else {
            return;
        };
        (entry.failing, self.failing) = (true, self.failing + 1);
        if let Some(chain) = entry.key.and_then(|key| self.chains.get_mut(&key)) {
            (chain.failing, self.behind_failing) = (true, self.behind_failing + chain.parked.len());
        }
    }

    /// Ends a running message, and readies the next of its key.
    pub fn remove(&mut self, offset: i64) -> Option<Running> {
        let entry = self.running.remove(&offset)?;
        self.failing -= usize::from(entry.failing);
        if let Some(Entry::Occupied(mut place)) = entry.key.map(|key| self.chains.entry(key)) {
            let chain = place.get_mut();
            if std::mem::take(&mut chain.failing) {
                self.behind_failing -= chain.parked.len();
                self.longest = self.longest.max(chain.parked.len());
            }
            match chain.parked.pop_front() {
                Some(next) => _ = self.ready.insert(next),
                None => _ = place.remove(),
            }
        }
        Some(entry)
    }

    /// Drops the parked messages from `offset` up, and returns their count and bytes.
    pub fn free_parked(&mut self, offset: i64) -> (usize, usize) {
        let freed = self.parked.split_off(&offset);
        for (offset, (_, entry)) in freed.iter().rev() {
            let Some(Entry::Occupied(mut chain)) = entry.key.map(|key| self.chains.entry(key))
            else {
                continue;
            };
            if self.ready.remove(offset) {
                chain.remove();
            } else {
                chain.get_mut().parked.pop_back();
                self.behind_failing -= usize::from(chain.get().failing);
            }
        }
        (
            freed.len(),
            freed.values().map(|(_, entry)| entry.size).sum(),
        )
    }
}
