//! One subscription's keys, resolved and checked.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmill_core::config::{AgeRules, BatchLimits, LaneSettings, Ordering};
use wasmill_core::policy::retry::RetryPolicy;

use super::document::Node;
use super::{
    Client, Formats, Handler, Problem, Properties, StartFrom, State, TopicTemplate, Topics, schema,
    steps,
};

/// The consumer group that reads the letters of a subscription with this group.
pub fn redrive_group(group: &str) -> String {
    format!("{group}.@redrive")
}

/// One subscription, with `[defaults]` and `[kafka]` folded in.
#[derive(Clone, PartialEq)]
pub struct Subscription {
    pub name: Arc<str>,
    pub definition: Definition,
    pub group: String,
    pub topics: Topics,
    pub start_from: StartFrom,
    pub kafka: Properties,
    /// For outputs alone. Dead letters stay with the input.
    pub output_kafka: Option<Properties>,
    pub output: Option<TopicTemplate>,
    pub dead_letter: Option<TopicTemplate>,
    pub dead_letter_payload: bool,
    pub ordering: Ordering,
    pub is_exactly_once: bool,
    pub inflight: usize,
    pub batch: Option<BatchLimits>,
    pub age: AgeRules,
    /// Tries a second, over the whole cluster.
    pub rate_limit: Option<f64>,
    pub commit_interval: Duration,
    pub max_poll_interval: Duration,
    /// `max_poll_interval` less the safety margin: the time that a hand-over may take.
    pub budget: Duration,
    pub adaptive_iterator: schema::AdaptiveIterator,
    pub retry: RetryPolicy,
    pub formats: Formats,
    pub state: State,
    /// Its one `handler`, or those of its `steps`.
    pub handlers: Vec<Handler>,
}

impl Subscription {
    /// Whether more differs than what its handlers and clients can change while the subscription runs.
    pub fn needs_restart_for(&self, new: &Self) -> bool {
        let names =
            |each: &Self| Vec::from_iter(each.handlers.iter().map(|each| each.name.clone()));
        let with_live_changes = Self {
            handlers: new.handlers.clone(),
            kafka: new.kafka.clone(),
            output_kafka: new.output_kafka.clone(),
            ..self.clone()
        };
        let mut clusters = self.clusters().zip(new.clusters());
        names(self) != names(new)
            || *new != with_live_changes
            || self.output_kafka.is_some() != new.output_kafka.is_some()
            || clusters.any(|(own, new)| own.needs_new_clients_for(new))
    }

    /// Its `kafka`, and then any `output_kafka`.
    pub fn clusters(&self) -> impl Iterator<Item = &Properties> {
        std::iter::once(&self.kafka).chain(&self.output_kafka)
    }

    /// Whether its outputs go to other brokers than those of its input.
    pub fn writes_elsewhere(&self) -> bool {
        let is_shared = |broker| self.kafka.brokers.split(',').any(|own| own == broker);
        let output = self.output_kafka.as_ref();
        output.is_some_and(|output| !output.brokers.split(',').any(is_shared))
    }

    pub fn output_client(&self) -> Client<'_> {
        Client {
            kafka: self.output_kafka.as_ref().unwrap_or(&self.kafka),
            ..self.client()
        }
    }

    /// Whether a message takes more than a call of one handler.
    pub fn has_stages(&self) -> bool {
        self.formats.decodes() || self.formats.encodes() || self.handlers[0].step.is_some()
    }

    /// For decoding, each handler and encoding. A stage that it lacks has none, and nor has a handler alone.
    pub fn stage_names(&self) -> Vec<Option<&str>> {
        let handlers = self
            .handlers
            .iter()
            .map(|each| each.step_name().unwrap_or("handler"));
        let handlers = handlers.map(|name| self.has_stages().then_some(name));
        let decode = self.formats.decodes().then_some(steps::DECODE);
        let encode = self.formats.encodes().then_some(steps::ENCODE);
        [decode]
            .into_iter()
            .chain(handlers)
            .chain([encode])
            .collect()
    }

    /// The files of its handlers.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.handlers.iter().filter_map(|each| each.location.file())
    }

    pub fn client(&self) -> Client<'_> {
        Client {
            max_poll_interval: self.max_poll_interval,
            ..Client::new(&self.name, &self.group, &self.kafka)
        }
    }

    /// The node's id follows it.
    pub fn transactional_id_prefix(&self) -> String {
        format!("{}.@", self.group)
    }

    /// `stop` is the time that calls get to finish when the node stops.
    pub fn lane_settings(&self, stop: Duration) -> LaneSettings {
        LaneSettings {
            ordering: self.ordering,
            inflight: self.inflight,
            budget: self.adaptive_iterator.active.then_some(self.budget),
            hand_over: stop.min(self.budget),
            sync_marking: self.adaptive_iterator.marking == schema::Marking::Sync,
            defers_keys: true,
            batch: self.batch,
            age: self.age,
            is_exactly_once: self.is_exactly_once,
            state: self.state.kind(),
            clean_after_yielding: self.adaptive_iterator.clean_after_yielding,
        }
    }
}

/// A hash by which nodes compare their configs of a subscription. It leaves out secrets, and Kafka
/// properties, which may rightly differ.
#[derive(Clone)]
pub struct Definition(pub String);

/// It follows from the other keys, and so is no change of its own.
impl PartialEq for Definition {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Definition {
    pub(super) fn of(table: &Node) -> Result<Self, Problem> {
        let is_shared = |key: &str| !["kafka", "output_kafka"].contains(&key);
        let json = Node::table_to_json(table.entries().filter(|(key, _)| is_shared(key)))?;
        Ok(Self(format!(
            "{:.12x}",
            Sha256::digest(&*table.secrets().hide(&json))
        )))
    }
}
