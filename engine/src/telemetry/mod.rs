//! OpenTelemetry traces: which tries are traced, and how their spans reach a collector.

mod context;
mod export;
mod span;
mod traces;

pub use context::TRACESTATE;
pub use export::{SpanCounts, Tracer};
pub use span::{Failure, Source, Span};
pub use traces::{Trace, Traces};
