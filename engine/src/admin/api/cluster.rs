//! The routes about the cluster as a whole.

use std::time::Duration;

use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;

use super::extract::Body;
use super::{Cluster, Error, Role};
use crate::cluster::status::{Sample, Status};
use crate::cluster::{Change, Forecast};

/// How long a status waits for the brokers' word on what no node runs.
const SURVEY_PATIENCE: Duration = Duration::from_secs(2);

#[derive(JsonSchema, Serialize)]
pub struct Session {
    role: Role,
    /// The token may read the messages of input and output topics.
    messages: bool,
    node: String,
    cluster: String,
    version: &'static str,
    commanding: bool,
    workload: bool,
}

pub async fn openapi() -> Json<serde_json::Value> {
    Json(super::description())
}

pub async fn session(
    Extension(member): Cluster,
    Extension(role): Extension<Role>,
) -> Json<Session> {
    let config = member.node.config();
    Json(Session {
        role,
        messages: role.may_read_messages(&config.admin),
        node: member.node.id().into(),
        cluster: config.node.cluster.0.clone(),
        version: env!("CARGO_PKG_VERSION"),
        commanding: config.commanding.active,
        workload: config.workload.active,
    })
}

pub async fn status(Extension(member): Cluster) -> Json<Status> {
    Json(member.operator.surveyed_status(None, SURVEY_PATIENCE).await)
}

pub async fn samples(Extension(member): Cluster) -> Json<Vec<Sample>> {
    Json(member.samples())
}

pub async fn forecast(
    Extension(member): Cluster,
    Body(change): Body<Change>,
) -> Result<Json<Forecast>, Error> {
    Ok(Json(member.operator.forecast(&change)?))
}
