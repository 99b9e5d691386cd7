//! A few facts about each of a subscription's letters, kept so that a listing reads only the new ones.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_core::{KeyHash, TopicId};

use super::group::group_of;
use super::topic::LetterPartition;
use crate::cluster::operator::SubscriptionInfo;
use crate::cluster::wire::Selection;
use crate::kafka::{Error, Offset, Reader, TopicPartition};

/// Only the newest so many records of a subscription's dead-letter topics are listed.
const MAX_RECORDS: u64 = 1_000_000;
const MAX_INDEXES: usize = 4;
const KEEP_FOR: Duration = Duration::from_secs(300);

pub(super) struct Entry {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
    pub at: Option<i64>,
    /// Letters for the same message have the same one.
    pub message: KeyHash,
    pub group: Arc<str>,
}

#[derive(Default)]
struct Indexed {
    topic_id: Option<TopicId>,
    /// All from here up to `end` has been read.
    start: Offset,
    end: Offset,
    /// Each with whether its error holds the text that the index is for.
    entries: Vec<(Entry, bool)>,
}

/// Whole errors would take too much memory, so each text that is searched for has an index of its own.
#[derive(Default)]
pub(super) struct Index {
    partitions: BTreeMap<TopicPartition, Indexed>,
    groups: HashSet<Arc<str>>,
}

impl Index {
    /// Returns whether it now covers every letter.
    pub fn update(
        &mut self,
        known: &SubscriptionInfo,
        reader: &mut Reader,
        partitions: &[LetterPartition],
        selection: &Selection,
    ) -> Result<bool, Error> {
        let length =
            |partition: &LetterPartition| partition.offsets.end.since(partition.offsets.start);
        let total: u64 = partitions.iter().map(length).sum();
        let share = (MAX_RECORDS as f64 / total as f64).min(1.0);
        self.partitions
            .retain(|id, _| partitions.iter().any(|partition| partition.id == *id));
        for partition in partitions {
            let end = partition.offsets.end;
            let start = Offset(end.0 - (length(partition) as f64 * share) as i64);
            let indexed = self.partitions.entry(partition.id.clone()).or_default();
            if indexed.topic_id != partition.topic_id || indexed.end > end || indexed.start > start
            {
                *indexed = Indexed {
                    topic_id: partition.topic_id,
                    ..Indexed::default()
                };
            }
            indexed.start = start;
            indexed.entries.retain(|(entry, _)| entry.offset >= start);
            reader.open(&partition.id, start.max(indexed.end)..end)?;
            while let Some((record, headers)) = known.next_letter(reader)? {
                let group = group_of(&headers.error);
                let group = self
                    .groups
                    .get(&*group)
                    .cloned()
                    .unwrap_or_else(|| group.into());
                self.groups.insert(group.clone());
                let message = format!("{}/{}@{}", headers.topic, headers.partition, headers.offset);
                let entry = Entry {
                    offset: record.offset,
                    leader_epoch: record.leader_epoch,
                    at: record.timestamp,
                    message: KeyHash::of(message.as_bytes()),
                    group,
                };
                indexed
                    .entries
                    .push((entry, selection.takes_error(&headers.error)));
                indexed.end = record.offset.next();
            }
            indexed.end = end;
        }
        self.groups.retain(|group| Arc::strong_count(group) > 1);
        Ok(total <= MAX_RECORDS)
    }

    /// Each with whether its error holds the text.
    pub fn entries(&self, partition: &TopicPartition) -> &[(Entry, bool)] {
        self.partitions
            .get(partition)
            .map_or(&[], |indexed| &indexed.entries)
    }
}

/// By subscription, and by the text that is searched for. Each has the time of its last use.
#[derive(Default)]
pub struct Indexes(BTreeMap<(String, Option<String>), (Index, Instant)>);

impl Indexes {
    pub(super) fn get(&mut self, subscription: &str, selection: &Selection) -> &mut Index {
        let key = (subscription.to_owned(), selection.error.clone());
        let index = self
            .0
            .remove(&key)
            .map(|(index, _)| index)
            .unwrap_or_default();
        let oldest = self
            .0
            .iter()
            .min_by_key(|(_, (_, used_at))| used_at)
            .map(|(key, _)| key.clone());
        if let Some(oldest) = oldest.filter(|_| self.0.len() >= MAX_INDEXES) {
            self.0.remove(&oldest);
        }
        &mut self.0.entry(key).or_insert((index, Instant::now())).0
    }

    pub fn drop_unused(&mut self) {
        self.0
            .retain(|_, (_, used_at)| used_at.elapsed() < KEEP_FOR);
    }
}
