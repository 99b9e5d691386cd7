//! Sends commands and waits for their results, for the CLI and for the API alike.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::history::Command;
use super::link::Link;
use super::view::LastReport;
use super::wire::{ALL, Action, NodeRun, PartitionTarget, Pause, Record, Request};
use super::{new_id, now};
use crate::config::{self, Topics};
use crate::kafka::{self, Reader, TopicPartition};
use crate::node::Node;

const USUAL_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const MAX_TEXT_CHARACTERS: usize = 1024;

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Off(&'static str),
    #[error("{0}")]
    Unavailable(String),
}

impl From<kafka::Error> for Refusal {
    fn from(error: kafka::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandRequest {
    pub action: Action,
    pub who: Option<String>,
    #[serde(default)]
    pub why: String,
    /// How long nodes have to accept it.
    pub timeout_ms: Option<u64>,
}

/// What it takes to ask Kafka about a subscription.
pub(super) struct SubscriptionInfo {
    pub name: Arc<str>,
    pub group: String,
    pub topics: Topics,
    pub dead_letter: Option<String>,
    kafka: config::Properties,
}

impl SubscriptionInfo {
    pub fn reader(&self, group: &str) -> Result<Reader, kafka::Error> {
        Reader::new(config::Client::new(&self.name, group, &self.kafka))
    }

    /// The partitions that a command names.
    pub fn select(
        &self,
        reader: &Reader,
        topic: Option<&str>,
        partition: Option<i32>,
    ) -> Result<Vec<TopicPartition>, Refusal> {
        let (mut found, _) = reader
            .queries()
            .partitions_of(&self.topics)
            .map_err(|error| reader.reported_error().unwrap_or(error))?;
        if topic.is_none()
            && partition.is_some()
            && found.iter().any(|id| id.topic != found[0].topic)
        {
            return Err(Refusal::Invalid(format!(
                "`{}` reads several topics, so name one with the partition",
                self.name
            )));
        }
        found.retain(|id| {
            topic.is_none_or(|topic| *topic == *id.topic)
                && partition.is_none_or(|only| only == id.partition.0)
        });
        if found.is_empty() {
            return Err(Refusal::Unknown(format!(
                "`{}` reads no such topic or partition",
                self.name
            )));
        }
        Ok(found)
    }
}

#[derive(Clone)]
pub struct Operator {
    pub link: Arc<Link>,
    /// Its config is newer than the link's after a reload.
    node: Option<Arc<Node>>,
}

impl Operator {
    pub fn new(link: Arc<Link>, node: Option<Arc<Node>>) -> Self {
        Self { link, node }
    }

    fn require(&self, active: bool, off: &'static str) -> Result<(), Refusal> {
        let health = self.link.health();
        if !active {
            return Err(Refusal::Off(off));
        }
        if !health.loaded {
            let cause = health.error.as_deref().unwrap_or("it is starting");
            return Err(Refusal::Unavailable(format!(
                "the control connection is not up: {cause}"
            )));
        }
        Ok(())
    }

    pub fn require_commanding(&self) -> Result<(), Refusal> {
        self.require(
            self.link.config.commanding.active,
            "commanding is off: `commanding.active` is false",
        )
    }

    pub(super) fn require_workload(&self) -> Result<(), Refusal> {
        self.require(
            self.link.config.workload.active,
            "workload assignment is off: `workload.active` is false",
        )
    }

    /// From the config, or else from a node that has it.
    pub(super) fn know(&self, name: &str) -> Result<SubscriptionInfo, Refusal> {
        let reloaded = self
            .node
            .iter()
            .flat_map(|node| node.catalog())
            .map(|(config, _)| config)
            .find(|config| *config.name == *name);
        if let Some(config) = reloaded
            .as_ref()
            .or(self.link.config.subscriptions.get(name))
        {
            let dead_letter = config
                .dead_letter
                .as_ref()
                .map(|template| template.as_str().to_owned());
            let group = config.group.clone();
            let topics = config.topics.clone();
            let kafka = config.kafka.clone();
            return Ok(SubscriptionInfo {
                name: name.into(),
                group,
                topics,
                dead_letter,
                kafka,
            });
        }
        let view = self.link.view();
        let known = view
            .nodes
            .values()
            .filter_map(|last_report| last_report.report.subscriptions.get(name))
            .find_map(|report| {
                let topics: Topics =
                    serde_json::from_value(serde_json::json!(report.topics)).ok()?;
                let topics =
                    topics.leaving_out(report.left_out.iter().flat_map(|name| name.parse()));
                let group = report.group.clone();
                let dead_letter = report.dead_letter.clone();
                let kafka = self.link.config.control.kafka.clone();
                Some(SubscriptionInfo {
                    name: name.into(),
                    group,
                    topics,
                    dead_letter,
                    kafka,
                })
            });
        known.ok_or_else(|| {
            Refusal::Unknown(format!(
                "there is no subscription {:?}",
                format!("{name:.100}")
            ))
        })
    }

    /// Runs questions to the brokers, which block.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        subscription: &str,
        question: impl FnOnce(&SubscriptionInfo) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let known = self.know(subscription)?;
        tokio::task::spawn_blocking(move || question(&known))
            .await
            .map_err(|error| Refusal::Unavailable(error.to_string()))?
    }

    fn targets(&self, wanted: impl Fn(&LastReport) -> bool) -> Vec<NodeRun> {
        let view = self.link.view();
        view.alive(now())
            .filter(|last_report| last_report.report.facts.commanding && wanted(last_report))
            .map(|last_report| last_report.node_run())
            .collect()
    }

    fn runners(&self, subscription: &str) -> Vec<NodeRun> {
        self.targets(|last_report| {
            last_report
                .report
                .subscriptions
                .get(subscription)
                .is_some_and(|each| each.work.is_some())
        })
    }

    /// A node that is gone is sent the command all the same, under its last run, and the command expires.
    fn node_targets(&self, node: &str) -> Result<Vec<NodeRun>, Refusal> {
        if node == ALL {
            return some(
                self.targets(|_| true),
                "no node that takes commands is running",
            );
        }
        match self.link.view().nodes.get(node) {
            Some(last_report) if !last_report.report.facts.commanding => {
                Err(Refusal::Off("that node has `commanding.active = false`"))
            }
            Some(last_report) => Ok(vec![last_report.node_run()]),
            None => Ok(vec![NodeRun {
                node: format!("{node:.120}"),
                run: String::new(),
            }]),
        }
    }

    /// Returns the command's id, once its request is in the log.
    pub async fn send(
        &self,
        CommandRequest {
            action,
            who,
            why,
            timeout_ms,
        }: CommandRequest,
    ) -> Result<String, Refusal> {
        self.require_commanding()?;
        let who = who.unwrap_or_else(|| "the API".into());
        let timeout_ms = timeout_ms.unwrap_or(USUAL_TIMEOUT_MS);
        if [&who, &why]
            .iter()
            .any(|text| text.chars().count() > MAX_TEXT_CHARACTERS)
            || !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms)
        {
            return Err(Refusal::Invalid(
                "`who` and `why` take 1024 characters at most, and the timeout 1 ms to 1 h".into(),
            ));
        }
        let (targets, partitions) = match &action {
            Action::Trace { node }
            | Action::Quiet { node }
            | Action::Wake { node }
            | Action::Stop { node } => (self.node_targets(node)?, Vec::new()),
            Action::Rollback { subscription } => {
                let name = self.know(subscription)?.name;
                (
                    some(
                        self.targets(|last_report| {
                            last_report.report.subscriptions.contains_key(&*name)
                        }),
                        "no running node has that subscription",
                    )?,
                    Vec::new(),
                )
            }
            Action::Redrive { subscription, .. } => {
                self.know(subscription)?
                    .dead_letter
                    .ok_or(Refusal::Off("the subscription has no `dead_letter` topic"))?;
                // Always the same node, which takes one redrive at a time.
                let owns = |last_report: &LastReport| {
                    last_report
                        .report
                        .subscriptions
                        .get(subscription)
                        .is_some_and(|each| !each.partitions.is_empty())
                };
                (
                    some(self.targets(owns), "no node runs that subscription")?[..1].into(),
                    Vec::new(),
                )
            }
            Action::Pause {
                subscription,
                topic,
                partition,
                ..
            }
            | Action::Resume {
                subscription,
                topic,
                partition,
                ..
            }
            | Action::Seek {
                subscription,
                topic,
                partition,
                ..
            }
            | Action::Skip {
                subscription,
                topic,
                partition,
                ..
            } => {
                let topic = topic.clone();
                let partition = *partition;
                let action = action.clone();
                let places = self.ask(subscription, move |known| {
                    super::seek::resolve(known, topic.as_deref(), partition, &action)
                });
                (self.runners(subscription), places.await?)
            }
        };
        let id = new_id();
        let at = now();
        let request = Request {
            id: id.clone(),
            at,
            expires_at: at + timeout_ms as i64,
            who,
            why,
            action,
            targets,
            partitions,
        };
        if let Action::Seek { dry_run, .. } = request.action
            && (dry_run || request.targets.is_empty())
        {
            self.seek_unaided(request).await?;
        } else {
            // A pause is stored before its request is sent. A resume is stored after its request, so
            // that a node resets the attempts before it resumes.
            let stored = self.pause_records(&request);
            let is_resume = matches!(request.action, Action::Resume { .. });
            let sent = vec![Record::Request(request)];
            let steps = if is_resume {
                [sent, stored]
            } else {
                [stored, sent]
            };
            for records in steps {
                for written in Vec::from_iter(records.iter().map(|record| self.link.write(record)))
                {
                    written.await?;
                }
            }
        }
        self.link
            .read_back(|view| view.history.get(&id).is_some())
            .await;
        Ok(id)
    }

