//! What a handler made of one message. It is printed and expected in one and the same JSON form.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::lines::Line;
use super::message::LineError;
use crate::config::Secrets;
use crate::sample::bytes::{Bytes, Headers, read_headers};
use crate::sample::object::Object;
use crate::sandbox::{Failure, Fault, Output};

/// How much of an output is shown to a person.
const SHOWN: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Retry,
    Reject,
    Unavailable,
    Fault,
}

#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    outputs: Vec<Emitted>,
    reason: String,
    after_ms: Option<u32>,
    pub counters: BTreeMap<String, u64>,
    /// Those that came due before the message.
    pub timers: Vec<Fired>,
}

#[derive(Debug, PartialEq)]
pub struct Fired {
    pub name: String,
    pub key: Option<Bytes>,
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq)]
struct Emitted {
    topic: Option<String>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Headers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenVerdict<'a> {
    outcome: Outcome,
    #[serde(borrow, default)]
    outputs: Vec<WrittenOutput<'a>>,
    #[serde(default)]
    reason: String,
    after_ms: Option<u32>,
    #[serde(default)]
    counters: BTreeMap<String, u64>,
    #[serde(borrow, default)]
    timers: Vec<Self>,
    // What only a timer has.
    name: Option<String>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    // What `--json` adds, so that its output can be saved as the expectation.
    #[serde(rename = "line")]
    _line: Option<IgnoredAny>,
    #[serde(rename = "fuel")]
    _fuel: Option<IgnoredAny>,
    #[serde(rename = "micros")]
    _micros: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenOutput<'a> {
    topic: Option<String>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
}

impl Verdict {
    pub fn new(result: Result<Result<Vec<Output>, Failure>, Fault>, secrets: &Secrets) -> Self {
        let (outcome, outputs, reason, after_ms) = match result {
            Ok(Ok(outputs)) => (Outcome::Done, outputs, String::new(), None),
            Ok(Err(Failure::Retry(retry))) => {
                (Outcome::Retry, Vec::new(), retry.reason, retry.after_ms)
            }
            Ok(Err(Failure::Reject(reason))) => (Outcome::Reject, Vec::new(), reason, None),
            Ok(Err(Failure::Unavailable(down))) => {
                (Outcome::Unavailable, Vec::new(), down.reason, down.after_ms)
            }
            Err(fault) => (Outcome::Fault, Vec::new(), fault.to_string(), None),
        };
        let emitted = |output: Output| Emitted {
            topic: output.topic,
            partition: output.partition,
            timestamp: output.timestamp,
            key: output.key.map(Bytes::Exact),
            value: output.value.map(Bytes::Exact),
            headers: output
                .headers
                .into_iter()
                .map(|header| (header.key, header.value.map(Bytes::Exact)))
                .collect(),
        };
        let outputs = outputs.into_iter().map(emitted).collect();
        let reason = secrets.hide(&reason).into();
        Self {
            outcome,
            outputs,
            reason,
            after_ms,
            counters: BTreeMap::new(),
            timers: Vec::new(),
        }
    }

    pub fn parse(line: Line<'_>) -> Result<Self, LineError> {
        let written: WrittenVerdict<'_> =
            serde_json::from_str(line.text()?).map_err(LineError::WrongShape)?;
        if written.name.is_some() || written.key.is_some() || written.key_base64.is_some() {
            return Err(LineError::TimerKeys);
        }
        Self::read(written)
    }

