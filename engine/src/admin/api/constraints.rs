//! `/workload-constraints`, in the form that Hermes's clients expect.

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, Path};
use super::{Cluster, Error};
use crate::cluster::{ConstraintList, Member, Subject, Terms};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopicConstraint {
    topic_name: String,
    constraints: Terms,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionConstraint {
    /// As `topic$subscription`.
    subscription_name: String,
    constraints: Terms,
}

#[derive(Deserialize, JsonSchema)]
pub struct TopicName {
    topic: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SubscriptionName {
    topic: String,
    subscription: String,
}

pub struct Saved {
    is_new: bool,
}

impl IntoResponse for Saved {
    fn into_response(self) -> Response {
        if self.is_new {
            StatusCode::CREATED
        } else {
            StatusCode::OK
        }
        .into_response()
    }
}

impl OperationOutput for Saved {
    type Inner = ();

    fn inferred_responses(
        _: &mut GenContext,
        _: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        let describe = |(status, text): (u16, &str)| {
            let description = text.into();
            (
                Some(openapi::StatusCode::Code(status)),
                openapi::Response {
                    description,
                    ..Default::default()
                },
            )
        };
        [(200, "It has replaced one."), (201, "It is new.")]
            .map(describe)
            .into()
    }
}

pub async fn list(Extension(member): Cluster) -> Result<Json<ConstraintList>, Error> {
    Ok(Json(member.operator.constraints()?.listed()))
}

pub async fn set_for_topic(
    Extension(member): Cluster,
    Body(body): Body<TopicConstraint>,
) -> Result<Saved, Error> {
    set(&member, Subject::Topic, &body.topic_name, body.constraints).await
}

pub async fn set_for_subscription(
    Extension(member): Cluster,
    Body(body): Body<SubscriptionConstraint>,
) -> Result<Saved, Error> {
    set(
        &member,
        Subject::Subscription,
        &body.subscription_name,
        body.constraints,
    )
    .await
}

async fn set(member: &Member, subject: Subject, name: &str, terms: Terms) -> Result<Saved, Error> {
    let is_new = member
        .operator
        .set_constraint(subject, name, terms.consumers_number, terms.reason)
        .await?;
    Ok(Saved { is_new })
}

pub async fn remove_for_topic(
    Extension(member): Cluster,
    Path(name): Path<TopicName>,
) -> Result<(), Error> {
    Ok(member.operator.remove_constraint(&name.topic).await?)
}

pub async fn remove_for_subscription(
    Extension(member): Cluster,
    Path(name): Path<SubscriptionName>,
) -> Result<(), Error> {
    let name = format!("{}${}", name.topic, name.subscription);
    Ok(member.operator.remove_constraint(&name).await?)
}
