//! The bytes of records that are to be produced, in buffers that they share.
//!
//! A worker makes them, the poller frees them, and librdkafka reads them in between. An allocation
//! for each field would cost all three a cache miss.

use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::headers::{self, Headers};

const BUFFER_BYTES: usize = 64 << 10;

/// The bytes that shared buffers may take. One slow record keeps a whole buffer in memory, so
/// beyond this each gets its own.
#[derive(Clone)]
pub struct BufferBudget(Arc<Semaphore>);

impl BufferBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Semaphore::new(bytes.min(Semaphore::MAX_PERMITS)).into())
    }
}

pub(super) struct Buffer {
    bytes: OnceLock<Vec<u8>>,
    _share: Option<OwnedSemaphorePermit>,
}

/// One record's key, value and headers. Only their sizes are known until its [`Packer`] is flushed.
pub struct Packed {
    pub(super) buffer: Arc<Buffer>,
    start: u32,
    key_length: u32,
    value_length: u32,
    header_count: u32,
    /// With the headers' framing.
    length: usize,
}

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a Headers,
}

impl<'a> Fields<'a> {
    fn parts(self) -> [&'a [u8]; 3] {
        [
            self.key.unwrap_or_default(),
            self.value.unwrap_or_default(),
            self.headers.packed(),
        ]
    }

    fn length(self) -> usize {
        self.parts().iter().map(|part| part.len()).sum()
    }

    fn at(self, buffer: Arc<Buffer>, start: usize) -> Packed {
        Packed {
            buffer,
            start: start as u32,
            key_length: headers::length_of(self.key),
            value_length: headers::length_of(self.value),
            header_count: self.headers.count() as u32,
            length: self.length(),
        }
    }
}

impl Packed {
    /// In a buffer of its own.
    pub fn alone(fields: Fields<'_>) -> Self {
        let buffer = Buffer {
            bytes: fields.parts().concat().into(),
            _share: None,
        };
        fields.at(buffer.into(), 0)
    }

    fn bytes(&self) -> &[u8] {
        let all = self.buffer.bytes.get().expect("its packer was flushed");
        &all[self.start as usize..][..self.length]
    }

    pub fn key(&self) -> Option<&[u8]> {
        headers::take(&mut self.bytes(), self.key_length)
    }

    /// Key, value and headers.
    #[allow(clippy::type_complexity)]
    pub(super) fn unpack(&self) -> (Option<&[u8]>, Option<&[u8]>, &[u8]) {
        let mut rest = self.bytes();
        let key = headers::take(&mut rest, self.key_length);
        let value = headers::take(&mut rest, self.value_length);
        (key, value, rest)
    }

    pub fn header_count(&self) -> usize {
        self.header_count as usize
    }

    /// The bytes of key, value and headers.
    pub fn size(&self) -> usize {
        self.length - self.header_count() * headers::FRAMING
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.unpack() == other.unpack()
    }
}

pub struct Packer {
    budget: BufferBudget,
    /// The buffer that is being filled, and what it will hold.
    open: Option<(Arc<Buffer>, Vec<u8>)>,
}

impl Packer {
    pub fn new(budget: BufferBudget) -> Self {
        Self { budget, open: None }
    }

    /// About so many `more` records like it will follow before the next flush.
    pub fn add(&mut self, fields: Fields<'_>, more: usize) -> Packed {
        let length = fields.length();
        let has_room = |(_, bytes): &(_, Vec<u8>)| bytes.capacity() - bytes.len() >= length;
        if !self.open.as_ref().is_some_and(has_room) {
            self.flush();
            let capacity = (length + length / 8).saturating_mul(1 + more);
            if more > 0 && length <= BUFFER_BYTES / 4 {
                self.open = self.allocate(capacity.min(BUFFER_BYTES));
            }
        }
        let Some((buffer, bytes)) = &mut self.open else {
            return Packed::alone(fields);
        };
        // After the copy, the clone's atomic would wait for it to reach the cache.
        let packed = fields.at(buffer.clone(), bytes.len());
        for part in fields.parts() {
            bytes.extend_from_slice(part);
        }
        packed
    }

    fn allocate(&self, capacity: usize) -> Option<(Arc<Buffer>, Vec<u8>)> {
        let budget = self.budget.0.clone();
        let buffer = Buffer {
            bytes: OnceLock::new(),
            _share: Some(budget.try_acquire_many_owned(capacity as u32).ok()?),
        };
        Some((buffer.into(), Vec::with_capacity(capacity)))
    }

    /// Makes all that was added readable.
    pub fn flush(&mut self) {
        if let Some((buffer, bytes)) = self.open.take() {
            // Shrunk in place, it would leave the heap with holes that the next buffer does not fit.
            let is_sparse = bytes.len() < bytes.capacity() / 2;
            buffer
                .bytes
                .get_or_init(|| if is_sparse { bytes.clone() } else { bytes });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(packer: &mut Packer, key: Option<&[u8]>, value: Option<&[u8]>) -> Packed {
        let mut headers = Headers::default();
        headers.push(b"h", None);
        let headers = &headers;
        packer.add(
            Fields {
                key,
                value,
                headers,
            },
            1000,
        )
    }

    #[test]
    fn records_keep_their_own_bytes_whatever_buffer_they_are_in() {
        let large = vec![7; BUFFER_BYTES];
        let fields: [Option<&[u8]>; 5] = [
            None,
            Some(b""),
            Some(b"a"),
            Some(&large[..9000]),
            Some(&large),
        ];
        let pairs = Vec::from_iter(
            fields
                .iter()
                .flat_map(|&key| fields.map(|value| (key, value))),
        );
        for budget in [0, BUFFER_BYTES, usize::MAX] {
            let mut packer = Packer::new(BufferBudget::new(budget));
            let records = Vec::from_iter(
                pairs
                    .iter()
                    .map(|&(key, value)| add(&mut packer, key, value)),
            );
            packer.flush();
            for (record, &(key, value)) in records.iter().zip(&pairs) {
                let (own_key, own_value, headers) = record.unpack();
                assert_eq!((own_key, own_value), (key, value));
                assert_eq!(
                    Vec::from_iter(headers::unpack(headers)),
                    [(&b"h"[..], None)]
                );
                assert_eq!(
                    record.size(),
                    [key, value]
                        .iter()
                        .flatten()
                        .map(|field| field.len())
                        .sum::<usize>()
                        + 1
                );
            }
        }
    }

    #[test]
    fn slow_records_keep_no_more_of_their_neighbours_in_memory_than_the_budget() {
        let mut packer = Packer::new(BufferBudget::new(2 * BUFFER_BYTES));
        let mut first_of_a_run = || {
            let [first, _] = [(); 2].map(|()| add(&mut packer, None, Some(&[0; 1000])));
            packer.flush();
            first
        };
        let is_shared = |record: &Packed| record.buffer.bytes.get().unwrap().len() > record.length;
        let slow = [(); 4].map(|()| first_of_a_run());
        assert_eq!(slow.each_ref().map(is_shared), [true, true, false, false]);
        drop(slow);
        assert!(is_shared(&first_of_a_run()));
    }
}
