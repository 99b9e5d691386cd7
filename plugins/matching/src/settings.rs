//! Kinds of setting that several handlers have.

use serde::Deserialize;
use wasmill_sdk::{Failure, Result};

use crate::{Json, Kind, Path, Subject};

/// A duration, written as in the config.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Millis(pub i64);

impl TryFrom<String> for Millis {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // To the parser a capital M is a month.
        let span = humantime::parse_duration(&text)
            .ok()
            .filter(|_| !text.contains('M'));
        let millis = span.and_then(|span| span.as_millis().try_into().ok());
        millis.map(Self).ok_or(format!(
            "{text:?} is not a duration such as \"5m\" or \"24h\""
        ))
    }
}

/// A path that stands for one value of a message.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Field {
    pub written: String,
    path: Path,
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let path = crate::path(&written)?;
        Ok(Self { written, path })
    }
}

impl Field {
    /// `null` counts as nothing. Several values reject the message.
    pub fn find<'a>(&self, subject: &'a Subject<'_>) -> Result<Option<Json<'a>>> {
        match subject.find(&self.path)?[..] {
            [] => Ok(None),
            [only] => Ok((only.kind() != Kind::Null).then_some(only)),
            _ => Err(Failure::reject(format!(
                "the path {:?} finds several values",
                self.written
            ))),
        }
    }
}
