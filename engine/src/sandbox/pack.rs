//! The bytes of a packed call: messages in, and one answer out for each. `docs/reference/contract.md` has the layout.

use bytes::{Buf, BufMut, TryGetError};
use smallvec::SmallVec;
use wasmill_core::cpu_cache;

use super::abi::{Answer, Failure, Header, Message, Output, OutputHeader, OutputRef, Retry};

/// A pack takes room in the guest's memory, so only one of a single message is larger than this.
const MAX_PACK_BYTES: usize = 64 << 10;
const MESSAGE_HEAD: usize = 40;
const HEADER_HEAD: usize = 8;

const ABSENT: u32 = u32::MAX;
const NO_TIMESTAMP: i64 = i64::MIN;
const NO_PARTITION: i32 = i32::MIN;

const DONE: u32 = 0;
const RETRY: u32 = 1;
const REJECT: u32 = 2;
const UNAVAILABLE: u32 = 3;
const COUNT: u32 = 4;

/// Reading them takes no fuel, and cannot be interrupted.
const MAX_COUNTS: usize = 100;

pub(super) struct Pack {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Pack {
    /// Takes the first of `messages`, and as many more of its topic as fit.
    pub fn of(messages: &[Message<'_>]) -> Self {
        let mut size = size_of::<u32>();
        let mut count = 0;
        for message in messages {
            let grown = size + packed_size(message);
            if count > 0 && (grown > MAX_PACK_BYTES || !is_same(message.topic, messages[0].topic)) {
                break;
            }
            size = grown;
            count += 1;
        }
        Self::with_size(&messages[..count], size)
    }

    /// Takes all of `messages`, however large.
    pub fn of_batch(messages: &[Message<'_>]) -> Self {
        let size = size_of::<u32>() + messages.iter().map(packed_size).sum::<usize>();
        Self::with_size(messages, size)
    }

    /// The messages have one topic.
    fn with_size(messages: &[Message<'_>], size: usize) -> Self {
        let count = messages.len();
        let mut bytes = Vec::with_capacity(size);
        bytes.put_u32_le(count as u32);
        for (index, message) in messages.iter().enumerate() {
            if let Some(later) = messages.get(index + cpu_cache::AHEAD) {
                later.load_into_cache();
            }
            put_message(&mut bytes, message, index == 0);
        }
        Self { bytes, count }
    }
}

/// The messages of a lane share their topic's name, so it seldom has to be read.
fn is_same(topic: &str, other: &str) -> bool {
    std::ptr::eq(topic, other) || topic == other
}

fn packed_size(message: &Message<'_>) -> usize {
    let size = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
    let headers: usize = message
        .headers
        .iter()
        .map(|header| HEADER_HEAD + header.key.len() + size(header.value))
        .sum();
    MESSAGE_HEAD + message.topic.len() + size(message.key) + headers + size(message.value)
}

fn put_message(bytes: &mut Vec<u8>, message: &Message<'_>, is_new_topic: bool) {
    let length = |field: Option<&[u8]>| field.map_or(ABSENT, |field| field.len() as u32);
    let topic = is_new_topic.then_some(message.topic.as_bytes());
    let mut head = [0; MESSAGE_HEAD];
    let mut fields = &mut head[..];
    fields.put_i64_le(message.offset);
    fields.put_i64_le(message.timestamp.unwrap_or(NO_TIMESTAMP));
    fields.put_i32_le(message.partition);
    fields.put_u32_le(message.attempt);
    fields.put_u32_le(length(topic));
    fields.put_u32_le(length(message.key));
    fields.put_u32_le(length(message.value));
    fields.put_u32_le(message.headers.len() as u32);
    bytes.extend_from_slice(&head);
    bytes.extend_from_slice(topic.unwrap_or_default());
    bytes.extend_from_slice(message.key.unwrap_or_default());
    for header in message.headers {
        bytes.put_u32_le(header.key.len() as u32);
        bytes.put_u32_le(length(header.value));
        bytes.extend_from_slice(header.key.as_bytes());
        bytes.extend_from_slice(header.value.unwrap_or_default());
    }
    bytes.extend_from_slice(message.value.unwrap_or_default());
}

/// How a handler has broken the contract of a packed call.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Breach {
    #[error("its answer is cut short")]
    CutShort,
    #[error("its answer has {0} bytes too many")]
    Trailing(usize),
    #[error("its answer is of the unknown kind {0}")]
    UnknownKind(u32),
    #[error("its answer has a {0} that is absent or not UTF-8")]
    NotText(&'static str),
    #[error("its answer is too large")]
    TooLarge,
    #[error("its answer has more than {MAX_COUNTS} counts")]
    TooManyCounts,
    #[error("it gave no answer")]
    NoAnswer,
    #[error("it answered twice")]
    SecondAnswer,
    #[error("it answered for another message")]
    WrongIndex,
    #[error("it gave outputs for a whole batch, where each belongs to one message")]
    OutputsForAll,
    #[error("it called `finish` outside `handle`")]
    OutsideCall,
}

impl From<TryGetError> for Breach {
    fn from(_: TryGetError) -> Self {
        Self::CutShort
    }
}

/// Visits the name and the amount of each count that comes before an answer, and returns the answer.
#[inline]
pub(super) fn take_counts(
    mut bytes: &[u8],
    mut visit: impl FnMut(&[u8], u64),
) -> Result<&[u8], Breach> {
    let mut room = MAX_COUNTS;
    while let Some(rest) = bytes.strip_prefix(&COUNT.to_le_bytes()) {
        room = room.checked_sub(1).ok_or(Breach::TooManyCounts)?;
        bytes = rest;
        let amount = bytes.try_get_u64_le()?;
        let length = bytes.try_get_u32_le()?;
        let name = bytes.split_off(..length as usize);
        visit(name.ok_or(Breach::CutShort)?, amount);
    }
    Ok(bytes)
}

/// Most answers have one at most.
pub(super) type OutputRefs<'a> = SmallVec<[OutputRef<'a>; 1]>;

/// Refuses an answer whose copy would take more than `room` bytes of the engine's memory.
#[inline]
pub(super) fn read_answer(bytes: &[u8], room: usize) -> Result<Answer<OutputRefs<'_>>, Breach> {
    let mut reader = Reader { rest: bytes, room };
    let answer = match reader.rest.try_get_u32_le()? {
        DONE => {
            let count = reader.rest.try_get_u32_le()?;
            let mut outputs = OutputRefs::with_capacity(reader.room_for::<Output>(count)?);
            for _ in 0..count {
                outputs.push(reader.output()?);
            }
            Ok(outputs)
        }
        RETRY => Err(Failure::Retry(reader.failure()?)),
        REJECT => Err(Failure::Reject(reader.failure()?.reason)),
        UNAVAILABLE => Err(Failure::Unavailable(reader.failure()?)),
        kind => return Err(Breach::UnknownKind(kind)),
    };
    match reader.rest.len() {
        0 => Ok(answer),
        left => Err(Breach::Trailing(left)),
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    room: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    fn output(&mut self) -> Result<OutputRef<'a>, Breach> {
        let timestamp = self.rest.try_get_i64_le()?;
        let partition = self.rest.try_get_i32_le()?;
        let topic_length = self.rest.try_get_u32_le()?;
        let key_length = self.rest.try_get_u32_le()?;
        let value_length = self.rest.try_get_u32_le()?;
        let header_count = self.rest.try_get_u32_le()?;
        let topic = match topic_length {
            ABSENT => None,
            length => Some(self.text(length, "topic")?),
        };
        let key = self.bytes(key_length)?;
        let mut headers = Vec::with_capacity(self.room_for::<OutputHeader>(header_count)?);
        for _ in 0..header_count {
            headers.push(self.header()?);
        }
        let value = self.bytes(value_length)?;
        Ok(OutputRef {
            topic,
            partition: (partition != NO_PARTITION).then_some(partition),
            timestamp: (timestamp != NO_TIMESTAMP).then_some(timestamp),
            key,
            value,
            headers,
        })
    }

    fn header(&mut self) -> Result<Header<'a>, Breach> {
        let key_length = self.rest.try_get_u32_le()?;
        let value_length = self.rest.try_get_u32_le()?;
        let key = self.text(key_length, "header key")?;
        let value = self.bytes(value_length)?;
        Ok(Header { key, value })
    }

