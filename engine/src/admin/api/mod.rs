//! `/api/v1` and `/workload-constraints`. The OpenAPI description is derived from these routes and their types.

mod cluster;
mod commands;
mod constraints;
mod describe;
mod error;
mod extract;
mod subscriptions;

use std::sync::Arc;
use std::time::Duration;

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, post_with, put_with};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Extension, Router};

use super::Server;
use super::access::{self, Role};
use crate::cluster::{Member, Refusal};
use describe::named;
use error::Error;

const MAX_BODY_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE: usize = 200;

type Cluster = Extension<Arc<Member>>;

fn endpoints() -> ApiRouter<Arc<Server>> {
    let subscription = |path: &str| format!("/api/v1/subscriptions/{{name}}{path}");
    ApiRouter::new()
        .api_route(
            "/api/v1/openapi.json",
            get_with(cluster::openapi, named("getOpenApi", "This file")),
        )
        .api_route(
            "/api/v1/session",
            get_with(
                cluster::session,
                named("getSession", "What the token and this node allow"),
            ),
        )
        .api_route(
            "/api/v1/status",
            get_with(
                cluster::status,
                named("getStatus", "Every node, subscription and partition"),
            ),
        )
        .api_route(
            "/api/v1/samples",
            get_with(
                cluster::samples,
                named(
                    "getSamples",
                    "The cluster's totals, every 5 seconds of the last hour",
                ),
            ),
        )
        .api_route(
            "/api/v1/forecast",
            post_with(
                cluster::forecast,
                named(
                    "forecast",
                    "Where subscriptions would run after a change. It changes nothing",
                ),
            ),
        )
        .api_route(
            "/api/v1/commands",
            get_with(
                commands::history,
                named("listCommands", "The command history, the newest first"),
            )
            .post_with(commands::send, named("sendCommand", "Send a command")),
        )
        .api_route(
            "/api/v1/commands/{id}",
            get_with(
                commands::one,
                named("getCommand", "One command, with its results"),
            ),
        )
        .api_route(
            &subscription(""),
            delete_with(
                subscriptions::forget,
                named(
                    "forgetSubscription",
                    "Stop listing a subscription that no running node has",
                ),
            ),
        )
        .api_route(
            &subscription("/offsets"),
            get_with(
                subscriptions::offsets,
                named("getOffsets", "Its partitions, as the brokers have them"),
            ),
        )
        .api_route(
            &subscription("/versions"),
            get_with(
                subscriptions::versions,
                named(
                    "listVersions",
                    "The versions of its handler, the newest first",
                ),
            ),
        )
        .api_route(
            &subscription("/dead-letters"),
            get_with(
                subscriptions::dead_letters,
                named("listDeadLetters", "Its dead letters, the newest first"),
            ),
        )
        .api_route(
            &subscription("/state"),
            get_with(
                subscriptions::state,
                named(
                    "getState",
                    "One key's values and timers, from the changelogs",
                ),
            ),
        )
        .api_route(
            &subscription("/topics"),
            get_with(
                subscriptions::topics,
                named("listTopics", "Its input and output topics"),
            ),
        )
        .api_route(
            &subscription("/messages"),
            get_with(
                subscriptions::messages,
                named(
                    "listMessages",
                    "A page of one partition of those topics, with payloads cut",
                ),
            ),
        )
        .api_route(
            &subscription("/messages.jsonl"),
            get_with(
                subscriptions::test_input,
                named(
                    "saveMessages",
                    "The same page, uncut, as input for `wasmill test`",
                ),
            ),
        )
        .api_route(
            "/workload-constraints",
            get_with(
                constraints::list,
                named("listConstraints", "All constraints"),
            ),
        )
        .api_route(
            "/workload-constraints/topic",
            put_with(
                constraints::set_for_topic,
                named(
                    "setTopicConstraint",
                    "Set how many nodes a topic's subscriptions get",
                ),
            ),
        )
        .api_route(
            "/workload-constraints/subscription",
            put_with(
                constraints::set_for_subscription,
                named(
                    "setSubscriptionConstraint",
                    "Set how many nodes one subscription gets",
                ),
            ),
        )
        .api_route(
            "/workload-constraints/topic/{topic}",
            delete_with(
                constraints::remove_for_topic,
                named("removeTopicConstraint", "Remove a topic's constraint"),
            ),
        )
        .api_route(
            "/workload-constraints/subscription/{topic}/{subscription}",
            delete_with(
                constraints::remove_for_subscription,
                named(
                    "removeSubscriptionConstraint",
                    "Remove a subscription's constraint",
                ),
            ),
        )
}

pub fn description() -> serde_json::Value {
    serde_json::json!(describe::derive(endpoints).1)
}

pub fn routes(server: &Arc<Server>) -> Router<Arc<Server>> {
    let wrong_method = || async {
        Error::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "METHOD_NOT_ALLOWED",
            "this route has no such method".into(),
        )
    };
    let (routes, _) = describe::derive(endpoints);
    routes
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(middleware::from_fn_with_state(server.clone(), guard))
}

pub async fn not_found() -> Error {
    Refusal::Unknown("there is no such route; /api/v1/openapi.json lists them".into()).into()
}

pub fn unauthorized() -> Error {
    Error::new(
        StatusCode::UNAUTHORIZED,
        "UNAUTHORIZED",
        "send `admin.token` as a bearer token".into(),
    )
}

async fn guard(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    let forbidden = |why: &str| Err(Error::forbidden(why));
    let role = access::role(&server.admin, request.headers()).ok_or_else(unauthorized)?;
    if server.admin.token.is_none() && access::is_foreign(request.headers()) {
        return forbidden(
            "without `admin.token`, the API answers only under a loopback name, and no other web origin",
        );
    } else if role == Role::Read && ![Method::GET, Method::HEAD].contains(request.method()) {
        return forbidden("this token can only read");
    }
    let member = server
        .member
        .get()
        .ok_or_else(|| Refusal::Unavailable("the node is starting".into()))?;
    request.extensions_mut().insert(member.clone());
    request.extensions_mut().insert(role);
    let late = |_| {
        Error::new(
            StatusCode::GATEWAY_TIMEOUT,
            "TIMEOUT",
            "the request took more than 60 seconds".into(),
        )
    };
    tokio::time::timeout(TIMEOUT, next.run(request))
        .await
        .map_err(late)
}

fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    Some(limit.unwrap_or(50))
        .filter(|limit| (1..=MAX_PAGE).contains(limit))
        .ok_or_else(|| Refusal::Invalid(format!("`limit` is 1 to {MAX_PAGE}")))
}
