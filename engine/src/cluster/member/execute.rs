//! A node carries out a command: acceptance, the work, then the result.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::info;
use wasmill_core::command::{CommandError, CommandOutcome, PartitionCommand};

use super::Member;
use super::letters::job::Task;
use crate::cluster::now;
use crate::cluster::wire::{
    Action, Answer, Outcome, PartitionOutcome, PartitionTarget, Pause, Record, Request,
};
use crate::handler;
use crate::kafka::{Offset, TopicPartition};
use crate::node::{CommandReply, Ending, PartitionStatus};

const LOOK_EVERY: Duration = Duration::from_millis(20);
const MAX_RETRIED_BYTES: usize = 900_000;
const UNFINISHED: &str = "but a call, an output or a commit was still unfinished at the timeout";

type Execution = Pin<Box<dyn Future<Output = Outcome> + Send>>;

fn finished(outcome: Outcome) -> Execution {
    Box::pin(std::future::ready(outcome))
}

fn expiry(request: &Request) -> Instant {
    let time_left = request
        .expires_at
        .saturating_sub(now())
        .clamp(0, u32::MAX.into());
    Instant::now() + Duration::from_millis(time_left as u64)
}

fn stopped(ending: Ending) -> Outcome {
    match ending {
        Ending::Clean => Outcome::done("stopped, with all its work committed"),
        Ending::Forced => {
            Outcome::failed("the stop had to be forced, so some messages will be handled again")
        }
        Ending::Failed(why) => Outcome::failed(format!("stopped: {why}")),
    }
}

impl From<Request> for handler::Command {
    fn from(Request { id, who, why, .. }: Request) -> Self {
        Self { id, who, why }
    }
}

impl PartitionTarget {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(self.topic.as_str(), self.partition)
    }

    pub fn outcome(&self, outcome: Outcome) -> PartitionOutcome {
        PartitionOutcome {
            topic: self.topic.clone(),
            partition: self.partition,
            failed: outcome.failed,
            message: outcome.message,
            skipped: None,
            repeated: None,
        }
    }

    pub fn counted(&self, done: CommandOutcome) -> PartitionOutcome {
        PartitionOutcome {
            skipped: done.counts().map(|counts| counts.skipped),
            repeated: done.counts().map(|counts| counts.repeated),
            ..self.outcome(Outcome::done(done))
        }
    }

    pub fn pause(&self, subscription: &str, until: Option<i64>, command: &str) -> Record {
        Record::Pause(Pause {
            subscription: subscription.into(),
            topic: Some(self.topic.clone()),
            partition: Some(self.partition),
            until,
            command: command.into(),
        })
    }
}

impl PartitionOutcome {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(self.topic.as_str(), self.partition)
    }
}

impl Member {
    /// Commands take effect in the order of the log.
    pub fn obey(self: &Arc<Self>, request: Request) {
        let action = serde_json::to_string(&request.action).unwrap_or_default();
        info!(
            id = request.id,
            who = request.who,
            why = request.why,
            action,
            "a command was accepted"
        );
        let id = request.id.clone();
        let by = self.me.clone();
        let answer = move |outcome| Answer {
            id: id.clone(),
            by: by.clone(),
            at: now(),
            outcome,
        };
        let acceptance = tokio::spawn(self.deliver(Record::Acceptance(answer(Outcome::default()))));
        let is_trace = matches!(request.action, Action::Trace { .. });
        let ends_with_node =
            matches!(request.action, Action::Stop { .. }) || request.action.letters_of().is_some();
        let busy = ends_with_node.then(|| self.exit.clone().try_read_owned());
        let member = self.clone();
        let execution = match request.action {
            // A trace changes nothing, and the other two are stored whatever a node does.
            Action::Trace { .. } | Action::Pause { .. } | Action::Resume { .. } => {
                self.clone().begin(request)
            }
            _ => self.clone().begin_once_accepted(request, acceptance),
        };
        tokio::spawn(async move {
            let result = Record::Result(answer(execution.await));
            // These go first, so that whoever has the result sees its effect in the status and the history.
            if !is_trace {
                member.share_versions(true);
                tokio::spawn(member.report(None));
            }
            member.deliver(result).await;
            drop(busy);
        });
    }

