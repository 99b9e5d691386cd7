//! What the CLI and the API know of the cluster, and how they follow a command.

pub mod constraints;
pub mod forecast;
pub mod letters;
pub mod messages;
pub mod pauses;
pub mod payload;
pub mod seek;
pub mod send;
pub mod state;
pub mod status;
pub mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::link::Link;
use super::now;
use super::refusal::{Refusal, blocking};
use super::view::history::Command;
use crate::config::{self, StartFrom, Topics};
use crate::kafka::{self, Reader, TopicPartition};
use crate::node::Node;
use letters::Indexes;
use status::Surveys;

/// How long a command is waited for while Kafka cannot be reached.
const OUTAGE_PATIENCE_MS: i64 = 30_000;

/// What it takes to ask Kafka about a subscription.
pub(super) struct SubscriptionInfo {
    pub name: Arc<str>,
    pub group: String,
    pub topics: Topics,
    pub dead_letter: Option<String>,
    pub outputs: Vec<String>,
    /// Each with its `ttl`, in milliseconds.
    pub stores: BTreeMap<String, Option<i64>>,
    /// The names that its versions go by.
    pub handlers: Vec<Arc<str>>,
    pub formats: config::Formats,
    /// Its config is at hand, and says that a new group starts at the earliest offset.
    pub starts_at_earliest: bool,
    kafka: config::Properties,
    /// Only if its config is at hand, and has other brokers for its outputs.
    output_kafka: Option<config::Properties>,
}

impl SubscriptionInfo {
    pub fn reader(&self, group: &str) -> Result<Reader, kafka::Error> {
        Reader::new(config::Client::new(&self.name, group, &self.kafka))
    }

    /// `None` unless its outputs are on other brokers than its input.
    pub fn output_reader(&self) -> Result<Option<Reader>, kafka::Error> {
        let reader = |kafka| Reader::new(config::Client::new(&self.name, &self.group, kafka));
        self.output_kafka.as_ref().map(reader).transpose()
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
    pub(super) node: Option<Arc<Node>>,
    pub(super) surveys: Arc<Surveys>,
    /// Locked for a whole listing, so that searches cannot pile up on a node.
    pub(super) indexes: Arc<tokio::sync::Mutex<Indexes>>,
}

impl Operator {
    pub fn new(link: Arc<Link>, node: Option<Arc<Node>>) -> Self {
        Self {
            link,
            node,
            surveys: Arc::default(),
            indexes: Arc::default(),
        }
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

    pub fn require_control(&self) -> Result<(), Refusal> {
        self.require(
            self.link.config.has_control(),
            "commanding and workload are both off, so nodes share no versions",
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
            .map(|wanted| wanted.config)
            .find(|config| *config.name == *name);
        if let Some(config) = reloaded
            .as_ref()
            .or(self.link.config.subscriptions.get(name))
        {
            return Ok(SubscriptionInfo {
                name: name.into(),
                group: config.group.clone(),
                topics: config.topics.clone(),
                dead_letter: config
                    .dead_letter
                    .as_ref()
                    .map(|template| template.as_str().into()),
                outputs: config.outputs(),
                stores: config.state.stores(),
                handlers: config
                    .handlers
                    .iter()
                    .map(|each| each.name.clone())
                    .collect(),
                formats: config.formats.clone(),
                starts_at_earliest: config.start_from == StartFrom::Earliest,
                kafka: config.kafka.clone(),
                output_kafka: config
                    .output_kafka
                    .clone()
                    .filter(|_| config.writes_elsewhere()),
            });
        }
        let view = self.link.view();
        let catalog = view.catalog(now());
        let unknown = || Refusal::no_subscription(name);
        let report = catalog.get(name).ok_or_else(unknown)?.latest;
        let topics: Topics =
            serde_json::from_value(serde_json::json!(report.topics)).map_err(|_| unknown())?;
        Ok(SubscriptionInfo {
            name: name.into(),
            group: report.group.clone(),
            topics: topics.leaving_out(report.left_out.iter().flat_map(|name| name.parse())),
            dead_letter: report.dead_letter.clone(),
            outputs: report.outputs.clone(),
            stores: report.stores.clone(),
            handlers: report
                .handlers(name)
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
            formats: config::Formats::of_registry(self.link.config.schema_registry.as_ref()),
            starts_at_earliest: false,
            kafka: self.link.config.control.current().kafka.clone(),
            output_kafka: None,
        })
    }

    /// Runs questions to the brokers, which block.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        subscription: &str,
        question: impl FnOnce(&SubscriptionInfo) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let known = self.know(subscription)?;
        blocking(move || question(&known)).await
    }

    /// The command as it stands once it has ended, or after `patience`.
    pub async fn await_command(&self, id: &str, patience: Duration) -> Result<Command, Refusal> {
        self.require_commanding()?;
        let start = tokio::time::Instant::now();
        let mut changes = self.link.changes();
        loop {
            let clock = self.link.clock();
            let command = {
                let view = self.link.view();
                view.history
                    .get(id)
                    .map(|entry| view.judge(entry, clock.as_of))
            };
            let command = command.ok_or_else(|| {
                Refusal::Unknown("there is no command with this id in the history".into())
            })?;
            if command.state.is_final() {
                return Ok(command);
            }
            if let Some(error) = clock
                .error
                .filter(|_| now() - clock.as_of > OUTAGE_PATIENCE_MS)
            {
                return Err(Refusal::Unavailable(format!(
                    "Kafka cannot be reached, so what became of the command {id} is not known: {error}"
                )));
            }
            if start.elapsed() >= patience {
                return Ok(command);
            }
            let _ = tokio::time::timeout(Duration::from_millis(100), changes.changed()).await;
        }
    }

    /// The newest first, from below the serial `before`.
    pub fn history(&self, before: Option<i64>, limit: usize) -> Result<Vec<Command>, Refusal> {
        self.require_commanding()?;
        let as_of = self.link.clock().as_of;
        let view = self.link.view();
        let oldest = now() - self.link.config.commanding.retention.0.as_millis() as i64;
        let kept = view
            .history
            .before(before.unwrap_or(i64::MAX))
            .filter(|command| command.request.at >= oldest);
        Ok(kept
            .take(limit)
            .map(|command| view.judge(command, as_of))
            .collect())
    }
}

impl Operator {
    /// Takes a subscription that no living node has off the list. Its offsets and pauses stay.
    pub async fn forget(&self, name: &str) -> Result<(), Refusal> {
        let now = self.link.clock().as_of;
        let record = {
            let view = self.link.view();
            let catalog = view.catalog(now);
            let listing = catalog
                .get(name)
                .ok_or_else(|| Refusal::no_subscription(name))?;
            if !listing.is_idle(|holder| holder.is_alive(now)) {
                return Err(Refusal::Invalid(format!(
                    "a running node has `{name}` in its config; remove it there"
                )));
            }
            listing.to_record(name, true)
        };
        self.link.write(&record).await?;
        self.link
            .read_back(|view| !view.catalog(now).contains_key(name))
            .await;
        Ok(())
    }
}
