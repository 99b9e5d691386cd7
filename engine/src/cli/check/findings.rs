//! What `check --connect` can find wrong, each with its fix.

use std::fmt;

use super::acls::{Acl, quoted};
use super::needs::Need;
use crate::config::{Properties, TokenSource};
use crate::kafka::{Error, ErrorKind};

#[derive(PartialEq)]
pub struct Finding {
    /// Otherwise it is a warning: nodes can run all the same.
    pub is_error: bool,
    pub what: String,
    fix: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error { "error" } else { "warning" };
        write!(f, "{level}: {}\n  fix: {}", self.what, self.fix)
    }
}

impl Finding {
    pub fn error(what: String, fix: impl Into<String>) -> Self {
        Self {
            is_error: true,
            what,
            fix: fix.into(),
        }
    }

    pub fn warning(what: String, fix: impl Into<String>) -> Self {
        Self {
            is_error: false,
            what,
            fix: fix.into(),
        }
    }

    pub fn no_connection(kafka: &Properties, error: &Error) -> Self {
        let brokers = &kafka.brokers;
        match error.kind {
            ErrorKind::Login => Self::error(
                format!("cannot log in to {brokers}: {error}"),
                login_fix(kafka),
            ),
            ErrorKind::Tls => Self::error(
                format!("TLS with {brokers} failed: {error}"),
                "set the property `ssl.ca.location` to the brokers' CA certificate, and reach them by the names in their certificates",
            ),
            _ => Self::error(
                format!("cannot reach {brokers}: {error}"),
                format!(
                    "check the address and the network, that this listener speaks {} (`security.protocol`), and whether it wants a client certificate",
                    kafka.get("security.protocol").unwrap_or("PLAINTEXT")
                ),
            ),
        }
    }

    pub fn missing_topic(need: &Need<'_>, topic: &str) -> Self {
        let brokers = &need.client.kafka.brokers;
        Self::error(
            format!(
                "the topic {topic} ({}) does not exist on {brokers}",
                need.why
            ),
            format!(
                "kafka-topics.sh --bootstrap-server {} --create --topic {}",
                quoted(brokers),
                quoted(topic)
            ),
        )
    }

    /// `name` is that of a resource within the need's scope.
    pub fn missing_acls(need: &Need<'_>, name: &str, operations: &[&'static str]) -> Self {
        let kafka = need.client.kafka;
        let what = format!(
            "no ACL allows {} on the {} {} ({})",
            operations.join(" or "),
            need.resource.name(),
            name.escape_debug(),
            need.why
        );
        let user = kafka
            .get("sasl.username")
            .map(|user| kafka.secrets.hide(user));
        let fix = match kafka.token_source {
            Some(TokenSource::AwsMskIam(_)) => {
                "allow that in the IAM policy; docs/guides/connecting.md lists the actions".into()
            }
            _ => format!(
                "kafka-acls.sh --bootstrap-server {} --allow-principal {} {}",
                quoted(&kafka.brokers),
                quoted(&format!("User:{}", user.as_deref().unwrap_or("NAME"))),
                Acl::new(need, operations.iter().copied()).arguments()
            ),
        };
        Self {
            is_error: operations.iter().any(|each| !need.optional.contains(each)),
            what,
            fix,
        }
    }
}

fn login_fix(kafka: &Properties) -> &'static str {
    match &kafka.token_source {
        Some(TokenSource::AwsMskIam(_)) => {
            "check the AWS credentials and `region`, and that the IAM policy allows kafka-cluster:Connect"
        }
        Some(TokenSource::File(_)) => {
            "check that the token in `oauth_token_file` is for these brokers, and has not expired"
        }
        None if kafka.uses_tokens() => {
            "check the `sasl.oauthbearer.` properties, and that the brokers trust that issuer"
        }
        None => {
            "check `sasl.username` and `sasl.password`, and that the user exists for this `sasl.mechanism`"
        }
    }
}
