//! The web console's files. They hold no data, so they need no token.

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

/// Every file under `console/`, by its path there.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub async fn serve(uri: Uri) -> Response {
    let wanted = if uri.path() == "/" {
        Some("index.html")
    } else {
        uri.path().strip_prefix("/console/")
    };
    let Some((name, text)) = FILES.iter().find(|(name, _)| Some(*name) == wanted) else {
        return super::api::not_found().await.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    (
        [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
        ],
        *text,
    )
        .into_response()
}
