//! Checks stores and tables against the rest of their subscription.

use std::time::Duration;

use wasmill_core::config::Ordering;

use crate::config::document::{Node, require};
use crate::config::state::State;
use crate::config::{
    Handler, Location, Problem, Span, Subscription, builtin, is_topic_name, schema,
};

/// `builtin:enrich` would fail on every message for a table that is not there.
pub fn check_handler(state: &State, handler: &Handler, table: &Node) -> Result<(), Problem> {
    if handler.location != Location::Builtin(builtin::ENRICH) {
        return Ok(());
    }
    let named = handler.setting::<String>("table");
    require(
        table,
        "settings.table",
        named.is_none_or(|name| state.tables.iter().any(|each| *each.name == name)),
        "the subscription has no such table",
        r#"add one, as in tables.customers = { topic = "customers" }"#,
    )
}

/// What cannot work with stores.
pub fn check(
    subscription: &Subscription,
    keys: &schema::Subscription,
    table: &Node,
) -> Result<(), Problem> {
    let state = &subscription.state;
    if !state.has_stores() {
        return Ok(());
    }
    require(
        table,
        "ordering",
        subscription.ordering != Ordering::None,
        "with stores, the messages of a key must run one after another",
        r#"use "key" or "partition""#,
    )?;
    require(
        table,
        "delivery",
        keys.delivery != Some(schema::Delivery::AtLeastOnce),
        "with stores, a message that is handled again would change them twice",
        r#"use "exactly-once", or leave it out"#,
    )?;
    require(
        table,
        "batch",
        subscription.batch.is_none(),
        "stores cannot be used with batches, whose messages fail one by one after they have read each other's writes",
        "write to a topic, and let a second subscription take that in batches",
    )?;
    for handler in &subscription.handlers {
        let Some(own) = handler.own_store() else {
            continue;
        };
        let declared = keys.stores.get(&*own.name).and_then(|store| store.ttl);
        require(
            table.at(&["stores"]),
            "",
            declared.is_none_or(|ttl| Some(ttl.0) == handler.own_store_ttl()),
            &format!(
                "the store {:?} is a built-in handler's, which decides its `ttl`",
                own.name
            ),
            "remove that `ttl`, or give the step another `name`",
        )?;
    }
    let windows = subscription
        .handlers
        .iter()
        .filter(|each| each.location == Location::Builtin(builtin::WINDOW));
    let graces = windows.map(|window| {
        window
            .setting("grace")
            .map_or(Duration::ZERO, |Span(grace)| grace)
    });
    require(
        table,
        "steps",
        graces.is_sorted_by(|earlier, later| earlier < later),
        "a window would close before the last output of an earlier window has come",
        "give it a longer `grace` than the earlier one",
    )?;
    let topics = &subscription.topics;
    require(
        table,
        "topics",
        !topics.has_pattern() && topics.names().count() == 1,
        "with stores, a subscription reads one topic: the same key in another could be on another node",
        "merge the topics with a second subscription, and read its output",
    )?;
    for (key, template) in [
        ("output", &subscription.output),
        ("dead_letter", &subscription.dead_letter),
    ] {
        let topic = template
            .as_ref()
            .zip(topics.names().next())
            .map(|(template, input)| template.for_topic(input));
        let is_free = !topic.is_some_and(|topic| state.is_changelog(&topic));
        require(
            table,
            key,
            is_free,
            "this is one of the subscription's changelogs",
            "use another topic",
        )?;
    }
    require(
        table,
        "group",
        state
            .changelogs
            .iter()
            .all(|changelog| is_topic_name(&changelog.topic)),
        "the changelog topics are named after the group, and this makes no valid topic name",
        "use a shorter one, of letters, digits, `.`, `_` and `-`",
    )
}
