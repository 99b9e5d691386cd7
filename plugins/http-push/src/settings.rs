//! The `settings` table. No complaint quotes a value, since it may be a secret.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use matching::{Filter, Match};
use serde::Deserialize;
use wasmill_json::UrlTemplate;
use wasmill_sdk::http::Request;

/// wasi:http keeps these for the host, which also sets the length.
const RESERVED: &str = "connection content-length host http2-settings keep-alive proxy-authenticate \
    proxy-authorization proxy-connection transfer-encoding upgrade";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    username: Option<String>,
    password: Option<String>,
    bearer_token: Option<String>,
    timeout: Option<String>,
    #[serde(default)]
    hermes_headers: bool,
    #[serde(default)]
    pub forward_headers: Vec<String>,
    #[serde(default)]
    pub filters: Vec<Filter>,
    #[serde(default, rename = "match")]
    pub mode: Match,
    #[serde(default)]
    status: BTreeMap<Outcome, Vec<Statuses>>,
    status_preset: Option<Preset>,
    pub batch_format: Option<BatchFormat>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Hermes,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum BatchFormat {
    #[default]
    Array,
    Ndjson,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Unavailable,
    Retry,
    Reject,
}

#[derive(Deserialize, PartialEq)]
#[serde(
    untagged,
    expecting = "a status is a number such as 404, or a class such as \"4xx\""
)]
enum Statuses {
    One(u16),
    Class(String),
}

#[derive(Deserialize)]
#[serde(try_from = "Table")]
pub struct Settings {
    pub table: Table,
    pub url: UrlTemplate,
    /// What all requests have in common.
    pub template: Request,
}

impl TryFrom<Table> for Settings {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let url = UrlTemplate::from_str(&table.url).map_err(|error| error.to_string())?;
        let timeout = table
            .timeout
            .as_deref()
            .map_or(Ok(Duration::from_secs(10)), humantime::parse_duration);
        let timeout = timeout.ok().filter(|timeout| !timeout.is_zero());
        let mut template = Request::post(&table.url)
            .with_timeout(timeout.ok_or("`timeout` is a duration such as \"5s\"")?);

        let authorization = match (&table.username, &table.password, &table.bearer_token) {
            (None, None, None) => None,
            (None, None, Some(token)) => Some(format!("Bearer {token}")),
            (Some(user), Some(password), None) => Some(format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            )),
            _ => return Err("give either `username` and `password`, or `bearer_token`".into()),
        };
        let content_type = match table.batch_format {
            Some(BatchFormat::Ndjson) => "application/x-ndjson",
            _ => "application/json",
        };
        let mut headers = BTreeMap::from([("content-type".to_owned(), content_type.to_owned())]);
        headers.extend(
            table
                .headers
                .iter()
                .map(|(name, value)| (name.to_ascii_lowercase(), value.clone())),
        );
        headers.extend(authorization.map(|value| ("authorization".into(), value)));
        for name in headers.keys().chain(&table.forward_headers) {
            let is_token = name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            let is_reserved = RESERVED
                .split(' ')
                .any(|reserved| reserved.eq_ignore_ascii_case(name));
            let is_broken = headers
                .get(name)
                .is_some_and(|value| value.contains(char::is_control));
            if name.is_empty() || !is_token || is_reserved || is_broken {
                return Err(format!(
                    "the header {name:?} cannot be set, or its value holds a control character"
                ));
            }
        }
        if let Some(name) = table
            .forward_headers
            .iter()
            .find(|name| headers.contains_key(&name.to_ascii_lowercase()))
        {
            return Err(format!(
                "the header {name:?} has a fixed value, so it cannot be in `forward_headers`"
            ));
        }
        template.headers = headers
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .collect();

        let listed: Vec<_> = table.status.values().flatten().collect();
        for (index, statuses) in listed.iter().enumerate() {
            let is_valid = match statuses {
                Statuses::One(status) => (200..600).contains(status),
                Statuses::Class(class) => ["2xx", "3xx", "4xx", "5xx"].contains(&class.as_str()),
            };
            if !is_valid || listed[..index].contains(statuses) {
                return Err(
                    "`status` takes 200 to 599 and \"2xx\" to \"5xx\", each in one list at most"
                        .into(),
                );
            }
        }
        Ok(Self {
            table,
            url,
            template,
        })
    }
}

impl Settings {
    pub fn header_prefix(&self) -> &'static str {
        if self.table.hermes_headers {
            "Hermes"
        } else {
            "Wasmill"
        }
    }

    /// A listed status beats a listed class, which beats the default.
    pub fn outcome(&self, status: u16) -> Outcome {
        let listed = |wanted| {
            self.table
                .status
                .iter()
                .find(|(_, list)| list.contains(&wanted))
                .map(|(key, _)| *key)
        };
        let usual = match (status, self.table.status_preset) {
            (200..300, _) => Outcome::Done,
            (502..=504, _) => Outcome::Unavailable,
            (400..500, Some(Preset::Hermes)) => Outcome::Reject,
            (_, Some(Preset::Hermes)) => Outcome::Retry,
            // The engine makes a 403 a reject once it has seen other messages succeed.
            (401 | 403 | 429, None) => Outcome::Unavailable,
            (408 | 500..600, None) => Outcome::Retry,
            (_, None) => Outcome::Reject,
        };
        listed(Statuses::One(status))
            .or_else(|| listed(Statuses::Class(format!("{}xx", status / 100))))
            .unwrap_or(usual)
    }
}
