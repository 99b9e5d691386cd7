use serde::{Deserialize, Serialize};

use crate::{OrFail, Result, View, json};

/// Keys may repeat, and order is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

/// One Kafka record. An absent key or value differs from an empty one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    /// 1 on the first try, and again after a restart or a move to another node.
    pub attempt: u32,
}

/// A record to produce. The default is a tombstone without a key, for the subscription's `output`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// `None` is the subscription's `output`. Any other must be in `allow.topics`.
    pub topic: Option<String>,
    /// `None` chooses from the key, as the Java client does.
    pub partition: Option<i32>,
    /// `None` is the message's own.
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

impl Message {
    /// A message for a test.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::tombstone()
        }
    }

    /// A message without a value, for a test.
    pub fn tombstone() -> Self {
        Self {
            topic: "test".into(),
            partition: 0,
            offset: 0,
            timestamp: None,
            key: None,
            value: None,
            headers: Vec::new(),
            attempt: 1,
        }
    }

    pub fn is_tombstone(&self) -> bool {
        self.value.is_none()
    }

    /// The value as text. A tombstone, or a value that is not UTF-8, is rejected.
    pub fn text(&self) -> Result<&str> {
        std::str::from_utf8(self.bytes()?).or_reject("the value is not UTF-8")
    }

    /// The value read as JSON. A tombstone, or a value that does not fit `T`, is rejected.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        json::from_json(self.text()?)
    }

    /// The value as a JSON object whose fields are parsed only when asked for. Anything else is rejected.
    pub fn view(&self) -> Result<View> {
        View::new(self.text()?)
    }

    /// The value of the last header with this key.
    pub fn header(&self, key: &str) -> Option<&[u8]> {
        self.headers
            .iter()
            .rfind(|header| header.key == key)?
            .value
            .as_deref()
    }

    /// An output with this message's key, value and headers.
    #[inline(always)]
    pub fn into_output(self) -> Output {
        Output {
            key: self.key,
            value: self.value,
            headers: self.headers,
            ..Output::default()
        }
    }

    fn bytes(&self) -> Result<&[u8]> {
        self.value
            .as_deref()
            .or_reject("the message is a tombstone, with no value")
    }
}

/// Builders, for a message in a test as for an output.
macro_rules! builders {
    ($($record:ty),*) => {$(
        impl $record {
            #[must_use]
            pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
                Self { key: Some(key.into()), ..self }
            }

            #[must_use]
            pub fn with_value(self, value: impl Into<Vec<u8>>) -> Self {
                Self { value: Some(value.into()), ..self }
            }

            /// Sets the value to the JSON form of `value`.
            pub fn with_json(self, value: &impl Serialize) -> Result<Self> {
                let old = self.value.unwrap_or_default();
                let new = json::write(value, &old)?;
                Ok(Self { value: Some(new), ..self })
            }

            /// In milliseconds since the Unix epoch.
            #[must_use]
            pub fn with_timestamp(self, timestamp: i64) -> Self {
                Self { timestamp: Some(timestamp), ..self }
            }

            /// Adds a header after those that are there.
            #[must_use]
            pub fn with_header(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
                self.headers.push(Header { key: key.into(), value: Some(value.into()) });
                self
            }
        }
    )*};
}
builders!(Message, Output);

impl Output {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self::default().with_value(value)
    }

    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self::default().with_key(key)
    }

    #[must_use]
    pub fn with_topic(self, topic: impl Into<String>) -> Self {
        Self {
            topic: Some(topic.into()),
            ..self
        }
    }

    #[must_use]
    pub fn with_partition(self, partition: i32) -> Self {
        Self {
            partition: Some(partition),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Failure;

    #[test]
    fn a_value_that_can_never_be_read_is_rejected_rather_than_retried() {
        for message in [
            Message::tombstone(),
            Message::new([0xff]),
            Message::new("{"),
            Message::new("\"seven\""),
        ] {
            assert!(
                matches!(message.json::<u32>(), Err(Failure::Reject { .. })),
                "{message:?}"
            );
        }
        assert_eq!(Message::new("7").json(), Ok(7));
    }

    #[test]
    fn an_output_made_from_a_message_keeps_its_key_and_headers() {
        let message = Message::new("a longer value")
            .with_key("k")
            .with_header("h", "1")
            .with_header("h", "2");
        assert_eq!(message.header("h"), Some(&b"2"[..]));
        let expected = Output::new("[1]")
            .with_key("k")
            .with_header("h", "1")
            .with_header("h", "2");
        assert_eq!(message.into_output().with_json(&[1]), Ok(expected));
    }
}
