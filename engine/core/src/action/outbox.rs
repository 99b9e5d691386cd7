//! Where the machines put what they have decided.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::notice::Notice;
use super::{Action, Ending};
use crate::ClientError;
use crate::clock::WallClock;
use crate::counters::Counters;
use crate::payload::{Message, Payloads};

/// Where the machines put what they have decided, and how they know the time.
pub(crate) struct Outbox<P: Payloads> {
    pub now: Instant,
    pub clock: WallClock,
    pub counters: Counters,
    pub actions: VecDeque<Action<P>>,
    /// The earliest time that any machine is waiting for.
    pub deadline: Option<Instant>,
    pub has_ended: bool,
}

impl<P: Payloads> Outbox<P> {
    pub fn new(now: Instant) -> Self {
        Self {
            now,
            clock: WallClock {
                reading: 0,
                read_at: now,
            },
            counters: Counters::default(),
            actions: VecDeque::new(),
            deadline: None,
            has_ended: false,
        }
    }

    pub fn push(&mut self, action: Action<P>) {
        if !self.has_ended {
            self.actions.push_back(action);
        }
    }

    pub fn end(&mut self, ending: Ending) {
        self.push(Action::End(ending));
        self.has_ended = true;
    }

    pub fn notice(&mut self, notice: Notice<P::Message>) {
        self.push(Action::Log(notice));
    }

    pub fn kafka_error(&mut self, error: ClientError) {
        if error.fatal {
            return self.end(Ending::ReplaceClients(error));
        }
        self.counters.kafka_errors += 1;
        self.log_error(error);
    }

    pub fn log_error(&mut self, error: ClientError) {
        self.notice(Notice::KafkaError(error));
    }

    /// `None` if the message has no timestamp, or one in the future.
    pub fn age_of(&self, message: &P::Message) -> Option<Duration> {
        self.clock.age(message.timestamp(), self.now)
    }

    pub fn observe_age(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds {
            self.counters.message_age.observe(seconds);
        }
    }

    /// Whether that time has come. If not, the pipeline will be advanced again when it does.
    pub fn is_due(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at(time);
        }
        time <= self.now
    }

    pub fn wake_at(&mut self, time: Instant) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }
}
