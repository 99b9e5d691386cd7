//! From librdkafka's error codes to the engine's errors.

use std::ffi::{CStr, c_char};

use rdkafka::bindings::{self as rd, rd_kafka_resp_err_t as Code};

use super::{Error, ErrorKind};

pub(super) fn from_code(code: Code, text: String) -> Error {
    let kind =
        match code {
            Code::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE
            | Code::RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE => ErrorKind::TooLarge,
            Code::RD_KAFKA_RESP_ERR_INVALID_RECORD
            | Code::RD_KAFKA_RESP_ERR_INVALID_MSG
            | Code::RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP => ErrorKind::BadRecord,
            Code::RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION => ErrorKind::UnknownPartition,
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
            | Code::RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC => ErrorKind::UnknownTopic,
            Code::RD_KAFKA_RESP_ERR__QUEUE_FULL => ErrorKind::QueueFull,
            Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE => ErrorKind::MetadataTooLarge,
            Code::RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID => ErrorKind::Fenced,
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID
            | Code::RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST => ErrorKind::NotAMember,
            Code::RD_KAFKA_RESP_ERR__BAD_MSG
            | Code::RD_KAFKA_RESP_ERR__BAD_COMPRESSION
            | Code::RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED => ErrorKind::Unreadable,
            Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED
            | Code::RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => ErrorKind::Denied,
            Code::RD_KAFKA_RESP_ERR__PURGE_QUEUE
            | Code::RD_KAFKA_RESP_ERR__PURGE_INFLIGHT
            | Code::RD_KAFKA_RESP_ERR__STATE
            | Code::RD_KAFKA_RESP_ERR__FATAL => ErrorKind::Purged,
            Code::RD_KAFKA_RESP_ERR__AUTHENTICATION
            | Code::RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED => ErrorKind::Login,
            Code::RD_KAFKA_RESP_ERR__SSL => ErrorKind::Tls,
            Code::RD_KAFKA_RESP_ERR_POLICY_VIOLATION
            | Code::RD_KAFKA_RESP_ERR_INVALID_CONFIG
            | Code::RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR
            | Code::RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE
            | Code::RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT
            | Code::RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE => ErrorKind::Disallowed,
            _ => ErrorKind::Other,
        };
    Error::new(kind, text)
}

pub(super) fn check(code: Code) -> Result<(), Error> {
    if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    // SAFETY: `err2str` returns a C string for any code.
    Err(from_code(code, unsafe { text(rd::rd_kafka_err2str(code)) }))
}

/// # Safety
/// `error` is null or alive.
pub(super) unsafe fn peek_error(error: *const rd::rd_kafka_error_t) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    Err(unsafe {
        from_code(
            rd::rd_kafka_error_code(error),
            text(rd::rd_kafka_error_string(error)),
        )
    })
}

/// # Safety
/// `error` is null, or an error object that the caller owns. It is destroyed.
pub(super) unsafe fn take_error(error: *mut rd::rd_kafka_error_t) -> Result<(), Error> {
    // SAFETY: the object is alive until it is destroyed, which only one that is not null needs.
    unsafe { peek_error(error).inspect_err(|_| rd::rd_kafka_error_destroy(error)) }
}

/// # Safety
/// `pointer` is null or a C string.
pub(super) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_string_lossy().into_owned()
}

pub(super) fn c_string(text: &str) -> Result<std::ffi::CString, Error> {
    std::ffi::CString::new(text).map_err(|_| Error::other("a name holds a NUL character"))
}
