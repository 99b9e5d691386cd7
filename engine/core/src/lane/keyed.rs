//! What a lane with stores keeps besides: message time, and which keys its partition's timers may use.
//!
//! A call may read what an earlier one has written and not yet committed. If that is taken back, so
//! are the later calls of its chain. That works within a lane, so a key is in only one at a time:
//! here, or in [that of the timers](crate::partition). A key with a message here needs no other,
//! since a worker fires its due timers just before that message.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry as MapEntry;
use std::time::Instant;

use foldhash::HashMap;

use super::Lane;
use crate::checkpoint::Checkpoint;
use crate::config::Ordering;
use crate::payload::{Message, Payloads};
use crate::{KeyHash, Offset};

pub(super) struct Keyed {
    /// The message time at the position.
    time: i64,
    /// The offsets are known to belong with the changelogs.
    is_in_step: bool,
    /// The message time at each offset that the position may go back to.
    marks: BTreeMap<Offset, i64>,
    /// How many messages of each key the lane holds. Many handlers set no timer, so this is kept only once one wants a key.
    held: Option<HashMap<KeyHash, usize>>,
    /// The keys that the timers have, each with the message that waits for it.
    lent: HashMap<KeyHash, Option<Offset>>,
    /// Messages in whose try a timer has failed. The timers get each one's key as soon as they can.
    requests: Vec<Request>,
    /// Some message has waited for a key since the timers last had none.
    is_waiting: bool,
}

struct Request {
    offset: Offset,
    /// An earlier message of its key, which has yet to be committed.
    behind: Option<Offset>,
}

impl Keyed {
    pub fn new(start: Option<&Checkpoint>) -> Self {
        let time = start.and_then(|start| start.message_time);
        Self {
            time: time.unwrap_or(0),
            is_in_step: time.is_some(),
            marks: BTreeMap::new(),
            held: None,
            lent: HashMap::default(),
            requests: Vec::new(),
            is_waiting: false,
        }
    }

    /// The position passes a message, whether that is taken or not.
    pub fn pass(&mut self, message: &mut impl Message) {
        self.time = self.time.max(message.timestamp().unwrap_or(0));
        message.set_message_time(self.time);
    }

    /// Returns whether the message has to wait for the timers, and is the first of its key to do so.
    pub fn hold(&mut self, message: &impl Message) -> bool {
        let Some(held) = &mut self.held else {
            return false;
        };
        let Some(key) = message.key_hash() else {
            return false;
        };
        let count = held.entry(key).or_default();
        *count += 1;
        let waiter = self.lent.get_mut(&key).filter(|_| *count == 1);
        let waits = waiter.map(|waiter| *waiter = Some(message.offset()));
        self.is_waiting |= waits.is_some();
        waits.is_some()
    }

    pub fn release(&mut self, message: &impl Message) {
        if let Some(held) = &mut self.held
            && let Some(MapEntry::Occupied(mut count)) =
                message.key_hash().map(|key| held.entry(key))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    fn holds(&self, key: KeyHash) -> bool {
        self.held.iter().any(|held| held.contains_key(&key))
    }
}

impl<P: Payloads> Lane<P> {
    pub fn restored(&mut self) {
        self.is_restoring = false;
        if let Some(keyed) = &mut self.keyed {
            keyed.is_in_step = true;
        }
    }

    /// That at the position, if the lane has stores and timers may fire.
    pub fn timer_clock(&self) -> Option<i64> {
        let keyed = self.keyed.as_ref()?;
        (self.is_open() && !self.is_restoring && !self.unread.has_moved()).then_some(keyed.time)
    }

    /// For a checkpoint at this offset, which is that of a held message or the lowest unread one.
    pub(super) fn message_time_at(&self, offset: Offset) -> Option<i64> {
        let keyed = self.keyed.as_ref().filter(|keyed| keyed.is_in_step)?;
        let held = self.window.get(offset);
        let held = held.map(|entry| entry.message.message_time());
        let marked = keyed.marks.range(offset..).next().map(|(_, &time)| time);
        [held, marked]
            .into_iter()
            .flatten()
            .chain([keyed.time])
            .min()
    }

    /// Call it before this message is dropped, if it is the first that will be read again.
    pub(super) fn mark_time(&mut self, offset: Offset) {
        if let Some((keyed, entry)) = self.keyed.as_mut().zip(self.window.get(offset)) {
            keyed.marks.insert(offset, entry.message.message_time());
        }
    }

