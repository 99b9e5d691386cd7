//! Feeds dead letters to the handler again, through lanes of their own, so all the usual rules apply.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Serialize;
use wasmill_core::lane::{Credit, Message, Settings};

use super::Shared;
use super::dead_letter::{
    DeadLetterHeaders, DeadLetterPartition, dead_letter_partitions, redrive_group,
};
use super::lane::{Lane, Machine};
use super::runner::Runner;
use crate::config::Client;
use crate::kafka::{Edge, Error, ErrorKind, Queries, Reader, Record, TopicPartition};

const MAX_RUN: (usize, usize) = (500, 4 << 20);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
/// A message that keeps failing for this long ends the redrive.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
pub struct Redrive {
    pub done: u64,
    /// They have failed again, and are new dead letters.
    pub dead_lettered: u64,
    pub skipped: u64,
    /// Letters without a payload, whose message is no longer in its topic.
    pub missing: u64,
    /// Why it ended early.
    pub error: Option<String>,
}

impl Redrive {
    pub fn summary(&self) -> Result<String, String> {
        let Self {
            done,
            dead_lettered,
            skipped,
            missing,
            error,
        } = self;
        let counts = format!(
            "{done} done, {dead_lettered} dead-lettered again, {skipped} skipped, {missing} no longer in their topic"
        );
        error.as_ref().map_or(Ok(counts.clone()), |error| {
            Err(format!("{error}; before that, {counts}"))
        })
    }
}

/// Letters from one partition with rising offsets: for each, its own offset and its message.
type Run = (TopicPartition, Vec<(i64, Record)>);

/// It blocks. Letters that arrive meanwhile are left for the next time.
pub(super) fn run(shared: &Arc<Shared>, limit: Option<u64>) -> Redrive {
    let mut job = Job {
        shared,
        counts: Redrive::default(),
        left: limit.unwrap_or(u64::MAX),
        source: None,
    };
    let error = job.all().err().map(|error| error.to_string());
    Redrive {
        error,
        ..job.counts
    }
}

/// Every letter of a partition below `position` is dealt with.
struct Bookmark<'a> {
    queries: &'a Queries,
    id: TopicPartition,
    position: i64,
    saved: (i64, Instant),
}

impl Bookmark<'_> {
    fn move_to(&mut self, position: i64) -> Result<(), Error> {
        self.position = position;
        if self.saved.1.elapsed() >= COMMIT_EVERY {
            self.save()
        } else {
            Ok(())
        }
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.position > self.saved.0 {
            self.queries
                .commit(&[(self.id.clone(), self.position)].into(), "")?;
            self.saved = (self.position, Instant::now());
        }
        Ok(())
    }
}

struct Job<'a> {
    shared: &'a Arc<Shared>,
    counts: Redrive,
    left: u64,
    source: Option<Reader>,
}

