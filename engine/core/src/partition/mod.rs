//! One assigned partition: where it is fetched from, which generation of it runs, and what to commit.

mod commands;
mod cursor;
mod prefetch;
mod seek;
mod status;
mod timers;
mod trend;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) use prefetch::share_prefetch;
pub use seek::plan_seek;
pub use status::PartitionStatus;
pub use timers::TIMER_OFFSET;

use crate::action::notice::Notice;
use crate::action::outbox::Outbox;
use crate::action::{Action, Ending, Position, Restore};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::metadata::{self, Metadata};
use crate::command::Instruction;
use crate::config::{LaneSettings, StateUse};
use crate::lane::{Diverged, Fetched, Lanes, Staged};
use crate::payload::Payloads;
use crate::sink::Serial;
use crate::{ClientError, Generation, Offset, TopicId, TopicPartition};
use commands::Progress;
use cursor::{Cursor, Step};
use prefetch::Prefetch;
use timers::Timers;
use trend::Trend;

/// The damage may have been done on the way, or another replica may lead by then.
const REFETCH_UNREADABLE_AFTER: Duration = Duration::from_secs(1);

/// The first offset of a log and its end, as of the last fetch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watermarks {
    pub low: Option<Offset>,
    pub high: Option<Offset>,
}

/// A commit that is to be sent, or whose answer is awaited.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Commit {
    pub generation: Generation,
    pub checkpoint: Checkpoint,
    pub is_seek: bool,
    /// The lane of its timers, if that has records in the same transaction.
    pub timers: Option<Generation>,
}

pub(crate) struct Partition<P: Payloads> {
    pub id: TopicPartition,
    pub generation: Generation,
    settings: LaneSettings,
    staged: Staged<P::Message>,
    pub timers: Timers<P>,
    cursor: Cursor,
    prefetch: Prefetch,
    /// The first is the one that `progress` is about.
    commands: VecDeque<Instruction>,
    progress: Option<Progress>,
    last_seek: Option<String>,
    /// By an operator's command, and by that or because the node is quiet.
    paused: bool,
    held: bool,
    /// The lowest offset with a record under way, and since when it has been that.
    unacknowledged: Option<(Offset, Instant)>,
    /// Why the batch at the cursor could not be read.
    unreadable: Option<ClientError>,
    /// When the consumer went back by itself. That is also how a recreated topic looks, whose
    /// messages would be committed under the old id and then repeated. So nothing more is fetched
    /// until the topic's id has been checked.
    pub went_back_at: Option<Instant>,
    /// The end of the log, as the last survey found it and as the last fetch did.
    surveyed_end: Option<Offset>,
    fetched_end: Option<Offset>,
    surveyed_at: Option<Instant>,
    trend: Trend,
    /// That of the message which the lane will take next. It is kept when what was staged is dropped.
    next_timestamp: Option<i64>,
}

impl<P: Payloads> Partition<P> {
    /// `committed` is what the group has for it, and `topic_id` is the topic's present id.
    pub fn start(
        id: TopicPartition,
        committed: Option<Metadata>,
        topic_id: Option<TopicId>,
        settings: LaneSettings,
        lanes: &mut Lanes<P>,
    ) -> Self {
        let mut start = committed.as_ref().and_then(|committed| {
            let start = committed.checkpoint_for(topic_id)?;
            // Where only one side knows the topic's id, the finished offsets are as good as the commit itself.
            Some(if settings.is_exactly_once {
                committed.checkpoint.clone()
            } else {
                start
            })
        });
        if committed.is_some() && start.is_none() {
            lanes
                .cx
                .out
                .notice(Notice::CommitOfEarlierTopic(id.clone()));
        }
        let last_seek = committed.and_then(|committed| committed.seek);
        if let Some(start) = &mut start {
            // A seek is an operator's word that these offsets go with the state as it is.
            let time = start.message_time.or(last_seek.as_ref().map(|_| 0));
            start.message_time = time.filter(|_| settings.state == StateUse::Stores);
        }
        let generation = open_lane(&id, settings, start.as_ref(), lanes);
        let cursor = Cursor::new(Position::of(start.as_ref()), lanes.cx.out.now);
        lanes.get_mut(generation).0.set_committed(start);
        Self {
            timers: Timers::new(id.clone(), generation, settings),
            id,
            generation,
            settings,
            staged: Staged::new(),
            cursor,
            prefetch: Prefetch::new(lanes.cx.out.now),
            commands: VecDeque::new(),
            progress: None,
            last_seek,
            paused: false,
            held: false,
            unacknowledged: None,
            unreadable: None,
            went_back_at: None,
            surveyed_end: None,
            fetched_end: None,
            surveyed_at: None,
            trend: Trend::default(),
            next_timestamp: None,
        }
    }

