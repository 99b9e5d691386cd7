//! librdkafka's errors, sorted by what the engine does about them.

use std::ffi::{CStr, c_char};

use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The record is larger than the broker or the producer allows.
    TooLarge,
    /// Kafka will never take this record, for a reason other than its size.
    BadRecord,
    UnknownTopic,
    /// The record names a partition that does not exist, or its topic was deleted while it waited.
    UnknownPartition,
    QueueFull,
    /// Another member has joined with the same `group.instance.id`.
    Fenced,
    /// The group no longer counts this consumer as a member.
    NotAMember,
    /// The client lacks an ACL.
    Denied,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The client that reported it can do no more, and must be replaced.
    pub fatal: bool,
    text: String,
}

impl Error {
    pub fn other(text: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Other,
            fatal: false,
            text: text.into(),
        }
    }

    pub(super) fn new(code: Code, text: String) -> Self {
        let kind = match code {
            Code::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE
            | Code::RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE => ErrorKind::TooLarge,
            Code::RD_KAFKA_RESP_ERR_INVALID_RECORD
            | Code::RD_KAFKA_RESP_ERR_INVALID_MSG
            | Code::RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP => ErrorKind::BadRecord,
            Code::RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION => ErrorKind::UnknownPartition,
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
            | Code::RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC => ErrorKind::UnknownTopic,
            Code::RD_KAFKA_RESP_ERR__QUEUE_FULL => ErrorKind::QueueFull,
            Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID => ErrorKind::Fenced,
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID
            | Code::RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST => ErrorKind::NotAMember,
            Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED
            | Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => ErrorKind::Denied,
            _ => ErrorKind::Other,
        };
        Self {
            kind,
            fatal: false,
            text,
        }
    }

    pub(super) fn check(code: Code) -> Result<(), Self> {
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Ok(());
        }
        // SAFETY: `err2str` returns a C string for any code.
        Err(Self::new(code, unsafe { text(rd::rd_kafka_err2str(code)) }))
    }

    /// # Safety
    /// `error` is null, or an error object that the caller owns. It is destroyed.
    pub(super) unsafe fn take(error: *mut rd::rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the object is alive until the last line.
        unsafe {
            let taken = Self::new(
                rd::rd_kafka_error_code(error),
                text(rd::rd_kafka_error_string(error)),
            );
            rd::rd_kafka_error_destroy(error);
            Err(taken)
        }
    }
}

/// # Safety
/// `pointer` is null or a C string.
pub(super) unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }
            .to_string_lossy()
            .into_owned()
    }
}

pub(super) fn c_string(text: &str) -> Result<std::ffi::CString, Error> {
    std::ffi::CString::new(text).map_err(|_| Error::other("a name holds a NUL character"))
}
