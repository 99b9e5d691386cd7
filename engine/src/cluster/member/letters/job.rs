//! One redrive or discard, by the node that owns the letters: it chooses them, acts, and marks each. It blocks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;
use wasmill_core::cluster::letters::{Chunk, ChunkId, Mark, Marks, Place};
use wasmill_core::pipeline::LetterLog;

use crate::cluster::member::Member;
use crate::cluster::operator::SubscriptionInfo;
use crate::cluster::operator::letters::group::group_of;
use crate::cluster::operator::letters::topic::LetterPartition;
use crate::cluster::refusal::Refusal;
use crate::cluster::wire::{
    LetterCounts, LetterId, LetterJob, LetterMarks, Record, Selection, Topic,
};
use crate::cluster::{list, now};
use crate::kafka::{self, Offset, Reader};
use crate::node::{LetterEnding, LetterSource, MessageOutcome, RedriveError};

const SAVE_AGAIN_AFTER: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Redrive,
    Discard,
}

#[derive(Debug, thiserror::Error)]
enum JobError {
    #[error("it was cancelled")]
    Cancelled,
    #[error("the node is stopping")]
    Stopping,
    #[error("the node has lost touch with the cluster, so another may take the letters over")]
    CutOff,
    #[error(
        "these are not among the subscription's waiting letters, or do not meet the other conditions: {0}"
    )]
    NotWaiting(String),
    #[error("some letters could not be marked, and still count as waiting: {0}")]
    Unmarked(Refusal),
    #[error(transparent)]
    Redrive(#[from] RedriveError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
}

/// The letters of one partition that the job is for.
struct Chosen {
    partition: LetterPartition,
    /// In order, each with its leader epoch.
    letters: Vec<(Offset, Option<i32>)>,
    /// The first that waits and was not chosen, or else the end.
    first_left: Offset,
}

impl Chosen {
    fn place(&self, offset: Offset) -> Option<Place<'_>> {
        let index = self
            .letters
            .binary_search_by_key(&offset, |&(offset, _)| offset)
            .ok()?;
        Some(self.partition.place(offset, self.letters[index].1))
    }

    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.letters
            .iter()
            .map(|&(offset, epoch)| self.partition.place(offset, epoch))
    }
}

pub struct Job {
    member: Arc<Member>,
    runtime: Handle,
    record: LetterJob,
    cancelled: watch::Receiver<bool>,
    marks: Marks,
    /// The chunks that have changed since they were last written.
    unsaved: BTreeSet<ChunkId>,
    looked_at: Option<Instant>,
    /// Why it has to end early.
    halt: Option<JobError>,
}

impl Job {
    pub fn new(member: Arc<Member>, record: LetterJob, cancelled: watch::Receiver<bool>) -> Self {
        let marks = member
            .link()
            .view()
            .letter_marks
            .get(&record.subscription)
            .cloned();
        Self {
            member,
            runtime: Handle::current(),
            record,
            cancelled,
            marks: marks.unwrap_or_default(),
            unsaved: BTreeSet::new(),
            looked_at: None,
            halt: None,
        }
    }

    /// Letters that arrive meanwhile are left for the next time.
    pub fn run(
        mut self,
        known: &SubscriptionInfo,
        task: Task,
        selection: &Selection,
        limit: Option<u64>,
    ) -> LetterCounts {
        let error = self.work(known, task, selection, limit).err();
        self.record.has_ended = true;
        self.record.counts.cancelled = matches!(error, Some(JobError::Cancelled));
        self.record.counts.error = error.map(|error| error.to_string());
        // What has ended must be marked, or it would be redriven again.
        while let Err(error) = self.save() {
            if self.member.node.is_stopping() {
                self.record.counts.error.get_or_insert(error.to_string());
                break;
            }
            std::thread::sleep(SAVE_AGAIN_AFTER);
        }
        // Whoever lists the letters through this node, once they have the result, is to see the marks.
        let LetterJob {
            subscription,
            command,
            ..
        } = &self.record;
        let link = self.member.link();
        self.runtime.block_on(link.read_back(|view| {
            view.letter_jobs
                .get(subscription)
                .is_none_or(|job| job.has_ended || job.command != *command)
        }));
        self.record.counts
    }

