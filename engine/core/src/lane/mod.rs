//! One partition's work: what it holds, what runs next, and which offsets are finished.
//!
//! A message goes through these files in turn:
//!
//! | File | Step |
//! |---|---|
//! | `intake.rs` | It is taken, if the lane has room in bytes and in time. |
//! | `delay.rs` | Under `delay`, that waits until it is old enough. |
//! | `keyed.rs` | With stores, it gets its message time, and waits while a timer of its key fires. |
//! | `screening.rs` | It is skipped, given up or held without a call, if it is too old or its destination is down. |
//! | `dispatch.rs` | It joins a run, which a worker takes at once. |
//! | `batch.rs` | Under `[batch]`, that run is one call, which is split if it fails as a whole. |
//! | `pace.rs` | If its destination is slow, other keys go on past its own. |
//! | `results.rs` | The worker reports how its call ended. |
//! | `outages.rs` | The circuit breakers hear of that. |
//! | `failures.rs` | If it failed, it waits for another try, or is given up. |
//! | `writes.rs` | Its outputs or its dead letter go to the sink, and are acknowledged. |
//! | `refusals.rs` | If they cannot be written, they wait, or the message fails after all. |
//! | `seal.rs` | Under exactly-once, a transaction takes them if its checkpoint can name the message. |
//! | `progress.rs` | It is finished, and a checkpoint says so. |

mod attempt;
mod batch;
mod context;
mod delay;
mod dispatch;
mod entry;
mod failures;
mod intake;
mod iterator;
mod keyed;
mod outages;
mod pace;
mod progress;
mod refusals;
mod results;
mod schedule;
mod screening;
mod seal;
mod set;
mod skip;
mod status;
mod unread;
mod window;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use intake::Fetched;
pub(crate) use intake::{Diverged, Staged};
pub use iterator::budget;
pub(crate) use set::Lanes;
pub use status::{FailingMessage, LaneTrace, MessageTrace};

use crate::action::Action;
use crate::checkpoint::Checkpoint;
use crate::config::{LaneSettings, Ordering, StateUse};
use crate::counters::MessageOutcome;
use crate::payload::Payloads;
use crate::{Generation, Offset, TopicPartition};
use attempt::ActiveRun;
use context::Context;
use entry::Entry;
use iterator::AdaptiveIterator;
use schedule::Schedule;
use unread::Unread;
use window::Window;

/// What a held message is reckoned to take beyond its payload, so that empty ones are not free.
pub const OVERHEAD: usize = 96;
/// The longest that a lane goes on with its gaps, once it is told to start nothing more.
const GAP_TIME: Duration = Duration::from_secs(10);

/// A lane's shares of the node's buffer, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Credit {
    pub input: usize,
    pub output: usize,
}

/// A count of messages, and their bytes.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    count: usize,
    bytes: usize,
}

impl Load {
    fn add(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes;
    }

    fn remove(&mut self, bytes: usize) {
        self.count -= 1;
        self.bytes -= bytes;
    }

    fn mean_size(self) -> usize {
        self.bytes / self.count.max(1)
    }
}

/// A *gap* is an unfinished message below one that was handled. A lane that is paused or closing
/// starts only those, so that its commit needs as little metadata as possible.
pub(crate) struct Lane<P: Payloads> {
    generation: Generation,
    partition: TopicPartition,
    settings: LaneSettings,
    credit: Credit,
    iterator: AdaptiveIterator,

    /// The unfinished messages that are in memory, and those that are not.
    window: Window<Entry<P>>,
    unread: Unread,
    /// The part of the window that still needs a call, and the part that waits for Kafka.
    unhandled: Load,
    writing: Load,
    /// Handled messages that still count, because `clean_after_yielding` is off.
    spent_bytes: usize,
    /// Messages taken, or seen to lie ahead, since the end of the log was last met.
    behind_by: u64,
    pub delay: delay::Delay,
    /// The last message that it was offered found no room.
    is_full: bool,
    /// It has had a message with a destination of its own.
    has_destinations: bool,
    pub is_restoring: bool,
    /// Only with stores.
    keyed: Option<keyed::Keyed>,
    /// Its messages are wake-ups.
    pub is_for_timers: bool,

    schedule: Schedule,
    runs: Vec<ActiveRun>,
    batching: batch::Batching,
    pace: pace::Pace,
    /// The most messages for the next run. It shrinks when runs are cut short, as by failures.
    run_limit: usize,
    /// Since when the lane has had no run.
    idle_since: Instant,
    /// Retries and other messages take turns, so that neither can use up a rate limit.
    retry_is_next: bool,

    /// Messages that wait for another try, by when it is due.
    retries: BTreeSet<(Instant, Offset)>,
    /// Messages that have failed, and have not ended.
    failing: BTreeSet<Offset>,
    /// How many of those are stuck, by reason.
    stuck: BTreeMap<Arc<str>, usize>,
    failure_streak: failures::Streak,
    writes: writes::Writes,

