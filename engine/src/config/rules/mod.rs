//! Checks that take more than one value's type: ranges, and keys that must agree.

pub mod push;
pub mod state;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::value::StrDeserializer;
use wasmill_core::policy::retry::OnFailure;

use super::document::{Node, require};
use super::values::{Name, Size};
use super::{AllowedOrigin, Handler, Location, Problem, Subscription, feedback, schema};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn in_range(table: &Node, path: &str, ok: bool, range: &str) -> Result<(), Problem> {
    require(
        table,
        path,
        ok,
        &format!("`{path}` is out of range"),
        &format!("use {range}"),
    )
}

pub fn check_file(file: &schema::File, root: &Node, runs: bool) -> Result<(), Problem> {
    let node = &file.node;
    let admin = &file.admin;
    in_range(
        root,
        "node.workers",
        node.workers.is_none_or(|workers| workers.get() <= 1024),
        "1 to 1024",
    )?;
    in_range(
        root,
        "node.buffer",
        node.buffer >= Size(64 << 10),
        "64KiB or more",
    )?;
    in_range(
        root,
        "node.handler_memory",
        node.handler_memory >= Size(1 << 20),
        "1MiB or more",
    )?;
    in_range(
        root,
        "node.shutdown_timeout",
        node.shutdown_timeout.0 >= SECOND,
        "1s or more",
    )?;
    in_range(
        root,
        "http.connect_timeout",
        file.http.connect_timeout.0 >= MILLISECOND,
        "1ms or more",
    )?;
    let token_is_plain =
        |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    for (key, token) in [
        ("admin.token", &admin.token),
        ("admin.read_token", &admin.read_token),
    ] {
        require(
            root,
            key,
            token.as_ref().is_none_or(token_is_plain),
            "the token is empty, or cannot be sent in an HTTP header",
            "use printable ASCII without spaces, or remove the key",
        )?;
    }
    require(
        root,
        "admin.read_token",
        admin.read_token.is_none() || (admin.token.is_some() && admin.token != admin.read_token),
        "whoever has this token could change things all the same",
        "set `admin.token` too, to another value",
    )?;
    require(
        root,
        "admin.listen",
        admin.listen.0.ip().is_loopback() || admin.token.is_some(),
        "other machines can reach this address, so it needs a token",
        "add token = \"${WASMILL_TOKEN}\" under [admin], or listen on 127.0.0.1",
    )?;
    require(
        root,
        "subscriptions",
        !file.subscriptions.is_empty() || !runs,
        "there are no subscriptions",
        "add a [subscriptions.NAME] table with `topics` and `handler`",
    )?;
    in_range(
        root,
        "oci.refresh",
        file.oci.refresh.0 >= SECOND,
        "1s or more",
    )?;
    for (host, registry) in &file.oci.registries {
        require(
            root.at(&["oci", "registries", host]),
            "",
            registry.username.is_some() == registry.password.is_some(),
            "a registry's credentials are a `username` and a `password`",
            "set both, or neither; a token goes in `password`",
        )?;
    }
    let commanding = &file.commanding;
    let workload = &file.workload;
    in_range(
        root,
        "commanding.retention",
        commanding.retention.0 >= 60 * SECOND,
        "1m or more",
    )?;
    in_range(
        root,
        "commanding.replication_factor",
        commanding
            .replication_factor
            .is_none_or(|count| count.get() <= 100),
        "1 to 100",
    )?;
    in_range(
        root,
        "workload.rebalance_interval",
        workload.rebalance_interval.0 >= SECOND,
        "1s or more",
    )?;
    in_range(
        root,
        "workload.dead_after",
        (2 * SECOND..=300 * SECOND).contains(&workload.dead_after.0),
        "2s to 5m",
    )
}

