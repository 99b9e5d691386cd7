//! What has become of a subscription's dead letters. A letter without a mark is waiting.

use std::collections::BTreeMap;

use crate::{Offset, TopicId, TopicPartition};

/// Marks are stored in chunks of this many offsets.
pub const CHUNK_LENGTH: i64 = 1024;
const UNMARKED: u8 = b'.';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    Handled = b'h',
    FailedAgain = b'f',
    Discarded = b'd',
    /// By the first release, which kept no outcome.
    Redriven = b'r',
}

impl Mark {
    const ALL: [Self; 4] = [
        Self::Handled,
        Self::FailedAgain,
        Self::Discarded,
        Self::Redriven,
    ];
}

/// Where a letter lies. After a truncation or a new topic another may have its offset, but not all of this.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub partition: &'a TopicPartition,
    pub topic_id: Option<TopicId>,
    pub leader_epoch: Option<i32>,
    pub offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkId {
    pub partition: TopicPartition,
    pub leader_epoch: Option<i32>,
    pub first: Offset,
}

#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub topic_id: Option<TopicId>,
    /// A character for each offset from the first on. Those left out at the end have no mark.
    pub marks: Vec<u8>,
}

impl Place<'_> {
    fn chunk(&self) -> ChunkId {
        ChunkId {
            partition: self.partition.clone(),
            leader_epoch: self.leader_epoch,
            first: Offset(self.offset.0 - self.index() as i64),
        }
    }

    fn index(&self) -> usize {
        self.offset.0.rem_euclid(CHUNK_LENGTH) as usize
    }
}

impl Chunk {
    fn is_of_another_topic(&self, present: Option<TopicId>) -> bool {
        present
            .zip(self.topic_id)
            .is_some_and(|(present, own)| present != own)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Marks(pub BTreeMap<ChunkId, Chunk>);

impl Marks {
    pub fn get(&self, place: Place<'_>) -> Option<Mark> {
        let chunk = self.0.get(&place.chunk());
        let chunk = chunk.filter(|chunk| !chunk.is_of_another_topic(place.topic_id))?;
        let &character = chunk.marks.get(place.index())?;
        Mark::ALL.into_iter().find(|&mark| mark as u8 == character)
    }

    /// Returns the chunk that has changed.
    pub fn set(&mut self, place: Place<'_>, mark: Mark) -> ChunkId {
        let chunk = self.0.entry(place.chunk()).or_default();
        if chunk.is_of_another_topic(place.topic_id) {
            chunk.marks.clear();
        }
        chunk.topic_id = place.topic_id.or(chunk.topic_id);
        let length = chunk.marks.len().max(place.index() + 1);
        chunk.marks.resize(length, UNMARKED);
        chunk.marks[place.index()] = mark as u8;
        place.chunk()
    }

    /// Takes over what `others` has marked in a chunk and this has not.
    pub fn absorb(&mut self, id: &ChunkId, others: &Self) {
        let Some((own, other)) = self.0.get_mut(id).zip(others.0.get(id)) else {
            return;
        };
        if other.is_of_another_topic(own.topic_id) {
            return;
        }
        own.marks
            .resize(own.marks.len().max(other.marks.len()), UNMARKED);
        for (own, &other) in own.marks.iter_mut().zip(&other.marks) {
            if *own == UNMARKED {
                *own = other;
            }
        }
    }

    /// Forgets the chunks whose letters are no longer in a partition that now starts at `first`, and returns them.
    pub fn prune(
        &mut self,
        partition: &TopicPartition,
        topic_id: Option<TopicId>,
        first: Offset,
    ) -> Vec<ChunkId> {
        let is_spent = |id: &ChunkId, chunk: &mut Chunk| {
            id.partition == *partition
                && (id.first + CHUNK_LENGTH as u64 <= first || chunk.is_of_another_topic(topic_id))
        };
        self.0.extract_if(.., is_spent).map(|(id, _)| id).collect()
    }
}