    /// A pause is cluster state, so it is stored whether or not a node is there to obey it.
    fn pause_records(&self, request: &Request) -> Vec<Record> {
        let (subscription, topic, partition, until, keep_existing) = match &request.action {
            Action::Pause {
                subscription,
                topic,
                partition,
                for_ms,
                keep_existing,
            } => (
                subscription,
                topic,
                *partition,
                (*for_ms > 0).then(|| request.at.saturating_add_unsigned(*for_ms)),
                *keep_existing,
            ),
            Action::Resume {
                subscription,
                topic,
                partition,
                ..
            } => (subscription, topic, *partition, Some(0), false),
            _ => return Vec::new(),
        };
        let pauses = self
            .link
            .view()
            .pauses
            .get(subscription)
            .cloned()
            .unwrap_or_default();
        let is_free = |place: &&PartitionTarget| {
            pauses
                .until(&place.topic, place.partition, request.at)
                .is_none()
        };
        if partition.is_some()
            || (keep_existing && !request.partitions.iter().all(|place| is_free(&place)))
        {
            let places = request
                .partitions
                .iter()
                .filter(|place| !keep_existing || is_free(place));
            return places
                .map(|place| place.pause(subscription, until, &request.id))
                .collect();
        }
        vec![Record::Pause(Pause {
            subscription: subscription.clone(),
            topic: topic.clone(),
            partition,
            until,
            command: request.id.clone(),
        })]
    }

