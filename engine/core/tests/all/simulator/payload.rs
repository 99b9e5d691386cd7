//! What the simulated pipelines carry.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::payload::{self, Cause, OwnInput};
use wasmill_core::policy::destinations::Destination;
use wasmill_core::policy::probation::Probation;
use wasmill_core::{KeyHash, Offset, PartitionId, TopicPartition};

use super::state::{Change, KeyState, TimerScript, WAKE_UP};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    Retry,
    Reject,
    Unavailable,
    Trap,
    /// These three are how a request can end: with a 403, with no connection, and with no answer in its time.
    Forbidden,
    Unreachable,
    TimedOut,
    /// It is rejected without a call, as when its headers cannot be read.
    Unreadable,
}

/// What is wrong with an output, in a way that only the broker can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Invalid,
    TooLarge,
}

/// A message, and what the handler does with it.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    pub key: Option<u32>,
    pub size: usize,
    pub time: Duration,
    /// The first so many calls end in `failure`.
    pub failures: u32,
    pub failure: Failure,
    pub outputs: usize,
    pub output_size: usize,
    /// That of its last `flawed_outputs`.
    pub flaw: Option<Flaw>,
    pub flawed_outputs: usize,
    /// The tenant that it is posted to. Ten share an origin.
    pub destination: Option<u32>,
    /// `None` is as many milliseconds as its offset says.
    pub timestamp: Option<i64>,
    /// With stores, it takes the place of its key's timer.
    pub timer: Option<TimerScript>,
}

impl Script {
    pub const PLAIN: Self = Self {
        key: None,
        size: 100,
        time: Duration::from_micros(10),
        failures: 0,
        failure: Failure::Retry,
        outputs: 1,
        output_size: 100,
        flaw: None,
        flawed_outputs: 1,
        destination: None,
        timestamp: None,
        timer: None,
    };

    pub fn keyed(key: usize) -> Self {
        Self {
            key: Some(key as u32),
            ..Self::PLAIN
        }
    }

    pub fn taking(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Until the handler is fixed.
    pub fn always(self, failure: Failure) -> Self {
        Self {
            failures: u32::MAX,
            failure,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Unlike its offset, this is never given to another.
    pub id: usize,
    pub partition: usize,
    pub offset: Offset,
    pub epoch: i32,
    pub time: i64,
    pub script: Script,
}

impl payload::Message for Message {
    fn offset(&self) -> Offset {
        self.offset
    }

    fn size(&self) -> usize {
        self.script.size
    }

    fn key_hash(&self) -> Option<KeyHash> {
        self.script.key.map(|key| KeyHash::of(&key.to_le_bytes()))
    }

    fn key_text(&self) -> Option<String> {
        self.script.key.map(|key| key.to_string())
    }

    fn timestamp(&self) -> Option<i64> {
        Some(self.script.timestamp.unwrap_or(self.offset.0))
    }

    fn message_time(&self) -> i64 {
        self.time
    }

    fn set_message_time(&mut self, time: i64) {
        self.time = time;
    }

    fn leader_epoch(&self) -> Option<i32> {
        Some(self.epoch)
    }

    fn has_same_source(&self, _: &Self) -> bool {
        true
    }

    fn detach(&mut self) {}
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub topic: Arc<str>,
    pub message: usize,
    /// Which of its message's outputs it is. `None` for a dead letter.
    pub index: Option<usize>,
    pub key: Option<u32>,
    pub size: usize,
    pub flaw: Option<Flaw>,
    pub change: Option<Change>,
    /// Later calls see the change until this is dropped.
    pub visible: Option<Rc<KeyState>>,
}

impl payload::Output for Output {
    fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    fn has_chosen_topic(&self) -> bool {
        false
    }

    fn chosen_partition(&self) -> Option<PartitionId> {
        None
    }

    fn partition_by_key(&self, count: usize) -> Option<PartitionId> {
        self.key
            .map(|key| PartitionId((key as usize % count) as i32))
    }

    fn size(&self) -> usize {
        self.size
    }

    fn header_count(&self) -> usize {
        0
    }

    fn is_state_change(&self) -> bool {
        self.change.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Build {
    pub number: u64,
    /// It traps on every message.
    pub is_broken: bool,
}

pub type SharedProbation = Rc<RefCell<Probation<Build>>>;

/// A call that probation waits for, until this is dropped.
pub struct Undecided {
    pub probation: SharedProbation,
    pub build: Build,
}

impl Drop for Undecided {
    fn drop(&mut self) {
        self.probation.borrow_mut().decided(&self.build);
    }
}

#[derive(Clone)]
pub struct Version {
    pub build: Build,
    pub undecided: Rc<RefCell<Option<Undecided>>>,
    pub dismissals: Rc<RefCell<BTreeMap<Offset, Output>>>,
}

impl payload::Version for Version {
    fn is_on_probation(&self) -> bool {
        self.undecided.borrow().is_some()
    }

    fn timeout(&self) -> Duration {
        2 * super::BUDGET
    }

    fn presentable(&self, reason: &str) -> Arc<str> {
        reason.into()
    }
}

pub struct Models {
    /// The messages that dead letters were made for, until the ledger has heard of them.
    pub given_up: Rc<RefCell<Vec<Message>>>,
}

impl payload::Payloads for Models {
    type Message = Message;
    type Output = Output;
    type Version = Version;

    fn current_version(&self, _: &TopicPartition) -> Option<Version> {
        Some(Version {
            build: Build {
                number: 0,
                is_broken: false,
            },
            undecided: Rc::default(),
            dismissals: Rc::default(),
        })
    }

    fn destination(_: &Version, message: &Message) -> Option<Arc<Destination>> {
        let tenant = message.script.destination?;
        Some(Arc::new(Destination {
            name: format!("host-{}/{tenant}", tenant / 10).into(),
            origin: format!("host-{}", tenant / 10).into(),
        }))
    }

    fn dead_letter(
        &self,
        _: &TopicPartition,
        message: &Message,
        _: &Cause<'_, Version>,
    ) -> Result<Output, OwnInput> {
        if message.id != WAKE_UP {
            self.given_up.borrow_mut().push(*message);
        }
        let Script { key, size, .. } = message.script;
        Ok(Output {
            topic: super::DEAD_LETTERS.into(),
            message: message.id,
            index: None,
            key,
            size,
            flaw: None,
            change: None,
            visible: None,
        })
    }

    fn wake_up(_: &TopicPartition, of: &Message, offset: Offset) -> Message {
        Message {
            id: WAKE_UP,
            offset,
            epoch: 0,
            script: Script {
                key: of.script.key,
                ..Script::PLAIN
            },
            ..*of
        }
    }

    fn dismissal(wake_up: &Message, version: &Version) -> Option<Output> {
        version.dismissals.borrow_mut().remove(&wake_up.offset)
    }
}
