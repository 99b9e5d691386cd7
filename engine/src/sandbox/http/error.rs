//! Why a request got no response.

use wasmill_core::policy::destinations::Contact;
use wasmtime_wasi_http::Error;

pub struct SendError {
    /// What the guest is told.
    pub error: Error,
    pub contact: Contact,
    /// The cause, where `wasi:http` has no code for it.
    pub explanation: Option<Box<str>>,
}

impl SendError {
    /// Something that the engine needs for the request is down.
    pub fn explained(explanation: impl Into<Box<str>>) -> Self {
        Self {
            explanation: Some(explanation.into()),
            ..Error::DestinationUnavailable.into()
        }
    }

    /// The request may have arrived.
    pub fn after_sending(error: Error) -> Self {
        Self {
            contact: Contact::Unanswered,
            ..error.into()
        }
    }
}

/// For an error from before the request was sent.
impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        let contact = match error {
            Error::HttpRequestDenied
            | Error::DestinationIpProhibited
            | Error::ConnectionLimitReached
            | Error::HttpRequestUriInvalid
            | Error::HttpRequestBodySize(_) => Contact::None,
            _ => Contact::Unreachable,
        };
        Self {
            error,
            contact,
            explanation: None,
        }
    }
}

impl std::fmt::Display for SendError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.explanation {
            Some(explanation) => f.write_str(explanation),
            None => self.error.fmt(f),
        }
    }
}