    /// One past the highest message that was handled, and the highest that is finished.
    handled_end: Offset,
    finished_end: Offset,
    /// How each message has ended, if the lane's owner collects that.
    pub endings: Option<Vec<(Offset, MessageOutcome)>>,
    /// How a message ended that was to be skipped, and was not.
    missed_skip: Option<MessageOutcome>,
    /// What Kafka has. `None` if it has nothing, or that is not known.
    committed: Option<Checkpoint>,
    /// The end of that, or of the checkpoint that the lane began with.
    committed_end: Offset,
    metadata_use: progress::MetadataUse,

    paused: bool,
    closing: bool,
    cancelled: bool,
    /// While it is paused or closing: until when gaps may start.
    gaps_until: Option<Instant>,
}

impl<P: Payloads> Lane<P> {
    /// Without a checkpoint it starts with the first message that it is given.
    fn new(
        generation: Generation,
        partition: TopicPartition,
        settings: LaneSettings,
        start: Option<&Checkpoint>,
        now: Instant,
    ) -> Self {
        let max_width = if settings.ordering == Ordering::Partition {
            1
        } else {
            settings.inflight
        };
        Self {
            generation,
            partition,
            settings,
            credit: Credit::default(),
            iterator: AdaptiveIterator::new(settings.budget, max_width),
            window: Window::new(),
            unread: Unread::new(start),
            unhandled: Load::default(),
            writing: Load::default(),
            spent_bytes: 0,
            behind_by: 0,
            delay: delay::Delay::default(),
            is_full: false,
            has_destinations: false,
            is_restoring: settings.state != StateUse::None,
            keyed: (settings.state == StateUse::Stores).then(|| keyed::Keyed::new(start)),
            is_for_timers: false,
            schedule: Schedule::default(),
            runs: Vec::new(),
            batching: batch::Batching::new(settings.batch),
            pace: pace::Pace::default(),
            run_limit: dispatch::MAX_RUN,
            idle_since: now,
            retry_is_next: true,
            retries: BTreeSet::new(),
            failing: BTreeSet::new(),
            stuck: BTreeMap::new(),
            failure_streak: failures::Streak::default(),
            writes: writes::Writes::default(),
            handled_end: Offset(0),
            finished_end: start.map_or(Offset(0), |start| start.end),
            endings: None,
            missed_skip: None,
            committed: None,
            committed_end: start.map_or(Offset(0), |start| start.end),
            metadata_use: progress::MetadataUse::default(),
            paused: false,
            closing: false,
            cancelled: false,
            gaps_until: None,
        }
    }

    /// Does what is due, apart from starting runs.
    fn advance(&mut self, cx: &mut Context<P>) {
        if !self.cancelled {
            self.resubmit_stalled(cx);
            self.screen(cx);
            self.pass_slow_keys(cx);
            self.delay.advance(&mut cx.out);
            self.free_memory();
            self.forget_passed_marks();
            if self.writes.has_outgrown_metadata {
                self.make_room_for_gaps(cx);
            }
            self.measure_metadata(cx);
            self.gaps_until.take_if(|until| cx.out.is_due(*until));
            self.writes
                .lookup_until
                .take_if(|until| cx.out.is_due(*until));
        }
    }

    /// A paused lane finishes the gaps that are not failing, and then makes no calls.
    pub fn set_paused(&mut self, paused: bool, cx: &mut Context<P>) {
        if paused == self.paused {
            return;
        }
        if paused {
            self.wind_down(cx);
        }
        self.paused = paused;
        // A pause says nothing about how long messages take.
        self.idle_since = cx.out.now;
    }

    /// Starts only gaps from here on.
    pub fn close(&mut self, cx: &mut Context<P>) {
        self.wind_down(cx);
        self.closing = true;
    }

    fn wind_down(&mut self, cx: &mut Context<P>) {
        if self.is_open() {
            self.gaps_until = Some(cx.out.now + self.gap_time());
            self.runs
                .iter()
                .for_each(|run| cx.out.push(Action::RecallRun(run.id)));
        }
    }

    /// Half of the time is kept for the last calls, their outputs and the commit.
    fn gap_time(&self) -> Duration {
        GAP_TIME.min(self.settings.hand_over / 2)
    }

    /// Ends what is still under way. Returns whether there was anything.
    pub fn cancel(&mut self, cx: &mut Context<P>) -> bool {
        if self.cancelled {
            return false;
        }
        let was_busy = self.is_busy();
        for run in self.runs.drain(..) {
            cx.run_ended(&run);
            cx.out.push(Action::CancelRun(run.id));
        }
        cx.sink.abandon(self.generation);
        self.closing = true;
        self.cancelled = true;
        was_busy
    }

    pub fn is_open(&self) -> bool {
        !self.paused && !self.closing
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    fn is_busy(&self) -> bool {
        !self.runs.is_empty() || self.awaits_kafka()
    }

    /// Whether a lane that is paused or closing has nothing left that could change its checkpoint.
    pub fn is_at_rest(&self) -> bool {
        self.cancelled || !(self.is_open() || self.is_busy() || self.has_gap_to_start())
    }

    pub fn is_empty(&self) -> bool {
        self.window.first().is_none()
    }

    pub fn holds(&self, offset: Offset) -> bool {
        self.window.get(offset).is_some()
    }
}
