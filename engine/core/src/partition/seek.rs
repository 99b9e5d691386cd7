//! What a seek would do. The owner, a dry run and a sender that acts alone all ask here.

use crate::Offset;
use crate::checkpoint::Checkpoint;
use crate::command::{CommandError, CommandOutcome, SeekCounts};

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
