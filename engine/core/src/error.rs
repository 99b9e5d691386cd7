//! Errors of a Kafka client, sorted by what the engine does about them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The record is larger than the broker or the producer allows.
    TooLarge,
    /// The broker keeps closing the connection on a request, which seems to be for its size.
    RequestTooLarge,
    /// Kafka will never take this record, for a reason other than its size.
    BadRecord,
    UnknownTopic,
    /// The record names a partition that does not exist, or its topic was deleted while it waited.
    UnknownPartition,
    QueueFull,
    /// A commit's metadata is over the broker's `offset.metadata.max.bytes`.
    MetadataTooLarge,
    /// Another member has joined with the same `group.instance.id`.
    Fenced,
    /// The group no longer counts this consumer as a member.
    NotAMember,
    /// A fetched batch fails its checksum, or cannot be unpacked. The consumer has passed over it.
    Unreadable,
    /// The client lacks an ACL.
    Denied,
    /// The brokers do not accept the credentials, or there are none to be had.
    Login,
    /// The TLS handshake failed.
    Tls,
    /// The brokers' rules, or their version, do not allow a setting, a codec or a request.
    Disallowed,
    /// The producer has dropped the record, because its transaction must be aborted.
    Purged,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct ClientError {
    pub kind: ErrorKind,
    /// The client that reported it can do no more, and must be replaced.
    pub fatal: bool,
    text: String,
}

impl ClientError {
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            fatal: false,
            text: text.into(),
        }
    }

    /// Higher for an error that says more about its cause.
    pub fn detail(&self) -> impl Ord + use<> {
        (self.kind != ErrorKind::Other, self.text.len())
    }

    pub fn with_context(self, context: &str) -> Self {
        let text = format!("{context}: {}", self.text);
        Self { text, ..self }
    }

    pub fn other(text: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, text)
    }
}
