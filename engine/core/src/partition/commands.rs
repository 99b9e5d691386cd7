//! An operator's commands to one partition. Each takes effect between two tries.

use std::fmt;
use std::time::{Duration, Instant};

use super::Partition;
use crate::lane::{Checkpoint, Lanes};
use crate::payload::Payloads;
use crate::pipeline::{Action, Notice, Outbox};
use crate::{Generation, Offset};

/// A call that holds up a seek for this long is cancelled.
const SEEK_PATIENCE: Duration = Duration::from_secs(10);
/// A seek whose commit keeps failing for this long is given up.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);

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
    Skip(Offset),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandOutcome {
    Moved {
        from: Option<Offset>,
        to: Offset,
    },
    WouldMove {
        from: Option<Offset>,
        to: Offset,
    },
    LeftPast {
        at: Offset,
        to: Offset,
    },
    MovedByLastOwner,
    /// The committed offset has passed the message.
    Passed(Offset),
    /// The commit's metadata says that the message is finished.
    Skipped(Offset),
    SkippedUncommitted(Offset),
}

impl fmt::Display for CommandOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |offset: &Option<Offset>| {
            offset.map_or("no offset".into(), |offset| offset.to_string())
        };
        match self {
            Self::Moved { from, to } => write!(f, "moved from {} to {to}", name(from)),
            Self::WouldMove { from, to } => write!(f, "would move from {} to {to}", name(from)),
            Self::LeftPast { at, to } => write!(f, "left at {at}, which is past {to}"),
            Self::MovedByLastOwner => f.write_str("moved already, by its last owner"),
            Self::Passed(offset) => write!(f, "offset {offset} is behind it"),
            Self::Skipped(offset) => write!(f, "offset {offset} is skipped"),
            Self::SkippedUncommitted(offset) => {
                write!(
                    f,
                    "offset {offset} is skipped, but no commit can keep that until the messages before it end"
                )
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("offset {offset} is not being tried{}", at.map_or(String::new(), |at| format!("; the partition is at {at}")))]
    NotBeingTried { offset: Offset, at: Option<Offset> },
    #[error("the partition went back before it could skip")]
    WentBack,
    #[error("Kafka did not take the commit, so the partition goes on where it was")]
    CommitFailed,
}

/// How far the first command has got.
#[derive(Clone, Copy)]
pub(super) enum Progress {
    Draining {
        since: Instant,
    },
    CommittingSeek {
        offset: Offset,
        outcome: CommandOutcome,
        since: Instant,
    },
    Skipping {
        generation: Generation,
    },
    CommittingSkip {
        generation: Generation,
    },
}

impl<P: Payloads> Partition<P> {
    pub fn take_command(&mut self, id: CommandId, command: PartitionCommand) {
        self.commands.push_back((id, command));
    }

    pub fn follow_commands(&mut self, lanes: &mut Lanes<P>) {
        while let Some((_, command)) = self.commands.front().cloned() {
            let waiting = self.commands.len();
            match command {
                // Whoever gets the partition next will not have been told.
                _ if self.progress.is_none() && lanes.get(self.generation).is_closing() => {
                    self.drop_commands(&mut lanes.cx.out);
                }
                PartitionCommand::Seek {
                    offset,
                    command,
                    unless_past,
                } => self.seek(offset, &command, unless_past, lanes),
                PartitionCommand::Skip(offset) => self.skip(offset, lanes),
            }
            if self.commands.len() == waiting {
                return;
            }
        }
    }

    fn seek(&mut self, to: Offset, command: &str, unless_past: bool, lanes: &mut Lanes<P>) {
        let (lane, cx) = lanes.get_mut(self.generation);
        let now = cx.out.now;
        let past = lane.committable().filter(|&at| unless_past && at > to);
        if self.progress.is_none() {
            if self.last_seek.as_deref() == Some(command) {
                return self.conclude(Ok(CommandOutcome::MovedByLastOwner), &mut cx.out);
            } else if let Some(at) = past {
                return self.conclude(Ok(CommandOutcome::LeftPast { at, to }), &mut cx.out);
            }
            lane.close(cx);
            self.progress = Some(Progress::Draining { since: now });
        }
        if let Some(Progress::Draining { since }) = self.progress {
            if !lane.is_at_rest() && !cx.out.is_due(since + SEEK_PATIENCE) {
                return;
            }
            if lane.cancel(cx) {
                cx.out.notice(Notice::CancelledForSeek(self.id.clone()));
            }
            if let Some(at) = past {
                return self.carry_on(Ok(CommandOutcome::LeftPast { at, to }), lanes);
            }
            let outcome = CommandOutcome::Moved {
                from: lane.committable(),
                to,
            };
            self.progress = Some(Progress::CommittingSeek {
                offset: to,
                outcome,
                since: now,
            });
        }
        if matches!(self.progress, Some(Progress::CommittingSeek { since, .. }) if cx.out.is_due(since + COMMIT_PATIENCE))
        {
            self.carry_on(Err(CommandError::CommitFailed), lanes);
        }
    }

