//! The HTTP port: probes, metrics, the API and the console. It runs on the control runtime, so busy
//! handlers cannot slow it.

mod access;
mod api;
mod console;
mod metrics;
mod tls;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tls_listener::TlsListener;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub use api::description;
pub use tls::acceptor as tls_acceptor;

use crate::cluster::Member;
use crate::config::Admin;

pub struct Server {
    pub address: SocketAddr,
    admin: Admin,
    member: OnceLock<Arc<Member>>,
}

impl Server {
    /// Serves at once, so that a node that is still compiling handlers is alive but not ready.
    pub async fn start(admin: Admin, tls: Option<TlsAcceptor>) -> std::io::Result<Arc<Self>> {
        let listener = TcpListener::bind(admin.listen.0).await?;
        let server = Arc::new(Self {
            address: listener.local_addr()?,
            admin,
            member: OnceLock::new(),
        });
        let routes = Router::new()
            .route("/", get(console::serve))
            .route("/console/{*file}", get(console::serve))
            .route("/healthz", get(health))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .merge(api::routes(&server))
            .fallback(api::not_found)
            .layer(axum::middleware::map_response(neither_kept_nor_guessed_at))
            .with_state(server.clone());
        match tls {
            Some(tls) => {
                tokio::spawn(axum::serve(TlsListener::new(tls, listener), routes).into_future())
            }
            None => tokio::spawn(axum::serve(listener, routes).into_future()),
        };
        Ok(server)
    }

    pub fn attach(&self, member: &Arc<Member>) {
        self.member.get_or_init(|| member.clone());
    }
}

async fn neither_kept_nor_guessed_at(mut response: Response) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn verdict(complaints: &[String]) -> Response {
    if complaints.is_empty() {
        "ok\n".into_response()
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            complaints.join("\n") + "\n",
        )
            .into_response()
    }
}

async fn health(State(server): State<Arc<Server>>) -> Response {
    verdict(
        &server
            .member
            .get()
            .map(|member| member.node.snapshot().health_problems(Instant::now()))
            .unwrap_or_default(),
    )
}

async fn readiness(State(server): State<Arc<Server>>) -> Response {
    verdict(&server.member.get().map_or_else(
        || vec!["starting".into()],
        |member| member.node.snapshot().reasons_not_ready(),
    ))
}

async fn metrics(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    if access::role(&server.admin, &headers).is_none() {
        return api::unauthorized().into_response();
    }
    match server
        .member
        .get()
        .map(|member| metrics::render(&member.node.snapshot(), &member.figures()))
    {
        Some(Ok(text)) => (
            [(
                header::CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            text,
        )
            .into_response(),
        Some(Err(_)) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        None => verdict(&["starting".into()]),
    }
}
