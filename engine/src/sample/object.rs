//! A JSON object to print. Unlike `serde_json::Value`, it keeps the digits of the numbers in it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Default, Serialize)]
pub struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        // Only a map whose keys are not text has no JSON form.
        self.0
            .insert(name.into(), to_raw_value(&value).unwrap_or_default());
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
