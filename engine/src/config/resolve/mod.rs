//! From a subscription's keys to a checked [`Subscription`].

mod handlers;

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use wasmill_core::config::{AgeRules, BatchLimits, Ordering};
use wasmill_core::policy::retry::{OnFailure, RetryPolicy};

use super::document::Node;
use super::subscription::{Definition, Subscription};
use super::{
    Formats, Problem, Properties, Registries, SchemaRegistry, Source, State, rules, schema,
};

const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

/// Readers wait for it.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);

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
    let handlers = handlers::resolve(name, table, &keys, surroundings, sources)?;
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
    rules::state::check(&subscription, &keys, table)?;
    for (handler, table) in &handlers {
        rules::push::check(&subscription, handler, file, table, warnings)?;
        rules::state::check_handler(&subscription.state, handler, table)?;
    }
    Ok(subscription)
}
