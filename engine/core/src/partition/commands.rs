//! An operator's commands to one partition. One that expires, or that a later seek overtakes before it
//! has taken effect, never acts.

use std::time::{Duration, Instant};

use super::{Partition, plan_seek};
use crate::action::Action;
use crate::action::notice::Notice;
use crate::action::outbox::Outbox;
use crate::checkpoint::Checkpoint;
use crate::command::{CommandError, CommandOutcome, Instruction, PartitionCommand};
use crate::counters::MessageOutcome;
use crate::lane::Lanes;
use crate::payload::Payloads;
use crate::{Generation, Offset};

/// A call that holds up a seek for this long is cancelled, or sooner if the seek would expire.
const SEEK_PATIENCE: Duration = Duration::from_secs(10);
/// A seek whose commit keeps failing for this long is given up.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);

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
    pub fn take_command(&mut self, instruction: Instruction, lanes: &mut Lanes<P>) {
        let PartitionCommand::PreviewSeek {
            offset,
            unless_past,
        } = instruction.command
        else {
            return self.commands.push_back(instruction);
        };
        let checkpoint = lanes.get(self.generation).checkpoint();
        let outcome = plan_seek(checkpoint.as_ref(), offset, unless_past);
        let reply = Some(outcome.map(CommandOutcome::as_preview));
        lanes.cx.out.push(Action::Reply(instruction.id, reply));
    }

    pub fn follow_commands(&mut self, lanes: &mut Lanes<P>) {
        while let Some(Instruction {
            command, expires, ..
        }) = self.commands.front().cloned()
        {
            let waiting = self.commands.len();
            let hindrance = self.hindrance(expires, &mut lanes.cx.out);
            let is_draining = matches!(self.progress, Some(Progress::Draining { .. }));
            match hindrance {
                // Whoever gets the partition next will not have been told.
                _ if self.progress.is_none() && lanes.get(self.generation).is_closing() => {
                    self.drop_commands(&mut lanes.cx.out)
                }
                Some(error) if self.progress.is_none() => self.reply(Err(error), &mut lanes.cx.out),
                // The later seek takes over the lane that this one has closed.
                Some(error @ CommandError::Overtaken) if is_draining => {
                    self.reply(Err(error), &mut lanes.cx.out)
                }
                Some(error) if is_draining => self.carry_on(Err(error), lanes),
                _ => match command {
                    PartitionCommand::Seek {
                        offset,
                        command,
                        unless_past,
                    } => self.seek(offset, &command, unless_past, expires, lanes),
                    PartitionCommand::Skip(offset) => self.skip(offset, hindrance, lanes),
                    // It is answered at once, and never waits here.
                    PartitionCommand::PreviewSeek { .. } => {}
                },
            }
            if self.commands.len() == waiting {
                return;
            }
        }
    }

    /// Why the first command must not take effect, unless it has already.
    fn hindrance(&self, expires: Instant, out: &mut Outbox<P>) -> Option<CommandError> {
        let overtakes = |later: &Instruction| {
            matches!(later.command, PartitionCommand::Seek { .. }) && later.expires > out.now
        };
        if self.commands.iter().skip(1).any(overtakes) {
            return Some(CommandError::Overtaken);
        }
        out.is_due(expires).then_some(CommandError::Expired)
    }

    fn seek(
        &mut self,
        to: Offset,
        command: &str,
        unless_past: bool,
        expires: Instant,
        lanes: &mut Lanes<P>,
    ) {
        let (lane, cx) = lanes.get_mut(self.generation);
        let now = cx.out.now;
        if self.progress.is_none() {
            if self.last_seek.as_deref() == Some(command) {
                return self.conclude(Ok(CommandOutcome::MovedByLastOwner), &mut cx.out);
            }
            let outcome = plan_seek(lane.checkpoint().as_ref(), to, unless_past);
            if !matches!(outcome, Ok(CommandOutcome::Moved { .. })) {
                return self.conclude(outcome, &mut cx.out);
            }
            lane.close(cx);
            self.progress = Some(Progress::Draining { since: now });
        }
        if let Some(Progress::Draining { since }) = self.progress {
            // Half of the command's time is kept for the commit.
            let patience = SEEK_PATIENCE.min(expires.saturating_duration_since(since) / 2);
            if !lane.is_at_rest() && !cx.out.is_due(since + patience) {
                return;
            }
            if lane.cancel(cx) {
                cx.out.notice(Notice::CancelledForSeek(self.id.clone()));
            }
            let outcome = match plan_seek(lane.checkpoint().as_ref(), to, unless_past) {
                Ok(moved @ CommandOutcome::Moved { .. }) => moved,
                unmoved => return self.carry_on(unmoved, lanes),
            };
            self.progress = Some(Progress::CommittingSeek {
                offset: to,
                outcome,
                since: now,
            });
        }
        if let Some(Progress::CommittingSeek { since, .. }) = self.progress
            && cx.out.is_due(expires.min(since + COMMIT_PATIENCE))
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
            self.restart(Some(self.checkpoint_at(offset, lanes)), lanes);
            self.conclude(Ok(outcome), &mut lanes.cx.out);
        }
    }

    fn skip(&mut self, offset: Offset, hindrance: Option<CommandError>, lanes: &mut Lanes<P>) {
        let generation = self.generation;
        let (lane, cx) = lanes.get_mut(generation);
        match self.progress {
            None if lane.skip(offset, cx) => {
                self.progress = Some(Progress::Skipping { generation })
            }
            None => {
                let at = lane.committable();
                return self.conclude(Err(CommandError::NotBeingTried { offset, at }), &mut cx.out);
            }
            Some(
                Progress::Skipping { generation: began }
                | Progress::CommittingSkip { generation: began },
            ) if began != generation => {
                return self.conclude(Err(CommandError::WentBack), &mut cx.out);
            }
            // By now its call may be alone in its run, and can be cancelled.
            Some(_) if lane.holds(offset) && hindrance.is_none() => _ = lane.skip(offset, cx),
            Some(_) => {}
        }
        if lane.holds(offset) {
            if let Some(error) = hindrance {
                lane.withdraw_skip(offset);
                self.conclude(Err(error), &mut cx.out);
            }
            return;
        }
        let is_committed = lane
            .committed()
            .is_some_and(|committed| has_finished(committed, offset));
        let can_commit = lane
            .checkpoint()
            .is_some_and(|checkpoint| has_finished(&checkpoint, offset));
        let result = match (lane.take_missed_skip(), is_committed) {
            (Some(MessageOutcome::DeadLettered), _) => Err(CommandError::DeadLettered(offset)),
            (Some(_), _) => Err(CommandError::Handled(offset)),
            (None, true) => Ok(CommandOutcome::Skipped(offset)),
            (None, false) if can_commit && hindrance.is_none() => {
                self.progress = Some(Progress::CommittingSkip { generation });
                return;
            }
            (None, false) => Ok(CommandOutcome::SkippedUncommitted(offset)),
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
        match &self.commands.front()?.command {
            PartitionCommand::Seek { command, .. } => Some(command),
            _ => None,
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
        self.reply(result, out);
    }

    fn reply(&mut self, result: Result<CommandOutcome, CommandError>, out: &mut Outbox<P>) {
        if let Some(instruction) = self.commands.pop_front() {
            out.push(Action::Reply(instruction.id, Some(result)));
        }
    }

    pub(super) fn drop_commands(&mut self, out: &mut Outbox<P>) {
        if self.command_awaits_commit() {
            self.conclude(Err(CommandError::Unconfirmed), out);
        }
        for instruction in self.commands.drain(..) {
            out.push(Action::Reply(instruction.id, None));
        }
    }
}

/// Whether a message that is no longer held is finished in this checkpoint. Its key is not known any
/// more, but while it was failing, its key's entry started at it.
fn has_finished(checkpoint: &Checkpoint, offset: Offset) -> bool {
    checkpoint.is_finished(offset, None)
        && checkpoint.owed_keys.iter().all(|&(_, from)| from != offset)
}