    /// The command as it stands once it has ended, or after `patience`.
    pub async fn await_command(&self, id: &str, patience: Duration) -> Result<Command, Refusal> {
        self.require_commanding()?;
        let start = tokio::time::Instant::now();
        let mut changes = self.link.changes();
        loop {
            let command = {
                let view = self.link.view();
                view.history
                    .get(id)
                    .map(|command| view.judge(command, now()))
            };
            match command.ok_or_else(|| {
                Refusal::Unknown("there is no command with this id in the history".into())
            })? {
                command if command.state.is_final() || start.elapsed() >= patience => {
                    return Ok(command);
                }
                _ => _ = tokio::time::timeout(Duration::from_millis(100), changes.changed()).await,
            }
        }
    }

    /// The newest first, from below the serial `before`.
    pub fn history(&self, before: Option<i64>, limit: usize) -> Result<Vec<Command>, Refusal> {
        self.require_commanding()?;
        let view = self.link.view();
        let oldest = now() - self.link.config.commanding.retention.0.as_millis() as i64;
        let kept = view
            .history
            .before(before.unwrap_or(i64::MAX))
            .filter(|command| command.request.at >= oldest);
        Ok(kept
            .take(limit)
            .map(|command| view.judge(command, now()))
            .collect())
    }
}

fn some(targets: Vec<NodeRun>, otherwise: &str) -> Result<Vec<NodeRun>, Refusal> {
    if targets.is_empty() {
        Err(Refusal::Unknown(otherwise.into()))
    } else {
        Ok(targets)
    }
}
