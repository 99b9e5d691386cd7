//! axum's extractors, with the API's own form of errors.

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::describe::input;
use super::error::Error;
use crate::cluster::Refusal;

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);
/// JSON, whatever the request says its type is.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        Ok(Self(
            extract::Path::from_request_parts(parts, state).await?.0,
        ))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        Ok(Self(
            extract::Query::from_request_parts(parts, state).await?.0,
        ))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        let body = serde_json::from_slice(&Bytes::from_request(request, state).await?);
        let invalid = |error| Refusal::Invalid(format!("the body is not valid: {error}"));
        Ok(Self(body.map_err(invalid)?))
    }
}

impl<T: JsonSchema> OperationInput for Path<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        input::<extract::Path<T>>(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        input::<extract::Query<T>>(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        input::<axum::Json<T>>(context, operation);
    }
}