pub fn check_subscription(
    subscription: &Subscription,
    keys: &schema::Subscription,
    table: &Node,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let Subscription { retry, group, .. } = subscription;
    let name = Name::deserialize(StrDeserializer::<Problem>::new(&subscription.name));
    let plain = name.is_ok_and(|name| *name.0 == *subscription.name);
    require(
        table,
        "",
        plain,
        "not a valid subscription name",
        "use up to 100 letters, digits, `.`, `_` and `-`",
    )?;
    in_range(
        table,
        "group",
        (1..=249).contains(&group.len()) && !group.contains(char::is_control),
        "1 to 249 characters",
    )?;
    in_range(
        table,
        "commit_interval",
        subscription.commit_interval >= MILLISECOND,
        "1ms or more",
    )?;
    in_range(
        table,
        "max_poll_interval",
        (SECOND..=86_400 * SECOND).contains(&subscription.max_poll_interval),
        "1s to 24h",
    )?;
    in_range(
        table,
        "adaptive_iterator.safety_margin",
        (1..=99).contains(&keys.adaptive_iterator.safety_margin),
        "1 to 99",
    )?;
    in_range(
        table,
        "retry.multiplier",
        (1.0..=1000.0).contains(&retry.multiplier),
        "1 to 1000",
    )?;
    in_range(
        table,
        "retry.max_backoff",
        retry.max_backoff >= retry.backoff.max(MILLISECOND),
        "1ms or more, and no less than `retry.backoff`",
    )?;
    require(
        table,
        "on_failure",
        retry.on_failure != OnFailure::DeadLetter || subscription.dead_letter.is_some(),
        "there is no topic for dead letters",
        "add dead_letter = \"{subscription}-dead\", or choose \"block\" or \"skip\"",
    )?;
    feedback::check_subscription(subscription, table, warnings)?;
    in_range(
        table,
        "inflight",
        keys.inflight.get() <= 100_000,
        "1 to 100000",
    )?;

    let sets_session = ["group.protocol", "session.timeout.ms"]
        .iter()
        .any(|name| subscription.kafka.get(name).is_some());
    let session_is_allowed = require(
        table,
        "max_poll_interval",
        subscription.max_poll_interval >= 6 * SECOND || sets_session,
        "this shortens the session timeout below the 6s that brokers allow by default",
        "use 6s or more, unless the brokers have a lower `group.min.session.timeout.ms`",
    );
    warnings.extend(session_is_allowed.err());
    Ok(())
}

pub fn check_delivery(subscription: &Subscription, table: &Node) -> Result<(), Problem> {
    if !subscription.is_exactly_once {
        return Ok(());
    }
    require(
        table,
        "output_kafka",
        subscription.output_kafka.is_none(),
        "exactly-once, which stores imply, needs one transaction for outputs and offsets, and none spans two clusters",
        "write to a topic of this cluster, and copy that with a second subscription that has `output_kafka`",
    )?;
    let isolation = subscription.kafka.get("isolation.level");
    require(
        table,
        "delivery",
        isolation.is_none_or(|level| level.eq_ignore_ascii_case("read_committed")),
        "with this `isolation.level`, a new owner would not wait for the last one's commit",
        "remove that Kafka property, or set it to \"read_committed\"",
    )?;
    require(
        table,
        "commit_interval",
        subscription.commit_interval <= 5 * SECOND,
        "under exactly-once, outputs stay in memory and unseen until the next commit",
        "use 5s or less, or leave it out for 100ms",
    )
}

/// The keys of `[batch]`, and those that go by a message's age.
pub fn check_timing(subscription: &Subscription, table: &Node) -> Result<(), Problem> {
    if let Some(batch) = subscription.batch {
        in_range(
            table,
            "batch.max_messages",
            batch.max_messages <= 100_000,
            "1 to 100000",
        )?;
        require(
            table,
            "batch.max_wait",
            batch.max_wait <= subscription.max_poll_interval / 3,
            "a batch that waits this long leaves its call too little of `max_poll_interval`",
            "use up to a third of `max_poll_interval`, or raise that",
        )?;
    }
    let age = subscription.age;
    let delay = age.delay.unwrap_or_default();
    require(
        table,
        "max_age",
        age.max_age.is_none_or(|max_age| max_age > delay),
        "every message would be too old when its turn comes",
        "use more than `delay`, and more than 0",
    )?;
    require(
        table,
        "retry.ttl_from",
        !age.starts_ttl || subscription.retry.ttl.is_some_and(|ttl| ttl > delay),
        "this needs a `retry.ttl` that is longer than `delay`",
        "add ttl = \"1h\" beside it",
    )
}

