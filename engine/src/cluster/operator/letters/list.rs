//! Lists a subscription's dead letters, with their states and grouped by error.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmill_core::cluster::letters::{Mark, Marks};

use super::index::{Entry, Index};
use super::topic::LetterPartition;
use crate::cluster::operator::Operator;
use crate::cluster::operator::payload::Payload;
use crate::cluster::refusal::Refusal;
use crate::cluster::wire::{LetterId, Selection};
use crate::format::Viewer;
use crate::kafka::{Error, Offset, PartitionId, Reader, Record};
use crate::node::DeadLetterHeaders;

const MAX_GROUPS: usize = 50;
/// Letters that lie further apart than this are fetched separately.
const MAX_GAP: u64 = 2000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum LetterState {
    Waiting,
    Handled,
    FailedAgain,
    Discarded,
}

pub struct LetterQuery {
    pub selection: Selection,
    pub state: Option<LetterState>,
    /// How many of the newest to leave out, and how many to list.
    pub skip: usize,
    pub limit: usize,
}

#[derive(JsonSchema, Serialize)]
pub struct Letters {
    /// The newest first.
    pub letters: Vec<Letter>,
    /// All of the subscription's waiting letters, whatever was asked for.
    pub waiting: u64,
    /// The letters that were asked for, on all pages together.
    pub matching: u64,
    /// The same without regard to `state`, by state.
    pub counts: StateCounts,
    /// The same without regard to `state` and `group`: the 50 groups with the most waiting letters.
    pub groups: Vec<Group>,
    pub more_groups: usize,
    /// False if the topics have over 1,000,000 records. Only the newest of them are listed and counted.
    pub complete: bool,
    /// The id of the redrive or discard that is under way.
    pub command: Option<String>,
}

#[derive(Default, JsonSchema, Serialize)]
pub struct StateCounts {
    pub waiting: u64,
    pub handled: u64,
    pub failed_again: u64,
    pub discarded: u64,
}

/// The letters whose errors have the same first line, apart from ids and other numbers, which show as `#`.
#[derive(JsonSchema, Serialize)]
pub struct Group {
    pub error: String,
    pub counts: StateCounts,
    pub last_at: Option<i64>,
}

#[derive(JsonSchema, Serialize)]
pub struct Letter {
    pub id: LetterId,
    /// Where the letter itself is.
    pub topic: String,
    pub partition: PartitionId,
    pub offset: Offset,
    pub at: Option<i64>,
    pub state: LetterState,
    /// It was handled, or has failed again.
    pub redriven: bool,
    pub message: DeadLetterHeaders,
    #[serde(flatten)]
    pub payload: Payload,
}

impl StateCounts {
    fn add(&mut self, state: LetterState) {
        *match state {
            LetterState::Waiting => &mut self.waiting,
            LetterState::Handled => &mut self.handled,
            LetterState::FailedAgain => &mut self.failed_again,
            LetterState::Discarded => &mut self.discarded,
        } += 1;
    }
}

struct Row<'a> {
    partition: &'a LetterPartition,
    entry: &'a Entry,
    has_text: bool,
    state: LetterState,
}

impl Row<'_> {
    fn id(&self) -> LetterId {
        LetterId {
            partition: self.partition.id.clone(),
            offset: self.entry.offset,
        }
    }

    fn letter(&self, record: &Record, viewer: &Viewer) -> Option<Letter> {
        let (message, original) = DeadLetterHeaders::split(record)?;
        Some(Letter {
            id: self.id(),
            topic: self.partition.id.topic.to_string(),
            partition: self.partition.id.partition,
            offset: record.offset,
            at: record.timestamp,
            state: self.state,
            redriven: matches!(self.state, LetterState::Handled | LetterState::FailedAgain),
            message,
            payload: Payload::of(&original, &viewer.view(&original)),
        })
    }
}

