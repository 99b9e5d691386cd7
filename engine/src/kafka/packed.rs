//! The bytes of records, in buffers that they share.
//!
//! The poller, a worker and librdkafka each handle a record. An allocation for each field would
//! cost all three a cache miss.

use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmill_core::cpu_cache;

use super::headers::{self, Headers};

/// One slow record keeps a whole buffer in memory.
const BUFFER_BYTES: usize = 64 << 10;
/// An output stays in a buffer of several messages only if its run has an unchanged one for every so many.
const DENSE: usize = 4;
/// How far beyond its last record a buffer is asked for.
const CLAIM_AHEAD: usize = 1 << 10;

/// The bytes that buffers with outputs in them may take. Beyond this, each output gets its own.
#[derive(Clone)]
pub struct BufferBudget(Arc<Semaphore>);

impl BufferBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Semaphore::new(bytes.min(Semaphore::MAX_PERMITS)).into())
    }

    /// Returns whether the buffer is within the budget. It then counts until it is dropped.
    fn admits(&self, buffer: &Buffer, capacity: usize) -> bool {
        if buffer.permit.get().is_none()
            && let Ok(capacity) = capacity.try_into()
            && let Ok(permit) = self.0.clone().try_acquire_many_owned(capacity)
        {
            buffer.permit.get_or_init(|| permit);
        }
        buffer.permit.get().is_some()
    }
}

#[derive(Default)]
pub(super) struct Buffer {
    bytes: OnceLock<Vec<u8>>,
    permit: OnceLock<OwnedSemaphorePermit>,
}

impl Buffer {
    fn of(bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self {
            bytes: bytes.into(),
            permit: OnceLock::new(),
        })
    }

    #[inline]
    fn bytes(&self) -> &Vec<u8> {
        self.bytes.get().expect("its packer was flushed")
    }
}

/// One record's key, value and headers. Only their sizes are known until its [`Packer`] is flushed.
#[derive(Clone)]
pub struct Packed {
    pub(super) buffer: Arc<Buffer>,
    start: u32,
    key_length: u32,
    value_length: u32,
    header_count: u32,
    /// With the headers' framing.
    pub(super) length: usize,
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
        fields.at(Buffer::of(fields.parts().concat()), 0)
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[self.start as usize..][..self.length]
    }

    fn is_alone(&self) -> bool {
        self.buffer.bytes().capacity() == self.length
    }

    /// Takes a copy of its bytes, so that it no longer keeps its neighbours in memory.
    pub(super) fn detach(&mut self) {
        if !self.is_alone() {
            self.buffer = Buffer::of(self.bytes().into());
            self.start = 0;
        }
    }

    fn has(&self, fields: Fields<'_>) -> bool {
        let (key, value, headers) = self.unpack();
        is_same(value, fields.value)
            && is_same(key, fields.key)
            && is_same(Some(headers), Some(fields.headers.packed()))
    }

    /// Leaves out all but the first `count` headers.
    pub(super) fn truncate_headers(&mut self, count: usize) {
        let size = |(key, value): (&[u8], Option<&[u8]>)| {
            headers::FRAMING + key.len() + value.map_or(0, <[u8]>::len)
        };
        let (.., headers) = self.unpack();
        self.length -= headers::unpack(headers)
            .skip(count)
            .map(size)
            .sum::<usize>();
        self.header_count = self.header_count().min(count) as u32;
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        headers::take(&mut self.bytes(), self.key_length)
    }

    /// Key, value and headers.
    #[allow(clippy::type_complexity)]
    #[inline]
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

/// An empty `Vec` points nowhere, and `memcmp` with AVX-512 is slow to find that it need not read there.
#[inline]
fn is_same(own: Option<&[u8]>, other: Option<&[u8]>) -> bool {
    match (own, other) {
        (None, None) | (Some([]), Some([])) => true,
        (Some(own), Some(other)) => std::ptr::eq(own, other) || own == other,
        _ => false,
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.unpack() == other.unpack()
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.size())
    }
}

/// The default has no budget, and is for messages. Their lanes detach those that stay long.
#[derive(Default)]
pub struct Packer {
    budget: Option<BufferBudget>,
    /// The buffer that is being filled, and what it will hold.
    open: Option<(Arc<Buffer>, Vec<u8>)>,
    /// How many outputs were the same as their messages.
    unchanged: usize,
}

