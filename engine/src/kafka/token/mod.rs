//! Tokens for SASL/OAUTHBEARER that librdkafka cannot get by itself.

mod aws;

use std::time::{Duration, SystemTime};

use super::Error;
use crate::config::TokenSource;

/// Only the broker judges when a token from a file has expired. This says how soon the file is read again.
const FILE_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Token {
    pub value: String,
    expires_at: SystemTime,
}

impl Token {
    pub fn expires_at_millis(&self) -> i64 {
        let since_epoch = self.expires_at.duration_since(SystemTime::UNIX_EPOCH);
        since_epoch.unwrap_or_default().as_millis() as i64
    }
}

/// It blocks, and must not be called on an async runtime.
pub(super) fn get(source: &TokenSource) -> Result<Token, Error> {
    match source {
        TokenSource::AwsMskIam(settings) => aws::token(settings),
        TokenSource::File(file) => Ok(Token {
            value: file
                .read()
                .map_err(|error| Error::other(error.to_string()))?,
            expires_at: SystemTime::now() + FILE_LIFETIME,
        }),
    }
}
