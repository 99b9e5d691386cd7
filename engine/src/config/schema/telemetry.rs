//! The keys of `[telemetry]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    /// Turns [traces](tracing.md) on. A collector's address for OTLP over HTTP, such as `"http://localhost:4318"`.
    /// Default: `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub otlp_endpoint: Option<String>,
    /// The share that is traced of the messages with no sampled `traceparent`. Takes 0 to 1. Default: `0.01`.
    pub sample: Option<f64>,
    /// Headers for the collector, such as an API key.
    pub headers: BTreeMap<String, String>,
    /// The spans' `service.name`. Default: `OTEL_SERVICE_NAME`, or else `node.cluster`.
    pub service_name: Option<String>,
}