pub fn check_limits(
    handler: &Handler,
    keys: &schema::Subscription,
    table: &Node,
) -> Result<(), Problem> {
    let limits = handler.limits;
    in_range(
        table,
        "limits.timeout",
        limits.timeout.0 >= MILLISECOND,
        "1ms or more",
    )?;
    in_range(
        table,
        "limits.memory",
        limits.memory >= Size(64 << 10),
        "64KiB or more",
    )?;
    let batch = keys.batch.filter(|_| handler.is_batched);
    require(
        table,
        "batch.max_bytes",
        batch.is_none_or(|batch| batch.max_bytes.0 <= limits.memory.0 / 4),
        "a full batch would leave the handler too little of `limits.memory`",
        "use up to a quarter of `limits.memory`, or raise that",
    )
}

pub fn check_http(handler: &Handler, table: &Node) -> Result<(), Problem> {
    let has_wildcard = handler
        .listed_origins
        .iter()
        .any(AllowedOrigin::is_wildcard);
    require(
        table,
        "allow.http",
        !has_wildcard || handler.proxy.is_none(),
        "a wildcard cannot be used with `http.proxy`: the proxy looks names up, so their addresses cannot be checked",
        "list the origins one by one, or remove the proxy",
    )?;
    require(
        table,
        "allow.networks",
        has_wildcard || handler.allowed_networks.is_empty(),
        "this applies only to wildcards, and `allow.http` has none",
        "an origin that is listed in full may be at any address, so remove this key",
    )
}

pub fn check_versions(
    handler: &Handler,
    keys: &schema::Subscription,
    file: &schema::File,
    table: &Node,
) -> Result<(), Problem> {
    let has_control = file.commanding.active || file.workload.active;
    require(
        table,
        "handler",
        has_control || !matches!(handler.location, Location::Cluster(_)),
        "deployed code arrives over the control connection, and this node has none",
        "set `commanding.active` or `workload.active`, or name a file",
    )?;
    let rollout = &keys.rollout;
    require(
        table,
        "rollout.for",
        rollout.canary.is_some() || table.at(&["rollout"]).get("for").is_none(),
        "there is no canary to run for this long",
        "add canary = \"10%\"",
    )?;
    in_range(
        table,
        "rollout.canary",
        rollout
            .canary
            .is_none_or(|share| share.0 > 0.0 && share.0 < 1.0),
        "more than 0% and less than 100%",
    )?;
    in_range(
        table,
        "rollout.max_fuel_ratio",
        rollout.max_fuel_ratio >= 1.0,
        "1 or more",
    )?;
    require(
        table,
        "probation",
        handler.probation > 0 || handler.rollout.is_none(),
        "`probation = 0` never rolls back, so a canary could not fail",
        "use 1 or more, or remove `rollout`",
    )
}

/// Two subscriptions in one group would each get only some of the messages.
pub fn check_groups(
    subscriptions: &BTreeMap<String, Arc<Subscription>>,
    root: &Node,
) -> Result<(), Problem> {
    let mut owners = BTreeMap::new();
    for (name, subscription) in subscriptions {
        if let Some(other) = owners.insert(&subscription.group, name) {
            let origin = &root.at(&["subscriptions", name, "group"]).origin;
            let problem = origin.problem(format!(
                "`{name}` and `{other}` use the same consumer group"
            ));
            return Err(problem.help("give each its own `group`, or leave the key out"));
        }
    }
    Ok(())
}