    /// Keeps trying, since a command without its result would seem to run for ever. The first try is queued at once.
    pub fn deliver(&self, mut record: Record) -> impl Future<Output = ()> + use<> {
        let link = self.link().clone();
        let first = self.link().write(&record);
        async move {
            let mut written = first.await;
            while let Err(error) = written {
                link.report_error(error.to_string(), false);
                if record.encode().len() > MAX_RETRIED_BYTES
                    && let Record::Result(answer) = &mut record
                {
                    answer.outcome = Outcome::failed(format!(
                        "its result may have been too large to send: {error}"
                    ));
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
                written = link.write(&record).await;
            }
        }
    }

    /// Without an acceptance in the log by its expiry, a command counts as expired, and so must not act.
    fn begin_once_accepted(
        self: Arc<Self>,
        request: Request,
        acceptance: JoinHandle<()>,
    ) -> Execution {
        let (has_begun, own_turn_over) = oneshot::channel();
        let turn = self.last_turn.lock().replace(own_turn_over);
        Box::pin(async move {
            let expires = expiry(&request);
            let _ = tokio::time::timeout_at(expires.into(), acceptance).await;
            if let Some(turn) = turn {
                let _ = turn.await;
            }
            if Instant::now() >= expires {
                return Outcome::failed(CommandError::Expired);
            }
            let execution = self.begin(request);
            let _ = has_begun.send(());
            execution.await
        })
    }

    fn begin(self: Arc<Self>, request: Request) -> Execution {
        let node = self.node.clone();
        let expires = expiry(&request);
        match request.action.clone() {
            Action::Trace { .. } => Box::pin(async move {
                Outcome {
                    data: serde_json::json!(node.trace().await),
                    ..Outcome::done("traced")
                }
            }),
            Action::Quiet { .. } => {
                node.set_quiet(true);
                Box::pin(async move {
                    loop {
                        let snapshot = node.snapshot();
                        if !snapshot.quiet {
                            return Outcome::failed("it was woken before it had become quiet");
                        } else if snapshot
                            .subscriptions
                            .iter()
                            .flat_map(|each| &each.status.partitions)
                            .all(|each| each.at_rest)
                        {
                            return Outcome::done("quiet: its work is finished and committed");
                        } else if now() > request.expires_at {
                            return Outcome::failed(format!("it takes no more work, {UNFINISHED}"));
                        }
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                })
            }
            Action::Wake { .. } => {
                node.set_quiet(false);
                finished(Outcome::done("awake"))
            }
            Action::Stop { .. } => {
                let ending = node.request_stop();
                Box::pin(async move { stopped(ending.await) })
            }
            Action::Rollback {
                subscription,
                to,
                force,
            } => Box::pin(async move {
                let Some(handler) = node.handler(&subscription) else {
                    return Outcome::failed(handler::CommandError::NotHere);
                };
                handler
                    .roll_back_to(&request.into(), to.as_deref(), force)
                    .await
                    .into()
            }),
            Action::Promote {
                subscription,
                version,
            } => {
                let handler = node
                    .handler(&subscription)
                    .ok_or(handler::CommandError::NotHere);
                finished(
                    handler
                        .and_then(|handler| handler.promote(&request.into(), version.as_deref()))
                        .into(),
                )
            }
            Action::Redrive {
                subscription,
                limit,
                letters,
            } => Box::pin(self.work_on_letters(
                Task::Redrive,
                request.id,
                subscription,
                letters,
                limit,
            )),
            Action::Discard {
                subscription,
                limit,
                letters,
            } => Box::pin(self.work_on_letters(
                Task::Discard,
                request.id,
                subscription,
                letters,
                limit,
            )),
            Action::Cancel {
                subscription,
                command,
            } => Box::pin(self.letter_jobs.cancel(&subscription, command.as_deref())),
            Action::Pause { subscription, .. } => {
                Box::pin(self.await_pauses(subscription, request, true))
            }
            Action::Resume {
                subscription,
                reset_attempts,
                ..
            } => {
                if reset_attempts {
                    node.reset_attempts(
                        &subscription,
                        request.partitions.iter().map(PartitionTarget::id).collect(),
                    );
                }
                Box::pin(self.await_pauses(subscription, request, false))
            }
            Action::Seek { .. }
                if request
                    .partitions
                    .iter()
                    .any(|place| place.offset < Some(0)) =>
            {
                finished(Outcome::failed("the request lacks a valid offset"))
            }
            Action::Seek {
                subscription,
                unless_past,
                resume,
                dry_run,
                ..
            } => {
                let seek = |place: &PartitionTarget| {
                    let offset = Offset(place.offset.unwrap_or(0));
                    let command = if dry_run {
                        PartitionCommand::PreviewSeek {
                            offset,
                            unless_past,
                        }
                    } else {
                        PartitionCommand::Seek {
                            offset,
                            command: request.id.clone(),
                            unless_past,
                        }
                    };
                    node.command(&subscription, place.id(), command, expires)
                };
                let replies = request.partitions.iter().map(seek).collect();
                Box::pin(self.gather(
                    request,
                    replies,
                    (resume && !dry_run).then_some(subscription),
                ))
            }
            Action::Skip {
                subscription,
                offset,
                ..
            } => {
                let replies = request
                    .partitions
                    .iter()
                    .map(|place| {
                        node.command(
                            &subscription,
                            place.id(),
                            PartitionCommand::Skip(Offset(offset)),
                            expires,
                        )
                    })
                    .collect();
                Box::pin(self.gather(request, replies, None))
            }
        }
    }

    async fn gather(
        self: Arc<Self>,
        request: Request,
        replies: Vec<CommandReply>,
        to_resume: Option<String>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        for (place, reply) in request.partitions.iter().zip(replies) {
            // There is none for a partition that is another node's.
            let Ok(result) = reply.await else {
                continue;
            };
            let mut own = match result {
                Ok(done) => place.counted(done),
                Err(error) => place.outcome(Outcome::failed(error)),
            };
            if let (Ok(done), Some(subscription)) = (&result, &to_resume)
                && let Err(error) = self
                    .link()
                    .write(&place.pause(subscription, Some(0), &request.id))
                    .await
            {
                own.failed = true;
                own.message = format!("{done}, but it could not be resumed: {error}");
            }
            outcome.partitions.push(own);
        }
        outcome
    }

    /// The sender has stored the pause or the resume. This waits until the node's partitions show it.
    async fn await_pauses(
        self: Arc<Self>,
        subscription: String,
        request: Request,
        pausing: bool,
    ) -> Outcome {
        let wanted = std::collections::BTreeMap::from_iter(
            request.partitions.iter().map(|place| (place.id(), place)),
        );
        let ends_at = if let Action::Pause {
            for_ms: span @ 1.., ..
        } = request.action
        {
            request.at.saturating_add_unsigned(span)
        } else {
            i64::MAX
        };
        loop {
            let judge = |status: &PartitionStatus| match (pausing, status.paused) {
                (true, true) if status.at_rest => {
                    Some(Outcome::done(match &status.worst_failure {
                        Some(failure) if failure.stuck => {
                            format!("paused, and still stuck on offset {}", failure.offset)
                        }
                        _ => "paused".into(),
                    }))
                }
                (true, _) if now() >= ends_at => {
                    Some(Outcome::done("the pause has run out already"))
                }
                (false, false) => Some(Outcome::done("resumed")),
                _ if now() <= request.expires_at => None,
                (true, true) => Some(Outcome::failed(format!("it is paused, {UNFINISHED}"))),
                _ => Some(Outcome::failed("a later command has overruled this one")),
            };
            let partitions = self.node.partitions(&subscription);
            let outcomes = partitions
                .iter()
                .filter_map(|status| Some((wanted.get(&status.id)?, status)));
            if let Some(partitions) = outcomes
                .map(|(place, status)| Some(place.outcome(judge(status)?)))
                .collect()
            {
                return Outcome {
                    partitions,
                    ..Outcome::default()
                };
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
