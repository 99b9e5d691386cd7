//! Which logins to Kafka cannot work.

use super::token_source::TokenSource;
use super::{Problem, Properties};

impl Properties {
    fn has(&self, name: &str, value: &str) -> bool {
        self.get(name)
            .is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    fn uses_sasl(&self) -> bool {
        self.has("security.protocol", "SASL_SSL") || self.has("security.protocol", "SASL_PLAINTEXT")
    }

    pub fn uses_tokens(&self) -> bool {
        self.uses_sasl() && self.has("sasl.mechanism", "OAUTHBEARER")
    }

    /// Whether librdkafka asks an identity provider for them.
    pub fn uses_oidc(&self) -> bool {
        self.uses_tokens() && self.has("sasl.oauthbearer.method", "oidc")
    }

    /// Whether clients log in with tokens that librdkafka cannot get by itself.
    pub(super) fn needs_token_source(&self) -> bool {
        let makes_them_up = ["true", "t", "1"]
            .iter()
            .any(|yes| self.has("enable.sasl.oauthbearer.unsecure.jwt", yes));
        self.uses_tokens() && !self.uses_oidc() && !makes_them_up
    }

    /// Refuses what librdkafka would accept and then never connect with, or refuse in its own terms.
    pub fn check_login(&self) -> Result<(), Problem> {
        if !self.uses_sasl() {
            return Ok(());
        }
        let refuse = |name, message, help| Err(self.problem_at(name, message).help(help));
        if self.get("sasl.mechanism").is_none() {
            return refuse(
                "security.protocol",
                "SASL needs a `sasl.mechanism`, since the default is Kerberos, which wasmill does not support",
                "set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
            );
        }
        if self.has("sasl.mechanism", "GSSAPI") {
            return refuse(
                "sasl.mechanism",
                "wasmill does not support Kerberos",
                "use a listener with SCRAM, OAUTHBEARER or mutual TLS",
            );
        }
        let stub = "sasl.oauthbearer.metadata.authentication.type";
        for (name, value) in [("sasl.mechanism", "AWS_MSK_IAM"), (stub, "aws_iam")] {
            if self.has(name, value) {
                return refuse(
                    name,
                    "this is not how wasmill logs in to Amazon MSK",
                    "remove the `sasl.` properties, and add [kafka.aws_msk_iam] with a `region`",
                );
            }
        }
        if self.needs_token_source() && self.token_source.is_none() {
            return refuse(
                "sasl.mechanism",
                "OAUTHBEARER has no source of tokens, so no client could log in",
                "set the property `sasl.oauthbearer.method` to \"oidc\", or set `oauth_token_file` or `aws_msk_iam` under [kafka]",
            );
        }
        Ok(())
    }

    pub fn check_token_file(&self) -> Result<(), Problem> {
        match &self.token_source {
            Some(TokenSource::File(file)) => {
                let token = file.read().map(drop);
                token.map_err(|error| file.origin.problem(error.to_string()))
            }
            _ => Ok(()),
        }
    }

    /// The same file may serve a secure cluster and a plain one, so this is only a warning.
    pub(super) fn unused_login(&self) -> Option<Problem> {
        let mut names = ["sasl.mechanism", "sasl.username"].into_iter();
        let name = names.find(|name| !self.uses_sasl() && self.get(name).is_some())?;
        let problem = self.problem_at(name, "clients will not log in with this");
        Some(problem.help("set the property `security.protocol` to \"SASL_SSL\""))
    }
}