    pub(super) fn rewind_time(&mut self, position: Offset) {
        if let Some(keyed) = &mut self.keyed {
            keyed.time = keyed.marks.get(&position).copied().unwrap_or(keyed.time);
        }
    }

    pub(super) fn forget_passed_marks(&mut self) {
        if let Some(keyed) = self.keyed.as_mut().filter(|keyed| !keyed.marks.is_empty()) {
            keyed.marks = keyed
                .marks
                .split_off(&self.unread.lowest().unwrap_or_default());
        }
    }

    /// Under partition ordering, a message whose key the timers have stays out. Any other waits inside.
    pub(super) fn keeps_out(&mut self, message: &P::Message) -> bool {
        let is_in_turn = self.settings.ordering == Ordering::Partition;
        let keyed = self.keyed.as_mut();
        let Some(keyed) = keyed.filter(|keyed| is_in_turn && !keyed.lent.is_empty()) else {
            return false;
        };
        let is_lent = |key| keyed.lent.contains_key(&key) && !keyed.holds(key);
        let is_kept_out = message.key_hash().is_some_and(is_lent);
        keyed.is_waiting |= is_kept_out;
        is_kept_out
    }

    /// The message spends no attempt, and is called again when the timers have been through its key.
    pub(super) fn await_timer(&mut self, offset: Offset, now: Instant) {
        if let Some(entry) = self.window.get_mut(offset) {
            entry.history(now);
        }
        self.block(offset);
    }

    pub(super) fn request_timer(&mut self, offset: Offset, now: Instant) {
        self.await_timer(offset, now);
        self.track_keys();
        if let Some(keyed) = &mut self.keyed {
            keyed.requests.push(Request {
                offset,
                behind: None,
            });
        }
    }

    pub(super) fn awaits_timer(&self, offset: Offset) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| {
            keyed
                .requests
                .iter()
                .any(|request| request.offset == offset)
                || keyed.lent.values().any(|&waiter| waiter == Some(offset))
        })
    }

    /// Whether a message would go on sooner if this lane's records, or else the timers', were committed.
    pub fn waits_for_commit(&self, timers_have_records: bool) -> bool {
        self.keyed.as_ref().is_some_and(|keyed| {
            !keyed.requests.is_empty() || (keyed.is_waiting && timers_have_records)
        })
    }

    /// Call it before any key is lent.
    fn track_keys(&mut self) {
        let Some(keyed) = self.keyed.as_mut().filter(|keyed| keyed.held.is_none()) else {
            return;
        };
        keyed.held = Some(HashMap::default());
        for (_, entry) in self.window.iter() {
            keyed.hold(&entry.message);
        }
    }

    /// Gives a key to the timers, unless they have it, or a message of it is unfinished below the position.
    pub fn lend_key(&mut self, key: KeyHash) -> bool {
        self.track_keys();
        let is_deferred = self.unread.is_deferred(key);
        self.keyed.as_mut().is_some_and(|keyed| {
            let is_free = !is_deferred && !keyed.holds(key) && !keyed.lent.contains_key(&key);
            keyed.lent.extend(is_free.then_some((key, None)));
            is_free
        })
    }

    /// Gives the timers the keys that they were asked to take, and returns the messages that have asked.
    pub fn lend_requested_keys(&mut self) -> Vec<P::Message> {
        let Some(keyed) = &mut self.keyed else {
            return Vec::new();
        };
        let window = &self.window;
        let mut granted = Vec::new();
        keyed.requests.retain_mut(|Request { offset, behind }| {
            let message = window.get(*offset).map(|entry| &entry.message);
            let Some((message, key)) = message.zip(message.and_then(Message::key_hash)) else {
                return false;
            };
            if behind.is_none_or(|behind| window.get(behind).is_none()) {
                let earlier = window.iter().take_while(|(other, _)| other < offset);
                let earlier = earlier.filter(|(_, entry)| entry.message.key_hash() == Some(key));
                *behind = earlier.last().map(|(other, _)| other);
            }
            if behind.is_some() || keyed.lent.contains_key(&key) {
                return true;
            }
            keyed.lent.insert(key, Some(*offset));
            keyed.is_waiting = true;
            granted.push(message.clone());
            false
        });
        granted
    }

    pub fn take_key_back(&mut self, key: KeyHash) {
        let Some(keyed) = &mut self.keyed else { return };
        let waiter = keyed.lent.remove(&key).flatten();
        keyed.is_waiting &= !keyed.lent.is_empty();
        if let Some(offset) = waiter {
            self.retry_at_once(offset);
        }
    }
}
