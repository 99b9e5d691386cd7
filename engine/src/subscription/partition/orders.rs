//! An operator's orders to one partition. Each takes effect between two tries.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tracing::warn;

use super::Partition;

/// A call that holds up a seek for this long is cancelled.
const SEEK_PATIENCE: Duration = Duration::from_secs(10);
/// A seek whose commit keeps failing for this long is given up.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);

/// It is dropped without a word if the partition is not this node's, or is taken away.
pub type Reply = oneshot::Sender<Result<String, String>>;

pub enum Order {
    Seek {
        offset: i64,
        command: String,
        unless_past: bool,
        reply: Reply,
    },
    Skip {
        offset: i64,
        reply: Reply,
    },
    ResetAttempts,
}

/// The order that is being carried out.
pub enum Progress {
    Draining {
        since: Instant,
    },
    Committing {
        offset: i64,
        note: String,
        outcome: String,
        sent: Option<Instant>,
    },
    Skipping,
}

/// The metadata that a seek leaves on commits.
pub fn seek_note(command: &str) -> String {
    format!("wasmill.seek={command}")
}

pub fn seek_outcome(from: Option<i64>, to: i64, stays: bool, dry_run: bool) -> String {
    let from = from.map_or("no offset".into(), |offset| offset.to_string());
    match (stays, dry_run) {
        (true, _) => format!("left at {from}, which is past {to}"),
        (false, true) => format!("would move from {from} to {to}"),
        (false, false) => format!("moved from {from} to {to}"),
    }
}

impl Partition {
    pub fn take_order(&mut self, order: Order) {
        if let Order::ResetAttempts = order {
            self.lane.lock().resets += 1;
            self.lane.wake();
        } else {
            self.orders.push_back(order);
        }
    }

    /// `paused` is the operator's word on this partition, and `quiet` on the node.
    pub fn set_paused(&mut self, paused: bool, quiet: bool, now: Instant) {
        self.paused = paused;
        if std::mem::replace(&mut self.held, paused || quiet) != self.held {
            self.lane.lock().machine.set_paused(self.held, now);
            self.lane.wake();
            self.lane.poller.wake();
        }
    }

    /// Returns whether a commit is needed for things to move on.
    pub(super) fn follow_orders(&mut self) -> bool {
        let Some(order) = self.orders.front() else {
            return false;
        };
        let (now, done) = (Instant::now(), self.lane.lock().machine.committable());
        match (order, &self.progress) {
            // Whoever gets the partition next will not have been told.
            (_, None) if self.is_closing() => self.orders.clear(),
            // The partition has come from a node that obeyed the same command.
            (Order::Seek { command, .. }, None)
                if self
                    .note
                    .as_ref()
                    .is_some_and(|note| *note == seek_note(command)) =>
            {
                self.conclude(Ok("moved already, by its last owner".into()));
            }
            (
                &Order::Seek {
                    offset,
                    unless_past: true,
                    ..
                },
                None,
            ) if done > Some(offset) => {
                self.conclude(Ok(seek_outcome(done, offset, true, false)));
            }
            (Order::Seek { .. }, None) => {
                self.progress = Some(Progress::Draining { since: now });
                self.close(now);
            }
            (
                Order::Seek {
                    offset,
                    command,
                    unless_past,
                    ..
                },
                Some(Progress::Draining { since }),
            ) => {
                if self.is_drained() {
                    let done = self.lane.lock().machine.committable();
                    let past = done.filter(|done| *unless_past && done > offset);
                    let (note, outcome) = (
                        seek_note(command),
                        seek_outcome(done, *offset, past.is_some(), false),
                    );
                    self.progress = Some(Progress::Committing {
                        offset: past.unwrap_or(*offset),
                        note,
                        outcome,
                        sent: None,
                    });
                    return true;
                } else if now - *since >= SEEK_PATIENCE && self.cancel() {
                    warn!(subscription = &*self.shared.config.name, partition = %self.lane.id, "work was cancelled for a seek");
                }
                self.close(now);
            }
            (&Order::Skip { offset, .. }, None) => {
                if self.lane.lock().machine.skip(offset) {
                    self.progress = Some(Progress::Skipping);
                    self.lane.wake();
                    self.lane.poller.wake();
                } else {
                    let at = done.map_or(String::new(), |done| {
                        format!("; the partition is at {done}")
                    });
                    self.conclude(Err(format!("offset {offset} is not being tried{at}")));
                }
            }
            (&Order::Skip { offset, .. }, Some(_)) => {
                let lane = self.lane.clone();
                let machine = &lane.lock().machine;
                let awaits_commit =
                    machine.committable() > Some(offset) && machine.committed() <= Some(offset);
                if awaits_commit || machine.running().any(|(running, _)| running == offset) {
                    return awaits_commit;
                }
                self.progress = None;
                self.conclude(match () {
                    () if machine.committed() > Some(offset) => Ok(format!("offset {offset} is behind it")),
                    () if machine.position() <= Some(offset) => {
                        Err("the partition went back before it could skip".into())
                    }
                    () => Ok(format!(
                        "offset {offset} is skipped, but no commit can keep that until the messages before it end"
                    )),
                });
            }
            _ => return true,
        }
        false
    }

    /// What to commit, if Kafka does not have it yet, and the note that goes with it. A seek's note
    /// stays on all later commits, so that the next owner can tell that the seek is done.
    pub fn start_commit(&mut self) -> Option<(i64, Option<String>)> {
        if let Some(Progress::Committing { note, sent, .. }) = &mut self.progress {
            self.note = Some(note.clone());
            if sent.get_or_insert_with(Instant::now).elapsed() >= COMMIT_PATIENCE {
                let done = self.lane.lock().machine.committable();
                self.note = None;
                self.reopen(
                    done,
                    Err(
                        "Kafka did not take the commit, so the partition goes on where it was"
                            .into(),
                    ),
                );
                // What Kafka has is not known, so this is committed whatever it is.
                self.lane.lock().machine.set_committed(-1);
            }
        }
        Some((self.uncommitted()?, self.note.clone()))
    }

    /// Returns false if the commit was not a seek's.
    pub(super) fn finish_seek(&mut self, committed: i64) -> bool {
        let is_it = |progress: &mut Progress| matches!(progress, Progress::Committing { offset, sent: Some(_), .. } if *offset == committed);
        let Some(Progress::Committing { outcome, .. }) = self.progress.take_if(is_it) else {
            return false;
        };
        self.reopen(Some(committed), Ok(outcome));
        true
    }

    fn reopen(&mut self, offset: Option<i64>, result: Result<String, String>) {
        self.restart_lane(offset);
        (self.seek_to, self.closed_at, self.cancelled, self.progress) = (offset, None, false, None);
        self.conclude(result);
    }

    fn conclude(&mut self, result: Result<String, String>) {
        if let Some(Order::Seek { reply, .. } | Order::Skip { reply, .. }) = self.orders.pop_front()
        {
            let _ = reply.send(result);
        }
    }
}
