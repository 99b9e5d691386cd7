//! What the engine knows of the settings of `builtin:http-push`. The handler itself refuses those that are wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sha2::{Digest, Sha256};
use wasmill_core::policy::destinations::Destination;
use wasmill_json::{FilledUrl, UrlTemplate};

use super::document::Node;
use super::references::suggests_secret;
use super::rules::require;
use super::{AllowedOrigin, Handler, HttpOrigin, Problem, Secrets, Subscription, schema};

#[derive(Deserialize)]
struct Settings {
    url: String,
    #[serde(default)]
    status: BTreeMap<String, Vec<Value>>,
    status_preset: Option<IgnoredAny>,
    timeout: Option<String>,
}

#[derive(Clone)]
pub struct Push {
    pub url: UrlTemplate,
    /// No setting says what a 403 means, so that goes by how other messages fare.
    pub leaves_403_open: bool,
    pub timeout: Duration,
}

/// It follows from the settings, and so is no change of its own.
impl PartialEq for Push {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Push {
    pub(super) fn of(settings: &str) -> Option<Self> {
        let settings: Settings = serde_json::from_str(settings).ok()?;
        let mut listed = settings.status.values().flatten();
        let is_listed = listed.any(|status| *status == 403 || *status == "4xx");
        Some(Self {
            url: settings.url.parse().ok()?,
            timeout: humantime::parse_duration(settings.timeout.as_deref().unwrap_or("10s"))
                .ok()?,
            leaves_403_open: !is_listed && settings.status_preset.is_none(),
        })
    }

    /// The names are logged and reported, so a value that goes by a secret's name is only a hash in them.
    pub fn destination(url: &FilledUrl<'_>, secrets: &Secrets) -> Destination {
        let conceal = |name: &str, value: &str| {
            suggests_secret(name).then(|| format!("#{:.12x}", Sha256::digest(value)))
        };
        Destination {
            name: secrets.hide(&url.shown(conceal)).into(),
            origin: secrets.hide(&url.origin()).into(),
        }
    }

    /// `None` if the host has a placeholder.
    pub fn fixed_origin(&self) -> Option<HttpOrigin> {
        match self.url.origin_pieces()[..] {
            [origin] => origin.parse().ok(),
            _ => None,
        }
    }

    /// Whether some values for the host's placeholders give an origin that this entry allows.
    fn can_match(&self, allowed: &AllowedOrigin) -> bool {
        let Ok(example) = self.url.origin_pieces().join("__").parse::<HttpOrigin>() else {
            return false;
        };
        let (AllowedOrigin::Exact(listed) | AllowedOrigin::Wildcard(listed)) = allowed;
        if self.url.takes_whole_host() {
            return (example.tls, example.port) == (listed.tls, listed.port);
        }
        let pieces = Vec::from_iter(example.host.split("__").map(regex::escape));
        let host = regex::Regex::new(&format!("^{}$", pieces.join("[a-z0-9-]+")));
        let is_listed = (example.tls, example.port) == (listed.tls, listed.port)
            && host.is_ok_and(|host| host.is_match(&listed.host));
        allowed.covers(&example) || (is_listed && !allowed.is_wildcard())
    }
}

/// Refuses the settings that cannot work with the subscription's other keys.
pub(super) fn check(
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
