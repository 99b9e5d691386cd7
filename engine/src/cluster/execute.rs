//! A node carries out a command: acceptance, the work, then the result.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tracing::info;

use super::member::Member;
use super::now;
use super::wire::{
    Action, Answer, Outcome, PartitionOutcome, PartitionTarget, Pause, Record, Request,
};
use crate::kafka::TopicPartition;
use crate::node::{CommandReply, PartitionStatus};

const LOOK_EVERY: Duration = Duration::from_millis(20);
const MAX_RETRIED_BYTES: usize = 900_000;
const UNFINISHED: &str = "but a call, an output or a commit was still unfinished at the timeout";

type Execution = Pin<Box<dyn Future<Output = Outcome> + Send>>;

fn finished(result: Result<String, String>) -> Execution {
    Box::pin(std::future::ready(result.into()))
}

impl PartitionTarget {
    pub(super) fn id(&self) -> TopicPartition {
        TopicPartition {
            topic: self.topic.as_str().into(),
            partition: self.partition,
        }
    }

    pub(super) fn outcome(&self, result: Result<String, String>) -> PartitionOutcome {
        let Outcome {
            failed, message, ..
        } = result.into();
        PartitionOutcome {
            topic: self.topic.clone(),
            partition: self.partition,
            failed,
            message,
        }
    }

    pub(super) fn pause(&self, subscription: &str, until: Option<i64>, command: &str) -> Record {
        let (topic, partition) = (Some(self.topic.clone()), Some(self.partition));
        Record::Pause(Pause {
            subscription: subscription.into(),
            topic,
            partition,
            until,
            command: command.into(),
        })
    }
}

impl Member {
    /// The work begins before this returns, so that commands take effect in the order of the log.
    pub(super) fn obey(self: &Arc<Self>, request: Request) {
        let action = serde_json::to_string(&request.action).unwrap_or_default();
        info!(
            id = request.id,
            who = request.who,
            why = request.why,
            action,
            "a command was accepted"
        );
        let (id, by) = (request.id.clone(), self.me.clone());
        let answer = move |outcome| Answer {
            id: id.clone(),
            by: by.clone(),
            at: now(),
            outcome,
        };
        tokio::spawn(self.deliver(Record::Acceptance(answer(Outcome::default()))));
        let is_trace = matches!(request.action, Action::Trace { .. });
        let busy = matches!(request.action, Action::Stop { .. })
            .then(|| self.exit.clone().try_read_owned());
        let (member, execution) = (self.clone(), self.clone().begin(request));
        tokio::spawn(async move {
            let result = Record::Result(answer(execution.await));
            // The report goes first, so that whoever has the result sees its effect in the status.
            if !is_trace {
                tokio::spawn(member.report(None));
            }
            member.deliver(result).await;
            drop(busy);
        });
    }

    /// Keeps trying, since a command without its result would seem to run for ever. The first try is queued at once.
    fn deliver(&self, mut record: Record) -> impl Future<Output = ()> + use<> {
        let (link, first) = (self.link().clone(), self.link().write(&record));
        async move {
            let mut written = first.await;
            while let Err(error) = written {
                link.report_error(error.to_string(), false);
                if record.encode().len() > MAX_RETRIED_BYTES
                    && let Record::Result(answer) = &mut record
                {
                    answer.outcome = Err(format!(
                        "its result may have been too large to send: {error}"
                    ))
                    .into();
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
                written = link.write(&record).await;
            }
        }
    }

    fn begin(self: Arc<Self>, request: Request) -> Execution {
        let node = self.node.clone();
        match request.action.clone() {
            Action::Trace { .. } => Box::pin(async move {
                Outcome {
                    data: serde_json::json!(node.trace().await),
                    ..Ok("traced".to_owned()).into()
                }
            }),
            Action::Quiet { .. } => {
                node.set_quiet(true);
                Box::pin(async move {
                    loop {
                        let snapshot = node.snapshot();
                        if !snapshot.quiet {
                            return Err("it was woken before it had become quiet".to_owned())
                                .into();
                        } else if snapshot
                            .subscriptions
                            .iter()
                            .flat_map(|each| &each.status.partitions)
                            .all(|each| each.at_rest)
                        {
                            return Ok("quiet: its work is finished and committed".to_owned())
                                .into();
                        } else if now() > request.expires_at {
                            return Err(format!("it takes no more work, {UNFINISHED}")).into();
                        }
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                })
            }
            Action::Wake { .. } => {
                node.set_quiet(false);
                finished(Ok("awake".into()))
            }
            Action::Stop { .. } => {
                let stopped = node.request_stop();
                Box::pin(async move { stopped.await.into() })
            }
            Action::Rollback { subscription } => {
                finished(node.roll_back(&subscription, &request.who))
            }
            Action::Redrive {
                subscription,
                limit,
            } => Box::pin(async move {
                match node.redrive(&subscription, limit).await {
                    Ok(redrive) => Outcome {
                        data: serde_json::json!(redrive),
                        ..redrive.summary().into()
                    },
                    Err(why) => Err(why).into(),
                }
            }),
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
                finished(Err("the request lacks a valid offset".into()))
            }
            Action::Seek {
                subscription,
                unless_past,
                resume,
                ..
            } => {
                let seek = |place: &PartitionTarget| {
                    node.seek(
                        &subscription,
                        place.id(),
                        place.offset.unwrap_or(0),
                        &request.id,
                        unless_past,
                    )
                };
                let replies = request.partitions.iter().map(seek).collect();
                Box::pin(self.gather(request, replies, resume.then_some(subscription)))
            }
            Action::Skip {
                subscription,
                offset,
                ..
            } => {
                let replies = request
                    .partitions
                    .iter()
                    .map(|place| node.skip(&subscription, place.id(), offset))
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
            let Ok(mut result) = reply.await else {
                continue;
            };
            if let (Ok(done), Some(subscription)) = (&result, &to_resume)
                && let Err(error) = self
                    .link()
                    .write(&place.pause(subscription, Some(0), &request.id))
                    .await
            {
                result = Err(format!("{done}, but it could not be resumed: {error}"));
            }
            outcome.partitions.push(place.outcome(result));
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
                (true, true) if status.at_rest => Some(Ok("paused".to_owned())),
                (true, _) if now() >= ends_at => Some(Ok("the pause has run out already".into())),
                (false, false) => Some(Ok("resumed".into())),
                (true, true) => {
                    (now() > request.expires_at).then(|| Err(format!("it is paused, {UNFINISHED}")))
                }
                _ => (now() > request.expires_at)
                    .then(|| Err("a later command has overruled this one".into())),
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
