//! The keys of `[schema_registry]`, `decode` and `encode`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::config::values::{Span, one_or_many};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaRegistry {
    /// A [schema registry](schemas.md) with Confluent's API, such as `"http://localhost:8081"`.
    pub url: Option<String>,
    /// For Basic authentication.
    pub username: Option<String>,
    /// With `schema_registry.username`.
    pub password: Option<String>,
    /// In place of those two.
    pub bearer_token: Option<String>,
    /// Further headers for each request.
    pub headers: BTreeMap<String, String>,
    /// PEM files of private CA certificates, trusted beside the system's.
    #[serde(deserialize_with = "one_or_many")]
    pub ca_file: Vec<PathBuf>,
    /// How often a subject's latest version is looked up again. Takes 1s or more.
    pub refresh: Span,
}

impl Default for SchemaRegistry {
    fn default() -> Self {
        Self {
            url: None,
            username: None,
            password: None,
            bearer_token: None,
            headers: BTreeMap::new(),
            ca_file: Vec::new(),
            refresh: Span::seconds(60),
        }
    }
}

/// What the engine turns into JSON for the handler.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Decode {
    /// [Decodes](schemas.md) each key. Takes what `decode.value` does.
    #[serde(rename = "key")]
    _key: Option<String>,
    /// [Decodes](schemas.md) each value into JSON. Takes `"registry"`, a file such as `"order.avsc"` or
    /// `"order.proto#shop.Order"`, or `"bytes"` for not at all.
    #[serde(rename = "value")]
    _value: Option<String>,
}

/// What the engine makes of the JSON that the handler returns.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Encode {
    /// [Encodes](schemas.md) each output's key. Takes what `encode.value` does.
    #[serde(rename = "key")]
    #[schemars(with = "Option<Encoding>")]
    _key: Option<IgnoredAny>,
    /// [Encodes](schemas.md) each output's value. Takes what `decode.value` does, or a [table](schemas.md#choosing-the-schema).
    #[serde(rename = "value")]
    #[schemars(with = "Option<Encoding>")]
    _value: Option<IgnoredAny>,
    /// What becomes of an output's field that its schema lacks.
    pub unknown_fields: UnknownFields,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two forms")]
enum Encoding {
    Source(String),
    Table(Target),
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UnknownFields {
    #[default]
    Fail,
    Drop,
}

/// Which of the registry's schemas an output gets.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// How the subject is named.
    pub strategy: Strategy,
    /// The subject itself.
    pub subject: Option<String>,
    /// The full name of the record or message.
    pub record: Option<String>,
    /// A number, or `"latest"`.
    #[serde(rename = "version")]
    #[schemars(with = "Option<u32>")]
    _version: Option<IgnoredAny>,
    /// A file, or `"input"` for the schema that the message was decoded with.
    pub schema: Option<String>,
    /// Whether `schema` is registered if the subject lacks it.
    pub register: bool,
    /// Where an output names its schema.
    pub id_in: IdIn,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum IdIn {
    #[default]
    Prefix,
    Header,
}
