//! Bounds what is fetched ahead of the lanes, for all partitions together.
//!
//! librdkafka bounds only each partition's own queue. A partition that keeps up has an empty one,
//! and fetches freely. One with a backlog needs a *slot*, and is paused while it has none.

use std::time::{Duration, Instant};

use super::Partition;
use crate::TopicPartition;
use crate::action::Action;
use crate::lane::Lanes;
use crate::payload::Payloads;

/// A full queue and one more fetch. A slot that holds more than this counts for what it holds.
const SLOT_BYTES: usize = 2 << 20;
/// Each message in librdkafka's queue pins the whole response that brought it, other partitions'
/// data included. So a queue that takes longer than this to turn over is copied out.
const UNPIN_AFTER: Duration = Duration::from_secs(1);
/// While others wait, a slot is filled for this long, and given up once its messages are taken.
const TURN: Duration = Duration::from_millis(100);
/// Taking a slot away wastes what it holds. It is done after this long if the node could do more
/// work, and otherwise only for a partition that has waited for `MAX_WAIT`.
const MIN_TURN: Duration = Duration::from_millis(20);
const MAX_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Prefetch {
    paused: bool,
    /// The last thing fetched was the end of the log.
    pub is_caught_up: bool,
    /// An estimate of what the consumer's queue holds.
    queued_bytes: usize,
    slot_since: Option<Instant>,
    waiting_since: Option<Instant>,
    /// What the lane has taken since `measured_from`.
    pub taken_bytes: usize,
    measured_from: Instant,
}

impl Prefetch {
    pub fn new(now: Instant) -> Self {
        Self {
            paused: false,
            is_caught_up: false,
            queued_bytes: 0,
            slot_since: None,
            waiting_since: None,
            taken_bytes: 0,
            measured_from: now,
        }
    }

    pub fn is_fetching(&self) -> bool {
        !self.paused
    }

    fn grant(&mut self, now: Instant) {
        self.slot_since = Some(now);
        self.waiting_since = None;
        self.taken_bytes = 0;
        self.measured_from = now;
    }
}

impl<P: Payloads> Partition<P> {
    pub fn set_queued_bytes(&mut self, bytes: usize) {
        self.prefetch.queued_bytes = bytes;
    }

    pub(super) fn prefetched_bytes(&self) -> usize {
        self.staged.bytes() + self.prefetch.queued_bytes
    }

    pub fn has_slot(&self) -> bool {
        self.prefetch.slot_since.is_some()
    }

    /// What its slot counts for against the budget.
    fn charge(&self) -> usize {
        self.prefetched_bytes().max(SLOT_BYTES)
    }

    /// A backlog that is all staged, and no larger than `slight`, does without.
    fn needs_slot(&self, slight: usize) -> bool {
        let is_all_staged = self.prefetch.is_caught_up && self.prefetch.queued_bytes == 0;
        let is_slight = is_all_staged && self.staged.bytes() <= slight;
        !(self.has_slot() || self.staged.is_empty() || is_slight)
    }

    fn resume(&mut self, now: Instant) {
        self.prefetch.paused = false;
        self.prefetch.taken_bytes = 0;
        self.prefetch.measured_from = now;
        self.realign(now);
    }

    /// Drops what was fetched ahead. Returns the partition if the consumer must be told to pause it.
    fn evict(&mut self, now: Instant) -> Option<TopicPartition> {
        let first_unused = self.staged.first_offset().or(self.cursor.position().offset);
        self.cursor.move_to(first_unused, now);
        self.drop_staged();
        self.prefetch.slot_since = None;
        self.prefetch.queued_bytes = 0;
        let was_paused = std::mem::replace(&mut self.prefetch.paused, true);
        (!was_paused).then(|| self.id.clone())
    }

