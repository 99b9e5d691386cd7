//! The keys of a subscription's `stores` and `tables`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Decode;
use crate::config::values::{Size, Span};

/// A [store](state.md#stores), which the handler reads and writes.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// A value is gone this long after its last put. Takes 1ms or more. Default: values stay.
    pub ttl: Option<Span>,
    /// The largest value. Takes up to 64MiB.
    pub max_value: Size,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            ttl: None,
            max_value: Size(512 << 10),
        }
    }
}

/// A [table](state.md#tables), in which the handler looks keys up.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    /// The topic that it is read from. Required.
    pub topic: Option<String>,
    #[serde(rename = "decode")]
    _decode: Decode,
}