    /// Gives the partition up. Whatever it still has under way is cancelled.
    pub fn end(mut self, lanes: &mut Lanes<P>) {
        self.drop_commands(&mut lanes.cx.out);
        self.timers.end(lanes);
        lanes.remove(self.generation);
    }

    pub fn set_end(&mut self, end: Offset, lanes: &Lanes<P>) {
        let now = lanes.cx.out.now;
        self.surveyed_end = Some(end);
        self.surveyed_at = Some(now);
        if let Some(done) = lanes.get(self.generation).committable() {
            self.trend.observe(end.since(done), now);
        }
    }

    pub fn fetch_position(&self) -> Position {
        self.cursor.position()
    }

    /// What is not taken stays in the consumer's queue, and a full queue stops the fetching.
    /// A paused partition still takes its first record, which tells how far behind it is.
    pub fn wants_records(&self) -> bool {
        !self.staged.has_records() && !self.cursor.is_seeking() && self.prefetch.is_fetching()
    }

    pub fn take_fetched(
        &mut self,
        items: Vec<Fetched<P::Message>>,
        watermarks: Watermarks,
        lanes: &mut Lanes<P>,
    ) {
        if self.cursor.is_seeking() {
            return;
        }
        self.fetched_end = watermarks.high;
        for item in items {
            let found = item.offset();
            self.prefetch.is_caught_up = matches!(item, Fetched::End(_));
            match self.cursor.step(&item, watermarks.low, lanes.cx.out.now) {
                Step::Next => {}
                Step::AfterGap(expected) => {
                    self.check_gap(expected, found, watermarks, &mut lanes.cx.out)
                }
                Step::AfterDoubtfulGap => continue,
                Step::Back(expected) => return self.truncate(expected, found, watermarks, lanes),
            }
            self.staged.push(item);
            self.unreadable = None;
        }
        if let Some(end) = watermarks.high {
            lanes.get_mut(self.generation).0.delay.see_end(end);
        }
        self.feed(lanes);
        if let Some(end) = watermarks.high {
            lanes.get_mut(self.generation).0.see_end(end);
        }
    }

    /// The consumer has gone on after the batch. That would look like a gap, and lose its messages.
    pub fn take_unreadable(&mut self, error: ClientError, out: &mut Outbox<P>) {
        if self.cursor.is_seeking() {
            return;
        }
        out.counters.kafka_errors += 1;
        if self.unreadable.replace(error.clone()).is_none() {
            out.notice(Notice::BatchUnreadable(self.id.clone(), error));
        }
        out.push(Action::Pause(vec![self.id.clone()]));
        self.cursor.realign(out.now + REFETCH_UNREADABLE_AFTER);
    }

    /// Compaction and transactions leave gaps too. One below the log's start means deleted messages.
    fn check_gap(
        &self,
        expected: Offset,
        found: Offset,
        watermarks: Watermarks,
        out: &mut Outbox<P>,
    ) {
        if let Some(earliest) = watermarks.low.filter(|&earliest| earliest > expected) {
            let resumed_at = earliest.min(found);
            out.counters.offsets_lost += resumed_at.since(expected);
            out.notice(Notice::MessagesDeleted {
                partition: self.id.clone(),
                expected,
                resumed_at,
            });
        }
    }

