//! Sends a batch of records without copying their values, which librdkafka borrows until it reports on them.

use wasmill_core::action::BatchId;
use wasmill_core::cpu_cache;

use super::topic_handle::Ownership;
use super::{Error, Outgoing, Packed, PartitionId, Token, Topic, headers};

pub struct BatchRecord<'a> {
    pub timestamp: Option<i64>,
    pub contents: Contents<'a>,
}

pub enum Contents<'a> {
    Packed(&'a Packed),
    /// A key and a value, which are copied.
    Plain(&'a [u8], Option<&'a [u8]>),
}

impl Topic {
    /// Queues the records up to the first that is refused. Returns how many, and that refusal. Each will get a report.
    pub fn send_batch<'a>(
        &self,
        id: BatchId,
        partition: PartitionId,
        mut records: impl Iterator<Item = BatchRecord<'a>> + Clone,
    ) -> (usize, Result<(), Error>) {
        let mut loans = self.client.loans.lock();
        let loan = loans.of(id);
        let mut queued = 0;
        let mut later = records.clone().skip(cpu_cache::AHEAD);
        let result = records.try_for_each(
            |BatchRecord {
                 timestamp,
                 contents,
             }| {
                // This thread copies the key, and librdkafka's then the value.
                if let Some(Contents::Packed(packed)) = later.next().map(|record| record.contents) {
                    cpu_cache::load(packed.bytes());
                }
                let ((key, value, headers), ownership) = match contents {
                    Contents::Plain(key, value) => ((Some(key), value, &[][..]), Ownership::Copied),
                    Contents::Packed(packed) => {
                        loan.keep(&packed.buffer);
                        (packed.unpack(), Ownership::Borrowed)
                    }
                };
                let record = Outgoing {
                    partition: Some(partition.0),
                    timestamp,
                    key,
                    value,
                    headers: headers::unpack(headers),
                };
                // SAFETY: the loan keeps the value's buffer until all of its records are reported on.
                unsafe { self.produce(record, Token::InBatch(id, queued), ownership)? };
                loan.unreported += 1;
                queued += 1;
                Ok(())
            },
        );
        // Not even the first may have been queued.
        loans.settle(id, 0);
        (queued, result)
    }
}
