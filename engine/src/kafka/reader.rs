//! Reads ranges of offsets without joining a group, so it commits nothing and disturbs nobody.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::{
    Consumer, Error, Fetched, Offset, PartitionQueue, Position, Queries, Record, TopicPartition,
};
use crate::config;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reader {
    /// The partition that is being read, and the offset at which to stop.
    open: Option<(PartitionQueue, Offset)>,
    staged: VecDeque<Fetched>,
    consumer: Consumer,
}

impl Reader {
    pub fn new(config: config::Client<'_>) -> Result<Self, Error> {
        Ok(Self {
            open: None,
            staged: VecDeque::new(),
            consumer: Consumer::new(config)?,
        })
    }

    pub fn queries(&self) -> Queries {
        self.consumer.queries()
    }

    pub fn reported_error(&self) -> Option<Error> {
        self.consumer.reported_error()
    }

    pub fn open(
        &mut self,
        partition: &TopicPartition,
        offsets: Range<Offset>,
    ) -> Result<(), Error> {
        self.staged.clear();
        if let Some((queue, _)) = self.open.take() {
            self.consumer
                .unassign(std::slice::from_ref(queue.partition()))?;
        }
        if !offsets.is_empty() {
            self.open = Some((self.consumer.split(partition)?, offsets.end));
            self.consumer
                .assign(&[(partition.clone(), Position::at(offsets.start))])?;
        }
        Ok(())
    }

    /// The first so many records of a range.
    pub fn read(
        &mut self,
        partition: &TopicPartition,
        offsets: Range<Offset>,
        limit: usize,
    ) -> Result<Vec<Record>, Error> {
        self.open(partition, offsets)?;
        std::iter::from_fn(|| self.next().transpose())
            .take(limit)
            .collect()
    }

    /// Where the last `count` records of a range begin. Transactions and compaction leave offsets without one.
    pub fn start_of_last(
        &mut self,
        partition: &TopicPartition,
        offsets: Range<Offset>,
        count: usize,
    ) -> Result<Offset, Error> {
        let mut found = Vec::new();
        let mut searched = offsets.end;
        let mut stride = count as i64;
        while found.len() < count && searched > offsets.start {
            let start = Offset(searched.0.saturating_sub(stride)).max(offsets.start);
            self.open(partition, start..searched)?;
            while let Some(record) = self.next()? {
                found.push(record.offset);
            }
            searched = start;
            stride = stride.saturating_mul(4);
        }
        found.sort();
        let first = found.get(found.len().saturating_sub(count));
        Ok(first.copied().unwrap_or(searched))
    }

    /// The next record of the open range. It blocks, on the thread that opened the range.
    pub fn next(&mut self) -> Result<Option<Record>, Error> {
        let Some((queue, end)) = &mut self.open else {
            return Ok(None);
        };
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.staged.pop_front() {
                Some(Fetched::Record(record)) if record.offset >= *end => return Ok(None),
                Some(Fetched::Record(record)) => {
                    // The end of the range need not be waited for.
                    if record.offset.next() == *end {
                        self.staged.push_front(Fetched::End(*end));
                    }
                    return Ok(Some(record));
                }
                Some(Fetched::End(_)) => return Ok(None),
                Some(Fetched::Failed(error)) => return Err(error),
                None if queue.is_ready() => self.staged.extend(queue.fetch()),
                None if Instant::now() < deadline => {
                    std::thread::park_timeout(Duration::from_millis(50))
                }
                None => return Err(Error::other("the broker sent no records")),
            }
        }
    }
}