impl Packer {
    pub fn for_outputs(budget: BufferBudget) -> Self {
        Self {
            budget: Some(budget),
            ..Self::default()
        }
    }

    /// The bytes of the message at `index` in its run, if they can serve for an output with these `fields`.
    pub fn reuse(&mut self, message: &Packed, index: usize, fields: Fields<'_>) -> Option<Packed> {
        if !message.has(fields) {
            return None;
        }
        self.unchanged += 1;
        let buffer = &message.buffer;
        let is_dense = self.unchanged * DENSE > index;
        (message.is_alone() || (is_dense && self.admits(buffer, buffer.bytes().capacity())))
            .then(|| message.clone())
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
        cpu_cache::claim_at(bytes.as_ptr_range().end.wrapping_add(CLAIM_AHEAD), length);
        packed
    }

    fn allocate(&self, capacity: usize) -> Option<(Arc<Buffer>, Vec<u8>)> {
        let buffer = Buffer::default();
        self.admits(&buffer, capacity).then(|| {
            let bytes = Vec::with_capacity(capacity);
            cpu_cache::claim_at(bytes.as_ptr(), 2 * CLAIM_AHEAD);
            (buffer.into(), bytes)
        })
    }

    fn admits(&self, buffer: &Buffer, capacity: usize) -> bool {
        let budget = self.budget.as_ref();
        budget.is_none_or(|budget| budget.admits(buffer, capacity))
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
            let mut packer = Packer::for_outputs(BufferBudget::new(budget));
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
        let mut packer = Packer::for_outputs(BufferBudget::new(2 * BUFFER_BYTES));
        let mut first_of_a_run = || {
            let [first, _] = [(); 2].map(|()| add(&mut packer, None, Some(&[0; 1000])));
            packer.flush();
            first
        };
        let is_shared = |record: &Packed| !record.is_alone();
        let slow = [(); 4].map(|()| first_of_a_run());
        assert_eq!(slow.each_ref().map(is_shared), [true, true, false, false]);
        drop(slow);
        assert!(is_shared(&first_of_a_run()));
    }

    fn messages(count: usize) -> Vec<Packed> {
        let mut packer = Packer::default();
        let messages = Vec::from_iter((0..count).map(|_| add(&mut packer, None, Some(&[1; 1000]))));
        packer.flush();
        messages
    }

    fn pass_on(packer: &mut Packer, message: &Packed, index: usize) -> Option<Packed> {
        let mut headers = Headers::default();
        headers.push(b"h", None);
        let fields = Fields {
            key: None,
            value: Some(&[1; 1000]),
            headers: &headers,
        };
        packer.reuse(message, index, fields)
    }

    #[test]
    fn only_an_output_that_equals_its_message_gets_its_bytes() {
        let mut packer = Packer::for_outputs(BufferBudget::new(usize::MAX));
        let same = add(&mut packer, None, Some(&[1; 1000]));
        let mut others = vec![
            add(&mut packer, Some(b""), Some(&[1; 1000])),
            add(&mut packer, Some(&[1]), Some(&[1; 999])),
            add(&mut packer, Some(&[1; 1000]), None),
            add(&mut packer, None, Some(&[2; 1000])),
            same.clone(),
        ];
        packer.flush();
        others[4].truncate_headers(0);
        for other in &others {
            assert_eq!(pass_on(&mut packer, other, 0), None);
        }
        assert_eq!(pass_on(&mut packer, &same, 0), Some(same));
    }

    #[test]
    fn outputs_keep_their_messages_buffers_within_the_budget_and_only_if_they_are_dense() {
        let budget = BufferBudget::new(2 * BUFFER_BYTES);
        let passed = |every: usize| {
            let mut packer = Packer::for_outputs(budget.clone());
            let messages = messages(1000).into_iter().enumerate().step_by(every);
            let outputs = messages.filter_map(|(index, own)| pass_on(&mut packer, &own, index));
            Vec::from_iter(outputs).len()
        };
        assert_eq!(passed(1), 2 * (BUFFER_BYTES / messages(1)[0].length));
        assert_eq!(passed(2 * DENSE), 1);
    }

    #[test]
    fn a_detached_record_keeps_its_bytes_and_not_its_neighbours() {
        let mut records = messages(3);
        let buffer = Arc::downgrade(&records[1].buffer);
        let mut detached = records.remove(1);
        detached.detach();
        assert_eq!(detached, records[0]);
        drop(records);
        assert!(buffer.upgrade().is_none());
    }
}