    /// The consumer has gone back by itself: to where the logs diverged, or, if it could not tell, to the start.
    fn truncate(
        &mut self,
        expected: Offset,
        found: Offset,
        watermarks: Watermarks,
        lanes: &mut Lanes<P>,
    ) {
        let is_at_start = Some(found) <= watermarks.low;
        let surviving_end = watermarks
            .high
            .filter(|&high| is_at_start && high < expected)
            .unwrap_or(found);
        lanes.cx.out.counters.offsets_lost += expected.since(surviving_end);
        lanes.cx.out.notice(Notice::LogTruncated {
            partition: self.id.clone(),
            expected,
            found,
            is_at_start,
        });
        self.went_back_at = Some(lanes.cx.out.now);
        self.diverge(found, lanes);
    }

    /// What was finished below `offset` stays so, and what was not is still owed.
    fn diverge(&mut self, offset: Offset, lanes: &mut Lanes<P>) {
        let mut start = lanes.get(self.generation).checkpoint();
        start.iter_mut().for_each(|start| start.truncate(offset));
        let was_closing = lanes.get(self.generation).is_closing();
        self.restart(start, lanes);
        if was_closing {
            let (lane, cx) = lanes.get_mut(self.generation);
            lane.close(cx);
        }
        self.surveyed_end = None;
    }

    /// Starts a new generation. Kafka is taken to have nothing for it, so whatever it starts from is committed.
    fn restart(&mut self, start: Option<Checkpoint>, lanes: &mut Lanes<P>) {
        if lanes.cx.sink.is_committing(self.generation) {
            let why = format!(
                "{} has to start over, and a commit under way decides where",
                self.id
            );
            lanes
                .cx
                .out
                .end(Ending::ReplaceClients(ClientError::other(why)));
        }
        self.timers.end(lanes);
        lanes.remove(self.generation);
        self.generation = open_lane(&self.id, self.settings, start.as_ref(), lanes);
        self.timers = Timers::new(self.id.clone(), self.generation, self.settings);
        let (lane, cx) = lanes.get_mut(self.generation);
        lane.set_paused(self.held, cx);
        self.drop_staged();
        self.unreadable = None;
        self.trend = Trend::default();
        self.next_timestamp = None;
        self.cursor
            .restart(Position::of(start.as_ref()), cx.out.now);
        cx.out.wake_at(cx.out.now);
    }

    /// Moves staged messages to the lane, as far as it has room.
    pub fn feed(&mut self, lanes: &mut Lanes<P>) {
        self.timers.exchange_keys(lanes);
        self.timers.feed(lanes);
        let (lane, cx) = lanes.get_mut(self.generation);
        let staged = self.staged.bytes();
        let result = lane.take_from(&mut self.staged, cx);
        self.prefetch.taken_bytes += staged - self.staged.bytes();
        if staged > 0 {
            self.next_timestamp = self.staged.first_timestamp();
        }
        if let Err(Diverged(offset)) = result {
            cx.out.notice(Notice::FinishedOffsetsVoid {
                partition: self.id.clone(),
                from: offset,
            });
            self.diverge(offset, lanes);
        }
    }

    /// Follows a lane that has dropped messages, or gone back for some.
    pub fn follow_lane(&mut self, lanes: &mut Lanes<P>) {
        let (lane, cx) = lanes.get_mut(self.generation);
        if let Some(offset) = lane.take_seek() {
            self.drop_staged();
            self.cursor.move_to(Some(offset), cx.out.now);
        }
    }

    fn drop_staged(&mut self) {
        self.staged = Staged::new();
        self.prefetch.is_caught_up = false;
    }

    /// Has the consumer go on from the position here, whatever its own reckoning is.
    pub fn realign(&mut self, now: Instant) {
        self.cursor.realign(now);
    }

    pub fn seek_failed(&mut self, now: Instant) {
        self.cursor.seek_failed(now);
    }

