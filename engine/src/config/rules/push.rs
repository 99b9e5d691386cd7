//! Checks the settings of `builtin:http-push` against the rest of its subscription.

use crate::config::document::{Node, require};
use crate::config::{Handler, Problem, Subscription, schema};

/// Refuses the settings that cannot work with the subscription's other keys.
pub fn check(
    subscription: &Subscription,
    handler: &Handler,
    file: &schema::File,
    table: &Node,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let batch = subscription.batch.filter(|_| handler.is_batched);
    let Some(push) = &handler.push else {
        return Ok(());
    };
    let has = |key: &str| table.at(&["settings"]).get(key).is_some();
    let has_fixed_host = push.url.origin_pieces().len() == 1;
    require(
        table,
        "settings.url",
        !has_fixed_host || push.fixed_origin().is_some(),
        "the host or the port is not valid",
        "write it as in \"https://api.example.com:8443/orders\"",
    )?;
    require(
        table,
        "settings.url",
        has_fixed_host
            || handler
                .listed_origins
                .iter()
                .any(|each| push.can_match(each)),
        "the host has a placeholder, and no entry of `allow.http` matches it",
        "add one with the same scheme and port, such as allow.http = [\"https://*.example.com\"]",
    )?;
    require(
        table,
        "settings.batch_format",
        batch.is_some() || !has("batch_format"),
        "there are no batches to give this format",
        "add batch = {} to the subscription, or remove the setting",
    )?;
    let forwarded = table.at(&["settings"]).get("forward_headers");
    require(
        table,
        "settings.forward_headers",
        batch.is_none() || forwarded.is_none_or(|list| list.items().is_empty()),
        "a batch is one request, which cannot carry the headers of each message",
        "remove this setting, or `batch`",
    )?;
    require(
        table,
        "batch.max_bytes",
        batch.is_none_or(|batch| batch.max_bytes + 5 * batch.max_messages < handler.limits.http.0),
        "the body of a full batch would be over `limits.http`",
        "lower this, or raise `limits.http`",
    )?;
    require(
        table,
        "http.oauth2",
        handler.credentials.oauth2.is_none() || !(has("bearer_token") || has("username")),
        "`settings` has a credential too, and a request takes only one",
        "remove this, or `bearer_token` or `username` from `settings`",
    )?;
    let connections = file.http.max_connections_per_destination.get() as usize;
    let is_plain = push.fixed_origin().is_some_and(|origin| !origin.tls);
    let has_connections = require(
        table,
        "inflight",
        !is_plain || table.get("inflight").is_none() || subscription.inflight <= connections,
        &format!(
            "only {connections} requests can be under way to one origin, so the other calls will queue"
        ),
        "raise `max_connections_per_destination` under [http]",
    );
    warnings.extend(has_connections.err());
    Ok(())
}
