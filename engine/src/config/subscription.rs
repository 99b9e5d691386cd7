//! One subscription's keys, resolved and checked.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasmill_core::lane::{AgeRules, BatchLimits, Ordering};
use wasmill_core::policy::retry::{OnFailure, RetryPolicy};

use super::document::Node;
use super::{
    Client, Formats, Handler, Problem, Properties, Registries, SchemaRegistry, Source, StartFrom,
    State, TopicTemplate, Topics, push, rules, schema, state, steps,
};

const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// Readers wait for it.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);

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
    pub fn lane_settings(&self, stop: Duration) -> wasmill_core::lane::Settings {
        wasmill_core::lane::Settings {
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
    fn of(table: &Node) -> Result<Self, Problem> {
        let is_shared = |key: &str| !["kafka", "output_kafka"].contains(&key);
        let json = Node::table_to_json(table.entries().filter(|(key, _)| is_shared(key)))?;
        Ok(Self(format!(
            "{:.12x}",
            Sha256::digest(&*table.secrets().hide(&json))
        )))
    }
}

/// What a subscription takes from the rest of the config.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub cluster: &'a str,
    pub file: &'a schema::File,
    pub root: &'a Node,
    pub registries: &'a Registries,
    pub schema_registry: Option<&'a Arc<SchemaRegistry>>,
}

pub(super) fn resolve(
    name: &str,
    table: &Node,
    surroundings: Surroundings<'_>,
    sources: &mut Vec<Source>,
    warnings: &mut Vec<Problem>,
) -> Result<Subscription, Problem> {
    let Surroundings {
        cluster,
        file,
        root,
        schema_registry,
        ..
    } = surroundings;
    let keys = schema::Subscription::deserialize(table)?;
    let topics = keys
        .topics
        .clone()
        .ok_or_else(|| table.missing("topics", r#"topics = ["orders"]"#))?;
    let handlers = steps::resolve(name, table, &keys, surroundings, sources)?;
    let output = keys
        .output
        .as_ref()
        .map(|template| template.for_subscription(name));
    let dead_letter = keys
        .dead_letter
        .as_ref()
        .map(|template| template.for_subscription(name));
    let on_failure = match (keys.on_failure, &dead_letter) {
        (Some(schema::OnFailure::Skip), _) => OnFailure::Skip,
        (Some(schema::OnFailure::Block), _) | (None, None) => OnFailure::Block,
        (Some(schema::OnFailure::DeadLetter), _) | (None, Some(_)) => OnFailure::DeadLetter,
    };
    let kafka = Properties::gather(
        &file.kafka,
        root.at(&["kafka"]),
        table.get("kafka"),
        sources,
    )?;
    let output_kafka = keys
        .output_kafka
        .as_ref()
        .map(|keys| Properties::gather(keys, table.at(&["output_kafka"]), None, sources))
        .transpose()?;
    warnings.extend(output_kafka.iter().flat_map(Properties::unused_login));
    let group = keys
        .group
        .clone()
        .unwrap_or_else(|| format!("{cluster}.{name}"));
    let configs = Vec::from_iter(handlers.iter().map(|(handler, _)| handler.clone()));
    let state = State::resolve(&keys, table, schema_registry, &group, sources)?
        .with_own_stores(&configs, &group);
    let is_exactly_once =
        keys.delivery == Some(schema::Delivery::ExactlyOnce) || state.has_stores();
    let usual_interval = if is_exactly_once {
        TRANSACTION_INTERVAL
    } else {
        COMMIT_INTERVAL
    };
    let subscription = Subscription {
        name: name.into(),
        definition: Definition::of(table)?,
        group,
        topics,
        start_from: keys.start_from,
        kafka,
        output_kafka,
        output,
        dead_letter,
        dead_letter_payload: keys.dead_letter_payload,
        ordering: match keys.ordering {
            schema::Ordering::Partition => Ordering::Partition,
            schema::Ordering::Key => Ordering::Key,
            schema::Ordering::None => Ordering::None,
        },
        is_exactly_once,
        inflight: keys.inflight.get() as usize,
        batch: keys.batch.map(|batch| BatchLimits {
            max_messages: batch.max_messages.get() as usize,
            max_bytes: batch.max_bytes.0,
            max_wait: batch.max_wait.0,
        }),
        age: AgeRules {
            delay: keys.delay.map(|delay| delay.0),
            max_age: keys.max_age.map(|age| age.0),
            starts_ttl: keys.retry.ttl_from == schema::TtlFrom::Timestamp,
        },
        rate_limit: keys.rate_limit.map(|rate| rate.0),
        commit_interval: keys
            .commit_interval
            .map_or(usual_interval, |interval| interval.0),
        max_poll_interval: keys.max_poll_interval.0,
        budget: wasmill_core::lane::budget(
            keys.max_poll_interval.0,
            keys.adaptive_iterator.safety_margin,
        ),
        adaptive_iterator: keys.adaptive_iterator,
        retry: RetryPolicy {
            attempts: keys.retry.attempts.0,
            backoff: keys.retry.backoff.0,
            multiplier: keys.retry.multiplier,
            max_backoff: keys.retry.max_backoff.0,
            ttl: keys.retry.ttl.map(|ttl| ttl.0),
            on_failure,
        },
        formats: Formats::resolve(table, schema_registry, sources)?,
        state,
        handlers: configs,
    }
    .leaving_out_own_topics(cluster);
    rules::check_subscription(&subscription, &keys, table, warnings)?;
    rules::check_timing(&subscription, table)?;
    rules::check_delivery(&subscription, table)?;
    state::check(&subscription, &keys, table)?;
    for (handler, table) in &handlers {
        push::check(&subscription, handler, file, table, warnings)?;
        state::check_handler(&subscription.state, handler, table)?;
    }
    Ok(subscription)
}