    fn work(
        &mut self,
        known: &SubscriptionInfo,
        task: Task,
        selection: &Selection,
        limit: Option<u64>,
    ) -> Result<(), JobError> {
        let (mut reader, partitions) = known.open_letters()?;
        let mut room = limit.unwrap_or(u64::MAX);
        let mut unmet = BTreeSet::from_iter(&selection.ids);
        let mut all = Vec::new();
        for partition in partitions {
            self.unsaved.extend(self.marks.prune(
                &partition.id,
                partition.topic_id,
                partition.offsets.start,
            ));
            let mut chosen = self.choose(known, &mut reader, partition, task, selection)?;
            unmet.retain(|id: &&LetterId| {
                id.partition != chosen.partition.id || chosen.place(id.offset).is_none()
            });
            if let Some(&(first_cut, _)) = chosen
                .letters
                .get(usize::try_from(room).unwrap_or(usize::MAX))
            {
                chosen.first_left = chosen.first_left.min(first_cut);
                chosen.letters.retain(|&(offset, _)| offset < first_cut);
            }
            room -= chosen.letters.len() as u64;
            all.push(chosen);
        }
        if !unmet.is_empty() {
            return Err(JobError::NotWaiting(list(unmet)));
        }
        self.record.counts.total = Some(all.iter().map(|chosen| chosen.letters.len() as u64).sum());
        self.save()?;
        for chosen in all.iter().filter(|chosen| !chosen.letters.is_empty()) {
            self.check()?;
            let result = match task {
                Task::Redrive => self.redrive(&mut reader, chosen),
                Task::Discard => {
                    chosen.places().for_each(|place| self.end(place, None));
                    Ok(())
                }
            };
            self.save()?;
            let unmarked = chosen
                .places()
                .find(|&place| self.marks.get(place).is_none());
            let first_waiting = unmarked.map_or(chosen.first_left, |place| {
                place.offset.min(chosen.first_left)
            });
            // A transaction may have committed letters that have no mark, and that only its offsets name.
            if let Err(JobError::Redrive(RedriveError::NotRunning)) = result {
                return result;
            }
            let committed = chosen.partition.commit(&reader.queries(), first_waiting);
            result?;
            committed?;
        }
        Ok(())
    }

    fn choose(
        &mut self,
        known: &SubscriptionInfo,
        reader: &mut Reader,
        partition: LetterPartition,
        task: Task,
        selection: &Selection,
    ) -> Result<Chosen, JobError> {
        // Naming a discarded letter takes the discard back.
        let revives = task == Task::Redrive && !selection.ids.is_empty();
        let mut letters = Vec::new();
        let mut first_left = partition.offsets.end;
        reader.open(&partition.id, partition.offsets.clone())?;
        while let Some((record, headers)) = known.next_letter(reader)? {
            self.check()?;
            let is_selected = selection.takes_place(&partition.id, record.offset, record.timestamp)
                && selection.takes_error(&headers.error)
                && (selection.group.is_none() || selection.takes_group(&group_of(&headers.error)));
            let place = partition.place(record.offset, record.leader_epoch);
            match partition.mark(&self.marks, record.offset, record.leader_epoch) {
                None if is_selected => letters.push((record.offset, record.leader_epoch)),
                Some(Mark::Discarded) if is_selected && revives => {
                    letters.push((record.offset, record.leader_epoch))
                }
                None => first_left = first_left.min(record.offset),
                // The group's offset, which is all that says so, is about to be written over.
                Some(mark) if self.marks.get(place) != Some(mark) => {
                    _ = self.unsaved.insert(self.marks.set(place, mark))
                }
                Some(_) => {}
            }
        }
        Ok(Chosen {
            partition,
            letters,
            first_left,
        })
    }

    fn redrive(&mut self, reader: &mut Reader, chosen: &Chosen) -> Result<(), JobError> {
        let (Some(&(first, _)), Some(&(last, _))) = (chosen.letters.first(), chosen.letters.last())
        else {
            return Ok(());
        };
        let redriver = self.member.node.redriver(&self.record.subscription);
        let mut redriver = redriver.ok_or(RedriveError::NotRunning)?;
        reader.open(&chosen.partition.id, first..last.next())?;
        let mut feed = Feed {
            job: self,
            reader,
            chosen,
        };
        let log = LetterLog {
            partition: chosen.partition.id.clone(),
            topic_id: chosen.partition.topic_id,
            first_waiting: first.min(chosen.first_left),
        };
        let result = redriver.run(&log, first, &mut feed);
        // A stop of the node waits for the redriver, and so for this.
        let saved = self.save();
        drop(redriver);
        match result {
            Err(RedriveError::NotRunning) => Err(RedriveError::NotRunning.into()),
            Err(RedriveError::Stopped) => saved.and_then(|()| self.check()),
            result => saved.and(result.map_err(Into::into)),
        }
    }