/// Every letter in the index, the newest first.
fn rows<'a>(index: &'a Index, partitions: &'a [LetterPartition], marks: &Marks) -> Vec<Row<'a>> {
    let entries = |partition: &'a LetterPartition| {
        index
            .entries(&partition.id)
            .iter()
            .map(move |indexed| (partition, indexed))
    };
    let mut all = Vec::from_iter(partitions.iter().flat_map(entries));
    all.sort_by_key(|(_, (entry, _))| Reverse((entry.at, entry.offset)));
    let mut later = HashSet::new();
    let row = |(partition, (entry, has_text)): (&'a LetterPartition, &'a (Entry, bool))| {
        let has_later_letter = !later.insert(entry.message);
        let state = match partition.mark(marks, entry.offset, entry.leader_epoch) {
            None => LetterState::Waiting,
            Some(Mark::Discarded) => LetterState::Discarded,
            Some(Mark::FailedAgain) => LetterState::FailedAgain,
            Some(Mark::Redriven) if has_later_letter => LetterState::FailedAgain,
            Some(Mark::Handled | Mark::Redriven) => LetterState::Handled,
        };
        Row {
            partition,
            entry,
            has_text: *has_text,
            state,
        }
    };
    all.into_iter().map(row).collect()
}

/// Those with the most waiting letters first. `rows` has the newest first.
fn groups(rows: &[Row<'_>]) -> Vec<Group> {
    let mut groups: HashMap<&str, Group> = HashMap::new();
    for Row { entry, state, .. } in rows {
        let new = || Group {
            error: entry.group.to_string(),
            counts: StateCounts::default(),
            last_at: entry.at,
        };
        groups
            .entry(&entry.group)
            .or_insert_with(new)
            .counts
            .add(*state);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    let rank = |group: &Group| Reverse((group.counts.waiting, group.last_at));
    groups.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.error.cmp(&b.error)));
    groups
}

/// Reads the letters of a page. One that retention has deleted meanwhile is left out.
fn fetch(page: &[Row<'_>], reader: &mut Reader, viewer: &Viewer) -> Result<Vec<Letter>, Error> {
    let mut in_log_order = Vec::from_iter(page);
    in_log_order.sort_by_key(|row| (&row.partition.id, row.entry.offset));
    let is_near = |a: &&Row<'_>, b: &&Row<'_>| {
        a.partition.id == b.partition.id && b.entry.offset.since(a.entry.offset) <= MAX_GAP
    };
    let mut letters = BTreeMap::new();
    for run in in_log_order.chunk_by(is_near) {
        let offsets = run[0].entry.offset..run[run.len() - 1].entry.offset.next();
        reader.open(&run[0].partition.id, offsets)?;
        while let Some(record) = reader.next()? {
            if let Ok(index) = run.binary_search_by_key(&record.offset, |row| row.entry.offset) {
                letters.insert(run[index].id(), run[index].letter(&record, viewer));
            }
        }
    }
    Ok(page
        .iter()
        .filter_map(|row| letters.remove(&row.id())?)
        .collect())
}

impl Operator {
    pub async fn dead_letters(
        &self,
        subscription: &str,
        query: LetterQuery,
    ) -> Result<Letters, Refusal> {
        self.know(subscription)?.dead_letter_topic()?;
        query.selection.check()?;
        let mut indexes = self.indexes.clone().lock_owned().await;
        let link = self.link.clone();
        let command = self.running_job(subscription).map(|job| job.command);
        self.ask(subscription, move |known| {
            let LetterQuery {
                selection,
                state,
                skip,
                limit,
            } = query;
            let (mut reader, partitions) = known.open_letters()?;
            let index = indexes.get(&known.name, &selection);
            let complete = index.update(known, &mut reader, &partitions, &selection)?;
            let marks = link
                .view()
                .letter_marks
                .get(&*known.name)
                .cloned()
                .unwrap_or_default();
            let mut rows = rows(index, &partitions, &marks);
            let waiting = rows
                .iter()
                .filter(|row| row.state == LetterState::Waiting)
                .count() as u64;

            rows.retain(|row| {
                row.has_text
                    && selection.takes_place(&row.partition.id, row.entry.offset, row.entry.at)
            });
            let mut groups = groups(&rows);
            let more_groups = groups.len().saturating_sub(MAX_GROUPS);
            groups.truncate(MAX_GROUPS);

            rows.retain(|row| selection.takes_group(&row.entry.group));
            let mut counts = StateCounts::default();
            rows.iter().for_each(|row| counts.add(row.state));

            rows.retain(|row| state.is_none_or(|only| only == row.state));
            let matching = rows.len() as u64;
            let page = Vec::from_iter(rows.into_iter().skip(skip).take(limit));
            Ok(Letters {
                letters: fetch(&page, &mut reader, &Viewer::new(&known.formats))?,
                waiting,
                matching,
                counts,
                groups,
                more_groups,
                complete,
                command,
            })
        })
        .await
    }
}
