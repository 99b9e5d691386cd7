//! What a commit carries beside its offset. It is a stored format: to change it, change the prefix.
//!
//! It is `wm1:` and then [`Wire`] in postcard and base64. With stores it is `wm2:`, and the message
//! time follows that. Metadata that cannot be read, or that
//! does not fit, costs duplicates and never loss. The first release copies any that starts with
//! `wasmill.` onto its own commits, so nothing that depends on the offset may start that way.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::Checkpoint;
use crate::{KeyHash, Offset, TopicId};

const PREFIX: &str = "wm1:";
const PREFIX_WITH_STORES: &str = "wm2:";
const SEEK_PREFIX: &str = "wasmill.seek=";
/// Kafka's default `offset.metadata.max.bytes`.
pub const DEFAULT_LIMIT: usize = 4096;
/// The most characters that one more unfinished message or key can add.
pub(crate) const MAX_ENTRY_LENGTH: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub checkpoint: Checkpoint,
    /// The topic that the offsets are of.
    pub topic_id: Option<TopicId>,
    /// The last seek command that was obeyed, so that the next owner does not obey it again.
    pub seek: Option<String>,
}

/// Offsets are counted from `offset`.
#[derive(Deserialize, Serialize)]
struct Wire {
    /// That of the commit, in case a tool has copied the metadata to another.
    offset: i64,
    topic_id: Option<TopicId>,
    seek: Option<String>,
    length: u64,
    leader_epoch: Option<i32>,
    owed: Owed,
    owed_keys: Vec<(KeyHash, u64)>,
}

#[derive(Deserialize, Serialize)]
enum Owed {
    /// For each range, how many offsets lie before it and in it.
    Runs(Vec<(u64, u64)>),
    /// The lowest bit comes first.
    Bitmap(Vec<u8>),
}

/// The metadata of a seek's own commit. Without stores, every release compares it exactly.
pub fn of_seek(command: &str, to: &Checkpoint) -> String {
    if to.message_time.is_none() {
        return format!("{SEEK_PREFIX}{command}");
    }
    Metadata {
        checkpoint: to.clone(),
        topic_id: None,
        seek: Some(command.into()),
    }
    .to_text()
}

/// About how many characters the checkpoint takes.
pub(crate) fn length(checkpoint: &Checkpoint) -> usize {
    Metadata {
        checkpoint: checkpoint.clone(),
        ..Metadata::default()
    }
    .to_text()
    .len()
}

/// How much of `limit` is left for [`length`], beside a topic's id and this seek.
pub(crate) fn room(limit: usize, seek: Option<&str>) -> usize {
    let bytes = size_of::<TopicId>() + seek.map_or(0, |seek| seek.len() + 2);
    limit.saturating_sub((4 * bytes).div_ceil(3) + 1)
}

impl Metadata {
    /// Leaves out the highest finished offsets until it fits in `limit` characters.
    pub fn encode(mut self, limit: usize) -> String {
        loop {
            let text = self.to_text();
            let Checkpoint { offset, end, .. } = self.checkpoint;
            if text.len() <= limit {
                return text;
            } else if end == offset {
                return String::new();
            }
            self.checkpoint.truncate(offset + end.since(offset) / 4 * 3);
        }
    }

    fn to_text(&self) -> String {
        let checkpoint = &self.checkpoint;
        let base = checkpoint.offset;
        let wire = Wire {
            offset: base.0,
            topic_id: self.topic_id,
            seek: self.seek.clone(),
            length: checkpoint.end.since(base),
            leader_epoch: checkpoint.leader_epoch,
            owed: Owed::shortest(base, &checkpoint.owed),
            owed_keys: checkpoint
                .owed_keys
                .iter()
                .map(|&(key, from)| (key, from.since(base)))
                .collect(),
        };
        let (prefix, bytes) = match checkpoint.message_time {
            Some(time) => (PREFIX_WITH_STORES, postcard::to_allocvec(&(wire, time))),
            None => (PREFIX, postcard::to_allocvec(&wire)),
        };
        let encoded = BASE64_STANDARD_NO_PAD.encode(bytes.unwrap_or_default());
        format!("{prefix}{encoded}")
    }

