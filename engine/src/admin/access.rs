//! Who may use the API.

use axum::http::{HeaderMap, HeaderName, header};
use subtle::ConstantTimeEq;

use crate::config::Admin;

#[derive(Clone, Copy, PartialEq, schemars::JsonSchema, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Write,
}

impl Role {
    /// A token for reading may be with a monitoring system, which has no business with the data.
    pub fn may_read_messages(self, admin: &Admin) -> bool {
        self == Self::Write || admin.read_messages
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// `None` for a token that is missing or wrong.
pub fn role(admin: &Admin, headers: &HeaderMap) -> Option<Role> {
    let given = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let given = given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let is = |token: &Option<String>| {
        token
            .as_ref()
            .zip(given)
            .is_some_and(|(token, given)| given.as_bytes().ct_eq(token.as_bytes()).into())
    };
    match (
        is(&admin.token) || admin.token.is_none(),
        is(&admin.read_token),
    ) {
        (true, _) => Some(Role::Write),
        (_, true) => Some(Role::Read),
        _ => None,
    }
}

/// Without a token the port is on loopback, where a web page in the operator's browser can still
/// reach it: directly, or by pointing a name of its own at 127.0.0.1.
pub fn is_foreign(headers: &HeaderMap) -> bool {
    let host = text(headers, header::HOST).unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|_| !host.ends_with(']'))
        .map_or(host, |(name, _)| name);
    let is_local = name.eq_ignore_ascii_case("localhost")
        || name
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback());
    let other_origin = text(headers, header::ORIGIN).is_some_and(
        |origin| !matches!(origin.split_once("://"), Some(("http" | "https", own)) if own == host),
    );
    let site = text(headers, HeaderName::from_static("sec-fetch-site"));
    !is_local || other_origin || site.is_some_and(|site| !["same-origin", "none"].contains(&site))
}
