//! What a seek would do. The owner, a dry run and a sender that acts alone all ask here.

use super::{CommandError, CommandOutcome};
use crate::Offset;
use crate::lane::Checkpoint;

/// Both are of offsets. Compaction and transactions leave some of those without a message, and the
/// messages of a stuck key are not known one by one, so the real numbers may be lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeekCounts {
    /// Unfinished, and passed over.
    pub skipped: u64,
    /// Finished, and handled again.
    pub repeated: u64,
}

impl SeekCounts {
    fn between(from: &Checkpoint, to: Offset) -> Self {
        let owed_in = |start: Offset, end: Offset| -> u64 {
            let overlaps = from
                .owed
                .iter()
                .map(|range| range.end.min(end).since(range.start.max(start)));
            overlaps.sum()
        };
        // From here on, any message may be unfinished.
        let doubtful = from
            .owed_keys
            .iter()
            .map(|&(_, start)| start)
            .fold(from.end, Offset::min);
        Self {
            skipped: owed_in(from.offset, to.min(doubtful)) + to.since(doubtful),
            repeated: from.end.since(to) - owed_in(to, from.end),
        }
    }
}

/// `from` is what the partition has finished, if that is known.
pub fn plan_seek(
    from: Option<&Checkpoint>,
    to: Offset,
    unless_past: bool,
) -> Result<CommandOutcome, CommandError> {
    let counts = from.map(|from| SeekCounts::between(from, to));
    let repeats = counts.is_some_and(|counts| counts.repeated > 0);
    Ok(match from {
        Some(from) if unless_past && from.offset > to => CommandOutcome::LeftPast {
            at: from.offset,
            to,
        },
        Some(from) if repeats && from.message_time.is_some() => {
            return Err(CommandError::WouldRepeatState);
        }
        _ => CommandOutcome::Moved {
            from: from.map(|from| from.offset),
            to,
            counts,
        },
    })
}
