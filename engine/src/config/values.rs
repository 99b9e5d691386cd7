//! Values with a spelling of their own: durations, sizes, rates, names, addresses.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserializer, SeqAccess, Visitor};

/// Longer spans would overflow the clocks that they are added to.
const MAX_SPAN: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Implements `Deserialize` through `FromStr`, whose error is a message and, on a second line, help.
macro_rules! from_text {
    ($($name:ty: $expected:literal),* $(,)?) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::config::values::Text($expected, std::marker::PhantomData))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    )*};
}
pub(super) use from_text;

pub(super) struct Text<T>(pub &'static str, pub std::marker::PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Reads a list, or a single string as a list of one.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    T: serde::Deserialize<'de>,
{
    struct List<T>(std::marker::PhantomData<T>);

    impl<'de, T: serde::Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(de::value::StrDeserializer::new(text))?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            serde::Deserialize::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }
    deserializer.deserialize_any(List(std::marker::PhantomData))
}

from_text! {
    Span: r#"a duration such as "30s""#,
    Size: r#"a size such as "256MiB""#,
    Attempts: r#"a number of attempts, or "unlimited""#,
    Percent: r#"a percentage such as "10%""#,
    Rate: r#"a rate such as "400/s""#,
    StartFrom: r#""earliest", "latest" or a time"#,
    Name: "a name",
    Listen: r#"an address such as "127.0.0.1:8640""#,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

/// Why a text is not a duration.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SpanError {
    #[error("`M` could be minutes or months\nwrite units in lower case: \"5m\", \"30d\"")]
    AmbiguousUnit,
    #[error("a duration can be at most 10 years")]
    TooLong,
    #[error(
        "this duration has no unit\nwrite it with one, in quotes: \"30ms\", \"30s\", \"30m\", \"30h\" or \"30d\""
    )]
    NoUnit,
    #[error("not a duration\nwrite a number and a unit, such as \"100ms\", \"30s\" or \"1h 30m\"")]
    Malformed,
}

impl FromStr for Span {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match humantime::parse_duration(text) {
            // To the parser a capital M is a month, which nobody means here.
            Ok(_) if text.contains('M') => Err(SpanError::AmbiguousUnit),
            Ok(span) if span <= MAX_SPAN => Ok(Self(span)),
            Ok(_) => Err(SpanError::TooLong),
            Err(_) if text.parse::<f64>().is_ok() => Err(SpanError::NoUnit),
            Err(_) => Err(SpanError::Malformed),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Size(pub usize);

/// Why a text is not a size.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SizeError {
    #[error(
        "this size has no unit\nwrite it with one, in quotes: \"256B\", \"256KiB\", \"256MiB\" or \"2GiB\""
    )]
    NoUnit,
    #[error("a size can be at most 64 TiB")]
    TooLarge,
    #[error("not a size\nwrite a number and a unit, such as \"64KiB\", \"256MiB\" or \"2GB\"")]
    Malformed,
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.parse::<f64>().is_ok() {
            return Err(SizeError::NoUnit);
        }
        match text
            .parse::<bytesize::ByteSize>()
            .map(|size| usize::try_from(size.0))
        {
            Ok(Ok(bytes)) if bytes <= 1 << 46 => Ok(Self(bytes)),
            Ok(_) => Err(SizeError::TooLarge),
            Err(_) => Err(SizeError::Malformed),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).display().iec().fmt(f)
    }
}

/// `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempts(pub Option<u32>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a number of attempts\nthe first attempt counts, so write 1 or more, or \"unlimited\"")]
pub struct AttemptsError;

impl FromStr for Attempts {
    type Err = AttemptsError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(attempts @ 1..) => Ok(Self(Some(attempts))),
            _ if text == "unlimited" => Ok(Self(None)),
            _ => Err(AttemptsError),
        }
    }
}

/// Tries a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate(pub f64);

/// Why a text is not a rate.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RateError {
    #[error("this rate is out of range\nuse from \"1/d\" to \"1000000000/s\"")]
    OutOfRange,
    #[error("not a rate\nwrite a count and a time, such as \"400/s\", \"30/min\" or \"100/10s\"")]
    Malformed,
}

