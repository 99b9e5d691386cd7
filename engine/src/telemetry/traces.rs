//! The traces that the messages of one run belong to.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use super::context::{TRACEPARENT, TRACESTATE, TraceContext};

/// The longest `tracestate` that the standard asks to be passed on.
const MAX_STATE_BYTES: usize = 512;

/// One try's place in a trace.
pub struct Trace {
    /// Of its message in the run.
    index: usize,
    offset: i64,
    /// The try's own span if that is recorded, and else its message's context, which is only passed on.
    pub(super) context: TraceContext,
    pub(super) parent: Option<TraceContext>,
    pub(super) state: Option<Box<str>>,
}

impl Trace {
    pub fn id(&self) -> String {
        format!("{:032x}", self.context.trace_id)
    }

    pub fn is_sampled(&self) -> bool {
        self.context.is_sampled()
    }

    /// What continues the trace in an output, a dead letter or a request.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let state = self
            .state
            .as_deref()
            .map(|state| (TRACESTATE, state.into()));
        [(TRACEPARENT, self.context.to_string())]
            .into_iter()
            .chain(state)
    }

    /// Whether [`Trace::headers`] take the place of a header with this key.
    pub fn replaces(key: &[u8]) -> bool {
        key == TRACEPARENT.as_bytes() || key == TRACESTATE.as_bytes()
    }
}

pub struct Traces {
    hasher: FixedState,
    /// A message is sampled if its hash is below this.
    threshold: u128,
    /// Only of the messages that have one, in their order.
    traces: Vec<Trace>,
}

impl Traces {
    /// Sampling and new trace ids go by `source` and the message's place there, so all its tries share one trace, on any node.
    pub fn new(sample: f64, source: impl Hash) -> Self {
        Self {
            hasher: FixedState::with_seed(FixedState::default().hash_one(source)),
            threshold: (sample * (1u128 << 64) as f64) as u128,
            traces: Vec::new(),
        }
    }

    #[inline]
    pub fn add<'a>(
        &mut self,
        index: usize,
        offset: i64,
        timestamp: Option<i64>,
        headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) {
        let mut parent = None;
        let mut state = None;
        for (key, value) in headers {
            if key == TRACEPARENT.as_bytes() {
                parent = value.and_then(TraceContext::parse);
            } else if key == TRACESTATE.as_bytes() {
                state = value;
            }
        }
        let hash = u128::from(self.hasher.hash_one((offset, timestamp)));
        let context = match parent {
            Some(parent) if parent.is_sampled() || hash < self.threshold => {
                TraceContext::sampled(parent.trace_id)
            }
            Some(parent) => parent,
            None if hash < self.threshold => {
                let low = u128::from(self.hasher.hash_one(hash));
                TraceContext::sampled((u128::from(self.hasher.hash_one(low)) << 64 | low).max(1))
            }
            None => return,
        };
        let is_plain = |state: &&[u8]| {
            state.len() <= MAX_STATE_BYTES && state.iter().all(|byte| matches!(byte, b' '..=b'~'))
        };
        let state = parent.and(state).filter(is_plain);
        self.traces.push(Trace {
            index,
            offset,
            context,
            parent,
            state: state.map(|state| String::from_utf8_lossy(state).into()),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.traces.is_empty()
    }

    pub fn of_message(&self, index: usize) -> Option<&Trace> {
        let found = self
            .traces
            .binary_search_by_key(&index, |trace| trace.index);
        Some(&self.traces[found.ok()?])
    }

    pub fn at_offset(&self, offset: i64) -> Option<&Trace> {
        self.traces.iter().find(|trace| trace.offset == offset)
    }

    /// A call for a whole batch can be in only one trace: the first that is sampled.
    pub fn of_batch(&self) -> Option<&Trace> {
        self.sampled().next().or(self.traces.first())
    }

    fn sampled(&self) -> impl Iterator<Item = &Trace> {
        self.traces.iter().filter(|trace| trace.is_sampled())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traces(sample: f64, count: usize, headers: &[(&str, &str)]) -> Traces {
        let mut traces = Traces::new(sample, ("orders", 3));
        for index in 0..count {
            let headers = headers
                .iter()
                .map(|(key, value)| (key.as_bytes(), Some(value.as_bytes())));
            traces.add(index, index as i64, Some(7), headers);
        }
        traces
    }

    #[test]
    fn the_sample_is_the_share_that_was_asked_for_and_the_same_on_every_try() {
        let ids = |sample| Vec::from_iter(traces(sample, 20_000, &[]).sampled().map(Trace::id));
        assert_eq!([0.0, 1.0].map(|sample| ids(sample).len()), [0, 20_000]);
        assert!((150..250).contains(&ids(0.01).len()));
        assert_eq!(ids(0.01), ids(0.01));
    }

    #[test]
    fn a_sampled_parent_gets_a_child_and_any_other_is_passed_on() {
        let ids = "00-00f1e2d3c4b5a69788796a5b4c3d2e1f-0123456789abcdef";
        let continued = |flags: &str, state: &str| {
            let headers = [
                (TRACEPARENT, &*format!("{ids}-{flags}")),
                (TRACESTATE, state),
            ];
            let traces = traces(0.0, 1, &headers);
            Vec::from_iter(
                traces
                    .of_message(0)
                    .unwrap()
                    .headers()
                    .map(|(_, value)| value),
            )
        };
        assert_eq!(continued("00", "a=1"), [format!("{ids}-00"), "a=1".into()]);
        let [child] = &continued("01", "a=1\r\nb: 2")[..] else {
            panic!("a state that is no header must be dropped");
        };
        assert!(child.starts_with(&ids[..36]) && child.ends_with("-01") && !child.starts_with(ids));
    }
}
