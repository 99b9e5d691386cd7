//! Stores and timers. Each key has a count of the changes that were made to it, and one timer at most.
//!
//! As in the engine, a change is seen by later calls for as long as the pipeline keeps its record.

use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use wasmill_core::Offset;
use wasmill_core::action::Restore;
use wasmill_core::payload::Message as _;
use wasmill_core::pipeline::Event;
use wasmill_core::run::{CallResult, Outcome};

use super::payload::{Failure, Message, Output, Script, Version};
use super::{NodeId, Timer, World, input, millis};

pub const CHANGELOG: &str = "changelog";
/// In place of a message's id.
pub const WAKE_UP: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimerScript {
    pub is_wall: bool,
    pub after_ms: i64,
    /// The first so many tries at it fail.
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct KeyTimer {
    script: TimerScript,
    due: i64,
    set_by: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyState {
    /// Names the call that has made it.
    serial: u64,
    timer: Option<KeyTimer>,
}

/// A partition and a key.
type Place = (usize, u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    place: Place,
    before: KeyState,
    after: KeyState,
    fired: bool,
}

#[derive(Default)]
pub struct Stores {
    committed: BTreeMap<Place, KeyState>,
    pending: BTreeMap<(NodeId, Place), Vec<Weak<KeyState>>>,
    calls: u64,
    /// By the message that has set the timer.
    timer_failures: BTreeMap<usize, u32>,
    /// The messages whose timers have fired, in the order of their commits.
    pub fired: Vec<usize>,
    pub restore_time: std::time::Duration,
}

impl Stores {
    fn read(&self, node: NodeId, place: Place) -> KeyState {
        let mut pending = self.pending.get(&(node, place)).into_iter().flatten().rev();
        let pending = pending.find_map(Weak::upgrade).map(|state| *state);
        pending
            .or(self.committed.get(&place).copied())
            .unwrap_or_default()
    }

    fn change(&mut self, place: Place, before: KeyState, timer: Option<KeyTimer>) -> Output {
        self.calls += 1;
        let after = KeyState {
            serial: self.calls,
            timer,
        };
        Output {
            topic: CHANGELOG.into(),
            message: WAKE_UP,
            index: None,
            key: Some(place.0 as u32),
            size: 20,
            flaw: None,
            change: Some(Change {
                place,
                before,
                after,
                fired: false,
            }),
            visible: Some(Rc::new(after)),
        }
    }

    /// Every change must build on the last one that was committed.
    pub(super) fn commit(&mut self, change: Change) {
        let last = self.committed.insert(change.place, change.after);
        assert_eq!(last.unwrap_or_default(), change.before, "{change:?}");
        let fired = change.before.timer.filter(|_| change.fired);
        self.fired.extend(fired.map(|timer| timer.set_by));
    }
}

impl KeyTimer {
    fn is_due(&self, wall: i64, message_time: i64) -> bool {
        self.due
            <= if self.script.is_wall {
                wall
            } else {
                message_time
            }
    }
}

impl World {
    pub(super) fn restore(&mut self, id: NodeId, restore: Restore) {
        let partition = restore.partition.partition.0 as usize;
        let is_other = |&(node, place): &(NodeId, Place)| node != id || place.0 != partition;
        self.stores.pending.retain(|key, _| is_other(key));
        let event = Event::Restored(restore);
        self.after(self.stores.restore_time, Timer::Deliver(id, event));
    }

    /// Offers the timers that are due, and does so again soon.
    pub(super) fn sweep(&mut self, id: NodeId) {
        for partition in 0..self.setup.partitions {
            let Some(node) = self.nodes.get(&id) else {
                return;
            };
            let Some(time) = node.pipeline.timer_clock(&input(partition)) else {
                continue;
            };
            let wake_up = |key| Message {
                id: WAKE_UP,
                partition,
                offset: Offset(0),
                epoch: 0,
                time: 0,
                script: Script::keyed(key as usize),
            };
            let due = Vec::from_iter(self.due_keys(partition, time).map(wake_up));
            if !due.is_empty() {
                self.deliver(id, Event::TimersDue(input(partition), due));
            }
        }
        self.after(millis(100), Timer::Sweep(id));
    }

    fn due_keys(&self, partition: usize, time: i64) -> impl Iterator<Item = u32> {
        let own = self
            .stores
            .committed
            .range((partition, 0)..(partition + 1, 0));
        own.filter(move |(_, state)| {
            state
                .timer
                .is_some_and(|timer| timer.is_due(self.clock(), time))
        })
        .map(|(place, _)| place.1)
    }

    /// Whether any timer is left that needs no further message to fire.
    pub fn has_timers_to_fire(&self) -> bool {
        self.stores
            .committed
            .iter()
            .any(|(&(partition, _), state)| {
                let committed = self.broker.checkpoint(partition);
                let time = committed.and_then(|checkpoint| checkpoint.message_time);
                state
                    .timer
                    .is_some_and(|timer| timer.is_due(i64::MAX, time.unwrap_or(0)))
            })
    }

    /// The timer that comes before this message, and whether it fails.
    fn try_timer(&mut self, state: KeyState, message: &Message) -> Option<bool> {
        let timer = state.timer;
        let timer = timer.filter(|timer| timer.is_due(self.clock(), message.time))?;
        let failures = self.stores.timer_failures.entry(timer.set_by).or_default();
        let fails = !self.is_handler_fixed && *failures < timer.script.failures;
        *failures += u32::from(fails);
        Some(fails)
    }

    /// Adds the state to a call's result. Returns false if the message itself was not called.
    pub(super) fn use_state(
        &mut self,
        id: NodeId,
        message: &Message,
        version: &Version,
        result: &mut CallResult<Output>,
    ) -> bool {
        let is_wake_up = message.id == WAKE_UP;
        let Some(key) = message.script.key.filter(|_| self.setup.has_stores()) else {
            return true;
        };
        let place = (message.partition, key);
        let before = self.stores.read(id, place);
        let fails = self.try_timer(before, message);
        if is_wake_up {
            let dismissal = fails.map(|_| self.stores.change(place, before, None));
            let dismissal = dismissal.map(|record| (message.offset, record));
            version.dismissals.borrow_mut().extend(dismissal);
            let failure = (fails == Some(true)).then_some(Failure::Retry);
            let quiet = Script {
                outputs: 0,
                ..message.script
            };
            *result = self.result(
                &Message {
                    script: quiet,
                    ..*message
                },
                failure,
                version.build,
            );
            if fails.is_none() {
                result.outcome = Outcome::Done(Default::default());
                return false;
            }
        } else if fails == Some(true) {
            result.outcome = Outcome::AwaitsTimer;
            result.cost = None;
            return false;
        } else {
            self.check_message_time(message);
        }
        if let Outcome::Done(outputs) = &mut result.outcome {
            let set = |script: TimerScript| KeyTimer {
                script,
                due: script.after_ms
                    + if script.is_wall {
                        self.clock()
                    } else {
                        message.time
                    },
                set_by: message.id,
            };
            let kept = before.timer.filter(|_| fails.is_none());
            let timer = message
                .script
                .timer
                .filter(|_| !is_wake_up)
                .map(set)
                .or(kept);
            let mut record = self.stores.change(place, before, timer);
            record
                .change
                .iter_mut()
                .for_each(|change| change.fired = fails.is_some());
            let pending = self.stores.pending.entry((id, place)).or_default();
            pending.retain(|state| state.strong_count() > 0);
            pending.extend(record.visible.as_ref().map(Rc::downgrade));
            outputs.push(record);
        }
        !is_wake_up
    }

    /// Restarts and reading again must not change it.
    fn check_message_time(&self, message: &Message) {
        let log = self.broker.messages(message.partition).iter();
        let so_far = log.take_while(|other| other.offset <= message.offset);
        let highest = so_far.filter_map(|other| other.timestamp()).max();
        assert!(
            Some(message.time) == highest || self.ledger.has_gaps(),
            "{message:?} should have {highest:?}"
        );
    }
}