impl FromStr for Rate {
    type Err = RateError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (count, unit) = text.split_once('/')?;
            let count = count.trim().replace('_', "").parse::<f64>().ok()?;
            let unit = unit.trim();
            let one = if unit.starts_with(|c: char| c.is_ascii_digit()) {
                ""
            } else {
                "1"
            };
            Some(count / format!("{one}{unit}").parse::<Span>().ok()?.0.as_secs_f64())
        };
        match parse() {
            Some(rate) if (1.0 / 86_400.0..=1e9).contains(&rate) => Ok(Self(rate)),
            Some(_) => Err(RateError::OutOfRange),
            None => Err(RateError::Malformed),
        }
    }
}

/// As a fraction, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a percentage\nwrite one from 0 to 100 with its sign, in quotes: \"10%\"")]
pub struct PercentError;

impl FromStr for Percent {
    type Err = PercentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_suffix('%').ok_or(PercentError)?;
        match number.trim().parse() {
            Ok(percent @ 0.0..=100.0) => Ok(Self(percent / 100.0)),
            _ => Err(PercentError),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartFrom {
    Earliest,
    Latest,
    /// Milliseconds since the Unix epoch.
    Time(i64),
}

/// Why a text is not a start position.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum StartFromError {
    #[error(
        "this time has no zone\nwrite it in full, such as \"2026-01-31T00:00:00Z\" or \"2026-01-31T09:00:00+01:00\""
    )]
    NoTimeZone,
    #[error(
        "not a place to start\nwrite \"earliest\", \"latest\" or a time such as \"2026-01-31T00:00:00Z\""
    )]
    Malformed,
}

impl FromStr for StartFrom {
    type Err = StartFromError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse::<jiff::Timestamp>()) {
            ("earliest", _) => Ok(Self::Earliest),
            ("latest", _) => Ok(Self::Latest),
            (_, Ok(time)) => Ok(Self::Time(time.as_millisecond().max(0))),
            _ if text.parse::<jiff::civil::DateTime>().is_ok() => Err(StartFromError::NoTimeZone),
            _ => Err(StartFromError::Malformed),
        }
    }
}

/// A name that is safe in a topic, a group, a metric label and a file name.
#[derive(Clone, Debug, PartialEq)]
pub struct Name(pub String);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a valid name\nuse up to 100 letters, digits, `.`, `_` and `-`")]
pub struct NameError;

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() <= 100 && is_topic_name(text) {
            Ok(Self(text.into()))
        } else {
            Err(NameError)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listen(pub SocketAddr);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not an address to listen on\nwrite an IP address and a port, such as \"127.0.0.1:8640\"")]
pub struct ListenError;

impl FromStr for Listen {
    type Err = ListenError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.replacen("localhost", "127.0.0.1", 1).parse();
        address.map(Self).map_err(|_| ListenError)
    }
}

/// `host:port` pairs, joined by commas.
#[derive(Clone, Debug, PartialEq)]
pub struct Brokers(pub String);

impl<'de> serde::Deserialize<'de> for Brokers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries: Vec<String> = one_or_many(deserializer)?;
        let brokers: Vec<&str> = entries
            .iter()
            .flat_map(|entry| entry.split([',', ';', ' ', '\t', '\r', '\n']))
            .filter(|b| !b.is_empty())
            .collect();
        let valid = |broker: &&str| {
            let address = broker
                .split_once("://")
                .map_or(*broker, |(_, address)| address);
            let (host, port) = address
                .rsplit_once(':')
                .filter(|_| !address.ends_with(']'))
                .unwrap_or((address, "9092"));
            let host_is_plain = host
                .chars()
                .all(|c| c.is_alphanumeric() || "._-:[]%".contains(c));
            !host.is_empty() && host_is_plain && port.parse::<std::num::NonZeroU16>().is_ok()
        };
        if brokers.is_empty() || !brokers.iter().all(valid) {
            return Err(de::Error::custom(
                "not a list of brokers\nwrite host:port, such as \"kafka-1:9092,kafka-2:9092\"",
            ));
        }
        Ok(Self(brokers.join(",")))
    }
}

/// Kafka's rule for topic names.
pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
