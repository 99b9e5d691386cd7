//! Which messages may run next, so that those of one chain run in order.
//!
//! A *chain* is the messages that must run one after another: all of a partition, or those of one
//! key. A message outside any chain waits for none.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::iterator::MAX_CHAIN;
use crate::run::RunId;
use crate::{KeyHash, Offset};

pub(super) type ChainKey = Option<KeyHash>;

#[derive(Clone, Copy, Debug)]
struct Parked {
    offset: Offset,
    /// It waits for another try or for Kafka, and only [`Schedule::take_blocked`] starts it.
    blocked: bool,
}

/// It exists while any of its messages is in a run or parked.
#[derive(Debug, Default)]
struct Chain {
    /// The run that has some of its messages, and how many.
    run: RunId,
    running: usize,
    /// In order of offset.
    parked: VecDeque<Parked>,
    /// One of its messages has been blocked, and none has been handled since.
    failing: bool,
    /// Its destination has taken long to answer, and has not been quick since.
    slow: bool,
}

impl Chain {
    fn ready(&self) -> Option<Offset> {
        let first = self.parked.front()?;
        (self.running == 0 && !first.blocked).then_some(first.offset)
    }

    /// Whether other chains go on past it, however many of its messages wait.
    fn is_passed(&self) -> bool {
        self.failing || self.slow
    }

    fn held_up(&self) -> usize {
        if self.is_passed() {
            self.running + self.parked.len()
        } else {
            0
        }
    }
}

/// What [`Schedule::fill`] may put in a run.
pub(super) struct Limits {
    pub below: Offset,
    /// Nothing more is taken from the queue once a chain that moves has this many parked.
    pub max_parked: usize,
    /// Whether the queue is read past the messages of a chain that fails or is slow.
    pub passes_failing: bool,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// Messages that were not looked at yet, as they were fetched.
    queue: VecDeque<(Offset, ChainKey)>,
    /// Messages that have left the queue and could run now: one at most of each chain.
    ready: BTreeMap<Offset, ChainKey>,
    chains: HashMap<KeyHash, Chain>,
    /// A run that has no other run and no parked message beside it can conflict with nothing. So
    /// its keys are only listed here, in order, and get their chains once that changes.
    lone_run: RunId,
    lone_keys: VecDeque<KeyHash>,
    /// The messages of chains that are passed, and the blocked ones outside any chain.
    held_up: usize,
}

impl Schedule {
    pub fn push(&mut self, offset: Offset, key: ChainKey) {
        self.queue.push_back((offset, key));
    }

    /// Lets messages that were read again go ahead of later ones.
    pub fn sort_queue(&mut self) {
        self.queue
            .make_contiguous()
            .sort_by_key(|&(offset, _)| offset);
    }

    pub fn held_up(&self) -> usize {
        self.held_up
    }

    /// The lowest of the messages that [`Schedule::fill`] would look at first.
    pub fn lowest_candidate(&self) -> Option<Offset> {
        let queued = self.queue.front().map(|&(offset, _)| offset);
        self.ready
            .keys()
            .next()
            .copied()
            .into_iter()
            .chain(queued)
            .min()
    }

    /// Offers messages to `take` in an order that is safe to run them in, until it declines one.
    pub fn fill(&mut self, run: RunId, limits: &Limits, mut take: impl FnMut(Offset) -> bool) {
        self.chain_lone_run();
        if self.chains.is_empty() && self.ready.is_empty() {
            return self.fill_lone_run(run, limits.below, take);
        }
        while let Some((&offset, &key)) = self.ready.first_key_value() {
            if offset >= limits.below {
                break;
            }
            let Some(key) = key else {
                if !take(offset) {
                    return;
                }
                self.ready.pop_first();
                continue;
            };
            let mut declined = false;
            self.change(key, |chain| {
                chain.run = run;
                let mut is_taken = |next: &mut Parked| {
                    let is_offered = !next.blocked && next.offset < limits.below;
                    declined = is_offered && !take(next.offset);
                    is_offered && !declined
                };
                while chain.parked.pop_front_if(&mut is_taken).is_some() {
                    chain.running += 1;
                }
            });
            if declined {
                return;
            }
        }
        while let Some(&(offset, key)) = self.queue.front() {
            if offset >= limits.below || !self.place(run, offset, key, limits, &mut take) {
                return;
            }
            self.queue.pop_front();
        }
    }

    fn fill_lone_run(&mut self, run: RunId, below: Offset, mut take: impl FnMut(Offset) -> bool) {
        self.lone_run = run;
        let mut is_taken =
            |&mut (offset, _): &mut (Offset, ChainKey)| offset < below && take(offset);
        while let Some((_, key)) = self.queue.pop_front_if(&mut is_taken) {
            self.lone_keys.extend(key);
        }
    }

    fn chain_lone_run(&mut self) {
        while let Some(key) = self.lone_keys.pop_front() {
            let chain = self.chains.entry(key).or_default();
            chain.run = self.lone_run;
            chain.running += 1;
        }
    }

