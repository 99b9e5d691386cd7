//! `delay`: a message stays out of the lane until it is old enough.
//!
//! Meanwhile it is staged, which stops the fetching. So the backlog behind it stays in Kafka.

use std::time::{Duration, Instant};

use crate::Offset;
use crate::action::outbox::Outbox;
use crate::payload::{Message, Payloads};

#[derive(Debug, Default)]
pub(crate) struct Delay {
    /// When the next message will be old enough, while it is not.
    until: Option<Instant>,
    log_end: Offset,
    /// The messages below this offset were in the log at this time. So no timestamp, whether it is
    /// missing or in the future, holds them for longer than the delay from then.
    seen: Option<(Offset, Instant)>,
}

impl Delay {
    pub fn see_end(&mut self, end: Offset) {
        self.log_end = end;
    }

    /// Whether the next message has to wait.
    pub(super) fn holds<P: Payloads>(
        &mut self,
        message: &P::Message,
        delay: Duration,
        out: &mut Outbox<P>,
    ) -> bool {
        let left = delay.saturating_sub(out.age_of(message).unwrap_or_default());
        if left.is_zero() {
            self.until = None;
            return false;
        }
        let offset = message.offset();
        self.seen.take_if(|(end, _)| *end <= offset);
        let end = self.log_end.max(offset.next());
        let (_, seen_at) = *self.seen.get_or_insert((end, out.now));
        let due = (out.now + left).min(seen_at + delay);
        self.until = (!out.is_due(due)).then_some(due);
        self.until.is_some()
    }

    /// Ends the wait when it is over, though the message may have been dropped meanwhile.
    pub(super) fn advance<P: Payloads>(&mut self, out: &mut Outbox<P>) {
        self.until.take_if(|until| out.is_due(*until));
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.until.is_some()
    }
}
