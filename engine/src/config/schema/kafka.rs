//! The keys of `[kafka]` and of `output_kafka`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::FreeForm;
use crate::config::values::Brokers;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    /// `host:port`, as a list or joined by commas. The port defaults to 9092. Required.
    #[schemars(with = "Vec<String>")]
    pub brokers: Brokers,
    /// [Kafka properties](#kafka-properties) for every client of these brokers.
    #[serde(default, rename = "properties")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    _properties: FreeForm,
    pub aws_msk_iam: Option<AwsMskIam>,
    /// A file with an [OAuth token](../guides/connecting.md) to log in with, which something else renews.
    pub oauth_token_file: Option<PathBuf>,
}

/// With this table, clients log in to [Amazon MSK with IAM](../guides/connecting.md).
#[derive(Clone, Deserialize, Eq, Hash, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct AwsMskIam {
    /// The cluster's region, for [Amazon MSK with IAM](../guides/connecting.md).
    pub region: String,
    /// A role to assume, with the credentials that the usual AWS chain finds.
    pub role_arn: Option<String>,
}
