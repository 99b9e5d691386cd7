//! The span of one try, by the semantic conventions for messaging.

use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, Status, TraceFlags};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanLinks};
use wasmill_core::TopicPartition;

use super::Trace;

/// The default limit of the OpenTelemetry SDKs.
const MAX_LINKS: usize = 128;

/// What the tries of one run have in common.
pub struct Source<'a> {
    pub subscription: &'a Arc<str>,
    pub group: &'a str,
    pub partition: &'a TopicPartition,
    /// One for each step, joined by commas.
    pub version: Arc<str>,
    pub attempt: u32,
    pub batch_size: Option<usize>,
}

pub struct Failure {
    pub kind: &'static str,
    /// With its secrets hidden.
    pub reason: String,
}

pub struct Span<'a> {
    pub trace: &'a Trace,
    pub source: &'a Source<'a>,
    /// A timer has none.
    pub offset: Option<i64>,
    pub start: SystemTime,
    pub end: SystemTime,
    pub fuel: u64,
    pub failure: Option<Failure>,
    /// The other tries of a batch.
    pub links: Vec<&'a Trace>,
}

fn span_context(trace: &Trace) -> SpanContext {
    let state = trace.state.as_deref().and_then(|state| state.parse().ok());
    SpanContext::new(
        trace.context.trace_id.into(),
        trace.context.span_id.into(),
        TraceFlags::SAMPLED,
        false,
        state.unwrap_or_default(),
    )
}

impl Span<'_> {
    pub(super) fn into_data(self, scope: &InstrumentationScope) -> SpanData {
        let mut links = SpanLinks::default();
        let linked = self.links.iter().take(MAX_LINKS);
        links
            .links
            .extend(linked.map(|trace| Link::with_context(span_context(trace))));
        links.dropped_count = self.links.len().saturating_sub(MAX_LINKS) as u32;
        let parent = self.trace.parent;
        SpanData {
            span_context: span_context(self.trace),
            parent_span_id: parent.map_or(SpanId::INVALID, |parent| parent.span_id.into()),
            parent_span_is_remote: parent.is_some(),
            span_kind: SpanKind::Consumer,
            name: format!("process {}", self.source.partition.topic).into(),
            start_time: self.start,
            end_time: self.end,
            attributes: self.attributes(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links,
            status: self
                .failure
                .map_or(Status::Unset, |failure| Status::error(failure.reason)),
            instrumentation_scope: scope.clone(),
        }
    }

    fn attributes(&self) -> Vec<KeyValue> {
        let source = self.source;
        let always = [
            KeyValue::new("messaging.system", "kafka"),
            KeyValue::new("messaging.operation.name", "process"),
            KeyValue::new("messaging.operation.type", "process"),
            KeyValue::new("messaging.destination.name", source.partition.topic.clone()),
            KeyValue::new(
                "messaging.destination.partition.id",
                source.partition.partition.to_string(),
            ),
            KeyValue::new("messaging.consumer.group.name", source.group.to_owned()),
            KeyValue::new("wasmill.subscription", source.subscription.clone()),
            KeyValue::new("wasmill.version", source.version.clone()),
            KeyValue::new("wasmill.attempt", i64::from(source.attempt)),
            KeyValue::new("wasmill.fuel", i64::try_from(self.fuel).unwrap_or(i64::MAX)),
        ];
        let place = match self.offset {
            Some(offset) => KeyValue::new("messaging.kafka.offset", offset),
            None => KeyValue::new("wasmill.timer", true),
        };
        let batch = source
            .batch_size
            .map(|size| KeyValue::new("messaging.batch.message_count", size as i64));
        let error = self
            .failure
            .as_ref()
            .map(|failure| KeyValue::new("error.type", failure.kind));
        always
            .into_iter()
            .chain([place])
            .chain(batch)
            .chain(error)
            .collect()
    }
}
