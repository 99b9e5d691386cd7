//! A subscription's dead-letter topics, as the brokers have them.

use std::collections::BTreeSet;
use std::ops::Range;

use wasmill_core::TopicId;
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::checkpoint::metadata::Metadata;
use wasmill_core::cluster::letters::{Mark, Marks, Place};

use crate::cluster::operator::SubscriptionInfo;
use crate::cluster::refusal::Refusal;
use crate::config::redrive_group;
use crate::kafka::{
    Edge, Error, ErrorKind, Offset, Offsets, Queries, Reader, Record, TopicPartition,
};
use crate::node::DeadLetterHeaders;

/// The metadata of a commit that only tells nodes of the first release where to start. The marks say it all.
const COPY_OF_MARKS: &str = "marks";

pub struct LetterPartition {
    pub id: TopicPartition,
    pub topic_id: Option<TopicId>,
    pub offsets: Range<Offset>,
    /// The letters that a consumer group's offset says are redriven. The first release kept only that,
    /// and under exactly-once it commits with the outputs, ahead of the marks.
    redriven: Checkpoint,
}

impl LetterPartition {
    pub fn place(&self, offset: Offset, leader_epoch: Option<i32>) -> Place<'_> {
        Place {
            partition: &self.id,
            topic_id: self.topic_id,
            leader_epoch,
            offset,
        }
    }

    /// `None` for a letter that is waiting.
    pub fn mark(&self, marks: &Marks, offset: Offset, leader_epoch: Option<i32>) -> Option<Mark> {
        let is_redriven = self.redriven.has_finished(offset, leader_epoch);
        match marks.get(self.place(offset, leader_epoch)) {
            None if is_redriven => Some(Mark::Redriven),
            // The discard was taken back.
            Some(Mark::Discarded) if is_redriven && offset >= self.redriven.offset => {
                Some(Mark::Redriven)
            }
            mark => mark,
        }
    }

    /// So that a node of the first release, in a rolling upgrade, does not start before `first_waiting`.
    pub fn commit(&self, queries: &Queries, first_waiting: Offset) -> Result<(), Error> {
        queries.commit(
            &Offsets::from([(self.id.clone(), first_waiting)]),
            COPY_OF_MARKS,
        )
    }
}

impl SubscriptionInfo {
    pub(in crate::cluster) fn dead_letter_topic(&self) -> Result<&str, Refusal> {
        let template = self.dead_letter.as_deref();
        template.ok_or(Refusal::Off("the subscription has no `dead_letter` topic"))
    }

    /// A reader for the letters, and the partitions of those dead-letter topics that exist.
    pub fn open_letters(&self) -> Result<(Reader, Vec<LetterPartition>), Refusal> {
        let template = self.dead_letter_topic()?;
        let reader = self.reader(&redrive_group(&self.group))?;
        let queries = reader.queries();
        let (inputs, missing) = queries.partitions_of(&self.topics)?;
        let sources = inputs
            .iter()
            .map(|id| &*id.topic)
            .chain(missing.iter().map(String::as_str));
        let mut names =
            BTreeSet::from_iter(sources.map(|topic| template.replace("{topic}", topic)));
        names.extend((!template.contains('{')).then(|| template.into()));
        let mut ids = Vec::new();
        for name in names {
            match queries.partitions(&name) {
                Err(error) if error.kind == ErrorKind::UnknownTopic => {}
                found => ids.extend(found?),
            }
        }
        Ok((reader, describe(&ids, &queries)?))
    }

    /// The next of this subscription's letters in the open range. The topic may hold others', and records that are no letters.
    pub fn next_letter(
        &self,
        reader: &mut Reader,
    ) -> Result<Option<(Record, DeadLetterHeaders)>, Error> {
        while let Some(record) = reader.next()? {
            if let Some((headers, _)) = DeadLetterHeaders::split(&record)
                && *headers.subscription == *self.name
            {
                return Ok(Some((record, headers)));
            }
        }
        Ok(None)
    }
}

fn describe(ids: &[TopicPartition], queries: &Queries) -> Result<Vec<LetterPartition>, Error> {
    let firsts = queries.offsets(ids, Edge::Earliest)?;
    let (committed, metadata) = queries.committed_with_metadata(ids)?;
    let topics = BTreeSet::from_iter(ids.iter().map(|id| id.topic.clone()));
    // Not every broker tells ids.
    let topic_ids = queries
        .topic_ids(&Vec::from_iter(topics))
        .unwrap_or_default();
    let describe = |(id, end): (TopicPartition, Offset)| {
        let topic_id = topic_ids.get(&id.topic).copied();
        let text = metadata.get(&id).map_or("", String::as_str);
        // An offset past the end is from before the topic was recreated.
        let offset = committed
            .get(&id)
            .filter(|&&offset| offset <= end && text != COPY_OF_MARKS);
        let redriven =
            offset.and_then(|&offset| Metadata::decode(offset, text).checkpoint_for(topic_id));
        LetterPartition {
            offsets: firsts.get(&id).copied().unwrap_or(end)..end,
            redriven: redriven.unwrap_or_default(),
            id,
            topic_id,
        }
    };
    Ok(queries
        .offsets(ids, Edge::Latest)?
        .into_iter()
        .map(describe)
        .collect())
}