    fn read(written: WrittenVerdict<'_>) -> Result<Self, LineError> {
        let fired = |mut timer: WrittenVerdict<'_>| {
            Ok::<_, LineError>(Fired {
                name: timer.name.take().ok_or(LineError::TimerKeys)?,
                key: Bytes::read("key", timer.key, timer.key_base64.as_deref())?,
                verdict: Self::read(timer)?,
            })
        };
        let emitted = |output: WrittenOutput<'_>| {
            Ok::<_, LineError>(Emitted {
                topic: output.topic,
                partition: output.partition,
                timestamp: output.timestamp,
                key: Bytes::read("key", output.key, output.key_base64.as_deref())?,
                value: Bytes::read("value", output.value, output.value_base64.as_deref())?,
                headers: read_headers(output.headers)?,
            })
        };
        let WrittenVerdict {
            outcome,
            outputs,
            reason,
            after_ms,
            counters,
            timers,
            ..
        } = written;
        Ok(Self {
            outcome,
            outputs: outputs
                .into_iter()
                .map(emitted)
                .collect::<Result<_, LineError>>()?,
            reason,
            after_ms,
            counters,
            timers: timers.into_iter().map(fired).collect::<Result<_, _>>()?,
        })
    }

    /// The expected reason need only be a part of the real one, and only counters that it names are compared.
    pub fn meets(&self, expected: &Self) -> bool {
        self.outcome == expected.outcome
            && self.after_ms == expected.after_ms
            && self.outputs.len() == expected.outputs.len()
            && self.reason.contains(&expected.reason)
            && self.has_timers_of(expected, Self::meets)
            && self
                .outputs
                .iter()
                .zip(&expected.outputs)
                .all(|(output, expected)| output.meets(expected))
            && expected
                .counters
                .iter()
                .all(|(name, count)| self.counters.get(name).unwrap_or(&0) == count)
    }

    pub fn same_outputs(&self, other: &Self) -> bool {
        let is_same =
            |own: &Self, other: &Self| own.outcome == other.outcome && own.same_outputs(other);
        self.outputs == other.outputs && self.has_timers_of(other, is_same)
    }

    fn has_timers_of(&self, other: &Self, agree: impl Fn(&Self, &Self) -> bool) -> bool {
        self.timers.len() == other.timers.len()
            && self.timers.iter().zip(&other.timers).all(|(own, other)| {
                own.name == other.name
                    && Bytes::matches(other.key.as_ref(), own.key.as_ref())
                    && agree(&own.verdict, &other.verdict)
            })
    }

    pub fn to_json(&self) -> Object {
        self.add_to(Object::default())
    }

    fn add_to(&self, json: Object) -> Object {
        let timers = Vec::from_iter(
            self.timers
                .iter()
                .map(|timer| timer.verdict.add_to(timer.identity())),
        );
        let json = json
            .with_some("timers", Some(timers).filter(|timers| !timers.is_empty()))
            .with("outcome", self.outcome)
            .with_some("after_ms", self.after_ms)
            .with_some(
                "counters",
                Some(&self.counters).filter(|counters| !counters.is_empty()),
            );
        match self.outcome {
            Outcome::Done => json.with(
                "outputs",
                Vec::from_iter(self.outputs.iter().map(Emitted::to_json)),
            ),
            // A backtrace changes with every build, so it has no place in an expectation.
            _ => json.with("reason", self.reason.split("\n  at ").next()),
        }
    }

    /// For a person: the outcome, then a line for each output or each line of the reason.
    pub fn describe(&self, note: impl fmt::Display) -> String {
        let shorten = |text: String| {
            if text.len() > SHOWN {
                format!("{text:.SHOWN$}…")
            } else {
                text
            }
        };
        let mut lines = vec![format!(
            "{}{note}",
            format!("{:?}", self.outcome).to_lowercase()
        )];
        lines.extend(self.timers.iter().map(|timer| {
            let verdict = timer.verdict.describe("").replace('\n', "\n    ");
            format!("timer {}: {verdict}", shorten(timer.identity().to_string()))
        }));
        lines.extend(
            self.outputs
                .iter()
                .map(|output| shorten(output.to_json().to_string())),
        );
        lines.extend(
            self.reason
                .lines()
                .take(50)
                .map(|line| shorten(line.replace(char::is_control, " "))),
        );
        lines.extend(
            self.after_ms
                .map(|after_ms| format!("retry after {after_ms} ms")),
        );
        lines.extend(
            (!self.counters.is_empty()).then(|| format!("counters: {}", json!(self.counters))),
        );
        lines.join("\n    ")
    }
}

impl Fired {
    fn identity(&self) -> Object {
        Object::default()
            .with("name", &self.name)
            .with_bytes("key", self.key.as_ref())
    }
}

impl Emitted {
    fn meets(&self, expected: &Self) -> bool {
        let same = |expected: &Option<Bytes>, actual: &Option<Bytes>| {
            Bytes::matches(expected.as_ref(), actual.as_ref())
        };
        self.topic == expected.topic
            && self.partition == expected.partition
            && self.timestamp == expected.timestamp
            && self.headers.len() == expected.headers.len()
            && same(&expected.key, &self.key)
            && same(&expected.value, &self.value)
            && expected.headers.iter().zip(&self.headers).all(
                |((expected_key, expected_value), (key, value))| {
                    expected_key == key && same(expected_value, value)
                },
            )
    }

    fn to_json(&self) -> Object {
        let header = |(key, value): &(String, Option<Bytes>)| {
            Object::default()
                .with("key", key)
                .with_bytes("value", value.as_ref())
        };
        let headers = Vec::from_iter(self.headers.iter().map(header));
        Object::default()
            .with_some("topic", self.topic.as_ref())
            .with_some("partition", self.partition)
            .with_some("timestamp", self.timestamp)
            .with_some(
                "headers",
                Some(headers).filter(|headers| !headers.is_empty()),
            )
            .with_bytes("key", self.key.as_ref())
            .with_bytes("value", self.value.as_ref())
    }
}