    /// What a commit of `offset` says. Any text will do, whoever wrote it.
    pub fn decode(offset: Offset, text: &str) -> Self {
        Self::from_text(offset, text).unwrap_or_else(|| Self {
            checkpoint: Checkpoint::at(offset),
            topic_id: None,
            seek: text.strip_prefix(SEEK_PREFIX).map(Into::into),
        })
    }

    fn from_text(base: Offset, text: &str) -> Option<Self> {
        let (prefix, encoded) = text.split_at_checked(PREFIX.len())?;
        let bytes = BASE64_STANDARD_NO_PAD.decode(encoded).ok()?;
        let (wire, rest): (Wire, _) = postcard::take_from_bytes(&bytes).ok()?;
        let (message_time, rest) = match prefix {
            PREFIX => (None, rest),
            PREFIX_WITH_STORES => {
                let (time, rest) = postcard::take_from_bytes(rest).ok()?;
                (Some(time), rest)
            }
            _ => return None,
        };
        let checkpoint = Checkpoint {
            offset: base,
            end: base + wire.length,
            leader_epoch: wire.leader_epoch,
            owed: wire.owed.ranges(base),
            message_time,
            owed_keys: wire
                .owed_keys
                .iter()
                .map(|&(key, from)| (key, base + from))
                .collect(),
        };
        let is_sound = rest.is_empty()
            && wire.offset == base.0
            && checkpoint
                .owed
                .iter()
                .all(|range| range.start < range.end && range.end <= checkpoint.end);
        is_sound.then_some(Self {
            checkpoint,
            topic_id: wire.topic_id,
            seek: wire.seek,
        })
    }

    /// Where to start in the topic that has this id now. `None` if the commit is of an earlier topic.
    pub fn checkpoint_for(&self, topic_id: Option<TopicId>) -> Option<Checkpoint> {
        match (topic_id, self.topic_id) {
            (Some(present), Some(committed)) if present.replaces(committed) => None,
            (present, committed) if present == committed => Some(self.checkpoint.clone()),
            _ => Some(self.checkpoint.moved_to(self.checkpoint.offset)),
        }
    }
}

impl Owed {
    fn shortest(base: Offset, ranges: &[Range<Offset>]) -> Self {
        let mut end = base;
        let run = |range: &Range<Offset>| {
            let before = range.start.since(std::mem::replace(&mut end, range.end));
            (before, range.end.since(range.start))
        };
        let runs = Vec::from_iter(ranges.iter().map(run));
        let bitmap_bytes = end.since(base).div_ceil(8);
        if bitmap_bytes >= 2 * runs.len() as u64 {
            return Self::Runs(runs);
        }
        let mut bitmap = vec![0; bitmap_bytes as usize];
        for bit in ranges
            .iter()
            .flat_map(|range| range.start.since(base)..range.end.since(base))
        {
            bitmap[bit as usize / 8] |= 1 << (bit % 8);
        }
        Self::Bitmap(bitmap)
    }

    fn ranges(&self, base: Offset) -> Vec<Range<Offset>> {
        let mut ranges: Vec<Range<Offset>> = Vec::new();
        match self {
            Self::Runs(runs) => {
                for &(before, length) in runs {
                    let start = ranges.last().map_or(base, |last| last.end) + before;
                    ranges.push(start..start + length);
                }
            }
            Self::Bitmap(bitmap) => {
                let bits =
                    (0..bitmap.len() * 8).filter(|bit| bitmap[bit / 8] & (1 << (bit % 8)) != 0);
                for offset in bits.map(|bit| base + bit as u64) {
                    match ranges.last_mut().filter(|last| last.end == offset) {
                        Some(last) => last.end = offset.next(),
                        None => ranges.push(offset..offset.next()),
                    }
                }
            }
        }
        ranges
    }
}
