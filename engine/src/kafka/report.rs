//! Which record a delivery report is on, and what librdkafka has borrowed until then.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use wasmill_core::action::BatchId;

use super::packed::Buffer;

/// More than the records of any batch.
const INDEX_BITS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    /// What a lone record was given.
    Single(usize),
    /// With its index there.
    InBatch(BatchId, usize),
}

impl Token {
    /// librdkafka keeps one word for each record.
    pub(super) fn to_word(self) -> usize {
        match self {
            Self::Single(number) => number << 1,
            Self::InBatch(batch, index) => (batch.0 << INDEX_BITS | index) << 1 | 1,
        }
    }

    pub(super) fn from_word(word: usize) -> Self {
        let number = word >> 1;
        match word & 1 {
            0 => Self::Single(number),
            _ => Self::InBatch(BatchId(number >> INDEX_BITS), number % (1 << INDEX_BITS)),
        }
    }
}

/// The buffers that a client may still read. It keeps them until it is destroyed, at the latest.
#[derive(Default)]
pub(super) struct Loans(BTreeMap<BatchId, Loan>);

#[derive(Default)]
pub(super) struct Loan {
    pub unreported: usize,
    buffers: Vec<Arc<Buffer>>,
}

impl Loan {
    pub fn keep(&mut self, buffer: &Arc<Buffer>) {
        if !self
            .buffers
            .last()
            .is_some_and(|last| Arc::ptr_eq(last, buffer))
        {
            self.buffers.push(buffer.clone());
        }
    }
}

impl Loans {
    pub fn of(&mut self, batch: BatchId) -> &mut Loan {
        self.0.entry(batch).or_default()
    }

    /// So many more of its records have been reported on. After the last, its buffers are let go.
    pub fn settle(&mut self, batch: BatchId, reports: usize) {
        if let Entry::Occupied(mut loan) = self.0.entry(batch) {
            loan.get_mut().unreported -= reports;
            if loan.get().unreported == 0 {
                loan.remove();
            }
        }
    }
}
