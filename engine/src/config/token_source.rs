//! Where the tokens for SASL/OAUTHBEARER come from, unless librdkafka gets them itself.

use std::path::PathBuf;

use super::document::{Node, require};
use super::source::read_text;
use super::{AwsMskIam, Origin, Problem, schema};

#[derive(Clone, PartialEq)]
pub enum TokenSource {
    AwsMskIam(AwsMskIam),
    File(TokenFile),
}

#[derive(Clone, PartialEq)]
pub struct TokenFile {
    path: PathBuf,
    pub(super) origin: Origin,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenFileError {
    #[error("cannot read `oauth_token_file`: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("`oauth_token_file` must hold a token and nothing else")]
    NoToken,
}

impl TokenFile {
    pub fn read(&self) -> Result<String, TokenFileError> {
        let text = read_text(&self.path)?;
        let token = text.trim();
        // RFC 6750, 2.1.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~+/".contains(c);
        let body = token.trim_end_matches('=');
        if body.is_empty() || !body.chars().all(is_allowed) {
            return Err(TokenFileError::NoToken);
        }
        Ok(token.into())
    }
}

impl TokenSource {
    /// `table` is `[kafka]` or an `output_kafka`.
    pub(super) fn resolve(keys: &schema::Kafka, table: &Node) -> Result<Option<Self>, Problem> {
        if let Some(path) = &keys.oauth_token_file {
            require(
                table,
                "oauth_token_file",
                keys.aws_msk_iam.is_none(),
                "there are two sources of tokens",
                "keep either this or `aws_msk_iam`",
            )?;
            let origin = table.at(&["oauth_token_file"]).origin.clone();
            let path = origin.resolve(path);
            return Ok(Some(Self::File(TokenFile { path, origin })));
        }
        let Some(iam) = &keys.aws_msk_iam else {
            return Ok(None);
        };
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        require(
            table,
            "aws_msk_iam.region",
            iam.region.contains('-') && iam.region.chars().all(is_plain),
            "not an AWS region",
            "use the cluster's, such as \"eu-west-1\"",
        )?;
        require(
            table,
            "aws_msk_iam.role_arn",
            iam.role_arn.iter().all(|arn| arn.starts_with("arn:")),
            "not the ARN of a role",
            "it looks like \"arn:aws:iam::123456789012:role/wasmill\"",
        )?;
        Ok(Some(Self::AwsMskIam(iam.clone())))
    }

    pub(super) fn key(&self) -> &'static str {
        match self {
            Self::AwsMskIam(_) => "aws_msk_iam",
            Self::File(_) => "oauth_token_file",
        }
    }
}
