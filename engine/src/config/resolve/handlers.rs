//! From `handler` or `steps` to a subscription's handlers.

use serde::Deserialize;

use super::Surroundings;
use crate::config::document::{Node, require};
use crate::config::steps::usual_names;
use crate::config::steps::{DECODE, ENCODE, Step, handler_name};
use crate::config::{Credentials, Handler, Location, Problem, Source, rules, schema};

const MAX_STEPS: usize = 16;

/// Each handler, with the table that it was made from.
pub(super) fn resolve(
    subscription: &str,
    table: &Node,
    keys: &schema::Subscription,
    surroundings: Surroundings<'_>,
    sources: &mut Vec<Source>,
) -> Result<Vec<(Handler, Node)>, Problem> {
    let own = surroundings.root.at(&["subscriptions", subscription]);
    require(
        own,
        "steps",
        own.get("steps").is_none() || own.get("handler").is_none(),
        "there is a `handler` too",
        "make that one of the steps",
    )?;
    let Some(list) = table.get("steps").filter(|_| own.get("handler").is_none()) else {
        let handler = handler(
            subscription,
            table,
            keys.batch.is_some(),
            surroundings,
            sources,
        )?;
        return Ok(vec![(handler, table.clone())]);
    };
    require(
        list,
        "",
        (1..=MAX_STEPS).contains(&keys.steps.len()),
        "a subscription has 1 to 16 steps",
        "give each a table [[subscriptions.NAME.steps]], with a `handler`",
    )?;
    let batched = batched_step(keys, list)?;
    let mut steps: Vec<(Handler, Node)> = Vec::new();
    for (index, (node, step_keys)) in list.items().iter().zip(&keys.steps).enumerate() {
        if node.get("handler").is_none() {
            return Err(node.missing("handler", r#"handler = "builtin:filter""#));
        }
        let merged = node
            .over(Some(table))
            .without(&["name", "batched", "steps"]);
        let handler = handler(
            subscription,
            &merged,
            batched == Some(index),
            surroundings,
            sources,
        )?;
        let is_free = |name: &str| {
            let mut taken = steps.iter().filter_map(|(earlier, _)| earlier.step_name());
            ![DECODE, ENCODE].contains(&name) && taken.all(|earlier| earlier != name)
        };
        let name = match &step_keys.name {
            Some(name) => Some(name.0.clone()).filter(|name| is_free(name)),
            None => usual_names(&handler.location).find(|name| is_free(name)),
        };
        let name = name.ok_or_else(|| {
            let problem = node.at(&["name"]).origin.problem("this name is taken");
            problem.help("use one that no other step has, and neither \"decode\" nor \"encode\"")
        })?;
        // Otherwise another step in front of it would take its name, and with that its store.
        let lacks_name = |((earlier, _), keys): (&(Handler, _), &schema::Step)| {
            earlier.location == handler.location
                && (keys.name.is_none() || step_keys.name.is_none())
        };
        let is_ambiguous = steps.iter().zip(&keys.steps).any(lacks_name);
        require(
            node,
            "handler",
            !is_ambiguous || handler.own_store().is_none(),
            "its store is named after its step, and another step has the same handler",
            "give each of them a `name`",
        )?;
        let handler = Handler {
            name: handler_name(subscription, Some(&name)),
            step: Some(Step {
                name: name.into(),
                number: index + 1,
            }),
            ..handler
        };
        steps.push((handler, merged));
    }
    Ok(steps)
}

fn batched_step(keys: &schema::Subscription, list: &Node) -> Result<Option<usize>, Problem> {
    let mut chosen = None;
    for (index, (node, step)) in list.items().iter().zip(&keys.steps).enumerate() {
        if step.batched == Some(true) {
            require(
                node,
                "batched",
                keys.batch.is_some() && chosen.is_none(),
                "only one step can get batches, and only if the subscription has `batch`",
                "remove this key, or add batch = {} to the subscription",
            )?;
            chosen = Some(index);
        }
    }
    let last = keys.steps.iter().rposition(|step| step.batched.is_none());
    Ok(keys.batch.and(chosen.or(last)))
}

fn handler(
    subscription: &str,
    table: &Node,
    is_batched: bool,
    surroundings: Surroundings<'_>,
    sources: &mut Vec<Source>,
) -> Result<Handler, Problem> {
    let keys = schema::Subscription::deserialize(table)?;
    let written = keys.handler.as_ref();
    let written = written.ok_or_else(|| table.missing("handler", r#"handler = "orders.wasm""#))?;
    let origin = &table.at(&["handler"]).origin;
    let location = Location::parse(written.as_ref(), surroundings.registries, |path| {
        origin.resolve(path)
    })
    .map_err(|error| origin.problem(error.to_string()).help(error.help()))?;
    let settings = table.get("settings");
    let proxy = keys.http.proxy.as_ref();
    let handler = Handler {
        name: subscription.into(),
        step: None,
        reaches_url: location.is_http_push(),
        location,
        origin: origin.clone(),
        settings: String::new(),
        expanded: settings
            .map(|settings| settings.expansions(""))
            .unwrap_or_default(),
        limits: keys.limits,
        allowed_topics: keys.allow.topics.clone(),
        listed_origins: keys.allow.http.clone(),
        allowed_origins: Vec::new(),
        allowed_networks: keys.allow.networks.clone(),
        push: None,
        is_batched,
        credentials: Credentials::resolve(&keys.http, table.at(&["http"]), sources)?,
        proxy: proxy.or(surroundings.file.http.proxy.as_ref()).cloned(),
        probation: keys.probation,
        rollout: keys.rollout.policy(),
        secrets: settings.map(Node::secrets).unwrap_or_default(),
    }
    .with_settings(settings.map_or(Ok("{}".into()), Node::to_json)?);
    rules::check_limits(&handler, &keys, table)?;
    rules::check_http(&handler, table)?;
    rules::check_versions(&handler, &keys, surroundings.file, table)?;
    Ok(handler)
}