    /// Moves a message of the queue to the run, or else parks it. Returns false if it has to stay.
    fn place(
        &mut self,
        run: RunId,
        offset: Offset,
        key: ChainKey,
        limits: &Limits,
        take: &mut impl FnMut(Offset) -> bool,
    ) -> bool {
        let Some(key) = key else { return take(offset) };
        let Some(chain) = self.chains.get_mut(&key) else {
            let is_taken = take(offset);
            if is_taken {
                self.chains.insert(
                    key,
                    Chain {
                        run,
                        running: 1,
                        ..Chain::default()
                    },
                );
            }
            return is_taken;
        };
        if chain.running > 0 && chain.run == run && chain.parked.is_empty() {
            if !take(offset) {
                return false;
            }
            chain.running += 1;
        } else if chain.parked.len() < limits.max_parked
            || (chain.is_passed() && limits.passes_failing)
        {
            chain.parked.push_back(Parked {
                offset,
                blocked: false,
            });
        } else {
            return false;
        }
        self.held_up += usize::from(chain.is_passed());
        true
    }

    /// A message has left its run. If it is not `handled`, park it first, so that none overtakes it.
    pub fn release(&mut self, key: ChainKey, handled: bool) {
        let Some(key) = key else { return };
        if self.lone_keys.pop_front_if(|first| *first == key).is_none() {
            self.change(key, |chain| {
                chain.running -= 1;
                chain.failing &= !handled;
            });
        }
    }

    /// Puts a message back, ahead of all later ones of its chain.
    pub fn park(&mut self, offset: Offset, key: ChainKey, blocked: bool) {
        match key {
            Some(key) => self.change(key, |chain| {
                let index = chain
                    .parked
                    .partition_point(|parked| parked.offset < offset);
                chain.parked.insert(index, Parked { offset, blocked });
                chain.failing |= blocked;
            }),
            None if blocked => self.held_up += 1,
            None => _ = self.ready.insert(offset, None),
        }
    }

    /// The first parked message of this chain, if it comes before `offset`.
    pub fn first_before(&self, offset: Offset, key: ChainKey) -> Option<Offset> {
        let first = self.chains.get(&key?)?.parked.front()?;
        (first.offset < offset).then_some(first.offset)
    }

    pub fn is_behind(&self, offset: Offset, key: ChainKey) -> bool {
        self.first_before(offset, key).is_some()
    }

    /// Whether a blocked message could run, as far as its chain is concerned: alone, or next in `run`.
    pub fn is_next(&self, offset: Offset, key: ChainKey, run: Option<RunId>) -> bool {
        let chain = key.and_then(|key| self.chains.get(&key));
        chain.is_none_or(|chain| chain.running == 0 || Some(chain.run) == run)
            && !self.is_behind(offset, key)
    }

    /// Takes a blocked message out: for another try in `run`, or else because it needs no more calls.
    pub fn take_blocked(&mut self, offset: Offset, key: ChainKey, run: Option<RunId>) {
        let Some(key) = key else {
            self.held_up -= 1;
            return;
        };
        self.change(key, |chain| {
            if let Ok(index) = chain
                .parked
                .binary_search_by_key(&offset, |parked| parked.offset)
            {
                chain.parked.remove(index);
            }
            match run {
                Some(run) => {
                    chain.run = run;
                    chain.running += 1;
                }
                None => chain.failing = false,
            }
        });
    }

    pub fn is_failing(&self, key: KeyHash) -> bool {
        self.chains.get(&key).is_some_and(|chain| chain.failing)
    }

    pub fn is_passed(&self, key: KeyHash) -> bool {
        self.chains.get(&key).is_some_and(Chain::is_passed)
    }

    pub fn has_parked(&self, key: KeyHash) -> bool {
        let chain = self.chains.get(&key);
        chain.is_some_and(|chain| !chain.parked.is_empty())
    }

    /// One of the chain's messages must be in a run.
    pub fn set_slow(&mut self, key: KeyHash, slow: bool) {
        self.change(key, |chain| chain.slow = slow);
    }

    /// The chains that are passed and have at least `length` parked messages, and those that have
    /// grown beyond the usual while they were. Each comes with the first of those messages.
    pub fn long_chains(&self, length: usize) -> impl Iterator<Item = (KeyHash, Offset)> {
        let is_long = move |chain: &Chain| {
            chain.parked.len() > MAX_CHAIN || (chain.is_passed() && chain.parked.len() >= length)
        };
        let long = self.chains.iter().filter(move |(_, chain)| is_long(chain));
        long.filter_map(|(&key, chain)| Some((key, chain.parked.front()?.offset)))
    }

    /// Forgets messages that are neither running nor blocked. `offsets` are in order.
    pub fn remove(&mut self, offsets: &[Offset]) {
        let stays = |offset: &Offset| offsets.binary_search(offset).is_err();
        self.queue.retain(|(offset, _)| stays(offset));
        self.ready
            .retain(|offset, key| key.is_some() || stays(offset));
        for key in Vec::from_iter(self.chains.keys().copied()) {
            self.change(key, |chain| {
                chain.parked.retain(|parked| stays(&parked.offset))
            });
        }
    }

    /// Changes a chain, and keeps `ready` and `held_up` in step with it.
    fn change(&mut self, key: KeyHash, change: impl FnOnce(&mut Chain)) {
        self.chain_lone_run();
        let chain = self.chains.entry(key).or_default();
        let was_ready = chain.ready();
        self.held_up -= chain.held_up();
        change(chain);
        chain.failing |= chain.parked.front().is_some_and(|first| first.blocked);
        self.held_up += chain.held_up();
        if was_ready != chain.ready() {
            was_ready.map(|offset| self.ready.remove(&offset));
            self.ready
                .extend(chain.ready().map(|offset| (offset, Some(key))));
        }
        if chain.running == 0 && chain.parked.is_empty() {
            self.chains.remove(&key);
        }
    }
}
