//! Which of a lane's handled messages the next transaction can take.
//!
//! The checkpoint in a transaction must name every message whose records are committed, then or
//! earlier. So it is never cut short to fit. Messages that it cannot name wait, with their records.

use super::Lane;
use super::context::Context;
use super::entry::{Entry, State};
use crate::Offset;
use crate::checkpoint::{Checkpoint, metadata};
use crate::payload::Payloads;
use crate::sink::Serial;

impl<P: Payloads> Lane<P> {
    /// Whether the sink has all of the message's records, and had them before `bound`.
    fn is_ready(&self, entry: &Entry<P>, bound: Option<Serial>) -> bool {
        !self.cancelled
            && matches!(entry.state, State::Writing(_))
            && bound.is_none_or(|bound| entry.serial < bound)
    }

    pub fn ready_messages(&self, bound: Option<Serial>) -> impl Iterator<Item = Offset> {
        let ready = self
            .window
            .iter()
            .filter(move |(_, entry)| self.is_ready(entry, bound));
        ready.map(|(offset, _)| offset)
    }

    /// What will be finished once a transaction has committed the ready messages below the
    /// checkpoint's end. `None` if nothing of that can be said in `limit` characters.
    pub fn sealed_checkpoint(&self, bound: Option<Serial>, limit: usize) -> Option<Checkpoint> {
        let is_owed = |entry: &Entry<P>| !self.is_ready(entry, bound);
        let unread = self.unread.lowest()?;
        let first_owed = self.window.iter().find(|(_, entry)| is_owed(entry));
        let offset = first_owed.map_or(unread, |(offset, _)| offset.min(unread));
        let last_ready = self.ready_messages(bound).last();
        let end = self
            .finished_end
            .max(last_ready.map_or(offset, Offset::next));
        let mut checkpoint = self.describe(offset, end, is_owed);
        let least_end = self.committed_end.max(offset);
        while checkpoint.end > offset {
            let length = metadata::length(&checkpoint);
            if checkpoint.end <= least_end {
                return (length <= limit).then_some(checkpoint);
            }
            // The rest is for the ranges that split as their messages finish.
            if length <= limit * 7 / 8 {
                break;
            }
            checkpoint.truncate(least_end + checkpoint.end.since(least_end) * 3 / 4);
        }
        Some(checkpoint)
    }

    /// The next transaction can take no message from `end` on. Returns whether that changes what the lane may do.
    pub fn note_sealed_end(&mut self, end: Offset) -> bool {
        // Sync marking would wait for ever for a commit that cannot name what is finished already.
        let is_unnamed = end < self.committed_end && self.awaits_commit();
        let has_outgrown = is_unnamed || self.ready_messages(None).any(|offset| offset >= end);
        std::mem::replace(&mut self.writes.has_outgrown_metadata, has_outgrown) != has_outgrown
    }

    /// While records wait for the metadata, only messages below this may start.
    pub(super) fn unnamed_end(&self) -> Offset {
        self.started_end().max(self.committed_end)
    }

    /// Messages that may not start must not stand before those that may, nor take their room.
    pub(super) fn make_room_for_gaps(&mut self, cx: &mut Context<P>) {
        self.schedule.sort_queue();
        let end = self.unnamed_end();
        let has_unread_gap = self
            .unread
            .position()
            .is_some_and(|position| position < end);
        if has_unread_gap && self.refetch_waiting(end, cx) > 0 {
            cx.out.wake_at(cx.out.now);
        }
    }

    /// Whether the next message to start is the first that is unhandled. Handling it shortens the checkpoint.
    pub(super) fn is_first_unhandled_next(&self) -> bool {
        let first = self
            .window
            .iter()
            .find(|(_, entry)| !entry.state.is_handled());
        first.map(|(offset, _)| offset) == self.schedule.lowest_candidate()
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        self.unread.leader_epoch()
    }
}
