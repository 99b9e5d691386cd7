//! Whether and where spans are sent, by `[telemetry]` and else by the `OTEL_*` variables.

use std::collections::BTreeMap;

use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};

use super::document::{Node, require};
use super::{HttpOrigin, Problem, schema};

const USUAL_SAMPLE: f64 = 0.01;

#[derive(Clone, PartialEq)]
pub struct Telemetry {
    /// The whole URL. Without it, the exporter goes by the variables.
    pub traces_url: Option<String>,
    pub sample: f64,
    pub headers: BTreeMap<String, String>,
    pub service_name: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_lowercase();
    Some(value).filter(|value| !value.is_empty())
}

/// That for traces, or else the one for all signals.
pub fn otlp_variable(ending: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{ending}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{ending}")))
}

impl Telemetry {
    /// A platform may set the variables for every process, so a bad one only gets a warning.
    pub(super) fn resolve(
        keys: &schema::Telemetry,
        root: &Node,
        warnings: &mut Vec<Problem>,
    ) -> Result<Option<Self>, Problem> {
        check(keys, root)?;
        let endpoint = keys.otlp_endpoint.as_deref().filter(|url| !url.is_empty());
        let is_turned_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true")
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|names| !names.contains("otlp"))
            || variable("OTEL_TRACES_SAMPLER").is_some_and(|name| name == "always_off");
        if is_turned_off || (endpoint.is_none() && otlp_variable("ENDPOINT").is_none()) {
            return Ok(None);
        }
        if endpoint.is_none() && otlp_variable("PROTOCOL").is_some_and(|name| name == "grpc") {
            let problem =
                Problem::new("traces are off, since `OTEL_EXPORTER_OTLP_PROTOCOL` asks for gRPC");
            warnings.push(
                problem.help(
                    "set `telemetry.otlp_endpoint` to the collector's HTTP port, usually 4318",
                ),
            );
            return Ok(None);
        }
        let traces_url = |url: &str| {
            let base = url.trim_end_matches('/').trim_end_matches("/v1/traces");
            format!("{base}/v1/traces")
        };
        let sample = keys.sample.or_else(|| sample_of_variables(warnings));
        Ok(Some(Self {
            traces_url: endpoint.map(traces_url),
            sample: sample.unwrap_or(USUAL_SAMPLE),
            headers: keys.headers.clone(),
            service_name: keys.service_name.clone(),
        }))
    }
}

fn sample_of_variables(warnings: &mut Vec<Problem>) -> Option<f64> {
    let sample = match variable("OTEL_TRACES_SAMPLER")?.trim_start_matches("parentbased_") {
        "always_on" => Some(1.0),
        "always_off" => Some(0.0),
        "traceidratio" => match variable("OTEL_TRACES_SAMPLER_ARG") {
            Some(ratio) => ratio.parse().ok().filter(is_share),
            None => Some(1.0),
        },
        _ => None,
    };
    if sample.is_none() {
        let problem = Problem::new(
            "`OTEL_TRACES_SAMPLER` or its argument is not one that wasmill can follow",
        );
        warnings.push(problem.help("set `telemetry.sample`"));
    }
    sample
}

fn is_share(number: &f64) -> bool {
    (0.0..=1.0).contains(number)
}

fn check(keys: &schema::Telemetry, root: &Node) -> Result<(), Problem> {
    let is_url = |text: &String| {
        let url = text.parse::<Uri>();
        text.is_empty()
            || url.is_ok_and(|url| HttpOrigin::of(&url).is_some() && url.query().is_none())
    };
    require(
        root,
        "telemetry.otlp_endpoint",
        keys.otlp_endpoint.iter().all(is_url),
        "not a collector's address",
        "use one like \"http://localhost:4318\", and put credentials in `telemetry.headers`",
    )?;
    require(
        root,
        "telemetry.sample",
        keys.sample.iter().all(is_share),
        "`telemetry.sample` is out of range",
        "use 0 to 1, such as 0.01 for one message in a hundred",
    )?;
    let is_header = |(name, value): (&String, &String)| {
        HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
    };
    require(
        root,
        "telemetry.headers",
        keys.headers.iter().all(is_header),
        "one of these cannot be sent as an HTTP header",
        "look for a space in a name, or a line break in a value",
    )
}