    /// Ends a seek that has closed the lane, without moving.
    fn carry_on(&mut self, result: Result<CommandOutcome, CommandError>, lanes: &mut Lanes<P>) {
        self.restart(lanes.get(self.generation).checkpoint(), lanes);
        self.conclude(result, &mut lanes.cx.out);
    }

    /// Kafka has taken the seek's commit.
    pub(super) fn finish_seek(&mut self, lanes: &mut Lanes<P>) {
        if let Some(Progress::CommittingSeek {
            offset, outcome, ..
        }) = self.progress
        {
            self.last_seek = self.seek_under_way().map(Into::into);
            self.restart(Some(Checkpoint::at(offset)), lanes);
            self.conclude(Ok(outcome), &mut lanes.cx.out);
        }
    }

    fn skip(&mut self, offset: Offset, lanes: &mut Lanes<P>) {
        let generation = self.generation;
        let (lane, cx) = lanes.get_mut(generation);
        let result = match self.progress {
            None if lane.skip(offset, cx) => {
                self.progress = Some(Progress::Skipping { generation });
                return self.skip(offset, lanes);
            }
            None => Err(CommandError::NotBeingTried {
                offset,
                at: lane.committable(),
            }),
            Some(
                Progress::Skipping { generation: began }
                | Progress::CommittingSkip { generation: began },
            ) if began != generation => Err(CommandError::WentBack),
            Some(_) if lane.holds(offset) => return,
            Some(_) => match lane
                .committed()
                .filter(|committed| has_finished(committed, offset))
            {
                Some(committed) if committed.offset > offset => Ok(CommandOutcome::Passed(offset)),
                Some(_) => Ok(CommandOutcome::Skipped(offset)),
                None if lane
                    .checkpoint()
                    .is_some_and(|checkpoint| has_finished(&checkpoint, offset)) =>
                {
                    self.progress = Some(Progress::CommittingSkip { generation });
                    return;
                }
                None => Ok(CommandOutcome::SkippedUncommitted(offset)),
            },
        };
        self.conclude(result, &mut cx.out);
    }

    pub(super) fn seek_to_commit(&self) -> Option<Offset> {
        match self.progress? {
            Progress::CommittingSeek { offset, .. } => Some(offset),
            _ => None,
        }
    }

    pub(super) fn seek_under_way(&self) -> Option<&str> {
        match &self.commands.front()?.1 {
            PartitionCommand::Seek { command, .. } => Some(command),
            PartitionCommand::Skip(_) => None,
        }
    }

    pub(super) fn command_awaits_commit(&self) -> bool {
        matches!(
            self.progress,
            Some(Progress::CommittingSeek { .. } | Progress::CommittingSkip { .. })
        )
    }

    fn conclude(&mut self, result: Result<CommandOutcome, CommandError>, out: &mut Outbox<P>) {
        self.progress = None;
        if let Some((id, _)) = self.commands.pop_front() {
            out.push(Action::Reply(id, Some(result)));
        }
    }

    pub(super) fn drop_commands(&mut self, out: &mut Outbox<P>) {
        self.commands
            .drain(..)
            .for_each(|(id, _)| out.push(Action::Reply(id, None)));
    }
}

/// Whether a message that is no longer held is finished in this checkpoint. Its key is not known any
/// more, but while it was failing, its key's entry started at it.
fn has_finished(checkpoint: &Checkpoint, offset: Offset) -> bool {
    checkpoint.is_finished(offset, None)
        && checkpoint.owed_keys.iter().all(|&(_, from)| from != offset)
}
