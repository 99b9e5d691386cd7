//! An operator's commands to one partition, and their answers.

use std::fmt;
use std::time::Instant;

use crate::Offset;
use crate::checkpoint::Checkpoint;

/// The driver's own name for a command, by which it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId(pub u64);

#[derive(Clone, Debug)]
pub enum PartitionCommand {
    Seek {
        offset: Offset,
        /// Its id in the cluster.
        command: String,
        unless_past: bool,
    },
    /// Says what that seek would do now.
    PreviewSeek {
        offset: Offset,
        unless_past: bool,
    },
    Skip(Offset),
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub id: CommandId,
    pub command: PartitionCommand,
    pub expires: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandOutcome {
    Moved {
        from: Option<Offset>,
        to: Offset,
        counts: Option<SeekCounts>,
    },
    WouldMove {
        from: Option<Offset>,
        to: Offset,
        counts: Option<SeekCounts>,
    },
    LeftPast {
        at: Offset,
        to: Offset,
    },
    MovedByLastOwner,
    /// A commit says that the message is finished.
    Skipped(Offset),
    SkippedUncommitted(Offset),
}

impl CommandOutcome {
    /// The same, for a dry run.
    pub fn as_preview(self) -> Self {
        match self {
            Self::Moved { from, to, counts } => Self::WouldMove { from, to, counts },
            other => other,
        }
    }

    pub fn counts(self) -> Option<SeekCounts> {
        match self {
            Self::Moved { counts, .. } | Self::WouldMove { counts, .. } => counts,
            Self::LeftPast { .. } => Some(SeekCounts {
                skipped: 0,
                repeated: 0,
            }),
            _ => None,
        }
    }
}

impl fmt::Display for CommandOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |offset: &Option<Offset>| {
            offset.map_or("no offset".into(), |offset| offset.to_string())
        };
        match self {
            Self::Moved { from, to, .. } => write!(f, "moved from {} to {to}", name(from)),
            Self::WouldMove { from, to, .. } => write!(f, "would move from {} to {to}", name(from)),
            Self::LeftPast { at, to } => write!(f, "left at {at}, which is past {to}"),
            Self::MovedByLastOwner => f.write_str("moved already, by its last owner"),
            Self::Skipped(offset) => write!(f, "offset {offset} is skipped"),
            Self::SkippedUncommitted(offset) => {
                write!(
                    f,
                    "offset {offset} is skipped, but that is not committed yet, so a crash would bring it back"
                )
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("offset {offset} is not being tried{}", at.map_or(String::new(), |at| format!("; the partition is at {at}")))]
    NotBeingTried { offset: Offset, at: Option<Offset> },
    #[error(
        "the subscription has stores, so messages that are handled again would change them twice; to start over, give it a new `group`"
    )]
    WouldRepeatState,
    #[error("the partition went back before it could skip")]
    WentBack,
    #[error("Kafka did not confirm the commit in time, so the partition is put back where it was")]
    CommitFailed,
    #[error(
        "the partition was lost while the commit was under way, so it is not known whether that holds"
    )]
    Unconfirmed,
    #[error("offset {0} was handled before it could be skipped")]
    Handled(Offset),
    #[error("offset {0} was dead-lettered before it could be skipped")]
    DeadLettered(Offset),
    #[error("the command expired before it could act, and has changed nothing")]
    Expired,
    #[error("a later seek has overtaken the command, which has changed nothing")]
    Overtaken,
}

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
    pub(super) fn between(from: &Checkpoint, to: Offset) -> Self {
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
