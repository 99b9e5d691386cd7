//! One subscription's keys, resolved and checked.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasmill_core::lane::{AgeRules, BatchLimits, Ordering};
use wasmill_core::policy::retry::{OnFailure, RetryPolicy};

use super::document::Node;
use super::{
    Client, Credentials, Handler, Location, Problem, Properties, Registries, Source, StartFrom,
    TopicTemplate, Topics, push, rules, schema,
};

/// One subscription, with `[defaults]` and `[kafka]` folded in.
#[derive(Clone, PartialEq)]
pub struct Subscription {
    pub name: Arc<str>,
    pub definition: Definition,
    pub group: String,
    pub topics: Topics,
    pub start_from: StartFrom,
    pub kafka: Properties,
    pub output: Option<TopicTemplate>,
    pub dead_letter: Option<TopicTemplate>,
    pub dead_letter_payload: bool,
    pub ordering: Ordering,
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
    pub handler: Handler,
}

impl Subscription {
    /// Whether more differs than the handler, which can be changed while the subscription runs.
    pub fn needs_restart_for(&self, new: &Self) -> bool {
        *new != Self {
            handler: new.handler.clone(),
            ..self.clone()
        }
    }

    pub fn client(&self) -> Client<'_> {
        Client {
            max_poll_interval: self.max_poll_interval,
            ..Client::new(&self.name, &self.group, &self.kafka)
        }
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
        let json = Node::table_to_json(table.entries().filter(|(key, _)| *key != "kafka"))?;
        Ok(Self(format!(
            "{:.12x}",
            Sha256::digest(&*table.secrets().hide(&json))
        )))
    }
}

/// What a subscription takes from the rest of the config.
pub(super) struct Surroundings<'a> {
    pub cluster: &'a str,
    pub file: &'a schema::File,
    pub root: &'a Node,
    pub registries: &'a Registries,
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
        registries,
    } = surroundings;
    let keys = schema::Subscription::deserialize(table)?;
    let topics = keys
        .topics
        .clone()
        .ok_or_else(|| table.missing("topics", r#"topics = ["orders"]"#))?;
    let handler = keys
        .handler
        .as_ref()
        .ok_or_else(|| table.missing("handler", r#"handler = "orders.wasm""#))?;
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
    let tables = [
        root.get("kafka").and_then(|kafka| kafka.get("properties")),
        table.get("kafka"),
    ];
    let handler_origin = &table.at(&["handler"]).origin;
    let location = Location::parse(handler.as_ref(), registries, |path| {
        handler_origin.resolve(path)
    })
    .map_err(|error| handler_origin.problem(error.to_string()).help(error.help()))?;
    let subscription = Subscription {
        name: name.into(),
        definition: Definition::of(table)?,
        group: keys
            .group
            .clone()
            .unwrap_or_else(|| format!("{cluster}.{name}")),
        topics,
        start_from: keys.start_from,
        kafka: Properties::gather(&file.kafka.brokers, tables.into_iter().flatten())?,
        output,
        dead_letter,
        dead_letter_payload: keys.dead_letter_payload,
        ordering: match keys.ordering {
            schema::Ordering::Partition => Ordering::Partition,
            schema::Ordering::Key => Ordering::Key,
            schema::Ordering::None => Ordering::None,
        },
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
        commit_interval: keys.commit_interval.0,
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
        handler: Handler {
            reaches_url: location.is_http_push(),
            location,
            origin: handler_origin.clone(),
            settings: String::new(),
            expanded: table
                .get("settings")
                .map(|settings| settings.expansions(""))
                .unwrap_or_default(),
            limits: keys.limits,
            allowed_topics: keys.allow.topics.clone(),
            listed_origins: keys.allow.http.clone(),
            allowed_origins: Vec::new(),
            allowed_networks: keys.allow.networks.clone(),
            push: None,
            is_batched: keys.batch.is_some(),
            credentials: Credentials::resolve(&keys.http, table.at(&["http"]), sources)?,
            proxy: keys.http.proxy.clone().or_else(|| file.http.proxy.clone()),
            probation: keys.probation,
            rollout: keys.rollout.policy(),
            secrets: table.get("settings").map(Node::secrets).unwrap_or_default(),
        }
        .with_settings(
            table
                .get("settings")
                .map_or(Ok("{}".into()), Node::to_json)?,
        ),
    }
    .leaving_out_own_topics(cluster);
    rules::check_subscription(&subscription, &keys, table, warnings)?;
    rules::check_timing(&subscription, table)?;
    rules::check_http(&subscription.handler, table)?;
    push::check(&subscription, file, table, warnings)?;
    rules::check_versions(&subscription.handler, &keys, file, table)?;
    Ok(subscription)
}
