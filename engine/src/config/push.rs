//! What the engine knows of the settings of `builtin:http-push`. The handler itself refuses those that are wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sha2::{Digest, Sha256};
use wasmill_core::policy::destinations::Destination;
use wasmill_json::{FilledUrl, UrlTemplate};

use super::references::suggests_secret;
use super::{AllowedOrigin, HttpOrigin, Secrets};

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
    pub(super) fn can_match(&self, allowed: &AllowedOrigin) -> bool {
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