    /// Where the consumer is to be sent, if that is due.
    pub fn take_seek(&mut self, out: &mut Outbox<P>) -> Option<Position> {
        if !self.prefetch.is_fetching() || self.went_back_at.is_some() {
            return None;
        }
        self.cursor.take_seek(out)
    }

    /// An operator has paused this partition, or made the whole node quiet.
    pub fn set_paused(&mut self, paused: bool, quiet: bool, lanes: &mut Lanes<P>) {
        self.paused = paused;
        self.held = paused || quiet;
        let (lane, cx) = lanes.get_mut(self.generation);
        lane.set_paused(self.held, cx);
    }

    /// What to commit, if Kafka does not have it yet. A transaction takes records up to `bound`.
    pub fn uncommitted(&self, bound: Option<Serial>, lanes: &Lanes<P>) -> Option<Commit> {
        let lane = lanes.get(self.generation);
        let seek = self
            .seek_to_commit()
            .map(|to| self.checkpoint_at(to, lanes));
        let timers = self.timers.to_commit(bound, lanes);
        let progress = || {
            if !self.settings.is_exactly_once {
                return lane.uncommitted();
            }
            // Timers commit with the partition's offset even if that has not moved, so that Kafka fences them too.
            let room = metadata::room(lanes.cx.metadata_limit, self.last_seek.as_deref());
            let unmoved = || {
                let committed = lane.committed().filter(|_| timers.is_some())?;
                (metadata::length(committed) <= room).then(|| committed.clone())
            };
            let sealed = lane.sealed_checkpoint(bound, room);
            let moved = sealed.filter(|sealed| Some(sealed) != lane.committed());
            moved.filter(|_| !lane.is_restoring).or_else(unmoved)
        };
        Some(Commit {
            generation: self.generation,
            is_seek: seek.is_some(),
            timers,
            checkpoint: seek.or_else(progress)?,
        })
    }

    /// Where a seek leads. With stores, it keeps the message time.
    fn checkpoint_at(&self, offset: Offset, lanes: &Lanes<P>) -> Checkpoint {
        let present = lanes.get(self.generation).checkpoint();
        let time = present.and_then(|present| present.message_time);
        let has_stores = self.settings.state == StateUse::Stores;
        Checkpoint {
            message_time: has_stores.then(|| time.unwrap_or(0)),
            ..Checkpoint::at(offset)
        }
    }

    /// Whether something is waiting for the next commit.
    pub fn needs_commit(&self, lanes: &Lanes<P>) -> bool {
        let lane = lanes.get(self.generation);
        let is_wanted = self.command_awaits_commit()
            || lane.is_at_rest()
            || lane.awaits_commit()
            || lane.waits_for_commit(self.timers.has_records(lanes));
        is_wanted && self.uncommitted(None, lanes).is_some()
    }

    pub fn metadata(&self, commit: &Commit, topic_id: Option<TopicId>, limit: usize) -> String {
        match self.seek_under_way().filter(|_| commit.is_seek) {
            Some(command) => metadata::of_seek(command, &commit.checkpoint),
            None => Metadata {
                checkpoint: commit.checkpoint.clone(),
                topic_id,
                seek: self.last_seek.clone(),
            }
            .encode(limit),
        }
    }

    pub fn committed(&mut self, commit: Commit, lanes: &mut Lanes<P>) {
        if commit.generation != self.generation {
            return;
        }
        if commit.is_seek {
            self.finish_seek(lanes);
        }
        lanes
            .get_mut(self.generation)
            .0
            .set_committed(Some(commit.checkpoint));
    }
}

/// A lane with stores or tables waits until the driver has restored them.
fn open_lane<P: Payloads>(
    id: &TopicPartition,
    settings: LaneSettings,
    start: Option<&Checkpoint>,
    lanes: &mut Lanes<P>,
) -> Generation {
    let generation = lanes.open(id.clone(), settings, start);
    if settings.state != StateUse::None {
        lanes.cx.out.push(Action::Restore(Restore {
            partition: id.clone(),
            generation,
            is_in_step: start.is_some_and(|start| start.message_time.is_some()),
        }));
    }
    generation
}