    /// `ending` is `None` for a discard.
    fn end(&mut self, place: Place<'_>, ending: Option<LetterEnding>) {
        let counts = &mut self.record.counts;
        let (count, mark) = match ending {
            Some(LetterEnding::Tried(MessageOutcome::Done)) => (&mut counts.done, Mark::Handled),
            Some(LetterEnding::Tried(MessageOutcome::DeadLettered)) => {
                (&mut counts.dead_lettered, Mark::FailedAgain)
            }
            Some(LetterEnding::Tried(MessageOutcome::Skipped)) => {
                (&mut counts.skipped, Mark::FailedAgain)
            }
            Some(LetterEnding::MessageGone) => (&mut counts.missing, Mark::Discarded),
            None => (&mut counts.discarded, Mark::Discarded),
        };
        *count += 1;
        self.unsaved.insert(self.marks.set(place, mark));
    }

    /// Writes the marks that have changed, and then the progress.
    fn save(&mut self) -> Result<(), JobError> {
        // Another node may have owned the letters meanwhile, and its marks must not be written over.
        if self.is_cut_off() {
            return Err(JobError::CutOff);
        }
        let link = self.member.link();
        if let Some(stored) = link.view().letter_marks.get(&self.record.subscription) {
            self.unsaved
                .iter()
                .for_each(|id| self.marks.absorb(id, stored));
        }
        let write = |id: &ChunkId| {
            let chunk = self.marks.0.get(id);
            let record = LetterMarks::new(
                &self.record.subscription,
                id,
                chunk.unwrap_or(&Chunk::default()),
            );
            let record = Record::LetterMarks(record);
            link.send(
                Topic::State,
                &record.key(),
                chunk.map(|_| record.encode()).as_deref(),
            )
        };
        for written in Vec::from_iter(self.unsaved.iter().map(write)) {
            self.runtime.block_on(written).map_err(JobError::Unmarked)?;
        }
        self.unsaved.clear();
        if self.is_owner() {
            self.runtime
                .block_on(link.write(&Record::LetterJob(self.record.clone())))?;
        }
        Ok(())
    }

    /// The others take it for dead after `dead_after`, and it must start no letter by then.
    fn is_cut_off(&self) -> bool {
        let link = self.member.link();
        let patience = link.config.workload.dead_after.0 / 2;
        now() - link.clock().as_of > patience.as_millis() as i64
    }

    fn is_owner(&self) -> bool {
        let view = self.member.link().view();
        let job = view.letter_jobs.get(&self.record.subscription);
        job.is_some_and(|job| job.command == self.record.command)
    }

    fn check(&mut self) -> Result<(), JobError> {
        self.must_stop();
        self.halt.take().map_or(Ok(()), Err)
    }

    fn must_stop(&mut self) -> bool {
        if self.halt.is_none() && self.looked_at.is_none_or(|at| at.elapsed() >= LOOK_EVERY) {
            self.looked_at = Some(Instant::now());
            if *self.cancelled.borrow() {
                self.halt = Some(JobError::Cancelled);
            } else if self.member.node.is_stopping() {
                self.halt = Some(JobError::Stopping);
            } else if self.is_cut_off() || !self.is_owner() {
                self.halt = Some(JobError::CutOff);
            }
        }
        self.halt.is_some()
    }
}

/// A job's side of a redrive of one partition.
struct Feed<'a> {
    job: &'a mut Job,
    reader: &'a mut Reader,
    chosen: &'a Chosen,
}

impl LetterSource for Feed<'_> {
    fn next(&mut self) -> Result<Option<kafka::Record>, kafka::Error> {
        while let Some(record) = self.reader.next()? {
            if self
                .chosen
                .place(record.offset)
                .is_some_and(|place| place.leader_epoch == record.leader_epoch)
            {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn ended(&mut self, offset: Offset, ending: LetterEnding) {
        if let Some(place) = self.chosen.place(offset) {
            self.job.end(place, Some(ending));
        }
    }

    fn save(&mut self) -> bool {
        let Err(error) = self.job.save() else {
            return true;
        };
        self.job.halt.get_or_insert(error);
        false
    }

    fn owned_until(&self) -> Instant {
        let link = self.job.member.link();
        let asked_at = Instant::now();
        let silence = Duration::from_millis((now() - link.clock().as_of).max(0) as u64);
        asked_at + link.config.workload.dead_after.0.saturating_sub(silence)
    }

    fn must_stop(&mut self) -> bool {
        self.job.must_stop()
    }
}
