//! `/api/v1` and `/workload-constraints`. A test holds `openapi.json` against the routes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, put};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Server;
use super::access::{self, Role};
use crate::cluster::{Member, Refusal, Subject};

const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_WAIT: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE: usize = 200;

pub struct Error {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Error {
    fn new(status: StatusCode, code: &'static str, message: String) -> Self {
        Self {
            status,
            code,
            message,
        }
    }
}

type Answer = Result<Response, Error>;
type Cluster = Extension<Arc<Member>>;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (
            self.status,
            challenge,
            Json(json!({ "code": self.code, "message": self.message })),
        )
            .into_response()
    }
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

fn endpoints() -> Vec<(&'static str, MethodRouter<Arc<Server>>)> {
    vec![
        (
            "/api/v1/openapi.json",
            get((
                [(header::CONTENT_TYPE, "application/json")],
                include_str!("openapi.json"),
            )),
        ),
        ("/api/v1/session", get(session)),
        (
            "/api/v1/status",
            get(|Extension(member): Cluster| async move { Json(member.operator.status()) }),
        ),
        (
            "/api/v1/samples",
            get(|Extension(member): Cluster| async move { Json(member.samples()) }),
        ),
        ("/api/v1/commands", get(history).post(send)),
        ("/api/v1/commands/{id}", get(command)),
        ("/api/v1/subscriptions/{name}/offsets", get(offsets)),
        (
            "/api/v1/subscriptions/{name}/dead-letters",
            get(dead_letters),
        ),
        ("/workload-constraints", get(constraints)),
        (
            "/workload-constraints/topic",
            put(|member, body| constrain(member, Subject::Topic, body)),
        ),
        (
            "/workload-constraints/subscription",
            put(|member, body| constrain(member, Subject::Subscription, body)),
        ),
        ("/workload-constraints/topic/{topic}", delete(release)),
        (
            "/workload-constraints/subscription/{topic}/{subscription}",
            delete(release),
        ),
    ]
}

pub fn routes(server: &Arc<Server>) -> Router<Arc<Server>> {
    let routes = endpoints()
        .into_iter()
        .fold(Router::new(), |routes, (path, methods)| {
            routes.route(path, methods)
        });
    let wrong_method = || async {
        Error::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "METHOD_NOT_ALLOWED",
            "this route has no such method".into(),
        )
    };
    let routes = routes
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    routes.route_layer(middleware::from_fn_with_state(server.clone(), guard))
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

async fn guard(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Answer {
    let forbidden = |why: &str| Err(Error::new(StatusCode::FORBIDDEN, "FORBIDDEN", why.into()));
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

fn parse<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, Error> {
    Ok(serde_json::from_slice(&body?)
        .map_err(|error| Refusal::Invalid(format!("the body is not valid: {error}")))?)
}

async fn session(Extension(member): Cluster, Extension(role): Extension<Role>) -> Json<Value> {
    let config = member.node.config();
    Json(json!({
        "role": role, "node": member.node.id(), "cluster": config.node.cluster.0, "version": env!("CARGO_PKG_VERSION"),
        "commanding": config.commanding.active, "workload": config.workload.active,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    #[serde(default)]
    wait_ms: u64,
}

impl Wait {
    fn patience(&self) -> Duration {
        Duration::from_millis(self.wait_ms).min(MAX_WAIT)
    }
}

async fn send(
    Extension(member): Cluster,
    wait: Result<Query<Wait>, QueryRejection>,
    body: Result<Bytes, BytesRejection>,
) -> Answer {
    let patience = wait?.patience();
    let operator = &member.operator;
    let command = operator
        .await_command(&operator.send(parse(body)?).await?, patience)
        .await?;
    Ok((
        if command.state.is_final() {
            StatusCode::OK
        } else {
            StatusCode::ACCEPTED
        },
        Json(command),
    )
        .into_response())
}

async fn command(
    Extension(member): Cluster,
    id: Result<Path<String>, PathRejection>,
    wait: Result<Query<Wait>, QueryRejection>,
) -> Answer {
    Ok(Json(
        member
            .operator
            .await_command(&id?, wait?.patience())
            .await?,
    )
    .into_response())
}

fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    Some(limit.unwrap_or(50))
        .filter(|limit| (1..=MAX_PAGE).contains(limit))
        .ok_or_else(|| Refusal::Invalid(format!("`limit` is 1 to {MAX_PAGE}")))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HistoryPage {
    before: Option<i64>,
    limit: Option<usize>,
}

async fn history(
    Extension(member): Cluster,
    page: Result<Query<HistoryPage>, QueryRejection>,
) -> Answer {
    let Query(HistoryPage { before, limit }) = page?;
    let limit = page_size(limit)?;
    let mut commands = member.operator.history(before, limit + 1)?;
    let next = commands
        .get(limit)
        .and(commands.get(limit - 1))
        .map(|last| last.serial);
    commands.truncate(limit);
    // Traces are large, so they come only with a single command.
    commands
        .iter_mut()
        .flat_map(|command| &mut command.results)
        .for_each(|result| result.outcome.data = Value::Null);
    Ok(Json(json!({ "commands": commands, "next": next })).into_response())
}

async fn offsets(Extension(member): Cluster, name: Result<Path<String>, PathRejection>) -> Answer {
    Ok(Json(member.operator.ranges(&name?).await?).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LetterPage {
    #[serde(default)]
    skip: u16,
    limit: Option<usize>,
}

async fn dead_letters(
    Extension(member): Cluster,
    name: Result<Path<String>, PathRejection>,
    page: Result<Query<LetterPage>, QueryRejection>,
) -> Answer {
    let Query(LetterPage { skip, limit }) = page?;
    Ok(Json(
        member
            .operator
            .dead_letters(&name?, skip.into(), page_size(limit)?)
            .await?,
    )
    .into_response())
}

async fn constraints(Extension(member): Cluster) -> Answer {
    Ok(Json(member.operator.constraints()?.to_json()).into_response())
}

async fn constrain(
    Extension(member): Cluster,
    subject: Subject,
    body: Result<Bytes, BytesRejection>,
) -> Answer {
    let body: Value = parse(body)?;
    let key = if subject == Subject::Topic {
        "topicName"
    } else {
        "subscriptionName"
    };
    let missing = |what: &str| Refusal::Invalid(format!("the body needs {what}"));
    let name = body[key]
        .as_str()
        .ok_or_else(|| missing(&format!("`{key}` as text")))?;
    let nodes = body["constraints"]["consumersNumber"]
        .as_i64()
        .ok_or_else(|| missing("`constraints.consumersNumber` as a whole number"))?;
    let reason = Option::deserialize(&body["constraints"]["reason"])
        .map_err(|_| missing("`reason` as text, if at all"))?;
    let is_new = member
        .operator
        .set_constraint(subject, name, nodes, reason)
        .await?;
    Ok(if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    }
    .into_response())
}

async fn release(
    Extension(member): Cluster,
    parts: Result<Path<Vec<String>>, PathRejection>,
) -> Answer {
    member.operator.remove_constraint(&parts?.join("$")).await?;
    Ok(StatusCode::OK.into_response())
}

#[test]
fn the_openapi_file_has_exactly_the_paths_that_are_served() {
    let file: Value = serde_json::from_str(include_str!("openapi.json")).unwrap();
    let documented = std::collections::BTreeSet::from_iter(
        file["paths"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str),
    );
    assert_eq!(
        documented,
        endpoints().into_iter().map(|(path, _)| path).collect()
    );
}
