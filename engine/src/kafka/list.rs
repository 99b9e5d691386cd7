//! To and from librdkafka's lists of partitions.

use rdkafka::{TopicPartitionList, bindings as rd};
use wasmill_core::action::OffsetCommit;

use super::error::{check, text};
use super::{CommitMetadata, Error, Offset, Offsets, Position, TopicPartition};

pub const BEGINNING: i64 = rd::RD_KAFKA_OFFSET_BEGINNING as i64;
pub const END: i64 = rd::RD_KAFKA_OFFSET_END as i64;
pub const UNKNOWN: i64 = rd::RD_KAFKA_OFFSET_INVALID as i64;

pub fn build<'a>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, i64)>,
) -> Result<TopicPartitionList, Error> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        let mut entry = list.add_partition(&partition.topic, partition.partition.0);
        entry
            .set_offset(rdkafka::Offset::from_raw(offset))
            .map_err(|error| Error::other(error.to_string()))?;
    }
    Ok(list)
}

/// A list of partitions alone.
pub fn of(partitions: &[TopicPartition]) -> Result<TopicPartitionList, Error> {
    build(partitions.iter().map(|partition| (partition, UNKNOWN)))
}

pub fn of_commits(commits: &[OffsetCommit]) -> Result<TopicPartitionList, Error> {
    let list = build(
        commits
            .iter()
            .map(|commit| (&commit.partition, commit.offset.0)),
    )?;
    for (mut entry, commit) in list.elements().into_iter().zip(commits) {
        if !commit.metadata.is_empty() {
            entry.set_metadata(&commit.metadata);
        }
    }
    Ok(list)
}

pub fn of_positions(positions: &[(TopicPartition, Position)]) -> Result<TopicPartitionList, Error> {
    let offset = |position: &Position| position.offset.map_or(BEGINNING, i64::from);
    let list = build(
        positions
            .iter()
            .map(|(partition, position)| (partition, offset(position))),
    )?;
    for (index, (_, position)) in positions.iter().enumerate() {
        if let Some(epoch) = position.leader_epoch {
            // SAFETY: the list is ours, and has one element for each position.
            unsafe {
                rd::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(index), epoch)
            };
        }
    }
    Ok(list)
}

/// Each partition with its offset or its error.
///
/// # Safety
/// `list` is null or alive.
pub unsafe fn read(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> Vec<(TopicPartition, Result<i64, Error>)> {
    // SAFETY: a list has `cnt` elements, each with a C string for its topic.
    unsafe {
        let elements = list
            .as_ref()
            .map_or(&[][..], |list| slice(list.elems, list.cnt as usize));
        let entry = |element: &rd::rd_kafka_topic_partition_t| {
            let partition = TopicPartition::new(text(element.topic), element.partition);
            (partition, check(element.err).map(|()| element.offset))
        };
        elements.iter().map(entry).collect()
    }
}

/// The real offsets in a list that librdkafka has filled in, or its first error.
pub fn offsets(list: &TopicPartitionList) -> Result<Offsets, Error> {
    // SAFETY: the list is borrowed.
    unsafe { real_offsets(list.ptr()) }
}

/// # Safety
/// `list` is alive.
unsafe fn real_offsets(list: *const rd::rd_kafka_topic_partition_list_t) -> Result<Offsets, Error> {
    let mut offsets = Offsets::new();
    // SAFETY: the caller's promise.
    for (partition, offset) in unsafe { read(list) } {
        if let offset @ 0.. = offset? {
            offsets.insert(partition, Offset(offset));
        }
    }
    Ok(offsets)
}

/// The same, with the metadata where it is text.
///
/// # Safety
/// `list` is alive.
pub unsafe fn commits(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> Result<(Offsets, CommitMetadata), Error> {
    // SAFETY: the caller's promise, and each element pairs its metadata with a size.
    unsafe {
        let note = |element: &rd::rd_kafka_topic_partition_t| {
            let note =
                str::from_utf8(slice(element.metadata.cast::<u8>(), element.metadata_size)).ok()?;
            let id = TopicPartition::new(text(element.topic), element.partition);
            (!note.is_empty()).then(|| (id, note.to_owned()))
        };
        let elements = slice((*list).elems, (*list).cnt as usize);
        Ok((
            real_offsets(list)?,
            elements.iter().filter_map(note).collect(),
        ))
    }
}

/// # Safety
/// `start` is null, or points to `count` items that outlive `'a`.
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start, count) }
}