    /// Gives the slot up, or has its queue copied out, if it is time to.
    fn review_slot(&mut self, others_wait: bool, lanes: &mut Lanes<P>) {
        let out = &mut lanes.cx.out;
        let prefetch = &mut self.prefetch;
        let Some(since) = prefetch.slot_since else {
            return;
        };
        if prefetch.paused {
            if self.staged.is_empty() {
                prefetch.slot_since = None;
            }
            return;
        }
        let is_measured = out.is_due(prefetch.measured_from + UNPIN_AFTER);
        let is_slow = is_measured && prefetch.taken_bytes < SLOT_BYTES;
        if is_measured {
            prefetch.taken_bytes = 0;
            prefetch.measured_from = out.now;
        }
        if self.staged.is_empty() {
            // One whose broker sends nothing must not keep others waiting.
            prefetch
                .slot_since
                .take_if(|_| prefetch.is_caught_up || is_slow);
        } else if !self.cursor.is_seeking()
            && (is_slow || (others_wait && out.is_due(since + TURN)))
        {
            prefetch.paused = true;
            prefetch.queued_bytes = 0;
            out.push(Action::Unload(self.id.clone()));
        }
    }
}

/// Decides which partitions may fetch, so that those with a backlog hold about `budget` bytes at most.
pub(crate) fn share_prefetch<'a, P: Payloads + 'a>(
    partitions: impl ExactSizeIterator<Item = &'a mut Partition<P>>,
    budget: usize,
    lanes: &mut Lanes<P>,
) {
    let now = lanes.cx.out.now;
    let slight = budget / 4 / partitions.len().max(1);
    let is_involved = |partition: &&mut Partition<P>| {
        partition.has_slot() || partition.prefetch.paused || !partition.staged.is_empty()
    };
    let mut partitions = Vec::from_iter(partitions.filter(is_involved));
    let others_wait = partitions
        .iter()
        .any(|partition| partition.prefetch.waiting_since.is_some());
    for partition in &mut partitions {
        partition.review_slot(others_wait, lanes);
        let is_waiting = partition.prefetch.paused
            && !partition.has_slot()
            && lanes.get(partition.generation).is_hungry();
        partition.prefetch.waiting_since =
            is_waiting.then(|| partition.prefetch.waiting_since.unwrap_or(now));
    }

    let holders = partitions.iter().filter(|partition| partition.has_slot());
    let mut used: usize = holders.map(|holder| holder.charge()).sum();
    let has_room = |used: usize| used == 0 || used + SLOT_BYTES <= budget;
    let mut to_pause = Vec::new();
    let mut waiting = Vec::from_iter(
        (0..partitions.len())
            .filter_map(|index| Some((partitions[index].prefetch.waiting_since?, index))),
    );
    waiting.sort();
    for (since, index) in waiting {
        if !has_room(used) {
            let may_evict = !lanes.is_saturated || lanes.cx.out.is_due(since + MAX_WAIT);
            let holders = partitions
                .iter_mut()
                .filter(|holder| may_evict && !holder.staged.is_empty());
            let oldest = holders
                .filter_map(|holder| Some((holder.prefetch.slot_since?, holder)))
                .min_by_key(|(since, _)| *since);
            let Some((_, holder)) =
                oldest.filter(|(since, _)| lanes.cx.out.is_due(*since + MIN_TURN))
            else {
                break;
            };
            used -= holder.charge();
            to_pause.extend(holder.evict(now));
            if !has_room(used) {
                lanes.cx.out.wake_at(now);
                break;
            }
        }
        partitions[index].prefetch.grant(now);
        partitions[index].resume(now);
        used += SLOT_BYTES;
    }

    for partition in partitions
        .iter_mut()
        .filter(|partition| partition.needs_slot(slight))
    {
        if has_room(used) {
            partition.prefetch.grant(now);
            used += partition.charge();
            lanes.cx.out.wake_at(now + TURN);
        } else {
            to_pause.extend(partition.evict(now));
            lanes.cx.out.wake_at(now);
        }
    }
    if !to_pause.is_empty() {
        lanes.cx.out.push(Action::Pause(to_pause));
    }
}
