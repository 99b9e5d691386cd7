//! Sending commands, and reading their history.

use std::time::Duration;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{Body, Path, Query};
use super::{Cluster, Error, page_size};
use crate::cluster::{Command, CommandRequest};

const MAX_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// How long to wait for the command to end. More than 30000 counts as 30000.
    #[serde(default)]
    wait_ms: u64,
}

impl Wait {
    fn patience(&self) -> Duration {
        Duration::from_millis(self.wait_ms).min(MAX_WAIT)
    }
}

/// 200 once the command has ended, and 202 before.
pub struct Sent(Command);

impl IntoResponse for Sent {
    fn into_response(self) -> Response {
        let status = if self.0.state.is_final() {
            StatusCode::OK
        } else {
            StatusCode::ACCEPTED
        };
        (status, Json(self.0)).into_response()
    }
}

impl OperationOutput for Sent {
    type Inner = Command;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        let response = Json::<Command>::operation_response(context, operation).unwrap_or_default();
        let describe = |(status, text): (u16, &str)| {
            let description = text.into();
            (
                Some(openapi::StatusCode::Code(status)),
                openapi::Response {
                    description,
                    ..response.clone()
                },
            )
        };
        [
            (200, "The command has ended."),
            (202, "It is still under way."),
        ]
        .map(describe)
        .into()
    }
}

pub async fn send(
    Extension(member): Cluster,
    Query(wait): Query<Wait>,
    Body(order): Body<CommandRequest>,
) -> Result<Sent, Error> {
    let id = member.operator.send(order).await?;
    Ok(Sent(
        member.operator.await_command(&id, wait.patience()).await?,
    ))
}

#[derive(Deserialize, JsonSchema)]
pub struct Id {
    id: String,
}

pub async fn one(
    Extension(member): Cluster,
    Path(Id { id }): Path<Id>,
    Query(wait): Query<Wait>,
) -> Result<Json<Command>, Error> {
    Ok(Json(
        member.operator.await_command(&id, wait.patience()).await?,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryPage {
    /// Only commands with a lower `serial`.
    before: Option<i64>,
    /// The size of a page, from 1 to 200. The default is 50.
    limit: Option<usize>,
}

#[derive(JsonSchema, Serialize)]
pub struct History {
    /// Without their results' `data`, since traces are large.
    commands: Vec<Command>,
    /// The `before` of the next page, if there is one.
    next: Option<i64>,
}

pub async fn history(
    Extension(member): Cluster,
    Query(page): Query<HistoryPage>,
) -> Result<Json<History>, Error> {
    let limit = page_size(page.limit)?;
    let mut commands = member.operator.history(page.before, limit + 1)?;
    let next = commands
        .get(limit)
        .and(commands.get(limit - 1))
        .map(|last| last.serial);
    commands.truncate(limit);
    for result in commands.iter_mut().flat_map(|command| &mut command.results) {
        result.outcome.data = serde_json::Value::Null;
    }
    Ok(Json(History { commands, next }))
}