impl Job<'_> {
    fn all(&mut self) -> Result<(), Error> {
        let config = &*self.shared.config;
        let template = config
            .dead_letter
            .as_ref()
            .ok_or_else(|| Error::other("there is no `dead_letter` topic"))?;
        let mut reader = Reader::new(Client {
            group: &redrive_group(&config.group),
            ..config.client()
        })?;
        let queries = reader.queries();
        for DeadLetterPartition {
            id,
            redriven_to: start,
            end,
            ..
        } in dead_letter_partitions(&queries, &config.topics, template.as_str())?
        {
            reader.open(&id, start..end)?;
            let mut bookmark = Bookmark {
                queries: &queries,
                id,
                position: start,
                saved: (start, Instant::now()),
            };
            let result = self.partition(&mut reader, &mut bookmark);
            bookmark.save()?;
            result?;
        }
        Ok(())
    }

    fn partition(&mut self, reader: &mut Reader, bookmark: &mut Bookmark<'_>) -> Result<(), Error> {
        let (mut run, mut read_to): (Option<Run>, _) = (None, bookmark.position);
        loop {
            let letter = if self.left > 0 { reader.next()? } else { None };
            let message = letter
                .as_ref()
                .map(|letter| self.message(letter))
                .transpose()?
                .flatten();
            let ends = |(id, letters): &mut Run| {
                let follows = |(source, record): &(TopicPartition, Record)| {
                    source == id
                        && letters
                            .last()
                            .is_some_and(|last| last.1.offset < record.offset)
                };
                let is_full = letters.len() >= MAX_RUN.0
                    || letters.iter().map(|letter| letter.1.size()).sum::<usize>() >= MAX_RUN.1;
                letter.is_none()
                    || is_full
                    || message.as_ref().is_some_and(|message| !follows(message))
            };
            if let Some(run) = run.take_if(ends) {
                self.handle(run, bookmark)?;
            }
            if run.is_none() {
                bookmark.move_to(read_to)?;
            }
            let Some(letter) = letter else { return Ok(()) };
            read_to = letter.offset + 1;
            if let Some((id, record)) = message {
                run.get_or_insert((id, Vec::new()))
                    .1
                    .push((letter.offset, record));
            }
        }
    }

    /// `None` for another subscription's letter, and for one whose message is gone.
    fn message(&mut self, letter: &Record) -> Result<Option<(TopicPartition, Record)>, Error> {
        let config = &self.shared.config;
        let Some((notes, record)) = DeadLetterHeaders::split(letter)
            .filter(|(notes, _)| *notes.subscription == *config.name)
        else {
            return Ok(None);
        };
        let id = TopicPartition {
            topic: notes.topic.into(),
            partition: notes.partition,
        };
        self.left -= 1;
        if record.key().or(record.value()).is_some() || record.size() > 0 {
            return Ok(Some((id, record)));
        }
        let source = match &mut self.source {
            Some(source) => source,
            none => none.insert(Reader::new(config.client())?),
        };
        let exists = match config
            .topics
            .matches(&id.topic)
            .then(|| source.queries().partitions(&id.topic))
        {
            Some(Err(error)) if error.kind != ErrorKind::UnknownTopic => return Err(error),
            found => found.is_some_and(|found| found.is_ok_and(|ids| ids.contains(&id))),
        };
        if !exists {
            self.counts.missing += 1;
            return Ok(None);
        }
        let first = source
            .queries()
            .offsets(std::slice::from_ref(&id), Edge::Earliest)?;
        source.open(
            &id,
            first
                .get(&id)
                .map_or(notes.offset, |&first| first.max(notes.offset))
                ..notes.offset + 1,
        )?;
        let found = source.next()?.filter(|found| found.offset == notes.offset);
        self.counts.missing += u64::from(found.is_none());
        Ok(found.map(|record| (id, record)))
    }

    fn handle(&mut self, (id, letters): Run, bookmark: &mut Bookmark<'_>) -> Result<(), Error> {
        let (shared, resources) = (self.shared, &self.shared.resources);
        let outlet = shared
            .outlet
            .lock()
            .upgrade()
            .ok_or_else(|| Error::other("the subscription is not running"))?;
        let settings = Settings {
            budget: None,
            sync_marking: false,
            ..shared.lane_settings()
        };
        let lane = Lane::new(
            id,
            Machine::new(
                settings,
                Credit {
                    input: MAX_RUN.1,
                    output: MAX_RUN.1,
                },
                None,
            ),
        );
        let task = resources
            .workers
            .spawn(Runner::new(shared.clone(), outlet, lane.clone()).run());
        let (mut seek, mut last, mut error) = (Some(i64::MIN), (None, Instant::now()), None);
        let first_open = |done| {
            letters
                .iter()
                .find(|letter| Some(letter.1.offset) >= done)
                .map(|letter| letter.0)
        };
        let done = loop {
            let mut state = lane.lock();
            // The lane can ask again before it has taken the messages, and stays shut until it is heard.
            if let Some(from) = state.machine.take_seek().or(seek.take()) {
                let rest = letters
                    .iter()
                    .filter(|letter| letter.1.offset >= from)
                    .map(|letter| letter.1.clone());
                seek = Some(from).filter(|_| !state.machine.push(rest.collect(), Instant::now()));
                lane.wake();
            }
            let done = state.machine.committable();
            if done != last.0 {
                last = (done, Instant::now());
            }
            let is_late = last.1.elapsed() > PATIENCE;
            let trouble = state
                .troubles
                .values()
                .find(|trouble| trouble.stuck || is_late);
            let is_ending = shared.stop.get().is_some() || resources.quiet.load(Relaxed);
            error = error.or(trouble.map(|trouble| {
                format!(
                    "offset {} of {} keeps failing: {}",
                    trouble.offset, lane.id, trouble.error
                )
            }));
            error = error.or(is_ending.then(|| "the node is stopping or quiet".into()));
            let is_unanswered = is_late && state.machine.lowest_unacknowledged().is_some();
            error = error.or(is_unanswered.then(|| "Kafka has not acknowledged an output".into()));
            if error.is_some() {
                state.machine.close();
                lane.wake();
            }
            let is_lost = error.is_some() && is_late;
            if task.is_finished()
                || is_lost
                || letters
                    .last()
                    .is_none_or(|letter| done > Some(letter.1.offset))
            {
                let counters = std::mem::take(&mut state.counters);
                let (counts, [handled, dead_lettered, skipped]) =
                    (&mut self.counts, counters.messages);
                (counts.done, counts.dead_lettered) =
                    (counts.done + handled, counts.dead_lettered + dead_lettered);
                counts.skipped += skipped;
                drop(state);
                shared.status.lock().counters += counters;
                break done;
            }
            drop(state);
            error = error.or(first_open(done)
                .and_then(|position| bookmark.move_to(position).err())
                .map(|error| error.to_string()));
            std::thread::sleep(Duration::from_millis(1));
        };
        task.abort();
        let Some(position) = first_open(done) else {
            return Ok(());
        };
        bookmark.position = position;
        Err(Error::other(
            error.unwrap_or_else(|| "the lane crashed".into()),
        ))
    }
}
