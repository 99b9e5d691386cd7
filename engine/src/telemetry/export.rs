//! Sends spans over OTLP, from a bounded queue on a thread of its own. What does not fit or arrive is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{
    Protocol, SpanExporter as OtlpExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanExporter, SpanProcessor};
use tracing::{info, warn};

use super::Span;
use crate::config::{Config, Problem, Telemetry, crypto_provider, otlp_variable};

const USUAL_TIMEOUT_MS: u64 = 10_000;

#[derive(Clone, Copy, Default)]
pub struct SpanCounts {
    pub recorded: u64,
    pub exported: u64,
}

pub struct Tracer {
    pub sample: f64,
    queue: BatchSpanProcessor,
    scope: InstrumentationScope,
    recorded: AtomicU64,
    exported: Arc<AtomicU64>,
}

impl Tracer {
    /// `None` while traces are off. It blocks, and connects to nothing before there is a span.
    pub fn start(config: &Config, node_id: &str) -> Result<Option<Self>, Problem> {
        let Some(settings) = &config.telemetry else {
            return Ok(None);
        };
        let otlp = match otlp_exporter(settings, &config.ca_certificates.0) {
            Ok(otlp) => otlp,
            Err(error) if settings.traces_url.is_none() => {
                warn!(%error, "traces are off, since the `OTEL_*` variables cannot be used");
                return Ok(None);
            }
            Err(error) => return Err(Problem::new(format!("traces cannot be sent: {error}"))),
        };
        let exported = Arc::<AtomicU64>::default();
        let exporter = WatchedExporter {
            otlp,
            exported: exported.clone(),
            is_failing: false.into(),
        };
        let mut queue = BatchSpanProcessor::builder(exporter).build();
        queue.set_resource(&resource(settings, &config.node.cluster.0, node_id));
        let scope =
            InstrumentationScope::builder("wasmill").with_version(env!("CARGO_PKG_VERSION"));
        Ok(Some(Self {
            sample: settings.sample,
            queue,
            scope: scope.build(),
            recorded: AtomicU64::new(0),
            exported,
        }))
    }

    /// It never waits.
    pub fn record(&self, span: Span<'_>) {
        self.recorded.fetch_add(1, Relaxed);
        self.queue.on_end(span.into_data(&self.scope));
    }

    pub fn counts(&self) -> SpanCounts {
        SpanCounts {
            exported: self.exported.load(Relaxed),
            recorded: self.recorded.load(Relaxed),
        }
    }

    /// Sends what is queued, and blocks for `timeout` at most.
    pub fn finish(&self, timeout: Duration) {
        let _ = self.queue.shutdown_with_timeout(timeout);
    }
}

fn otlp_exporter(
    settings: &Telemetry,
    certificates: &[String],
) -> Result<OtlpExporter, Box<dyn std::error::Error>> {
    let _ = crypto_provider().install_default();
    let timeout = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
    let mut client = reqwest::blocking::Client::builder()
        .timeout(Duration::from_millis(timeout.unwrap_or(USUAL_TIMEOUT_MS)))
        .redirect(reqwest::redirect::Policy::none());
    for pem in certificates {
        client = client.tls_certs_merge(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
    }
    // The exporter takes values to be percent-encoded.
    let escaped = |(name, value): (&String, &String)| (name.clone(), value.replace('%', "%25"));
    let exporter = OtlpExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_http_client(client.build()?)
        .with_headers(settings.headers.iter().map(escaped).collect())
        // An empty one leaves it to the variables.
        .with_endpoint(settings.traces_url.clone().unwrap_or_default());
    Ok(exporter.build()?)
}

fn resource(settings: &Telemetry, cluster: &str, node_id: &str) -> Resource {
    let of_variables = Resource::builder().build();
    let named = of_variables
        .get(&"service.name".into())
        .map(|name| name.to_string());
    let named = named.filter(|name| !name.starts_with("unknown_service"));
    let name = settings.service_name.clone().or(named);
    let attributes = of_variables.iter();
    Resource::builder_empty()
        .with_attribute(KeyValue::new("service.instance.id", node_id.to_owned()))
        .with_attributes(attributes.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .with_service_name(name.unwrap_or_else(|| cluster.into()))
        .build()
}

/// Counts what arrives, and logs the start and the end of an outage.
#[derive(Debug)]
struct WatchedExporter {
    otlp: OtlpExporter,
    exported: Arc<AtomicU64>,
    is_failing: AtomicBool,
}

impl SpanExporter for WatchedExporter {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        let count = spans.len() as u64;
        let result = self.otlp.export(spans).await;
        match (&result, self.is_failing.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => {
                warn!(%error, "the collector takes no spans, so they are dropped")
            }
            (Ok(()), true) => info!("the collector takes spans again"),
            _ => {}
        }
        result.inspect(|()| _ = self.exported.fetch_add(count, Relaxed))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
