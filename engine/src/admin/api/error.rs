//! The one form of every error that the API answers with.

use aide::OperationOutput;
use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::Refusal;

#[derive(JsonSchema, Serialize)]
pub struct Error {
    #[serde(skip)]
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Error {
    pub(super) fn new(status: StatusCode, code: &'static str, message: String) -> Self {
        Self {
            status,
            code,
            message,
        }
    }

    pub(super) fn forbidden(why: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "FORBIDDEN", why.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self)).into_response()
    }
}

/// `describe.rs` adds the errors to every route.
impl OperationOutput for Error {
    type Inner = Self;
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, "VALIDATION_ERROR"),
            Refusal::Unknown(_) => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Refusal::Off(_) => (StatusCode::CONFLICT, "SWITCHED_OFF"),
            Refusal::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        };
        Self::new(status, code, refusal.to_string())
    }
}

macro_rules! rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Error {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), "VALIDATION_ERROR", rejection.body_text())
            }
        }
    )*};
}
rejections!(BytesRejection, PathRejection, QueryRejection);