    fn failure(&mut self) -> Result<Retry, Breach> {
        let after_ms = self.rest.try_get_u32_le()?;
        let length = self.rest.try_get_u32_le()?;
        Ok(Retry {
            reason: self.text(length, "reason")?.into(),
            after_ms: (after_ms != ABSENT).then_some(after_ms),
        })
    }

    /// Returns the `count`, if so many could follow and be kept.
    fn room_for<T>(&mut self, count: u32) -> Result<usize, Breach> {
        let count = count as usize;
        if count > self.rest.len() {
            return Err(Breach::CutShort);
        }
        self.charge(count * size_of::<T>())?;
        Ok(count)
    }

    fn text(&mut self, length: u32, what: &'static str) -> Result<&'a str, Breach> {
        let bytes = self.bytes(length)?;
        let text = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
        text.ok_or(Breach::NotText(what))
    }

    fn bytes(&mut self, length: u32) -> Result<Option<&'a [u8]>, Breach> {
        if length == ABSENT {
            return Ok(None);
        }
        let bytes = self.rest.split_off(..length as usize);
        let bytes = bytes.ok_or(Breach::CutShort)?;
        self.charge(bytes.len())?;
        Ok(Some(bytes))
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Breach> {
        self.room = self.room.checked_sub(bytes).ok_or(Breach::TooLarge)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// One output with a topic, an empty key, a header without a value, and a value.
    fn answer() -> Vec<u8> {
        let head = words(&[DONE, 1, 7, 0, 3, 1, 0, 2, 1]);
        [&head[..], b"t", &words(&[1, ABSENT]), b"h", b"vv"].concat()
    }

    fn message(value: &[u8]) -> Message<'_> {
        Message {
            topic: "t",
            partition: 3,
            offset: 9,
            timestamp: Some(7),
            key: None,
            value: Some(value),
            headers: &[Header {
                key: "h",
                value: None,
            }],
            attempt: 2,
        }
    }

    #[test]
    fn a_pack_is_laid_out_as_the_contract_says() {
        let head = |topic| words(&[9, 0, 7, 0, 3, 2, topic, ABSENT, 1, 1]);
        let header = [&words(&[1, ABSENT])[..], b"h"].concat();
        let first = [&head(1)[..], b"t", &header, b"a"].concat();
        let second = [&head(ABSENT)[..], &header, b"b"].concat();
        assert_eq!(
            Pack::of(&[message(b"a"), message(b"b")]).bytes,
            [words(&[2]), first, second].concat()
        );
    }

    #[test]
    fn a_large_message_is_packed_alone() {
        let large = vec![0; MAX_PACK_BYTES];
        let messages = [message(b""), message(b""), message(&large), message(b"")];
        let counts = [0, 2, 3].map(|first| Pack::of(&messages[first..]).count);
        assert_eq!(counts, [2, 1, 1]);
    }

    #[test]
    fn an_answer_keeps_empty_and_absent_fields_apart() {
        let answer = answer();
        let outputs = read_answer(&answer, 1000).unwrap().unwrap();
        let [output] = &outputs[..] else { panic!() };
        assert_eq!(output.topic, Some("t"));
        assert_eq!((output.partition, output.timestamp), (Some(3), Some(7)));
        assert_eq!(output.key, Some(&b""[..]));
        assert_eq!(output.value, Some(&b"vv"[..]));
        assert_eq!(output.headers[0].key, "h");
        assert_eq!(output.headers[0].value, None);
    }

    #[test]
    fn a_malformed_answer_is_refused_with_its_cause() {
        let refusal = |bytes: &[u8], room| read_answer(bytes, room).unwrap_err();
        let good = answer();
        for length in 0..good.len() {
            assert_eq!(refusal(&good[..length], 1000), Breach::CutShort);
        }
        assert_eq!(
            refusal(&[&good[..], b"x"].concat(), 1000),
            Breach::Trailing(1)
        );
        assert_eq!(refusal(&good, 10), Breach::TooLarge);
        assert_eq!(refusal(&words(&[5]), 1000), Breach::UnknownKind(5));
        assert_eq!(refusal(&words(&[DONE, u32::MAX]), 1000), Breach::CutShort);
        assert_eq!(
            refusal(&words(&[REJECT, ABSENT, 4, u32::MAX]), 1000),
            Breach::NotText("reason")
        );
    }

    #[test]
    fn counts_come_off_the_front_of_an_answer_whole_and_up_to_the_limit() {
        let count = [&words(&[COUNT, 7, 1, 2])[..], b"ab"].concat();
        for many in [0, 1, MAX_COUNTS] {
            let bytes = [count.repeat(many), answer()].concat();
            let mut counts = Vec::new();
            let rest = take_counts(&bytes, |name, amount| counts.push((name.to_vec(), amount)));
            assert_eq!(rest, Ok(&answer()[..]));
            assert_eq!(counts, vec![(b"ab".to_vec(), 1 << 32 | 7); many]);
        }
        let refusal = |bytes: &[u8]| take_counts(bytes, |_, _| ()).unwrap_err();
        assert_eq!(
            refusal(&count.repeat(MAX_COUNTS + 1)),
            Breach::TooManyCounts
        );
        for length in 4..count.len() {
            assert_eq!(refusal(&count[..length]), Breach::CutShort);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_answer_never_yields_more_than_it_holds(changes: Vec<(prop::sample::Index, u8)>) {
            let mut bytes = answer();
            for (place, byte) in changes.into_iter().take(3) {
                *place.get_mut(&mut bytes) = byte;
            }
            if let Ok(Ok(outputs)) = read_answer(&bytes, 1000) {
                prop_assert!(outputs.iter().map(OutputRef::size).sum::<usize>() < bytes.len());
            }
        }
    }
}
