//! Fires the timers of keys that have no message in the partition's lane.
//!
//! Timers are stored like any state, and the driver finds the keys that have one due. Each such key
//! gets a *wake-up*: a message of a second lane, so all the usual rules of retries and outputs apply.

use std::collections::BTreeMap;

use crate::checkpoint::Checkpoint;
use crate::config::{AgeRules, LaneSettings, Ordering, StateUse};
use crate::lane::{FailingMessage, Fetched, Lane, Lanes, Staged};
use crate::payload::{Message, Payloads};
use crate::sink::Serial;
use crate::{Generation, KeyHash, Offset, TopicPartition};

/// A key is woken once for each commit at most, so this also bounds a transaction's share of them.
const MAX_WAKE_UPS: usize = 20_000;
/// What people are shown in place of a wake-up's offset.
pub const TIMER_OFFSET: Offset = Offset(-1);

pub(crate) struct Timers<P: Payloads> {
    partition: TopicPartition,
    /// The partition's own lane.
    main: Generation,
    settings: LaneSettings,
    /// It exists only while there are wake-ups, so that it takes no share of the buffer otherwise.
    lane: Option<Generation>,
    staged: Staged<P::Message>,
    /// Those of the wake-ups that have not ended.
    keys: BTreeMap<Offset, KeyHash>,
    next: Offset,
}

impl<P: Payloads> Timers<P> {
    pub fn new(partition: TopicPartition, main: Generation, settings: LaneSettings) -> Self {
        let settings = LaneSettings {
            ordering: Ordering::Key,
            // A wake-up cannot be read again, so the lane must never drop one.
            budget: None,
            defers_keys: false,
            sync_marking: false,
            age: AgeRules::default(),
            state: StateUse::None,
            ..settings
        };
        Self {
            partition,
            main,
            settings,
            lane: None,
            staged: Staged::new(),
            keys: BTreeMap::new(),
            next: Offset(0),
        }
    }

    fn lane<'a>(&self, lanes: &'a Lanes<P>) -> Option<&'a Lane<P>> {
        self.lane.map(|generation| lanes.get(generation))
    }

    /// The message time, if wake-ups are wanted.
    pub fn clock(&self, lanes: &Lanes<P>) -> Option<i64> {
        let has_room = self.staged.is_empty() && self.keys.len() < MAX_WAKE_UPS;
        lanes.get(self.main).timer_clock().filter(|_| has_room)
    }

    /// Takes those whose key is free. The others are fired by their key's messages, or offered again.
    pub fn offer(&mut self, wake_ups: Vec<P::Message>, lanes: &mut Lanes<P>) {
        let Some(time) = self.clock(lanes) else {
            return;
        };
        for mut message in wake_ups {
            let (main, _) = lanes.get_mut(self.main);
            if message.key_hash().is_some_and(|key| main.lend_key(key)) {
                message.set_message_time(time);
                self.stage(&message, lanes);
            }
        }
    }

    fn stage(&mut self, of: &P::Message, lanes: &mut Lanes<P>) {
        self.lane.get_or_insert_with(|| {
            let start = Checkpoint::at(self.next);
            let generation = lanes.open(self.partition.clone(), self.settings, Some(&start));
            let (lane, _) = lanes.get_mut(generation);
            lane.is_for_timers = true;
            lane.endings = Some(Vec::new());
            generation
        });
        self.keys.extend(of.key_hash().map(|key| (self.next, key)));
        let wake_up = P::wake_up(&self.partition, of, self.next);
        self.staged.push(Fetched::Record(wake_up));
        self.next = self.next.next();
    }

    /// Returns the keys whose wake-ups have ended, and takes those that messages have asked for.
    pub fn exchange_keys(&mut self, lanes: &mut Lanes<P>) {
        let endings = self.lane.and_then(|generation| {
            let (lane, _) = lanes.get_mut(generation);
            lane.endings.replace(Vec::new())
        });
        let (main, _) = lanes.get_mut(self.main);
        for (offset, _) in endings.unwrap_or_default() {
            if let Some(key) = self.keys.remove(&offset) {
                main.take_key_back(key);
            }
        }
        for message in main.lend_requested_keys() {
            self.stage(&message, lanes);
        }
        let is_over = |&mut generation: &mut Generation| {
            self.keys.is_empty() && !lanes.cx.sink.is_in_transaction(generation)
        };
        if let Some(generation) = self.lane.take_if(is_over) {
            lanes.remove(generation);
        }
    }

    /// Timers fire only while the partition's own lane is open.
    pub fn feed(&mut self, lanes: &mut Lanes<P>) {
        let Some(generation) = self.lane else { return };
        let is_open = lanes.get(self.main).is_open();
        let (lane, cx) = lanes.get_mut(generation);
        lane.set_paused(!is_open, cx);
        // Wake-ups are numbered in order, so their log cannot diverge.
        let _ = lane.take_from(&mut self.staged, cx);
    }

    /// Returns whether that has ended anything.
    pub fn cancel(&mut self, lanes: &mut Lanes<P>) -> bool {
        self.lane.is_some_and(|generation| {
            let (lane, cx) = lanes.get_mut(generation);
            lane.cancel(cx)
        })
    }

    pub fn end(&mut self, lanes: &mut Lanes<P>) {
        if let Some(generation) = self.lane.take() {
            lanes.remove(generation);
        }
    }

    pub fn is_at_rest(&self, lanes: &Lanes<P>) -> bool {
        self.lane(lanes).is_none_or(Lane::is_at_rest)
    }

    pub fn has_records(&self, lanes: &Lanes<P>) -> bool {
        self.lane(lanes).is_some_and(Lane::awaits_kafka)
    }

    /// Their lane, if a transaction that takes records up to `bound` would have any of it.
    pub fn to_commit(&self, bound: Option<Serial>, lanes: &Lanes<P>) -> Option<Generation> {
        self.lane(lanes)?.ready_messages(bound).next()?;
        self.lane
    }

    /// How many are failing, and how many of those are stuck.
    pub fn failing_counts(&self, lanes: &Lanes<P>) -> (usize, usize) {
        let counts = |lane: &Lane<P>| (lane.failing_count(), lane.stuck_count());
        self.lane(lanes).map(counts).unwrap_or_default()
    }

    pub fn worst_failure(&self, lanes: &Lanes<P>) -> Option<FailingMessage> {
        let (_, failure) = self.lane(lanes)?.worst_failure()?;
        Some(FailingMessage {
            offset: TIMER_OFFSET,
            ..failure
        })
    }
}
